"""`Source` values to unit text, to a plan, to systemd."""

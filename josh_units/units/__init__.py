"""`Source` values to unit text. Pure."""

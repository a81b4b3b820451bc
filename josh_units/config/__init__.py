"""TOML, discovered classes and crontabs to `Source` values."""

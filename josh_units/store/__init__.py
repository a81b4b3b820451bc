"""The schema, its migrations, and all SQL."""

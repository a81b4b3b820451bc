"""The schema, and two database engines behind one interface. Only `store` and `cluster` use it."""

"""The two database engines behind one interface, and the schema. Only `store` and `cluster` use it."""

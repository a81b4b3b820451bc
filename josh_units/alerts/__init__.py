"""Events, the outbox in which they wait, and the channels that deliver them."""

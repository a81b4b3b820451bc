"""Events, the outbox in which they wait, the channels, pings and mailed output."""

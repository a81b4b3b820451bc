"""Whether and when a source starts: admission of ticks, the queue, gates, pauses and dead runs."""

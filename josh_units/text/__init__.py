"""Times, durations and small pieces of English as text. Pure."""

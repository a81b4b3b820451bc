"""Cron text to a `Schedule`, and from there to its ticks and its `OnCalendar=` lines."""

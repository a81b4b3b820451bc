"""Asking systemd for a start: by hand, from the queue and at boot."""

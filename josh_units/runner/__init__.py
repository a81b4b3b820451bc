"""The process that each fire starts: one job, from its spawn to its outcome.

Nothing imports it. Every tick pays for it, so it imports only the standard library and sdnotify.
"""

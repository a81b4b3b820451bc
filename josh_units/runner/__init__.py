"""The process that each fire starts: admit, supervise, record.

Every tick pays for it, so it imports only sdnotify and the cheap part of the standard library.
"""

"""Crontabs to a configuration, and a report of what will differ.

The reference is Debian's cron 3.0pl1, as Debian 12 and 13 ship it; `other_crons` reads the forms
of others. Only `inputs` looks at the host; `importer` puts the rest together.
"""

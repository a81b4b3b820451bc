"""This host: paths, safe files, accounts, processes, the clock, systemctl and the journal."""

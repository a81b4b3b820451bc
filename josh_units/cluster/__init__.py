"""What differs between one host and a cluster: membership, leases and published settings.

The store talks to a `Coordinator`, and never asks which of the two it has.
"""

"""One module a comparison, with its usual `PAIRS` and a `run(pairs, shrink)`.

These run inside the host, as root.
"""

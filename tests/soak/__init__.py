"""The soak: hundreds of sources on real systemd, under trouble, judged by their own ledger."""

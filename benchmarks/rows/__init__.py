"""One module a comparison. These run inside the host, as root."""

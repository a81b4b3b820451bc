"""The status page, its server and its tokens. Only `app` and `server` need the web extra."""

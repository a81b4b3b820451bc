"""A proxy that makes PostgreSQL on this host seem far away, and times the write lock."""

import asyncio
import threading
import time
from contextlib import suppress
from functools import partial

TAKES_LOCK = b"pg_advisory_xact_lock"
ENDS_TRANSACTION = (b"COMMIT\0", b"ROLLBACK\0")


class Proxy:
    """It reads what it passes on, so its clients must not use TLS. It lasts for the process."""

    def __init__(self, server_port, sockets=None):
        """It uses TCP, or else the server's folder of Unix `sockets`, in which it adds its own."""
        self.round_trip = 0  # the seconds that it adds
        self.holds = []  # the seconds from each request for the lock to the answer to its commit
        loop = asyncio.new_event_loop()
        if sockets:
            self.port = server_port + 1
            theirs, ours = (sockets / f".s.PGSQL.{port}" for port in (server_port, self.port))
            self._connect = partial(asyncio.open_unix_connection, theirs)
            loop.run_until_complete(asyncio.start_unix_server(self._serve, ours))
            ours.chmod(0o777)
        else:
            self._connect = partial(asyncio.open_connection, "127.0.0.1", server_port)
            listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
            self.port = listener.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, from_client, to_client):
        try:
            from_server, to_server = await self._connect()
        except OSError:  # the server is down
            to_client.close()
            return
        tail, locked_at, is_ending = b"", None, False

        def reaches_server(data):
            nonlocal tail, locked_at, is_ending
            tail = tail[-len(TAKES_LOCK) :] + data
            if TAKES_LOCK in tail:
                locked_at = locked_at or time.monotonic()
            is_ending = tail.endswith(ENDS_TRANSACTION)

        def leaves_server(_):
            nonlocal locked_at
            if locked_at and is_ending:
                self.holds.append(time.monotonic() - locked_at)
                locked_at = None

        await asyncio.gather(
            self._relay(from_client, to_server, on_write=reaches_server),
            self._relay(from_server, to_client, on_read=leaves_server),
        )

    async def _relay(self, reader, writer, on_read=len, on_write=len):
        """Pass on each piece half a round trip after it came, however many are under way."""
        pieces = asyncio.Queue()

        async def read():
            with suppress(ConnectionError):
                while data := await reader.read(1 << 20):
                    on_read(data)
                    pieces.put_nowait((time.monotonic() + self.round_trip / 2, data))
            pieces.put_nowait(None)

        async def write():
            while piece := await pieces.get():
                due, data = piece
                await asyncio.sleep(due - time.monotonic())
                on_write(data)
                writer.write(data)
            writer.close()

        await asyncio.gather(read(), write())

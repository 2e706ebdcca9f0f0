"""A service of known capacity whose workers sleep. It finishes work whose caller has left."""

import asyncio
import random
from collections import Counter

WORKERS = 8
MEAN_SECONDS = 0.04
CAPACITY = WORKERS / MEAN_SECONDS


def field(head: bytes, name: bytes) -> bytes:
    """The value of a field whose name is in lower case, or nothing."""
    return head.partition(b"\r\n" + name + b": ")[2].partition(b"\r\n")[0]


class Sleeper:
    """`/events` is an endless stream, `/large` is 1 MiB, and anything else echoes the request's body."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.seen: Counter[bytes] = Counter()
        """How often each `x-id` has arrived."""
        self._workers = asyncio.Semaphore(WORKERS)
        self._connections: set[asyncio.StreamWriter] = set()
        self._random = random.Random(1)

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=1024)

    def crash(self) -> None:
        self._server.close()
        self.hang_up()

    def hang_up(self) -> None:
        for writer in self._connections:
            writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        try:
            while True:
                await self._answer(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            writer.close()
        finally:
            self._connections.remove(writer)

    async def _answer(self, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.seen[field(head, b"x-id")] += 1
        body = await reader.readexactly(int(field(head, b"content-length") or 0))
        async with self._workers:
            await asyncio.sleep(MEAN_SECONDS * self._random.uniform(0.5, 1.5))
        path = head.split()[1]
        if path == b"/events":
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
            while True:
                writer.write(b"data: tick\n\n")
                await writer.drain()
                await asyncio.sleep(0.1)
        body = bytes(1 << 20) if path == b"/large" else body
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        await writer.drain()

"""The Python services: a WSGI application for gunicorn, and a token streamer (`services.py PORT`)."""

import asyncio
import random
import sys
import time
from collections.abc import Callable

BATCH = 16


def application(_: object, start_response: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    time.sleep(random.uniform(0.02, 0.06))
    start_response("200 OK", [("content-length", "5")])
    return [b"done\n"]


class Streamer:
    """Each step gives every request in the batch a token, and takes longer the fuller the batch is."""

    def __init__(self) -> None:
        self.places = asyncio.Semaphore(BATCH)
        self.running = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                await reader.readuntil(b"\r\n\r\n")
                async with self.places:
                    await self.generate(reader, writer)
        except (OSError, asyncio.IncompleteReadError):
            writer.close()

    async def generate(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        self.running += 1
        try:
            for _ in range(round(60 ** random.random())):
                if reader.at_eof():
                    raise ConnectionResetError
                await asyncio.sleep(0.005 + 0.005 * self.running / BATCH)
                writer.write(head + b"9\r\ndata: a\n\n\r\n")
                head = b""
                await writer.drain()
            writer.write(b"0\r\n\r\n")
        finally:
            self.running -= 1


async def main(port: int) -> None:
    server = await asyncio.start_server(Streamer().serve, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))

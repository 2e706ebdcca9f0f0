"""An HTTP/1.1 load generator for servers on loopback, light enough to share a small machine with them."""

import asyncio
import random
import time
from dataclasses import dataclass

TIMEOUT = 2.0


@dataclass(frozen=True)
class Reply:
    level: str
    sent: float
    ended: float
    status: int
    """Zero if no whole answer came in time."""


class Client:
    """Spreads requests over the ports at random, and keeps connections open where the server allows it."""

    def __init__(self, ports: list[int], path: str) -> None:
        self.path = path
        self.random = random.Random(1)
        self.idle: dict[int, list[tuple[asyncio.StreamReader, asyncio.StreamWriter]]] = {
            port: [] for port in ports
        }
        self.began = time.monotonic()
        self.replies: list[Reply] = []

    def now(self) -> float:
        return time.monotonic() - self.began

    async def closed_loop(self, callers: int, seconds: float) -> list[Reply]:
        async def caller() -> None:
            while self.now() < seconds:
                await self.request("critical", self.now())

        await asyncio.gather(*(caller() for _ in range(callers)))
        return self.finish()

    async def open_loop(self, rates: dict[str, float], seconds: float) -> list[Reply]:
        """Poisson arrivals at these rates by level, however slowly the server answers."""
        due = 0.0
        async with asyncio.TaskGroup() as requests:
            while (due := due + self.random.expovariate(sum(rates.values()))) < seconds:
                await asyncio.sleep(due - self.now())
                [level] = self.random.choices(list(rates), list(rates.values()))
                requests.create_task(self.request(level, due))
        return self.finish()

    def finish(self) -> list[Reply]:
        for connections in self.idle.values():
            for _, writer in connections:
                writer.close()
        return self.replies

    async def request(self, level: str, due: float) -> None:
        try:
            async with asyncio.timeout(due + TIMEOUT - self.now()):
                status = await self.exchange(self.random.choice(list(self.idle)), level)
        except (OSError, asyncio.IncompleteReadError):
            status = 0
        self.replies.append(Reply(level, due, self.now(), status))

    async def exchange(self, port: int, level: str) -> int:
        idle = self.idle[port]
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        reusable = False
        try:
            writer.write(f"GET {self.path} HTTP/1.1\r\nhost: bench\r\ncriticality: {level}\r\n\r\n".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if length := head.partition(b"\r\ncontent-length:")[2]:
                await reader.readexactly(int(length.split()[0]))
            else:
                while size := int(await reader.readuntil(b"\r\n"), 16):
                    await reader.readexactly(size + 2)
                await reader.readexactly(2)
            reusable = b"\r\nconnection: close" not in head
            return int(head.split()[1])
        finally:
            if reusable:
                idle.append((reader, writer))
            else:
                writer.close()

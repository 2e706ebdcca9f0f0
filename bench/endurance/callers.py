"""Callers of every kind, who keep their own account of what they sent and heard."""

import asyncio
import itertools
import random
import re
from collections import Counter
from contextlib import suppress

import http2
from sleeper import field

LEVELS = {"critical_plus": 1, "critical": 2, "sheddable_plus": 3, "sheddable": 4}
"""Each level's share of the traffic."""
PATIENT_LEVELS = ("critical_plus", "sheddable_plus")
"""Their callers never leave, so they hear every refusal that the proxy counts."""
PATIENCE = 60

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Callers:
    def __init__(self, port: int, seed: int) -> None:
        self.port = port
        self.sent: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.most_arrivals: dict[bytes, int] = {}
        """How often the service may see a request: a POST once, and one that was refused never."""
        self.faults: list[str] = []
        self._random = random.Random(seed)
        self._ids = itertools.count()
        self._idle: list[Stream] = []

    async def offer(self, rate: float, seconds: float) -> None:
        """Poisson arrivals, however slowly the proxy answers."""
        clock = asyncio.get_running_loop().time
        due, end = clock(), clock() + seconds
        async with asyncio.TaskGroup() as calls:
            while (due := due + self._random.expovariate(rate)) < end:
                await asyncio.sleep(due - clock())
                calls.create_task(self._call())

    def hang_up(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _call(self) -> None:
        [level] = self._random.choices(list(LEVELS), list(LEVELS.values()))
        habits = {self._wait_for_answer: 850, self._multiplex: 1}
        if level not in PATIENT_LEVELS:
            habits |= {self._leave: 120, self._leave_http2: 30}
        [habit] = self._random.choices(list(habits), list(habits.values()))
        try:
            async with asyncio.timeout(PATIENCE):
                await habit(level)
        except (OSError, asyncio.IncompleteReadError) as error:
            self.faults.append(f"a {level} caller in {habit.__name__} got {error!r}")

    def _head(self, level: str, target: str, length: int) -> tuple[bytes, bytes]:
        """A request's id and head. One tenant has a quota, and every critical request is from a new one."""
        number = next(self._ids)
        # With new tenants at rarer levels too, their bounded tables would still be filling when the run ends.
        regular = self._random.choice(["metered", f"regular-{number % 200}"])
        tenant = f"visitor-{number}" if level == "critical" else regular
        fields = f"x-id: {number}\r\ncriticality: {level}\r\njettison-tenant: {tenant}\r\n"
        if self._random.random() < 0.2:
            fields += f"request-timeout-ms: {self._random.randrange(300)}\r\n"
        if length:
            self.most_arrivals[b"%d" % number] = 1
            fields += f"content-length: {length}\r\n"
        self.sent[level] += 1
        return b"%d" % number, f"{target} HTTP/1.1\r\nhost: soak\r\n{fields}\r\n".encode()

    async def _connect(self) -> Stream:
        return await asyncio.open_connection("127.0.0.1", self.port)

    async def _wait_for_answer(self, level: str) -> None:
        reader, writer = self._idle.pop() if self._idle else await self._connect()
        body = self._random.randbytes(self._random.choice([0, 0, 20, 5000]))
        request, head = self._head(level, "POST /orders" if body else "GET /items", len(body))
        writer.write(head + body)
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(field(head, b"content-length")))
        if reason := field(head, b"jettison-refused"):
            self.refusals[level] += 1
            self.most_arrivals[request] = 0
            self.outcomes[f"refused: {reason.decode()}"] += 1
        elif (error := field(head, b"jettison-error")).startswith(b"upstream-"):
            self.outcomes[error.decode()] += 1
        elif head.startswith(b"HTTP/1.1 200") and answer == body:
            self.outcomes["served"] += 1
        else:
            self.faults.append(f"a wrong answer: {head!r}")
        if field(head, b"connection") == b"close":
            writer.close()
        else:
            self._idle.append((reader, writer))

    async def _leave(self, level: str) -> None:
        """Leaves while waiting, while being served, or part of the way through a body in either direction."""
        _, writer = await self._connect()
        targets = {
            ("GET /items", 0): 20,
            ("POST /orders", 100): 4,
            ("GET /events", 0): 2,
            ("GET /large", 0): 1,
        }
        [(target, length)] = self._random.choices(list(targets), list(targets.values()))
        writer.write(self._head(level, target, length)[1] + b"a" * (length // 2))
        await self._hang_up_soon(writer)

    async def _leave_http2(self, level: str) -> None:
        reader, writer = await self._connect()
        writer.write(http2.opening_request("/items", level) + http2.frame(http2.PING, 0, 0, b"arrived?"))
        # The ping's echo shows that the request has been read.
        await reader.readuntil(b"arrived?")
        self.sent[level] += 1
        await self._hang_up_soon(writer)

    async def _hang_up_soon(self, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(self._random.expovariate(10))
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()
        self.outcomes["left"] += 1

    async def _multiplex(self, level: str) -> None:
        """A burst on one HTTP/2 connection. h2load does not show fields, and only refusals are 429 or 503."""
        count = 20
        command = (
            f"h2load -n{count} -m{count} --log-file=/dev/stdout http://127.0.0.1:{self.port}/items".split()
        )
        self.sent[level] += count
        h2load = await asyncio.create_subprocess_exec(
            *command, f"-Hcriticality: {level}", stdout=asyncio.subprocess.PIPE
        )
        statuses = re.findall(rb"\d+\t(\d+)\t\d+\n", (await h2load.communicate())[0])
        if len(statuses) != count or not set(statuses) <= {b"200", b"429", b"502", b"503"}:
            self.faults.append(f"{count} HTTP/2 requests got {statuses}")
        self.refusals[level] += statuses.count(b"429") + statuses.count(b"503")
        self.outcomes.update(f"HTTP/2 {status.decode()}" for status in statuses)

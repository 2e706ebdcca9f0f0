"""A proxy with its service and its quota store, and the faults that befall them."""

import asyncio
import json
import random
import signal
import urllib.request
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from processes import Process, free_port
from sleeper import Sleeper


class Site:
    def __init__(self, stack: ExitStack, jettison: str, folder: Path, seed: int) -> None:
        self.port, self._admin, self._store_port = free_port(), free_port(), free_port()
        self.service = Sleeper(free_port())
        self.mishaps: Counter[str] = Counter()
        self._stack, self._folder, self._random = stack, folder, random.Random(seed)
        self._start_store()
        self._config = folder / "jettison.toml"
        self._write_config()
        self.proxy = Process(stack, [jettison, "proxy", "--config", str(self._config)]).listening(self._admin)

    def page(self, path: str) -> bytes:
        with urllib.request.urlopen(f"http://127.0.0.1:{self._admin}{path}", timeout=30) as answer:
            return bytes(answer.read())

    def status(self) -> Any:
        return json.loads(self.page("/status"))

    async def suffer(self, seconds: float) -> None:
        """Each fault strikes at a random moment, and has passed within `seconds`."""

        async def strike(fault: Any) -> None:
            await asyncio.sleep(self._random.uniform(0, seconds * 0.8))
            await fault(self._random.uniform(0.02, 0.2) * seconds)

        faults = [self._restart_service, self._lose_store, self._reload, self._reload, self._scrape]
        await asyncio.gather(*map(strike, faults))

    async def _restart_service(self, outage: float) -> None:
        self.service.crash()
        await asyncio.sleep(outage / 2)
        await self.service.start()
        self.mishaps["upstream restarts"] += 1

    async def _lose_store(self, outage: float) -> None:
        freezes = self._random.random() < 0.5
        self._store.child.send_signal(signal.SIGSTOP if freezes else signal.SIGKILL)
        await asyncio.sleep(outage)
        if freezes:
            self._store.child.send_signal(signal.SIGCONT)
        else:
            self._store.child.wait()
            await asyncio.to_thread(self._start_store)
        self.mishaps["store outages"] += 1

    async def _reload(self, pause: float) -> None:
        """First a file with a mistake, and then a good one."""
        self._config.write_text("upstream = 7")
        self.proxy.child.send_signal(signal.SIGHUP)
        await asyncio.sleep(pause / 4)
        self._write_config()
        self.proxy.child.send_signal(signal.SIGHUP)
        self.mishaps["reloads"] += 1

    async def _scrape(self, _: float) -> None:
        for path in ("/", "/metrics"):
            await asyncio.to_thread(self.page, path)

    def _start_store(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self._store_port), "--save", ""]
        self._store = Process(self._stack, command, cwd=self._folder).listening(self._store_port)

    def _write_config(self) -> None:
        # Another protocol setting makes the proxy replace its upstream connections.
        self._config.write_text(f"""
            listen = "127.0.0.1:{self.port}"
            admin = "127.0.0.1:{self._admin}"
            upstream = "http://127.0.0.1:{self.service.port}"
            upstream_protocol = "{self._random.choice(["auto", "http1"])}"
            trust = ["127.0.0.1/32"]
            fleet.store = "redis://127.0.0.1:{self._store_port}"
            routes = [{{ path = "/unused/{self._random.randrange(10**9)}", criticality = "sheddable" }}]
            [tenants.named.metered]
            quota = "{self._random.randrange(100, 200)}/s"
            floor = {self._random.randrange(1, 3)}
        """)

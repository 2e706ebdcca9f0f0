"""Closed-loop load from wrk or h2load, which can be paused with its connections open."""

import re
import signal
import sys
from dataclasses import dataclass

from processes import Process

from costs.proxies import Setup

PROTOCOLS = ("HTTP/1.1", "HTTP/2", "TLS")
BODIES = {"small": "10 B", "large": "256 KiB"}


@dataclass(frozen=True)
class Load:
    protocol: str
    body: str
    connections: int
    level: str = "critical"

    def __str__(self) -> str:
        return f"{self.protocol} {self.body} {self.connections}"


@dataclass(frozen=True)
class Tally:
    answered: int
    failed: int
    """Error statuses, which include refusals, and socket errors."""


class Generator:
    def __init__(self, setup: Setup, load: Load, port: int, seconds: int) -> None:
        program = ["h2load", f"-D{seconds}"] if load.protocol == "HTTP/2" else ["wrk", f"-d{seconds}", "-T60"]
        url = f"{'https' if setup.tls else 'http'}://127.0.0.1:{port}/{load.body}"
        command = [*program, "-t1", f"-c{load.connections}", "-H", f"criticality: {load.level}", url]
        self._process = Process(setup.stack, command, cores=setup.other_cores())

    def pause(self) -> None:
        self._process.child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._process.child.send_signal(signal.SIGCONT)

    def finish(self) -> Tally:
        """Waits for its time to end."""
        self.resume()
        self._process.child.wait()
        report = self._process.output()
        if not (answered := re.search(r"(\d+) (?:requests in|done)", report)):
            sys.exit(f"{self._process.name} failed:\n{report}")
        counts = re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)|(\d+) failed", report)
        return Tally(int(answered[1]), sum(int(from_wrk or from_h2load) for from_wrk, from_h2load in counts))

"""Starts servers on loopback, and reads what they use from Linux's /proc."""

import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

# Below the range for outgoing connections, so that none takes a port while its server is down.
_ports = iter(random.sample(range(20_000, 32_000), 12_000))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    for port in _ports:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    sys.exit("no port is free")


def allow_many_files() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))


class Process:
    """A program that runs until `stack` closes."""

    def __init__(
        self,
        stack: ExitStack,
        command: list[str],
        *,
        cores: Collection[int] = (),
        cwd: Path | None = None,
        environment: Mapping[str, str] | None = None,
        stop: signal.Signals = signal.SIGKILL,
    ) -> None:
        if not shutil.which(command[0]):
            sys.exit(f"no such program: {command[0]}")
        self.name = Path(command[0]).name
        self._log = stack.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115 (the stack closes it)
        pinning = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
        self.child = subprocess.Popen(
            pinning + command,
            cwd=cwd,
            env={**os.environ, **(environment or {})},
            stdout=self._log,
            stderr=self._log,
        )
        stack.callback(self.child.wait)
        stack.callback(self.child.send_signal, stop)
        self._proc = Path(f"/proc/{self.child.pid}")

    def listening(self, port: int) -> "Process":
        """Waits until it accepts connections."""
        deadline = time.monotonic() + 30
        while not is_listening(port):
            if self.child.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{self.name} did not start:\n{self.output()}")
            time.sleep(0.01)
        return self

    def output(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def cpu_seconds(self) -> float:
        """User and system time of its threads, from the scheduler, which counts in nanoseconds."""
        return sum(int(file.read_text().split()[0]) for file in self._proc.glob("task/*/schedstat")) / 1e9

    def resident_mib(self) -> float:
        return self._mib("VmRSS")

    def peak_mib(self) -> float:
        return self._mib("VmHWM")

    def descriptors(self) -> int:
        return len(os.listdir(self._proc / "fd"))

    def _mib(self, field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", (self._proc / "status").read_text())[0]) / 1024

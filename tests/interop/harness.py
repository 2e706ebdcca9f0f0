"""Starts programs on loopback, and calls them with curl and h2load."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
JETTISON = os.environ.get("JETTISON_BIN", str(ROOT / "target/debug/jettison"))
# Seconds. Only a failing test waits this long.
PATIENCE = 60

_ports_given: set[int] = set()


def free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class Server:
    """A program that runs until the `with` block ends."""

    def __init__(self, command: list[str], port: int) -> None:
        self.port = port
        self.process = subprocess.Popen(command, cwd=HERE)

    def __enter__(self) -> "Server":
        wait_until(self._is_listening)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE)

    def _is_listening(self) -> bool:
        assert self.process.poll() is None, f"{self.process.args!r} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@dataclass
class Proxy:
    server: Server
    admin: int
    config: Path

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.server.port}"

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @property
    def admin_url(self) -> str:
        return f"http://127.0.0.1:{self.admin}/"

    def status(self) -> Any:
        return curl(self.admin_url + "status").json()


@dataclass
class Reply:
    status: int
    version: str
    headers: dict[str, list[str]]
    body: bytes

    def json(self) -> Any:
        assert self.status == 200, self
        return json.loads(self.body)


def curl(*arguments: str, body: bytes | None = None) -> Reply:
    command = ["curl", "-qs", "--noproxy", "*", "-m", str(PATIENCE), *arguments]
    command += ["-w", "%{stderr}%{response_code} %{http_version} %{header_json}"]
    if body is not None:
        command += ["--data-binary", "@-"]
    done = subprocess.run(command, input=body, capture_output=True, check=True)
    status, version, headers = done.stderr.decode().split(" ", 2)
    return Reply(int(status), version, json.loads(headers), done.stdout)


def h2load(*arguments: str) -> int:
    """Returns how many requests were answered 2xx."""
    report = subprocess.check_output(["h2load", *arguments], text=True, timeout=2 * PATIENCE)
    print(report)
    return int(re.findall(r"status codes: (\d+) 2xx", report)[0])

"""Resident memory with busy connections, and with idle ones."""

import itertools
import socket
import time
from contextlib import ExitStack
from dataclasses import replace

import tables
from http2 import opening_request

from costs import proxies
from costs.forwarding import CONTENDERS
from costs.generator import BODIES, PROTOCOLS, Generator, Load
from costs.proxies import Backend, Setup, Starter

BUSY, IDLE = 900, 10_000


def peak_when_busy(base: Setup, load: Load, start: Starter) -> float:
    with ExitStack() as stack:
        setup = replace(base, stack=stack, tls=load.protocol == "TLS")
        proxy = start(setup, Backend(setup).port)
        seconds = 3 if setup.tls else 2
        if failures := Generator(setup, load, proxy.port, seconds).finish().failed:
            raise SystemExit(f"{proxy.process.name} failed {failures} requests of {load}")
        return proxy.process.peak_mib()


def report_busy(base: Setup, only: list[str]) -> None:
    tables.head([f"{BUSY} busy connections", "Body"], [*(f"{name} MiB" for name in CONTENDERS), "÷ Envoy"])
    for body, protocol in itertools.product(BODIES, PROTOCOLS):
        if set(only) <= {protocol, body, str(BUSY), "1"}:
            peaks = [peak_when_busy(base, Load(protocol, body, BUSY), start) for start in CONTENDERS.values()]
            tables.row(
                protocol, BODIES[body], *(f"{peak:.0f}" for peak in peaks), f"{peaks[0] / peaks[-1]:.2f}"
            )


def report_idle(base: Setup) -> None:
    openings = {
        "Nothing sent": b"",
        "HTTP/1.1, after one request each": b"GET /small HTTP/1.1\r\nhost: bench\r\n\r\n",
        "HTTP/2, after one request each": opening_request("/small", "critical"),
    }
    tables.head([f"{IDLE:,} idle connections"], ["Jettison MiB"])
    for name, opening in openings.items():
        with ExitStack() as stack:
            setup = replace(base, stack=stack)
            proxy = proxies.jettison(setup, Backend(setup).port)
            files = proxy.process.descriptors()
            for _ in range(IDLE):
                caller = stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port), timeout=30))
                caller.sendall(opening)
                answer = b""
                while opening and b"0123456789" not in answer:
                    if not (more := caller.recv(4096)):
                        raise SystemExit(f"a connection closed after {answer!r}")
                    answer += more
            time.sleep(0.5)
            if (still_open := proxy.process.descriptors() - files + 1) < IDLE:
                raise SystemExit(f"only {still_open} connections are open: raise `ulimit -Hn`")
            tables.row(name, f"{proxy.process.peak_mib():.0f}")

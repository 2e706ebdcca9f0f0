"""CPU per forwarded request.

A shared machine's speed drifts within seconds. So all the proxies stay up with their connections open, their
load takes short turns, and each ratio is taken within one round of turns.
"""

import itertools
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import tables

from costs import proxies
from costs.generator import BODIES, PROTOCOLS, Generator, Load
from costs.proxies import Backend, Proxy, Setup, Starter

CONTENDERS = {"Jettison": proxies.jettison, "HAProxy": proxies.haproxy, "Envoy": proxies.envoy}
TURN_SECONDS = 0.2
FEWEST_ROUNDS = 3


def wait_until_idle(proxy: Proxy) -> float:
    """Returns its CPU time, once the requests that were under way are over."""
    before = -math.inf
    while (now := proxy.process.cpu_seconds()) - before > 0.0005:
        before = now
        time.sleep(0.015)
    return now


class Contender:
    def __init__(self, setup: Setup, load: Load, backend: Backend, proxy: Proxy, seconds: int) -> None:
        self._backend, self._proxy, self._connections = backend, proxy, load.connections
        self.generator = Generator(setup, load, proxy.port, seconds)
        self.generator.pause()

    def turn(self) -> float:
        """Microseconds of CPU for each request. A turn covers at least two on each connection."""
        cpu, requests = self._proxy.process.cpu_seconds(), self._backend.requests()
        self.generator.resume()
        for _ in range(15):
            time.sleep(TURN_SECONDS)
            if self._backend.requests() - requests >= 2 * self._connections:
                break
        self.generator.pause()
        return 1e6 * (wait_until_idle(self._proxy) - cpu) / max(1, self._backend.requests() - requests)


def measure(
    setup: Setup, load: Load, starters: list[Starter], seconds: int
) -> tuple[list[list[float]], list[int]]:
    """Each round's figure for each proxy, and how many requests each failed."""
    backend = Backend(setup)
    started = [start(setup, backend.port) for start in starters]
    end = time.monotonic() + seconds
    contenders = [Contender(setup, load, backend, proxy, seconds) for proxy in started]

    def rounds() -> Iterator[list[float]]:
        for way in itertools.cycle((1, -1)):
            figures = [contender.turn() for contender in contenders[::way] if time.monotonic() < end]
            if time.monotonic() >= end:
                return
            yield figures[::way]

    # The first round opens the connections.
    figures = list(rounds())[1:]
    for contender in contenders:
        contender.generator.resume()
    return figures, [contender.generator.finish().failed for contender in contenders]


def measure_enough(base: Setup, load: Load, seconds: int) -> tuple[list[list[float]], list[int]]:
    if load.connections > 64:
        # Handshakes take a while, and so do turns with large bodies.
        seconds += 4 * base.tls + 4 * (load.body == "large")
    for allowed in (seconds, 3 * seconds):
        with ExitStack() as stack:
            rounds, failures = measure(replace(base, stack=stack), load, list(CONTENDERS.values()), allowed)
        if len(rounds) >= FEWEST_ROUNDS:
            return rounds, failures
    raise SystemExit(f"too few rounds of {load} ended within {allowed} s: give more --seconds")


def report(base: Setup, seconds: int, only: list[str]) -> None:
    names = list(CONTENDERS)
    figures = [f"{name} µs" for name in names] + [f"÷ {name}" for name in names[1:]]
    tables.head(["Protocol", "Body"], ["Connections", "Cores", *figures, "Rounds"])
    for body, protocol, connections, cores in itertools.product(BODIES, PROTOCOLS, (64, 900), (1, 2)):
        if not set(only) <= {protocol, body, str(connections), str(cores)}:
            continue
        load = Load(protocol, body, connections)
        rounds, failures = measure_enough(replace(base, cores=cores, tls=protocol == "TLS"), load, seconds)
        costs = [
            f"{statistics.median(turns):.1f}" + (f" ({failed} failed)" if failed else "")
            for turns, failed in zip(zip(*rounds, strict=True), failures, strict=True)
        ]
        ratios = [
            statistics.median(turns[0] / turns[peer] for turns in rounds) for peer in range(1, len(names))
        ]
        tables.row(
            protocol, BODIES[body], connections, cores, *costs, *(f"{r:.2f}" for r in ratios), len(rounds)
        )

"""CPU per refusal, while a flood of sheddable requests meets a slow service that also has protected callers.

Pausing a flood would end the overload, so the two proxies run at the same time on one core, each with its own
service and flood. All of a proxy's CPU time is charged to its refusals.
"""

import asyncio
import statistics
from contextlib import ExitStack
from dataclasses import replace

import tables
from processes import free_port
from sleeper import WORKERS, Sleeper

from costs import proxies
from costs.generator import Generator, Load
from costs.proxies import Proxy, Setup

CONTENDERS = {"Jettison": proxies.jettison, "nginx": proxies.nginx_limiting(WORKERS // 2)}
PROTECTED = Load("HTTP/1.1", "small", WORKERS // 2, "critical")
SETTLING_SECONDS = 6
ROUNDS = 7


async def flood(setup: Setup, proxy: Proxy, connections: int, seconds: int) -> float:
    """Microseconds of CPU for each refusal."""
    cpu = proxy.process.cpu_seconds()
    generator = Generator(setup, Load("HTTP/1.1", "small", connections, "sheddable"), proxy.port, seconds)
    refusals = (await asyncio.to_thread(generator.finish)).failed
    return 1e6 * (proxy.process.cpu_seconds() - cpu) / max(1, refusals)


async def measure(setup: Setup, connections: int) -> None:
    started = []
    for start in CONTENDERS.values():
        service = Sleeper(free_port())
        await service.start()
        started.append(start(setup, service.port))
    protected = [Generator(setup, PROTECTED, proxy.port, SETTLING_SECONDS + ROUNDS) for proxy in started]
    rounds = [
        await asyncio.gather(*(flood(setup, proxy, connections, seconds) for proxy in started))
        for seconds in [SETTLING_SECONDS] + [1] * ROUNDS
    ][1:]
    tallies = [await asyncio.to_thread(generator.finish) for generator in protected]
    costs = [f"{statistics.median(turns):.1f}" for turns in zip(*rounds, strict=True)]
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    served = [f"{tally.answered - tally.failed} of {tally.answered}" for tally in tallies]
    tables.row(connections, *costs, f"{ratio:.2f}", *served)
    # The proxies must stop before their services do, which ends with this event loop.
    setup.stack.close()
    await asyncio.sleep(0.1)


def report(base: Setup) -> None:
    served = [f"Protected served by {name}" for name in CONTENDERS]
    tables.head([], ["Flooding connections", *(f"{name} µs" for name in CONTENDERS), "÷ nginx", *served])
    for connections in (64, 900):
        with ExitStack() as stack:
            asyncio.run(measure(replace(base, stack=stack), connections))

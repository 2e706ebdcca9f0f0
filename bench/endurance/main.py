"""Soaks a proxy in overload, disconnects, upstream restarts, reloads and store outages."""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import programs
import tables
from processes import allow_many_files
from sleeper import CAPACITY

from endurance.callers import LEVELS, PATIENT_LEVELS, Callers
from endurance.site import Site

CYCLE_SECONDS = 30
SETTLING_SECONDS = 15
MOST_GROWTH = 0.05
"""Of resident memory, from the run's middle third to its last. In the first, tables and history fill."""


def unsettled(site: Site, callers: Callers) -> Iterator[str]:
    """What is wrong with the proxy's account, now that no request is under way."""
    status = site.status()
    held = {
        "in flight": status["in_flight"],
        "waiting": status["waiting"],
        "streams": status["streams"]["open"],
    }
    held |= {f"in {part['name']}": part["in_flight"] + part["waiting"] for part in status["bulkheads"]}
    yield from (f"{count} still {what}" for what, count in held.items() if count)
    if status["fleet"]["state"] != "sharing":
        yield f"the fleet is {status['fleet']['state']}"
    for level in LEVELS:
        counts = status["levels"][level]
        refused = sum(counts["refused"].values())
        if (counted := counts["admitted"] + refused + counts["cancelled"]) != callers.sent[level]:
            yield f"{level}: {callers.sent[level]} sent, but {counted} outcomes counted"
        if level in PATIENT_LEVELS and refused != callers.refusals[level]:
            yield f"{level}: {callers.refusals[level]} refusals heard, but {refused} counted"


async def cycle(site: Site, callers: Callers) -> list[str]:
    """Calm, overload and calm again, with faults throughout, and then a rest. Returns what went wrong."""

    async def traffic() -> None:
        for load in (0.6, 3.0, 0.6):
            await callers.offer(load * CAPACITY, CYCLE_SECONDS / 3)

    await asyncio.gather(traffic(), site.suffer(CYCLE_SECONDS))
    deadline = time.monotonic() + SETTLING_SECONDS
    while (faults := list(unsettled(site, callers))) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    for request, most in callers.most_arrivals.items():
        if (arrivals := site.service.seen[request]) > most:
            faults.append(f"the service saw request {request.decode()} {arrivals} times, and may {most}")
    callers.most_arrivals.clear()
    site.service.seen.clear()
    callers.hang_up()
    site.service.hang_up()
    await asyncio.sleep(0.5)
    return faults + callers.faults


async def soak(site: Site, callers: Callers, cycles: int) -> list[str]:
    await site.service.start()
    memory, descriptors = [], []
    for number in range(1, cycles + 1):
        if faults := await cycle(site, callers):
            return faults
        memory.append(site.proxy.resident_mib())
        descriptors.append(site.proxy.descriptors())
        progress = f"{callers.sent.total():,} requests, {memory[-1]:.1f} MiB, {descriptors[-1]} descriptors"
        print(f"cycle {number} of {cycles}: {progress}", file=sys.stderr)

    def thirds(samples: list[float] | list[int]) -> list[float]:
        return [statistics.median(samples[cycles * n // 3 : cycles * (n + 1) // 3]) for n in range(3)]

    mib, files = thirds(memory), thirds(descriptors)
    rows = {
        "Requests, each with one counted outcome": f"{callers.sent.total():,}",
        "What callers saw": ", ".join(f"{count:,} {name}" for name, count in callers.outcomes.most_common()),
        "Faults": ", ".join(f"{count} {name}" for name, count in sorted(site.mishaps.items())),
        "Resident MiB at rest, in each third": ", ".join(f"{median:.1f}" for median in mib),
        "Descriptors at rest, in each third": ", ".join(f"{median:.0f}" for median in files),
    }
    tables.head([f"Over {cycles} cycles", ""], [])
    for name, text in rows.items():
        tables.row(name, text)
    checks = {
        "memory grew": mib[2] > mib[1] * (1 + MOST_GROWTH),
        "descriptors leaked": files[2] > files[0],
        "a thread panicked": "panicked" in site.proxy.output(),
        "no reload took effect": "configuration reloaded" not in site.proxy.output(),
    }
    return [fault for fault, found in checks.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/soak", description=__doc__)
    parser.add_argument("--jettison", metavar="FILE", help="a binary to use in place of a release build")
    parser.add_argument("--minutes", type=float, default=20, help="of traffic; default 20")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    cycles = round(options.minutes * 60 / CYCLE_SECONDS)
    if cycles < 3:
        parser.error(f"a trend needs at least {3 * CYCLE_SECONDS / 60} minutes")
    programs.need("h2load", "redis-server")
    jettison = programs.jettison(options.jettison)
    allow_many_files()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = Site(stack, jettison, folder, options.seed)
        if faults := asyncio.run(soak(site, Callers(site.port, options.seed), cycles)):
            log = site.proxy.output().splitlines()[-10:]
            sys.exit("\n".join(["The soak failed:", *faults[:20], "The proxy's log ends:", *log]))

"""Runs real servers with and without Jettison, and prints what they served. See docs/pressure.md."""

import argparse
import asyncio
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from load import Client, Reply
from processes import Process, allow_many_files, free_port

HERE = Path(__file__).parent
AXUM = "{build}/examples/busy_service 127.0.0.1:{port} {mode}"
GUNICORN = "{python} -m gunicorn --workers 4 --bind 127.0.0.1:{port} --log-level error services:application"
STREAM_IS_WORK = '[[routes]]\npath = "/"\nstreaming = "work"\n'


@dataclass(frozen=True)
class Service:
    command: str
    callers: int
    """Enough to saturate it."""
    path: str = "/"
    proxies: int = 0
    """With none, the layer protects it."""
    routes: str = ""
    threads: int = 1
    """Of a tokio service. One leaves a small machine a core for the load."""


SERVICES = {
    "axum-cpu": Service(AXUM, 4, "/burn"),
    "axum-cpu-2": Service(AXUM, 8, "/burn", threads=2),
    "axum-pool": Service(AXUM, 20, "/query"),
    "gunicorn": Service(GUNICORN, 8, proxies=1),
    "node": Service("node burn.js {port}", 4, proxies=1),
    "tokens": Service("{python} services.py {port}", 32, proxies=1, routes=STREAM_IS_WORK),
    "four-proxies": Service(AXUM, 20, "/query", proxies=4),
}


def start(stack: ExitStack, command: list[str], port: int, threads: int = 1) -> None:
    environment = {"TOKIO_WORKER_THREADS": str(threads)}
    stop = signal.SIGINT if "gunicorn" in command else signal.SIGKILL
    Process(stack, command, cwd=HERE, environment=environment, stop=stop).listening(port)


@contextmanager
def running(service: Service, build: Path, protected: bool) -> Iterator[Client]:
    with ExitStack() as stack:
        port = free_port()
        mode = "protected" if protected and not service.proxies else "unprotected"
        values = {"build": build, "port": port, "mode": mode, "python": sys.executable}
        start(stack, [word.format(**values) for word in service.command.split()], port, service.threads)
        asyncio.run(Client([port], service.path).closed_loop(1, 0.2))
        fronts = []
        for _ in range(service.proxies if protected else 0):
            fronts.append(free_port())
            config = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".toml"))
            config.write(f'listen = "127.0.0.1:{fronts[-1]}"\nadmin = "127.0.0.1:{free_port()}"\n')
            config.write(f'upstream = "http://127.0.0.1:{port}"\n{service.routes}')
            config.flush()
            start(stack, [str(build / "jettison"), "proxy", "--config", config.name], fronts[-1])
        yield Client(fronts or [port], service.path)


def served_per_second(replies: list[Reply], since: float, until: float) -> float:
    return sum(reply.status == 200 and since <= reply.ended < until for reply in replies) / (until - since)


def compare(name: str, build: Path, seconds: float) -> bool:
    """Prints a row of the table, and says whether the targets were met."""
    service = SERVICES[name]
    with running(service, build, protected=False) as client:
        capacity = served_per_second(asyncio.run(client.closed_loop(service.callers, 3.0)), 0.5, 3.0)

    def overload(protected: bool) -> tuple[float, float, float]:
        with running(service, build, protected) as client:
            rates = {"critical": 0.5 * capacity, "sheddable": 2.5 * capacity}
            replies = asyncio.run(client.open_loop(rates, seconds))
        critical = [reply for reply in replies if reply.level == "critical"]
        waits = sorted(reply.ended - reply.sent for reply in critical)
        served = sum(reply.status == 200 for reply in critical) / len(critical)
        goodput = served_per_second(replies, 0.0, seconds) / capacity
        return served, goodput, waits[len(waits) * 99 // 100]

    bare_served, bare_goodput, _ = overload(protected=False)
    served, goodput, p99 = overload(protected=True)
    with running(service, build, protected=True) as client:
        calm = asyncio.run(client.open_loop({"critical": 0.3 * capacity, "sheddable": 0.3 * capacity}, 4.0))
    lost = sum(reply.status != 200 for reply in calm)
    print(
        f"| {name} | {capacity:.0f}/s | {served:.1%} ({bare_served:.0%}) | {goodput:.0%} ({bare_goodput:.0%})"
        f" | {p99 * 1000:.0f} ms | {lost} of {len(calm)} |",
        flush=True,
    )
    return served >= 0.995 and goodput >= 0.85 and lost == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="*", help=f"default all: {' '.join(SERVICES)}")
    parser.add_argument("--build", type=Path, default=HERE / "../../target/quick", help="cargo's output")
    parser.add_argument("--seconds", type=float, default=15.0, help="how long each overload is scored")
    options = parser.parse_args()
    if unknown := set(options.services) - set(SERVICES):
        parser.error(f"no such service: {' '.join(unknown)}")
    allow_many_files()

    print(
        "| Service | Capacity | Protected served | Goodput | Protected p99 | Lost at 60% |\n"
        + "|---" * 6
        + "|"
    )
    names = options.services or SERVICES
    missed = [name for name in names if not compare(name, options.build.resolve(), options.seconds)]
    if missed:
        sys.exit(f"missed a target: {' '.join(missed)}")


if __name__ == "__main__":
    main()

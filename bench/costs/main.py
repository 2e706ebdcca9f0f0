"""Measures the proxy and the library beside their peers, as Markdown tables. Needs Linux and two cores."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import programs
from processes import allow_many_files

from costs import forwarding, memory, refusing
from costs.generator import BODIES, PROTOCOLS
from costs.proxies import Setup

PROXY_SECTIONS = {
    "forwarding": "CPU per forwarded request",
    "refusing": "CPU per refusal",
    "memory": "Peak memory with busy connections",
    "idle": "Peak memory with idle connections",
}
LIBRARY_SECTIONS = sorted(file.stem for file in programs.ROOT.glob("crates/jettison/benches/*.rs"))
GROUPS = {"proxy": list(PROXY_SECTIONS), "library": LIBRARY_SECTIONS}


def describe_peers() -> None:
    def version(*command: str) -> str:
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        return str(re.findall(r"\d+\.\d+\.\d+", output)[0])

    print(
        f"HAProxy {version('haproxy', '-v')}, Envoy {version(programs.envoy(), '--version')}"
        f" and nginx {version('nginx', '-v')}, on {len(os.sched_getaffinity(0))} cores."
    )


def compare_proxies(sections: list[str], options: argparse.Namespace) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("the proxy needs one core and its load another")
    programs.need("haproxy", "nginx", "wrk", "h2load", "openssl")
    jettison = programs.jettison(options.jettison)
    allow_many_files()
    describe_peers()
    with ExitStack() as stack:
        setup = Setup(
            stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), jettison, options.splice
        )
        for section in sections:
            print(f"\n## {PROXY_SECTIONS[section]}\n")
            match section:
                case "forwarding":
                    forwarding.report(setup, options.seconds, options.only)
                case "refusing":
                    refusing.report(setup)
                case "memory":
                    memory.report_busy(setup, options.only)
                case "idle":
                    memory.report_idle(setup)


def compare_libraries(benches: list[str], profile: str) -> None:
    cargo = ["cargo", "bench", "--locked", "--profile", profile, "-p", "jettison", "--all-features"]
    programs.run(*cargo, "--no-run", *(f"--bench={bench}" for bench in benches))
    for bench in benches:
        print(f"\n## Library: {bench}\n", flush=True)
        if subprocess.run([*cargo, "--quiet", f"--bench={bench}"], cwd=programs.ROOT).returncode:
            sys.exit(f"the {bench} bench failed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    listing = "; ".join(f"{group} ({', '.join(sections)})" for group, sections in GROUPS.items())
    parser.add_argument("sections", nargs="*", help=f"default all: {listing}")
    parser.add_argument("--jettison", metavar="FILE", help="a binary to use in place of a release build")
    parser.add_argument("--profile", default="release", help="cargo's, for the library; default release")
    parser.add_argument("--seconds", type=int, default=7, help="the least for a row of forwarding; default 7")
    parser.add_argument("--splice", action="store_true", help="turn on HAProxy's kernel splicing")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        choices=[*PROTOCOLS, *BODIES, "64", "900", "1", "2"],
        help="keep the rows with this protocol, body, or number of connections or cores; may be repeated",
    )
    options = parser.parse_args()
    chosen = [section for name in options.sections or GROUPS for section in GROUPS.get(name, [name])]
    if unknown := set(chosen) - {*PROXY_SECTIONS, *LIBRARY_SECTIONS}:
        parser.error(f"no such section: {' '.join(unknown)}")
    if sections := [section for section in chosen if section in PROXY_SECTIONS]:
        compare_proxies(sections, options)
    if benches := [section for section in chosen if section in LIBRARY_SECTIONS]:
        compare_libraries(benches, options.profile)

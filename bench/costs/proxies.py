"""The proxies and the backend, and how each is configured.

Every proxy has a thread for each of its cores, keeps upstream connections open, adds `X-Forwarded-For`, keeps
statistics and writes no access log. Each runs its own overload protection, with room for all of the load.
"""

import json
import os
import subprocess
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import programs
from processes import Process, free_port

LARGE_BYTES = 256 * 1024
ROOM = 1000
"""The peers' limit on requests in flight, which no test reaches."""


@dataclass(frozen=True)
class Setup:
    stack: ExitStack
    folder: Path
    jettison: str
    splice: bool = False
    cores: int = 1
    tls: bool = False

    def proxy_cores(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))[: self.cores]

    def other_cores(self) -> list[int]:
        """For the load and the backend, which share the proxy's only if there are no others."""
        return sorted(os.sched_getaffinity(0))[self.cores :] or self.proxy_cores()

    def file(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def identity(self) -> str:
        """A file with a P-256 key and its certificate."""
        file = self.folder / "identity.pem"
        if not file.exists():
            request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout -"
            file.write_bytes(
                subprocess.run(["openssl", *request.split()], capture_output=True, check=True).stdout
            )
        return str(file)


@dataclass(frozen=True)
class Proxy:
    process: Process
    port: int


Starter = Callable[[Setup, int], Proxy]


def launch(setup: Setup, command: list[str], port: int) -> Proxy:
    return Proxy(Process(setup.stack, command, cores=setup.proxy_cores()).listening(port), port)


def jettison(setup: Setup, upstream: int) -> Proxy:
    port = free_port()
    config = f"""
        listen = "127.0.0.1:{port}"
        admin = "127.0.0.1:{free_port()}"
        upstream = "http://127.0.0.1:{upstream}"
        trust = ["127.0.0.1/32"]
    """
    if setup.tls:
        config += f"tls = {{ cert = '{setup.identity()}', key = '{setup.identity()}' }}"
    return launch(setup, [setup.jettison, "proxy", "--config", setup.file(f"{port}.toml", config)], port)


def haproxy(setup: Setup, upstream: int) -> Proxy:
    port = free_port()
    config = f"""
        global
            nbthread {setup.cores}
            maxconn {4 * ROOM}
        listen bench
            mode http
            bind 127.0.0.1:{port} {f"ssl crt {setup.identity()}" if setup.tls else ""}
            timeout connect 5s
            timeout client 75s
            timeout server 75s
            option forwardfor
            {"option splice-response" if setup.splice else ""}
            http-reuse always
            http-request set-priority-class int(1) if {{ req.hdr(criticality) -m str sheddable }}
            server backend 127.0.0.1:{upstream} maxconn {ROOM}\n"""
    return launch(setup, ["haproxy", "-db", "-f", setup.file(f"{port}.cfg", config)], port)


def envoy(setup: Setup, upstream: int) -> Proxy:
    """With no circuit breaker to reach, no request ids and no statistics by status, which cost CPU."""
    port = free_port()

    def address(port: int) -> object:
        return {"socket_address": {"address": "127.0.0.1", "port_value": port}}

    def extension(kind: str, **settings: object) -> object:
        return {
            "name": kind,
            "typed_config": {"@type": f"type.googleapis.com/envoy.extensions.{kind}", **settings},
        }

    limiter = extension(
        "filters.http.adaptive_concurrency.v3.AdaptiveConcurrency",
        gradient_controller_config={
            "concurrency_limit_params": {
                "concurrency_update_interval": "0.1s",
                "max_concurrency_limit": ROOM,
            },
            "min_rtt_calc_params": {"interval": "60s", "min_concurrency": ROOM},
        },
    )
    route = {"match": {"prefix": "/"}, "route": {"cluster": "backend"}}
    manager = extension(
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="bench",
        generate_request_id=False,
        use_remote_address=True,
        route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        http_filters=[limiter, extension("filters.http.router.v3.Router", dynamic_stats=False)],
    )
    chain: dict[str, object] = {"filters": [manager]}
    if setup.tls:
        identity = dict.fromkeys(["certificate_chain", "private_key"], {"filename": setup.identity()})
        chain["transport_socket"] = extension(
            "transport_sockets.tls.v3.DownstreamTlsContext",
            common_tls_context={"tls_certificates": [identity]},
        )
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address(upstream)}}]}]
    cluster = {
        "name": "backend",
        "circuit_breakers": {
            "thresholds": [{"max_connections": 100 * ROOM, "max_pending_requests": 100 * ROOM}]
        },
        "load_assignment": {"cluster_name": "backend", "endpoints": endpoints},
    }
    resources = {"listeners": [{"address": address(port), "filter_chains": [chain]}], "clusters": [cluster]}
    config = setup.file(f"{port}.json", json.dumps({"static_resources": resources}))
    flags = ["--concurrency", str(setup.cores), "--disable-hot-restart", "--log-level", "error"]
    return launch(setup, [programs.envoy(), *flags, "-c", config], port)


def nginx_command(setup: Setup, port: int, http: str) -> list[str]:
    config = f"""
        daemon off; master_process off; pid {setup.folder}/{port}.pid; error_log stderr crit;
        events {{ worker_connections {10 * ROOM}; }}
        http {{ access_log off; keepalive_requests 1000000000; {http} }}
    """
    return ["nginx", "-e", "stderr", "-c", setup.file(f"{port}.conf", config)]


def nginx_limiting(sheddable_at_once: int) -> Starter:
    """`limit_conn` applies to sheddable requests alone, which keeps room for the others."""

    def start(setup: Setup, upstream: int) -> Proxy:
        port = free_port()
        http = f"""
            map $http_criticality $limited {{ sheddable 1; default ""; }}
            limit_conn_zone $limited zone=flood:1m;
            upstream backend {{ server 127.0.0.1:{upstream}; keepalive {ROOM}; }}
            server {{
                listen 127.0.0.1:{port} backlog={4 * ROOM};
                location / {{
                    limit_conn flood {sheddable_at_once};
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_pass http://backend;
                }}
            }}
        """
        return launch(setup, nginx_command(setup, port, http), port)

    return start


class Backend:
    """An nginx that answers `/small` and `/large` at once."""

    def __init__(self, setup: Setup) -> None:
        self.port, self._looks = free_port(), 0
        (setup.folder / "large").write_bytes(os.urandom(LARGE_BYTES))
        http = f"""
            sendfile on; open_file_cache max=1;
            server {{
                listen 127.0.0.1:{self.port} backlog={4 * ROOM};
                root {setup.folder};
                location = /small {{ return 200 "0123456789"; }}
                location = /count {{ stub_status; }}
            }}
        """
        Process(setup.stack, nginx_command(setup, self.port, http), cores=setup.other_cores()).listening(
            self.port
        )

    def requests(self) -> int:
        """How many have been forwarded to it."""
        self._looks += 1
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/count", timeout=30) as answer:
            return int(answer.read().splitlines()[2].split()[2]) - self._looks

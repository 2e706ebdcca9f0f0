"""The application that gunicorn serves."""

import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    path, argument = environ["PATH_INFO"], unquote(environ["QUERY_STRING"])
    body = environ["wsgi.input"].read()
    if path == "/events":
        start_response("200 OK", [("Content-Type", "text/event-stream")])
        return events(Path(argument))
    if path == "/hold":
        Path(argument + ".started").touch()
        wait_for(Path(argument))
    elif path == "/record":
        with open(argument, "ab") as journal:
            journal.write(body + b"\n")
    elif path != "/echo":
        seen = {key: value for key, value in environ.items() if isinstance(value, str)}
        body = json.dumps(seen).encode()
    start_response(
        "200 OK", [("Content-Length", str(len(body))), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    )
    return [body]


def events(release: Path) -> Iterator[bytes]:
    yield b"data: first\n\n"
    wait_for(release)
    yield b"data: second\n\n"


def wait_for(release: Path) -> None:
    for _ in range(6000):
        if release.exists():
            return
        time.sleep(0.02)

"""A service with no code for Jettison carries the level in OpenTelemetry baggage."""

import threading
import urllib.request
from contextlib import contextmanager
from wsgiref.simple_server import make_server

from harness import free_port
from opentelemetry import baggage, context
from opentelemetry.instrumentation.urllib import URLLibInstrumentor
from opentelemetry.instrumentation.wsgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider


@contextmanager
def serving(answer, tracer_provider=None):
    def application(environ, start_response):
        body = answer(environ)
        start_response("200 OK", [])
        return [body]

    if tracer_provider:
        application = OpenTelemetryMiddleware(application, tracer_provider=tracer_provider)
    with make_server("127.0.0.1", 0, application) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def get(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/", timeout=20
    ) as response:
        return response.read()


def test_a_jobs_level_crosses_an_instrumented_service(running, proxy):
    provider, dependency, internal = TracerProvider(), free_port(), free_port()
    last = running(serving(lambda environ: environ.get("HTTP_CRITICALITY", "none").encode()))
    middle = running(serving(lambda _: get(dependency), provider))
    entry = f"name = 'last'\nlisten = {dependency}\nupstream = '{last}'"
    proxy(middle, f"internal_listen = {internal}\n[[dependencies]]\n{entry}")
    URLLibInstrumentor().instrument(tracer_provider=provider)
    token = context.attach(baggage.set_baggage("criticality", "sheddable_plus"))
    try:
        assert get(internal) == b"sheddable_plus"
    finally:
        context.detach(token)
        URLLibInstrumentor().uninstrument()

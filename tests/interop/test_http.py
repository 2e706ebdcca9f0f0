import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, curl, free_port, h2load, wait_until

BODY = random.Random(1).randbytes(3_000_000)
CLIENTS = ["--http1.0", "--http1.1", "--http2-prior-knowledge"]
UPSTREAMS = [("", ""), ("http2", "upstream_protocol = 'http2'")]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("listen", "settings"), UPSTREAMS)
def test_nginx_is_reached_intact(proxy, nginx, tmp_path, client, listen, settings):
    (tmp_path / "file").write_bytes(BODY)
    url = proxy(nginx(listen), settings).url
    assert curl(client, f"{url}/protocol").body == (b"HTTP/2.0 http" if listen else b"HTTP/1.1 http")
    assert curl(client, f"{url}/file").body == BODY
    assert curl(client, f"{url}/app/echo", body=BODY).body == BODY
    part = curl(client, "-r", "10-19", f"{url}/file")
    assert (part.status, part.body) == (206, BODY[10:20])
    head = curl(client, "-I", f"{url}/file")
    assert head.headers["content-length"] == [str(len(BODY))]
    assert curl(client, "-H", f"If-None-Match: {head.headers['etag'][0]}", f"{url}/file").status == 304
    assert curl(client, f"{url}/missing").status == 404


@pytest.mark.parametrize("framing", ["Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_uploads_reach_sync_workers(proxy, sync_gunicorn, framing):
    assert curl("-H", framing, f"{proxy(sync_gunicorn).url}/echo", body=BODY).body == BODY


@pytest.mark.parametrize("client", CLIENTS)
def test_the_service_sees_the_callers_request(proxy, gunicorn, client):
    target = "/a/..//b%2Fc?q=%20&q=2"
    headers = ["-H", "Host: shop.test", "-H", "Cookie: a=1; b=2", "-H", "X-Forwarded-For: 192.0.2.1"]
    reply = curl(client, "--path-as-is", *headers, proxy(gunicorn).url + target)
    seen = reply.json()
    assert (seen["RAW_URI"], seen["HTTP_HOST"], seen["HTTP_COOKIE"]) == (target, "shop.test", "a=1; b=2")
    assert seen["HTTP_X_FORWARDED_FOR"] == "192.0.2.1, 127.0.0.1"
    assert "jettison" in seen["HTTP_VIA"]
    assert reply.headers["set-cookie"] == ["a=1", "b=2"]


def test_hop_by_hop_fields_stop_here(proxy, gunicorn):
    headers = ["-H", "Connection: x-private, criticality", "-H", "X-Private: 1", "-H", "Keep-Alive: 5"]
    # curl's offer to upgrade to h2c is hop-by-hop too.
    seen = curl("--http2", *headers, proxy(gunicorn).url).json()
    assert not {"HTTP_X_PRIVATE", "HTTP_KEEP_ALIVE", "HTTP_UPGRADE", "HTTP_HTTP2_SETTINGS"} & seen.keys()
    assert seen["HTTP_CRITICALITY"] == "critical"


def test_routes_and_own_level_names_set_the_label(proxy, gunicorn):
    settings = "levels.sheddable_plus.name = 'batch'\nroutes = [{ path = '/report', criticality = 'batch' }]"
    url = proxy(gunicorn, settings).url
    seen = curl("--path-as-is", "-H", "criticality: critical_plus", f"{url}/x/..//%72eport").json()
    assert seen["HTTP_CRITICALITY"] == "sheddable_plus"
    assert curl("-H", "criticality: Batch", url).json()["HTTP_CRITICALITY"] == "sheddable_plus"


def test_a_full_service_refuses_falls_back_and_stays_healthy(proxy, gunicorn, release):
    settings = """
        limit = { fixed = 1, queue = 0 }
        routes = [{ path = '/suggest', fallback = { content_type = 'application/json', body = '[]' } }]
    """
    url = proxy(gunicorn, settings).url
    with ThreadPoolExecutor() as pool:
        held = pool.submit(curl, f"{url}/hold?{release}")
        wait_until(release.with_suffix(".started").exists)
        refused, fallback, health = (curl(url + path) for path in ["/", "/suggest", "/healthz"])
        release.touch()
    assert (refused.status, refused.headers["jettison-refused"]) == (503, ["overload"])
    assert (fallback.json(), fallback.headers["cache-control"]) == ([], ["no-store"])
    assert (health.status, held.result().status) == (200, 200)


def test_a_dead_upstream_is_not_a_refusal(proxy):
    reply = curl(proxy(f"http://127.0.0.1:{free_port()}").url)
    assert (reply.status, "jettison-refused" in reply.headers) == (502, False)


@pytest.mark.parametrize("client", CLIENTS)
def test_events_arrive_as_they_are_sent(proxy, gunicorn, release, client):
    url = proxy(gunicorn, "limit.fixed = 1").url
    command = ["curl", "-qsN", "--noproxy", "*", "-m", str(PATIENCE), client, f"{url}/events?{release}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stream:
        assert stream.stdout and stream.stdout.readline() == b"data: first\n"
        assert curl(url).status == 200, "the stream took the only slot"
        release.touch()
        assert stream.stdout.read() == b"\ndata: second\n\n"


@pytest.mark.parametrize("client", ["--h1", "-m20"])
@pytest.mark.parametrize(("listen", "settings"), UPSTREAMS)
def test_an_upstream_that_retires_connections_loses_nothing(proxy, nginx, client, listen, settings):
    url = proxy(nginx(listen, "keepalive_requests 50;"), settings).url
    assert h2load(client, "-n3000", "-c8", f"{url}/protocol") == 3000


@pytest.mark.parametrize(("listen", "settings"), UPSTREAMS)
def test_an_upstream_that_closes_idle_connections_loses_nothing(proxy, nginx, tmp_path, listen, settings):
    url = proxy(nginx(listen, "keepalive_timeout 50ms;"), settings).url
    journal = tmp_path / "journal"
    pauses = random.Random(1)
    for number in range(60):
        time.sleep(pauses.uniform(0.02, 0.06))
        assert curl(f"{url}/app/record?{journal}", body=b"%d" % number).status == 200
    assert journal.read_text().split() == [str(number) for number in range(60)]


def test_reloads_under_load_lose_nothing(proxy, nginx):
    running = proxy(nginx())
    original = running.config.read_text()
    with ThreadPoolExecutor() as pool:
        load = pool.submit(h2load, "--h1", "-n2000", "-c8", "--rps=100", f"{running.url}/protocol")
        for number in range(20):
            draft = running.config.with_suffix(".new")
            draft.write_text(original + (f"limit.max = {100 + number}" if number % 5 else "no such key = 1"))
            draft.replace(running.config)
            running.server.process.send_signal(signal.SIGHUP)
            time.sleep(0.1)
    assert load.result() == 2000
    running.config.write_text(original + "default_criticality = 'sheddable'")
    wait_until(lambda: curl(f"{running.url}/app/").json()["HTTP_CRITICALITY"] == "sheddable")

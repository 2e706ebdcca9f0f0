import os
import queue
import random
import time
from collections import Counter
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode
from harness import PATIENCE, free_port, wait_until

DIRECT = [("grpc.enable_http_proxy", 0)]


@pytest.fixture
def dial(running):
    return lambda proxy: running(grpc.insecure_channel(proxy.address, DIRECT))


def call(channel, method, request=b"", timeout=PATIENCE, **metadata):
    unary = channel.unary_unary(f"/test.Service/{method}")
    return unary.future(request, timeout=timeout, metadata=list(metadata.items()))


def test_a_unary_call_keeps_its_metadata_trailers_and_deadline(proxy, grpcio, dial):
    message = bytes(range(256)) * 8000
    answer = call(dial(proxy(grpcio())), "Unary", message, **{"note": "a b", "key-bin": b"\xff\x00"})
    assert answer.result() == message
    expected = {"note": "a b", "key-bin": b"\xff\x00", "criticality": "critical"}
    assert expected.items() <= dict(answer.initial_metadata()).items()
    trailers = dict(answer.trailing_metadata())
    assert trailers["sum-bin"] == b"\x00\xff"
    # grpcio rounds timeouts up.
    assert 0 < float(trailers["left"]) < PATIENCE + 1


def test_the_services_own_errors_pass(proxy, grpcio, dial):
    channel = dial(proxy(grpcio()))
    failed = call(channel, "Fail")
    assert (failed.code(), failed.details()) == (StatusCode.NOT_FOUND, "no café")
    assert dict(failed.trailing_metadata())["why"] == "because"
    assert call(channel, "Missing").code() == StatusCode.UNIMPLEMENTED


def test_all_three_kinds_of_stream(proxy, grpcio, dial):
    channel = dial(proxy(grpcio()))
    words = channel.unary_stream("/test.Service/Split")(b"a b c", timeout=PATIENCE)
    assert [next(words) for _ in range(3)] == [b"a", b"b", b"c"]
    with pytest.raises(grpc.RpcError, match="OUT_OF_RANGE"):
        next(words)
    parts = [bytes([number]) * 10_000 for number in range(200)]
    assert channel.stream_unary("/test.Service/Join")(iter(parts), timeout=PATIENCE) == b"".join(parts)
    lines: queue.Queue[bytes | None] = queue.Queue()
    chat = channel.stream_stream("/test.Service/Chat")(iter(lines.get, None), timeout=PATIENCE)
    for line in [b"one", b"two", b"three"]:
        lines.put(line)
        assert next(chat) == line.upper()
    lines.put(None)
    assert (list(chat), chat.code()) == ([], StatusCode.OK)


def test_over_tls(proxy, grpcio, authority):
    address = proxy(grpcio(), "tls = { cert = 'cert.pem', key = 'key.pem' }").address
    credentials = grpc.ssl_channel_credentials(Path(authority).read_bytes())
    with grpc.secure_channel(address, credentials, DIRECT) as channel:
        assert call(channel, "Unary", b"hello").result() == b"hello"


def refusal(answer):
    return answer.code(), dict(answer.trailing_metadata()).get("jettison-refused")


@pytest.fixture
def full(proxy, grpcio, dial, release):
    """A channel to a proxy whose only slot is taken."""

    held = []  # grpcio cancels a call that nothing refers to.

    def start(settings):
        channel = dial(proxy(grpcio(), f"limit.fixed = 1\n{settings}"))
        held.append(call(channel, "Hold", bytes(release)))
        wait_until(release.with_suffix(".started").exists)
        return channel

    return start


def test_overload_is_unavailable(full):
    refused = call(full("limit.queue = 0"), "Unary", b"x" * 1_000_000)
    assert refusal(refused) == (StatusCode.UNAVAILABLE, "overload")
    assert int(dict(refused.trailing_metadata())["grpc-retry-pushback-ms"]) > 0


def test_a_deadline_that_passes_in_the_queue_is_deadline_exceeded(full):
    channel = full("routes = [{ grpc = 'test.Service/Unary', timeout = '100ms' }]")
    assert refusal(call(channel, "Unary")) == (StatusCode.DEADLINE_EXCEEDED, "deadline")


def test_a_superseded_call_is_aborted(full, release):
    channel = full("routes = [{ grpc = 'test.Service/Unary', supersede_by = 'header:session' }]")
    calls = [call(channel, "Unary", session="1") for _ in range(2)]
    wait_until(lambda: any(answer.done() for answer in calls))
    release.touch()
    assert {refusal(answer) for answer in calls} == {
        (StatusCode.ABORTED, "superseded"),
        (StatusCode.OK, None),
    }


def test_over_quota_is_resource_exhausted(proxy, grpcio, dial):
    channel = dial(proxy(grpcio(), "proxies = []\ntenants.quota = '1/h'"))
    assert call(channel, "Unary").code() == StatusCode.OK
    assert refusal(call(channel, "Unary")) == (StatusCode.RESOURCE_EXHAUSTED, "quota")


def test_a_dead_upstream_is_unavailable_but_no_refusal(proxy, dial):
    channel = dial(proxy(f"http://127.0.0.1:{free_port()}"))
    assert refusal(call(channel, "Unary")) == (StatusCode.UNAVAILABLE, None)


def test_three_times_overload_keeps_protected_calls(proxy, grpcio, dial):
    """Sleeping workers give the service the same capacity on any machine. Protected calls need half of it."""
    workers, service_time, seconds = 8, 0.1, int(os.environ.get("OVERLOAD_SECONDS", "10"))
    rate = 3 * workers / service_time
    channel = dial(proxy(grpcio(workers), "trust = ['127.0.0.1']"))
    chance, due, calls = random.Random(1), time.monotonic(), []
    for _ in range(int(rate * seconds)):
        due += chance.expovariate(rate)
        time.sleep(max(0, due - time.monotonic()))
        level = "critical" if chance.random() < 1 / 6 else "sheddable"
        calls.append((level, call(channel, "Work", b"%f" % service_time, timeout=3, criticality=level)))
    outcomes = Counter((level, answer.code().name) for level, answer in calls)
    print(outcomes)
    protected = sum(level == "critical" for level, _ in calls)
    assert outcomes["critical", "OK"] >= 0.999 * protected
    assert outcomes["sheddable", "UNAVAILABLE"] > len(calls) / 3

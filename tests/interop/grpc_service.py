"""A grpcio service whose messages are plain bytes. Arguments: the port and the number of workers."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from wsgi_service import wait_for


def unary(request: bytes, context: grpc.ServicerContext) -> bytes:
    context.send_initial_metadata([pair for pair in context.invocation_metadata() if pair[0] != "user-agent"])
    context.set_trailing_metadata([("left", str(context.time_remaining())), ("sum-bin", b"\x00\xff")])
    return request


def fail(request: bytes, context: grpc.ServicerContext) -> None:
    context.set_trailing_metadata([("why", "because")])
    context.abort(grpc.StatusCode.NOT_FOUND, "no café")


def split(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    yield from request.split()
    context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")


def hold(request: bytes, context: grpc.ServicerContext) -> bytes:
    Path(request.decode() + ".started").touch()
    wait_for(Path(request.decode()))
    return b"released"


def work(request: bytes, context: grpc.ServicerContext) -> bytes:
    time.sleep(float(request))
    return b"done"


def main(port: str, workers: str) -> None:
    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Hold": grpc.unary_unary_rpc_method_handler(hold),
        "Work": grpc.unary_unary_rpc_method_handler(work),
        "Split": grpc.unary_stream_rpc_method_handler(split),
        "Join": grpc.stream_unary_rpc_method_handler(lambda parts, _: b"".join(parts)),
        "Chat": grpc.stream_stream_rpc_method_handler(lambda lines, _: (line.upper() for line in lines)),
    }
    handlers = [grpc.method_handlers_generic_handler("test.Service", methods)]
    server = grpc.server(ThreadPoolExecutor(int(workers)), handlers)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])

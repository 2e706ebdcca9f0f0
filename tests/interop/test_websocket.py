import ssl
import threading

import pytest
from harness import PATIENCE
from websockets import ConnectionClosedError, InvalidStatus, Subprotocol
from websockets.sync.client import connect
from websockets.sync.server import serve

CHAT = [Subprotocol("chat")]


@pytest.fixture
def echo():
    def answer(socket):
        for message in socket:
            if message == "leave":
                return socket.close(4000, "as asked")
            socket.send(message)

    with serve(answer, "127.0.0.1", 0, subprotocols=CHAT) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_a_conversation_passes_intact(proxy, echo, authority, scheme):
    secure = scheme == "wss"
    address = proxy(echo, "tls = { cert = 'cert.pem', key = 'key.pem' }" if secure else "").address
    context = ssl.create_default_context(cafile=authority) if secure else None
    with connect(f"{scheme}://{address}", subprotocols=CHAT, ssl=context, proxy=None) as socket:
        assert socket.subprotocol == "chat"
        for message in ("héllo", bytes(range(256)) * 4000):
            socket.send(message)
            assert socket.recv(PATIENCE) == message
        assert socket.ping().wait(PATIENCE)
        socket.send("leave")
        with pytest.raises(ConnectionClosedError, match="4000.*as asked"):
            socket.recv(PATIENCE)


def test_sockets_take_no_slot_and_have_a_bound_of_their_own(proxy, echo, running):
    url = f"ws://{proxy(echo, 'limit = { fixed = 1, streams = 3 }').address}"
    for _ in range(3):
        running(connect(url, subprotocols=CHAT, proxy=None))
    with pytest.raises(InvalidStatus, match="503"):
        running(connect(url, subprotocols=CHAT, proxy=None))

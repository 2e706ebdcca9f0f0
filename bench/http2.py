"""Just enough HTTP/2 to send one request from a bare socket."""

HEADERS, SETTINGS, PING = 1, 4, 6
END_STREAM_AND_HEADERS = 5


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def opening_request(path: str, level: str) -> bytes:
    """A connection's first bytes, up to the end of a GET."""
    fields = {":method": "GET", ":scheme": "http", ":authority": "bench", ":path": path, "criticality": level}
    literals = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items())
    request = frame(HEADERS, END_STREAM_AND_HEADERS, 1, literals.encode())
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b"") + request

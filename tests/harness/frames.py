"""HTTP/2 frame by frame, for what no library would send."""

import struct
from collections import namedtuple
from contextlib import suppress

from h2.errors import ErrorCodes

from .http2 import encode, request_fields
from .wire import Cut

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS = range(5)
PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(5, 10)
END_STREAM, ACK, END_HEADERS, PADDED, HAS_PRIORITY = 1, 1, 4, 8, 32
MAGIC = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

Frame = namedtuple("Frame", "kind flags stream payload")


def word(number):
    return struct.pack(">I", number)


def frame(kind, flags, stream, payload=b""):
    return word(len(payload))[1:] + bytes([kind, flags]) + word(stream) + payload


def block(fields):
    """Short literals, which leave the dynamic table alone."""
    return b"".join(b"\0" + bytes([len(name)]) + name + bytes([len(value)]) + value
                    for name, value in encode(fields))


def headers(stream, fields, end=False):
    return frame(HEADERS, END_HEADERS | END_STREAM * end, stream, block(fields))


def ask(stream, line="GET /", *fields, end=True):
    return headers(stream, [*request_fields(line), *fields], end)


def data(stream, payload=b"", end=False):
    return frame(DATA, END_STREAM * end, stream, payload)


def reset(stream, code=ErrorCodes.CANCEL):
    return frame(RST_STREAM, 0, stream, word(code))


def settings(*pairs):
    return frame(SETTINGS, 0, 0, b"".join(struct.pack(">HI", *pair) for pair in pairs))


def window(stream, increment):
    return frame(WINDOW_UPDATE, 0, stream, word(increment))


class RawPeer:
    """Keeps every frame that it has read in `heard`."""

    def __init__(self, wire):
        self.wire = wire
        self.heard = []

    @classmethod
    def connect(cls, proxy):
        peer = cls(proxy.connect())
        peer.wire.send(MAGIC, settings())
        return peer

    @classmethod
    def accept(cls, origin):
        """Returns once the first request's head has come."""
        peer = cls(origin.accept())
        assert peer.wire.read(len(MAGIC)) == MAGIC
        peer.wire.send(settings(), frame(SETTINGS, ACK, 0))
        peer.wait_for(HEADERS, 1)
        return peer

    def read_frame(self):
        length, *rest = struct.unpack(">IBBI", b"\0" + self.wire.read(9))
        self.heard.append(Frame(*rest, self.wire.read(length)))
        return self.heard[-1]

    def wait_for(self, kind, stream, flags=0):
        while True:
            got = self.read_frame()
            if (got.kind, got.stream, got.flags & flags) == (kind, stream, flags):
                return got

    def ping(self):
        self.wire.send(frame(PING, 0, 0, b"settled?"))
        while self.wait_for(PING, 0, ACK).payload != b"settled?":
            pass

    def errors(self):
        """All so far, as (stream, code). One of stream 0 is a GOAWAY, and must have ended the connection."""
        with suppress(Cut, ConnectionError):
            self.ping()
            self.ping()  # The first answer may have overtaken a reset.
            assert not any(got.kind == GOAWAY for got in self.heard)
        return [(got.stream, ErrorCodes(int.from_bytes(got.payload[4 * (got.kind == GOAWAY):][:4], "big")))
                for got in self.heard if got.kind in (GOAWAY, RST_STREAM)]

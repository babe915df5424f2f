"""Traffic that shows any mix-up or loss: each body follows from the token that its request carries."""

import random
import re
import socket
import zlib
from contextlib import suppress

import brotli
import zstandard

from .backend import Backend
from .messages import CHUNKED, LAST_CHUNK, UPGRADE, chunk, response
from .waiting import background
from .wire import Cut, Wire

# What may differ between two messages that mean the same.
INCIDENTAL = {"connection", "content-encoding", "content-length", "date", "retry-after", "transfer-encoding"}
RANDOM = re.compile("[0-9a-f-]{32,36}")
DECODERS = {None: bytes, "gzip": lambda data: zlib.decompress(data, 31), "br": brotli.decompress,
            "zstd": lambda data: zstandard.ZstdDecompressor().decompress(data, 1 << 24)}


def payload(token, size):
    return random.Random(token).randbytes(size).hex()[:size].encode()


def in_chunks(body):
    half = len(body) // 2
    return chunk(body[:half]) + chunk(body[half:]) + LAST_CHUNK


def decoded(message):
    return DECODERS[message["Content-Encoding"]](message.body)


class Shapes(dict):
    """The first head that was seen of each kind."""

    def compare(self, kind, message, token):
        shape = [(name, RANDOM.sub("RANDOM", value.replace(token, "TOKEN")))
                 for name, value in message.fields + message.trailers if name.lower() not in INCIDENTAL]
        assert self.setdefault(kind, shape) == shape, f"two heads for {kind} differ"


class TokenOrigin(Backend):
    """Answers as X-Reply asks: SIZE, then length, chunked or close, then what the first try gets.

    A request that looks whole but is not what its client sent, or that should have been refused, goes into
    `complaints`. A path in `pages` is answered by that function, and an upgrade by an echo.
    """

    def __init__(self, reserved):
        super().__init__("tokens", reserved)
        self.pages = {"/health": lambda seen: response(body="")}
        self.shapes = Shapes()
        self.tried = set()
        self.complaints = []

    def accept(self):
        while True:
            wire = Wire(self.listener.accept()[0])
            self.wires.append(wire)
            background(self.serve, wire)

    def serve(self, wire):
        try:
            super().serve(wire)
        except Exception as complaint:
            self.complaints.append(complaint)

    def answer(self, seen):
        if seen.target in self.pages:
            seen.wire.send(self.pages[seen.target](seen))
            return True
        token = seen["X-Token"]
        assert not seen["X-Forbidden"], "a guard let a request through"
        assert seen.body == payload(token, int(seen["X-Upload"])), "a wrong upload looked whole"
        self.shapes.compare(seen.start.replace(token, "TOKEN"), seen, token)
        if seen["Upgrade"]:
            return self.echo(seen.wire, token)
        return self.reply(seen.wire, token, *seen["X-Reply"].split())

    def reply(self, wire, token, size, framing, first_try=None):
        if first_try and token not in self.tried:
            self.tried.add(token)
            if first_try == "nothing":
                return False
            wire.send(response(f"{first_try} Status", body="not now"))
            return True
        body = payload(token, int(size))
        fields = "200 OK", f"X-Token: {token}", "Content-Type: text/plain", "Location: /old/place"
        if framing == "length":
            wire.send(response(*fields, body=body))
        elif framing == "chunked":
            wire.send(response(*fields, CHUNKED), in_chunks(body))
        else:
            wire.send(response(*fields), body)
        return framing != "close"

    def echo(self, wire, token):
        wire.send(response("101 Switching", f"X-Token: {token}", *UPGRADE))
        with suppress(Cut):
            while not wire.ends():
                wire.send(wire.read(len(wire.unread)))
        return False

    def hang_up(self):
        while self.wires:
            with suppress(OSError):
                self.wires.pop().socket.shutdown(socket.SHUT_RDWR)

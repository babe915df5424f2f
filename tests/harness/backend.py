"""A server that answers by itself, for tests of which server gets a request."""

import socket
import threading
from contextlib import suppress

from .messages import response
from .waiting import PATIENCE, background
from .wire import Cut, Wire, format_address


class Backend:
    """Answers with its name and `status`, or hangs up where that is None.

    /health gets `health` instead, or no answer where that is None. /hold waits until `release` is set.
    """

    def __init__(self, name, reserved):
        self.name = name
        self.reserved = reserved
        self.address = format_address(reserved)
        self.status = self.health = 200
        self.release = threading.Event()
        self.requests = []
        self.checks = []
        self.wires = []
        self.listener = None

    def start(self):
        self.listener = socket.create_server(self.reserved, backlog=512)
        self.acceptor = background(self.accept)
        return self

    def accept(self):
        while True:
            self.wires.append(Wire(self.listener.accept()[0]))
            background(self.serve, self.wires[-1])

    def serve(self, wire):
        with wire.socket, suppress(OSError, Cut):
            while not wire.ends() and self.answer(wire.read_body(wire.read_head())):
                pass

    def answer(self, seen):
        is_check = seen.target == "/health"
        status = self.health if is_check else self.status
        (self.checks if is_check else self.requests).append(seen)
        if seen.target == "/hold":
            self.release.wait(PATIENCE)
        if status:
            seen.wire.send(response(f"{status} Status", body=self.name))
        return status or is_check

    def close(self):
        """Drops every connection, and refuses new ones until the next start."""
        if not self.listener:
            return
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.exception(PATIENCE)
        self.listener.close()
        self.listener = None
        for wire in self.wires:
            with suppress(OSError):
                wire.socket.shutdown(socket.SHUT_RDWR)
        self.release.set()


def servers(*backends, **options):
    """The value for Proxy.start's `server`. servers(a, b, b="backup") adds words to the backend named b."""
    return "\nserver = ".join(f"{one.address} {options.get(one.name, '')}" for one in backends)


def answerers(client, count, *arguments, **options):
    """Asks that many times, and returns the names of the backends that answered, as one string."""
    answers = [client.ask(*arguments, **options) for _ in range(count)]
    assert [got.error for got in answers if got.error] == []
    return "".join(got.body.decode() for got in answers)


def state_change(backend, state):
    """A pattern for the error log's line."""
    return rf"upstream app, server {backend.address} is {state}: \S"

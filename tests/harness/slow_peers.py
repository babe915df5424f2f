"""Thousands of peers that do little. Their descriptors are too high for select()."""

import resource
import select
import socket
import struct
from contextlib import suppress

from .waiting import PATIENCE
from .wire import Wire, format_address


def narrow_connection(address):
    """One whose kernel buffers are as small as on a slow link. On loopback they would take megabytes."""
    dialler = socket.socket()
    dialler.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    dialler.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 512)
    dialler.settimeout(PATIENCE)
    dialler.connect(address)
    return Wire(dialler)


class SlowPeers:
    """Clients of a proxy, and a server at `address` that takes their requests and hangs."""

    def __init__(self, proxy):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.proxy = proxy
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.listener.settimeout(PATIENCE)
        self.address = format_address(self.listener.getsockname())
        self.clients, self.servers = [], []

    def connect(self, count, sent):
        for _ in range(count):
            self.clients.append(narrow_connection(self.proxy.address))
            with suppress(ConnectionError):
                self.clients[-1].send(sent)
        return self.clients[-count:]

    def accept(self, count):
        self.servers += (Wire(self.listener.accept()[0]) for _ in range(count))
        return self.servers[-count:]

    def answer(self, count, data):
        """Waits for every request first, since the proxy may retry one that it has yet to send."""
        servers = self.accept(count)
        for server in servers:
            server.read_head()
        for server in servers:
            push(server, data)

    def first_to(self, event):
        """Waits for a client with that event of poll()."""
        poller = select.poll()
        for client in self.clients:
            poller.register(client, event)
        ready = {fd for fd, _ in poller.poll(PATIENCE * 1000)}
        return next(client for client in self.clients if client.fileno() in ready)

    def close(self):
        """With resets, which leave no port in TIME_WAIT."""
        self.listener.close()
        for wire in self.clients + self.servers:
            with suppress(OSError):
                wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            wire.close()


def push(wire, data):
    """Sends what fits at once."""
    wire.socket.setblocking(False)
    with suppress(BlockingIOError, ConnectionError):
        wire.socket.send(data)
    wire.socket.settimeout(PATIENCE)

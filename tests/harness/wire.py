"""One end of a connection. It sends any bytes, and reads only well-formed HTTP/1."""

import errno
import re
import select
import socket
import ssl
import struct
import threading

import pytest

from .messages import Message, as_bytes, request
from .waiting import PATIENCE

FIELD = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([^\r\n\0]*)", re.ASCII)


class Cut(Exception):
    """The connection ended within a message."""


def family_of(address):
    if isinstance(address, str):
        return socket.AF_UNIX
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def format_address(address):
    """A socket's address as proxy.ini writes it."""
    if isinstance(address, str):
        return f"unix:{address}"
    return ("[%s]:%d" if ":" in address[0] else "%s:%d") % address[:2]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="loopback has no IPv6 address")


class SharedTls:
    """A TLS socket that one thread reads while another writes. OpenSSL allows only one call at a time."""

    def __init__(self, secured):
        self.secured = secured
        self.lock = threading.Lock()
        secured.setblocking(False)

    def __getattr__(self, name):
        return getattr(self.secured, name)

    def call(self, method, argument):
        while True:
            ready = select.poll()
            try:
                with self.lock:
                    return method(argument)
            except ssl.SSLWantReadError:
                ready.register(self.secured, select.POLLIN)
            except ssl.SSLWantWriteError:
                ready.register(self.secured, select.POLLOUT)
            ready.poll()

    def recv(self, count):
        return self.call(self.secured.recv, count)

    def sendall(self, data):
        while data:
            data = data[self.call(self.secured.send, data):]

    def shutdown(self, how):
        with self.lock:
            self.secured.shutdown(how)


class Wire:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE)
        if connected.family != socket.AF_UNIX:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = bytearray()
        self.was_reset = False

    @classmethod
    def connect(cls, address):
        dialler = socket.socket(family_of(address))
        dialler.settimeout(PATIENCE)
        try:
            dialler.connect(address)
        except OSError:
            dialler.close()
            raise
        return cls(dialler)

    def secure(self, context, name="localhost", session=None):
        """Shakes hands in the context's role, and returns itself. `name` is a client's SNI."""
        if context.protocol == ssl.PROTOCOL_TLS_SERVER:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        else:
            self.socket = context.wrap_socket(self.socket, server_hostname=name, session=session)
        return self

    def share(self):
        """Lets one thread read while another writes, both without a time limit."""
        self.socket.settimeout(None)
        if isinstance(self.socket, ssl.SSLSocket):
            self.socket = SharedTls(self.socket)

    def fileno(self):
        return self.socket.fileno()

    def send(self, *pieces):
        self.socket.sendall(b"".join(map(as_bytes, pieces)))

    def flood(self, limit):
        """Sends zeros until the peer stops taking them, or up to the limit. Returns their count."""
        sent = 0
        while sent < limit and select.select([], [self], [], 0.3)[1]:
            sent += self.socket.send(bytes(min(1 << 18, limit - sent)))
        return sent

    def half_close(self):
        """A peer that has just reset the connection is no error here: the next read shows it."""
        try:
            socket.socket.shutdown(self.socket, socket.SHUT_WR)  # An SSLSocket's own would stop decrypting.
        except OSError as error:
            if error.errno != errno.ENOTCONN:
                raise

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def fill(self):
        """Waits for more bytes; false at the end."""
        try:
            data = self.socket.recv(1 << 18)
        except ConnectionResetError:
            self.was_reset = True
            return False
        self.unread += data
        return bool(data)

    def is_quiet(self, seconds=0):
        """Whether neither a byte nor the end arrives in that time."""
        return not self.unread and not select.select([self], [], [], seconds)[0]

    def ends(self):
        """Waits for the end, and is false if a byte comes first."""
        return not self.unread and not self.fill()

    def read(self, count):
        while len(self.unread) < count:
            if not self.fill():
                raise Cut(f"after {len(self.unread)} of {count} bytes")
        data = bytes(self.unread[:count])
        del self.unread[:count]
        return data

    def read_to_end(self):
        while self.fill():
            pass
        return self.read(len(self.unread))

    def read_line(self):
        while (length := self.unread.find(b"\r\n")) < 0:
            if not self.fill():
                raise Cut(f"after {bytes(self.unread[:80])}")
        return self.read(length + 2)[:-2].decode("latin-1")

    def read_fields(self):
        fields = []
        while line := self.read_line():
            match = FIELD.fullmatch(line)
            assert match, f"malformed field: {line!r}"
            fields.append(match.groups())
        return fields

    def read_head(self):
        return Message(self, self.read_line(), self.read_fields())

    def read_chunk(self):
        """The data of one chunk; empty for the last, whose trailers stay unread."""
        line = self.read_line()
        assert re.fullmatch("[0-9a-fA-F]+", line), f"not a bare chunk size: {line!r}"
        data = self.read(int(line, 16))
        assert not data or self.read(2) == b"\r\n"
        return data

    def read_chunked(self, count):
        """At least that many bytes of a chunked body, however they were framed."""
        data = b""
        while len(data) < count and (more := self.read_chunk()):
            data += more
        return data

    def read_body(self, message):
        if message["Transfer-Encoding"] is not None:
            assert message["Transfer-Encoding"] == "chunked" and message["Content-Length"] is None
            message.body = b"".join(iter(self.read_chunk, b""))
            message.trailers = self.read_fields()
        elif message["Content-Length"] is not None:
            message.body = self.read(int(message["Content-Length"]))
        elif message.start.startswith("HTTP/"):
            message.body = self.read_to_end()
            if self.was_reset:
                raise Cut("by a reset")
        return message

    def read_response(self):
        """For the answer to HEAD, use read_head."""
        head = self.read_head()
        assert re.match(r"HTTP/1\.[01] \d{3} ", head.start)
        return head if head.status < 200 or head.status in (204, 304) else self.read_body(head)

    def ask(self, *arguments, **options):
        """Sends request(...) and reads the answer, where the test need not play the origin."""
        self.send(request(*arguments, **options))
        return self.read_response()

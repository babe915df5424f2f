"""A client's streams over HTTP/3. It can be imported only if $HEADRACE was built with that."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from typing import Any

import harness.http3
import harness.quic
from harness.ports import LOOPBACK

from .progress import require
from .streams import Cut, Head, InboxStream

# The harness has no annotations.
quic: Any = harness.quic
h3: Any = harness.http3

# Frees the proxy of a client whose CONNECTION_CLOSE was lost. Pings keep it from ending any other wait.
IDLE_SECONDS = 25
PING_SECONDS = 1
WINDOW_STEP = 1 << 16
RECEIVE_BATCH = 32


def knock(port: int, worker: int) -> socket.socket:
    """Sends as many datagrams as a worker reads at once. Their connection id chooses it, and their version
    has it answer on the socket."""
    dialler: socket.socket = quic.dial((LOOPBACK, port), LOOPBACK)
    dialler.setblocking(False)
    for _ in range(RECEIVE_BATCH):
        dialler.send((b"\xc0\x0a\x0a\x0a\x0a\x08" + worker.to_bytes(2, "big")).ljust(1200, b"\0"))
    return dialler


class Http3Connection:
    def __init__(self, port: int, name: str) -> None:
        self.address = LOOPBACK, port
        self.socket = quic.dial(self.address, LOOPBACK)
        self.socket.setblocking(False)
        self.machine = quic.Machine(configuration=quic.QuicConfiguration(
            alpn_protocols=["h3"], server_name=name, verify_mode=ssl.CERT_NONE, idle_timeout=IDLE_SECONDS,
            max_stream_data=4 * WINDOW_STEP))
        self.machine.connect(self.address, time.monotonic())
        control = self.machine.get_next_available_stream_id(is_unidirectional=True)
        settings = h3.encode_frame(h3.FrameType.SETTINGS, b"")
        self.machine.send_stream_data(control, bytes([h3.StreamType.CONTROL]) + settings)
        self.streams: dict[int, Http3Stream] = {}
        self.has_work = asyncio.Event()
        self.ended = False

    def new_stream(self) -> "Http3Stream":
        return Http3Stream(self)

    def transmit(self) -> None:
        for datagram, _ in self.machine.datagrams_to_send(time.monotonic()):
            with suppress(BlockingIOError):
                self.socket.send(datagram)

    def turn(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(32):
                self.machine.receive_datagram(self.socket.recv(1 << 16), self.address, time.monotonic())
        if self.machine.get_timer() <= time.monotonic():
            self.machine.handle_timer(time.monotonic())
        while event := self.machine.next_event():
            if stream := self.streams.get(getattr(event, "stream_id", -1)):
                stream.take(event)
        require(not self.machine.closure, f"HTTP/3: {self.machine.closure}")
        self.transmit()

    async def run(self) -> None:
        """Until it is cancelled, which closes the connection."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self.socket, self.has_work.set)
        ping_at = time.monotonic() + PING_SECONDS
        try:
            while True:
                if time.monotonic() >= ping_at:
                    self.machine.send_ping(0)
                    ping_at = time.monotonic() + PING_SECONDS
                self.has_work.clear()
                self.turn()
                alarm = loop.call_at(min(self.machine.get_timer(), ping_at), self.has_work.set)
                await self.has_work.wait()
                alarm.cancel()
        finally:
            self.ended = True
            loop.remove_reader(self.socket)
            self.machine.close(h3.ErrorCode.H3_NO_ERROR)
            with self.socket, suppress(ConnectionRefusedError):
                self.transmit()


class Http3Stream(InboxStream):
    """What it sends waits in aioquic while a window is shut."""

    def __init__(self, owner: Http3Connection) -> None:
        super().__init__()
        self.owner = owner
        self.number = -1
        self.frames = h3.Frames()
        self.arrived = 0
        self.stopped = False

    def take(self, event: Any) -> None:
        if isinstance(event, quic.events.StreamDataReceived):
            self.take_bytes(event.data, event.end_stream)
        elif isinstance(event, quic.events.StreamReset):
            self.inbox.put_nowait(Cut(str(event)))
        elif isinstance(event, quic.events.StopSendingReceived):
            self.stopped = True

    def take_bytes(self, data: bytes, last: bool) -> None:
        self.arrived += len(data)
        self.owner.machine.allow(self.number, (self.arrived // WINDOW_STEP + 4) * WINDOW_STEP)
        for kind, payload in self.frames.feed(data):
            if kind == h3.FrameType.HEADERS:
                fields, _ = h3.Decoder(0).decode_section(self.number, payload)
                self.inbox.put_nowait({name.decode(): value.decode() for name, value in fields})
            elif payload:
                require(kind == h3.FrameType.DATA, f"HTTP/3: a frame of type {kind} in a response")
                self.inbox.put_nowait(payload)
        if last:
            require(self.frames.is_between_frames(), "HTTP/3: a stream ends within a frame")
            self.inbox.put_nowait(b"")

    def post(self, data: bytes, last: bool = False) -> None:
        if self.stopped or self.owner.ended:
            raise Cut("the stream is gone")
        self.owner.machine.send_stream_data(self.number, data, last)
        self.owner.has_work.set()

    async def send_head(self, head: Head, last: bool = False) -> None:
        self.number = self.owner.machine.get_next_available_stream_id()
        self.owner.streams[self.number] = self
        self.post(h3.headers_frame(sorted(head.items())), last)

    async def send_data(self, data: bytes) -> None:
        self.post(h3.encode_frame(h3.FrameType.DATA, data))

    async def send_end(self) -> None:
        self.post(b"", last=True)

    def abandon(self, reset: bool) -> None:
        self.stopped = True
        self.inbox.put_nowait(Cut("abandoned"))
        if self.owner.streams.pop(self.number, None):
            self.owner.machine.reset_stream(self.number, h3.ErrorCode.H3_REQUEST_CANCELLED)
            self.owner.machine.stop_stream(self.number, h3.ErrorCode.H3_REQUEST_CANCELLED)
            self.owner.has_work.set()

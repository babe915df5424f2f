"""Backends that check what they get, answer as the spec says, and can die or hang."""

import asyncio
import hashlib
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from random import Random

from harness.ports import LOOPBACK, Port

from .progress import Progress, require
from .streams import Cut, Head, Http1Stream, Http2Connection, Stream, Tunnel, Wire
from .specs import GUARDED, RELAYED, Spec, check_body, send_pieces

UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}


def proof(key: str) -> str:
    """The Sec-WebSocket-Accept for a Sec-WebSocket-Key."""
    return b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()).decode()


class Backend:
    def __init__(self, progress: Progress, http2: bool, tls: ssl.SSLContext | None) -> None:
        self.progress = progress
        self.http2 = http2
        self.tls = tls
        self.port = Port()
        self.wires: set[Wire] = set()
        self.hangs = False
        self.answers = 0

    def __str__(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.port}"

    async def start(self) -> None:
        self.server = await asyncio.start_server(self.accept, LOOPBACK, self.port.number, ssl=self.tls,
                                                 backlog=1024)

    def die(self, reset: bool) -> None:
        self.server.close()
        for wire in self.wires:
            wire.drop(reset)

    def silence_wires(self) -> None:
        for wire in self.wires:
            wire.silent = True

    @asynccontextmanager
    async def silent(self) -> AsyncIterator[None]:
        """The path of each open connection is lost. New ones work."""
        self.silence_wires()
        yield

    @asynccontextmanager
    async def hanging(self) -> AsyncIterator[None]:
        """Accepts, and never answers."""
        self.silence_wires()
        self.hangs = True
        yield
        self.hangs = False

    @asynccontextmanager
    async def dropping(self) -> AsyncIterator[None]:
        """Its backlog is full, so the kernel drops SYNs."""
        self.server.close()
        async with self.hanging():
            address = LOOPBACK, self.port.number
            with socket.create_server(address, backlog=0), socket.socket() as filler:
                filler.setblocking(False)
                filler.connect_ex(address)
                yield
        await self.start()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.progress.spawn(self.serve(Wire(reader, writer)))

    async def serve(self, wire: Wire) -> None:
        self.wires.add(wire)
        wire.silent = self.hangs
        with suppress(Cut):
            if self.http2:
                await Http2Connection(wire, lambda new: self.progress.spawn(self.serve_stream(new))).run()
            while not self.http2 and not wire.writer.is_closing():
                await self.answer(Http1Stream(wire, client=False))
        self.wires.remove(wire)
        wire.close()

    async def serve_stream(self, stream: Stream) -> None:
        with suppress(Cut):
            await self.answer(stream)
        stream.abandon(reset=False)

    async def answer(self, stream: Stream) -> None:
        head = await stream.read_head()
        if head[":path"] in ("/health", "/auth"):
            return await self.answer_check(stream, head)
        spec = Spec.parse(head["x-spec"])
        method = "CONNECT" if ":protocol" in head else spec.method
        require((head[":method"], head[":path"]) == (method, spec.path()), f"{spec} came as {head}")
        require(("traceparent" in head) != (spec.route in RELAYED), f"{spec} came as {head}")
        if spec.method == "POST":
            require(spec.id not in self.progress.posted, f"{spec} was sent twice")
            self.progress.posted.add(spec.id)
        if spec.route in GUARDED:
            require(not spec.refused and head.get("x-authorized") == str(spec.id), f"authorized: {head}")
        if "upgrade" in head:
            return await self.answer_upgrade(stream, spec, head["sec-websocket-key"])
        if ":protocol" in head:
            return await self.answer_connect(stream, spec)
        await self.answer_spec(stream, spec)

    async def answer_check(self, stream: Stream, head: Head) -> None:
        await check_body(stream, b"", head[":path"])
        answer = {":status": "204"}
        if head[":path"] == "/auth":
            answer["x-authorized"] = str(Spec.parse(head["x-spec"]).id)
        await stream.send_head(answer, last=True)
        self.progress.count("checks", head[":path"])

    async def answer_upgrade(self, stream: Stream, spec: Spec, key: str) -> None:
        await check_body(stream, b"", f"the upgrade {spec}")
        await stream.send_head({":status": "101", "x-id": str(spec.id), "sec-websocket-accept": proof(key)}
                               | UPGRADE)
        await self.send_download(Tunnel(stream, spec.up), spec)
        await stream.send_end()

    async def answer_connect(self, stream: Stream, spec: Spec) -> None:
        await stream.send_head({":status": "200", "x-id": str(spec.id)})
        await self.send_download(Tunnel(stream, spec.up), spec)
        await stream.send_end()
        require(not await stream.read_data(), f"stray bytes after the upload of {spec}")

    async def answer_spec(self, stream: Stream, spec: Spec) -> None:
        head = {":status": "200", "x-id": str(spec.id), "content-type": "text/plain"}
        if spec.route == "cached":
            head["cache-control"] = "max-age=5"
        if spec.down_framing == "length":
            head["content-length"] = str(spec.down)
        elif spec.down_framing == "close":
            head["connection"] = "close"
        if not spec.duplex:
            await self.check_upload(stream, spec)
        if spec.breaks == "wait":
            await asyncio.sleep(0.03)
        await stream.send_head(head)
        self.answers += 1
        await self.send_download(stream, spec)

    async def check_upload(self, stream: Stream, spec: Spec) -> None:
        await check_body(stream, spec.upload(), f"the upload of {spec}")

    async def send_download(self, stream: Stream, spec: Spec) -> None:
        """The end waits for the upload, so a whole response vouches for both directions."""
        random = Random(spec.id)
        body = spec.download()
        middle = random.randrange(len(body))
        await send_pieces(stream, body[:middle], random)
        if spec.breaks == "backend":
            await asyncio.sleep(random.uniform(0, 0.02))
            stream.abandon(reset=random.random() < 0.5)
            raise Cut("on purpose")
        if spec.duplex:
            await self.check_upload(stream, spec)
        await send_pieces(stream, body[middle:], random)
        await stream.send_end()

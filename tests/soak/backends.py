"""Backends that check what they get, answer as the ticket says, and can die."""

import asyncio
import socket
import ssl
from contextlib import suppress
from random import Random

from .ledger import Ledger, require
from .streams import Cut, Head, Http1Stream, Http2Connection, Stream, Tunnel, Wire
from .tickets import GUARDED, Ticket, check_body, send_pieces

LOOPBACK = "127.0.0.1"
UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}


class Port:
    """Stays bound, so that nothing else is given it while its server is away."""

    def __init__(self) -> None:
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind((LOOPBACK, 0))
        self.number: int = self.holder.getsockname()[1]

    def __str__(self) -> str:
        return f"{LOOPBACK}:{self.number}"


class Backend:
    def __init__(self, ledger: Ledger, http2: bool, tls: ssl.SSLContext | None) -> None:
        self.ledger = ledger
        self.http2 = http2
        self.tls = tls
        self.port = Port()
        self.wires: set[Wire] = set()

    def __str__(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.port}"

    async def start(self) -> None:
        self.server = await asyncio.start_server(self.accept, LOOPBACK, self.port.number, ssl=self.tls,
                                                 backlog=1024)

    def die(self, reset: bool) -> None:
        self.server.close()
        for wire in self.wires:
            wire.drop(reset)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.ledger.spawn(self.serve(Wire(reader, writer)))

    async def serve(self, wire: Wire) -> None:
        self.wires.add(wire)
        with suppress(Cut):
            if self.http2:
                await Http2Connection(wire, lambda new: self.ledger.spawn(self.serve_stream(new))).run()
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
        if head[":path"] in ("/health", "/admit"):
            return await self.answer_check(stream, head)
        ticket = Ticket.parse(head["x-ticket"])
        require((head[":method"], head[":path"]) == (ticket.method, f"/{ticket.route}/{ticket.id}"),
                f"{ticket} came as {head}")
        if ticket.method == "POST":
            require(ticket.id not in self.ledger.posted, f"{ticket} was sent twice")
            self.ledger.posted.add(ticket.id)
        if ticket.route in GUARDED:
            require(not ticket.refused and head.get("x-admitted") == str(ticket.id), f"admitted: {head}")
        if "upgrade" in head:
            assert isinstance(stream, Http1Stream)
            return await self.answer_upgrade(stream, ticket)
        await self.answer_ticket(stream, ticket)

    async def answer_check(self, stream: Stream, head: Head) -> None:
        await check_body(stream, b"", head[":path"])
        answer = {":status": "204"}
        if head[":path"] == "/admit":
            answer["x-admitted"] = str(Ticket.parse(head["x-ticket"]).id)
        await stream.send_head(answer, last=True)
        self.ledger.count("checks", head[":path"])

    async def answer_upgrade(self, stream: Http1Stream, ticket: Ticket) -> None:
        await check_body(stream, b"", f"the upgrade {ticket}")
        await stream.send_head({":status": "101", "x-id": str(ticket.id)} | UPGRADE)
        await self.send_download(Tunnel(stream.wire, ticket.up), ticket)
        stream.wire.close()

    async def answer_ticket(self, stream: Stream, ticket: Ticket) -> None:
        head = {":status": "200", "x-id": str(ticket.id), "content-type": "text/plain"}
        if ticket.down_framing == "length":
            head["content-length"] = str(ticket.down)
        elif ticket.down_framing == "close":
            head["connection"] = "close"
        if not ticket.duplex:
            await self.check_upload(stream, ticket)
        if ticket.breaks == "wait":
            await asyncio.sleep(0.03)
        await stream.send_head(head)
        await self.send_download(stream, ticket)

    async def check_upload(self, stream: Stream, ticket: Ticket) -> None:
        await check_body(stream, ticket.upload(), f"the upload of {ticket}")

    async def send_download(self, stream: Stream, ticket: Ticket) -> None:
        """The end waits for the upload, so a whole response vouches for both directions."""
        random = Random(ticket.id)
        body = ticket.download()
        middle = random.randrange(len(body))
        await send_pieces(stream, body[:middle], random)
        if ticket.breaks == "backend":
            await asyncio.sleep(random.uniform(0, 0.02))
            stream.abandon(reset=random.random() < 0.5)
            raise Cut("on purpose")
        if ticket.duplex:
            await self.check_upload(stream, ticket)
        await send_pieces(stream, body[middle:], random)
        await stream.send_end()

"""Clients of every kind. Each opens a connection, uses it for a while, and leaves in one way or another."""

import asyncio
import itertools
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random

from .backends import LOOPBACK, UPGRADE
from .ledger import patience, require
from .site import FILE_SIZES, HOST, ROUTES, Site
from .streams import Cut, Head, Http1Stream, Http2Connection, Http2Stream, Stream, Tunnel, Wire
from .tickets import DECODERS, GUARDED, LARGE, STAGES, Ticket, check_body, pick_size, send_pieces

KINDS = "keep-alive", "pipelined", "http1.0", "http2", "tunnel"
TUNNEL_ROUTES = "http1", "tls", "mortal-http1", "mortal-tls"
STEADY_ROUTES = tuple(route for route in ROUTES if not route.startswith("mortal"))
IDS = itertools.count(1)


def pick_ticket(random: Random, routes: tuple[str, ...], calm: bool = False) -> Ticket:
    """A calm one leaves its connection fit for the next request."""
    route = random.choice(routes)
    ticket = Ticket(next(IDS), route, down=pick_size(random))
    if route == "files":
        ticket.down = random.choice(FILE_SIZES)
    elif route in GUARDED and random.random() < 0.2:
        ticket.refused = True
        return ticket
    elif random.random() < 0.5:
        ticket.method, ticket.up = random.choice(("POST", "PUT")), pick_size(random)
        ticket.up_framing = random.choice(("length", "chunked"))
        ticket.duplex = not calm and random.random() < 0.15
    ticket.down_framing = random.choice(("length", "chunked", "close" if route == "http1" else "length"))
    if route.endswith("compressed"):
        ticket.coding = random.choice(list(DECODERS))
    if not calm and random.random() < 0.1:
        ticket.breaks = random.choice(STAGES if ticket.up else STAGES[1:])
    elif route.startswith("mortal") and random.random() < 0.1:
        ticket.breaks = "backend"
    return ticket


class Exchange:
    """One request, from the client's side."""

    def __init__(self, visit: "Visit", stream: Stream, ticket: Ticket) -> None:
        self.visit = visit
        self.ledger = visit.site.ledger
        self.stream = stream
        self.ticket = ticket
        self.random = Random(-ticket.id)
        self.mortal = ticket.route.startswith("mortal")

    def head(self) -> Head:
        ticket = self.ticket
        name = f"{ticket.down}.txt" if ticket.route == "files" else ticket.id
        head = {":method": ticket.method, ":scheme": "https" if self.visit.secure else "http",
                ":authority": HOST, ":path": f"/{ticket.route}/{name}", "x-id": str(ticket.id),
                "x-ticket": str(ticket), "accept-encoding": ticket.coding}
        if ticket.route in GUARDED:
            credentials = self.visit.site.credentials[ticket.route]
            head["authorization"] = credentials[:-8] + "AAAAAAAA" if ticket.refused else credentials
        if ticket.method != "GET" and ticket.up_framing == "length":
            head["content-length"] = str(ticket.up)
        return head

    async def send_head(self) -> None:
        head = self.head() | (UPGRADE if self.visit.kind == "tunnel" else {})
        await self.stream.send_head(head, last=self.ticket.method == "GET")

    async def send_rest(self) -> None:
        """A failed write is not judged here: the reader meets its cause."""
        body = self.ticket.upload()
        with suppress(Cut):
            if self.ticket.breaks == "upload":
                await send_pieces(self.stream, body[:self.random.randrange(len(body))], self.random)
            elif body:
                await send_pieces(self.stream, body, self.random)
                await self.stream.send_end()
        if self.ticket.breaks in ("upload", "wait"):
            await asyncio.sleep(self.random.uniform(0, 0.02))
            self.abandon()

    def abandon(self) -> None:
        self.stream.abandon(reset=self.random.random() < 0.5)

    async def receive_error(self, head: Head) -> None:
        expected = ("401",) if self.ticket.refused else ("502", "503") if self.mortal else ()
        require(head[":status"] in expected and "x-id" not in head, f"{self.ticket} got {head}")
        while await self.stream.read_data():
            pass
        self.ledger.count("errors", head[":status"])

    async def receive_body(self, head: Head) -> None:
        ticket = self.ticket
        require(ticket.route == "files" or head.get("x-id") == str(ticket.id), f"{ticket} got {head}")
        coding = head.get("content-encoding", "identity")
        require(coding in ("identity", ticket.coding), f"{ticket} got {head}")
        if self.random.random() < 0.1:
            await asyncio.sleep(0.05)
        leave_at = self.random.randrange(ticket.down) if ticket.breaks == "download" else None
        await check_body(self.stream, ticket.download(), f"the answer to {ticket}", coding, leave_at)
        self.record(coding)

    def record(self, coding: str) -> None:
        ticket = self.ticket
        if ticket.breaks:
            return
        self.ledger.answered.add(ticket.id)
        self.ledger.count("clients", self.visit.name)
        self.ledger.count("routes", ticket.route)
        self.ledger.count("codings", coding)
        for way, size, framing in (("up", ticket.up, ticket.up_framing),
                                   ("down", ticket.down, ticket.down_framing)):
            self.ledger.count("bytes", way, size)
            self.ledger.count("bodies", f"{framing} {way}", size > 0)
            self.ledger.count("bodies", f"large {way}", size >= LARGE)

    async def receive(self) -> bool:
        head = await self.stream.read_head()
        if head[":status"] != "200" or self.ticket.refused:
            await self.receive_error(head)
        else:
            await self.receive_body(head)
        # An HTTP/2 backend can die between the last byte of a counted body and the end of its stream.
        if self.mortal and "content-length" in head:
            return False
        return not (self.ticket.duplex and head.get("connection") == "close")

    async def both_ways(self, receiving: Awaitable[bool]) -> bool:
        sending = self.ledger.spawn(self.send_rest())
        try:
            return await receiving and not self.ticket.breaks
        finally:
            sending.cancel()

    async def request(self) -> bool:
        await self.send_head()
        return await self.both_ways(self.receive())

    async def tunnel(self) -> bool:
        await self.send_head()
        head = await self.stream.read_head()
        if head[":status"] != "101":
            await self.receive_error(head)
            return False
        self.stream = Tunnel(self.visit.wire, self.ticket.down)
        return await self.both_ways(self.receive_until_close(head))

    async def receive_until_close(self, head: Head) -> bool:
        await self.receive_body(head)
        require(not await self.visit.wire.read(), f"stray bytes after {self.ticket}")
        return False

    async def judge(self, work: Awaitable[bool]) -> bool:
        """Whether the connection can take another request."""
        try:
            async with patience(f"{self.visit.name}: {self.ticket}"):
                if await work:
                    return True
        except Cut as cut:
            if self.ticket.breaks in STAGES:
                self.ledger.count("vanished", self.ticket.breaks)
            else:
                require(self.mortal, f"{self.visit.name}: {self.ticket} was cut: {cut}")
                self.ledger.count("errors", "cut")
        self.abandon()
        return False


class Visit:
    """One connection. `turn` waits until there is CPU to spare, and says whether the run goes on."""

    def __init__(self, site: Site, random: Random, turn: Callable[[], Awaitable[bool]]) -> None:
        self.site = site
        self.random = random
        self.turn = turn
        self.kind = random.choice(KINDS)
        # Over TLS, asyncio does not tell a cut from the close that ends an HTTP/1.0 body.
        self.secure = self.kind != "http1.0" and random.random() < 0.5
        self.name = self.kind + (" tls" if self.secure else "")

    async def connect(self, port: int, tls: ssl.SSLContext | None) -> None:
        self.wire = Wire(*await asyncio.open_connection(LOOPBACK, port, ssl=tls,
                                                        server_hostname=HOST if tls else None))

    async def run(self) -> None:
        port = (self.site.secure if self.secure else self.site.plain).number
        tls = self.site.trusting[self.kind == "http2"] if self.secure else None
        if self.random.random() < 0.1:
            await self.connect(port, None)
            await self.vanish_early(tls)
        else:
            await self.connect(port, tls)
            habits = self.keep_alive, self.pipeline, self.http10, self.http2, self.tunnel
            await habits[KINDS.index(self.kind)]()
        self.wire.close()

    async def vanish_early(self, tls: ssl.SSLContext | None) -> None:
        opening = b"GET /http1/0 HTTP/1.1\r\nHost: soak.test\r\n"
        if tls:
            hello = ssl.MemoryBIO()
            with suppress(ssl.SSLWantReadError):
                tls.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=HOST).do_handshake()
            opening = hello.read()
        self.wire.post(opening[:self.random.randrange(2 * len(opening))])
        await asyncio.sleep(self.random.uniform(0, 0.01))
        self.wire.drop(reset=self.random.random() < 0.5)
        self.site.ledger.count("vanished", "handshake" if tls else "head")

    def over_http1(self, ticket: Ticket, version: bytes = b"HTTP/1.1") -> Exchange:
        return Exchange(self, Http1Stream(self.wire, True, version), ticket)

    async def keep_alive(self) -> None:
        for _ in range(self.random.randint(1, 40)):
            exchange = self.over_http1(pick_ticket(self.random, ROUTES))
            if not await exchange.judge(exchange.request()) or not await self.turn():
                return

    async def http10(self) -> None:
        ticket = pick_ticket(self.random, ROUTES)
        ticket.up_framing = "length"
        # A client that drops its own connection would read that as the end of the body.
        ticket.breaks = "" if ticket.breaks in ("upload", "wait") else ticket.breaks
        exchange = self.over_http1(ticket, b"HTTP/1.0")
        await exchange.judge(exchange.request())

    async def tunnel(self) -> None:
        ticket = pick_ticket(self.random, TUNNEL_ROUTES)
        ticket.method, ticket.up, ticket.duplex = "GET", pick_size(self.random), True
        exchange = self.over_http1(ticket)
        await exchange.judge(exchange.tunnel())

    async def pipeline(self) -> None:
        exchanges = [self.over_http1(pick_ticket(self.random, STEADY_ROUTES, calm=True))
                     for _ in range(self.random.randint(2, 8))]
        sent: asyncio.Queue[Exchange] = asyncio.Queue()

        async def send() -> None:
            for exchange in exchanges:
                sent.put_nowait(exchange)
                await exchange.send_head()
                await exchange.send_rest()

        self.site.ledger.spawn(send())
        for _ in exchanges:
            exchange = await sent.get()
            await exchange.judge(exchange.receive())

    async def http2(self) -> None:
        connection = Http2Connection(self.wire)
        reading = self.site.ledger.spawn(connection.run())

        async def lane(random: Random) -> None:
            for _ in range(random.randint(1, 6)):
                exchange = Exchange(self, Http2Stream(connection), pick_ticket(random, ROUTES))
                await exchange.judge(exchange.request())
                if not await self.turn():
                    return

        lanes = [self.site.ledger.spawn(lane(Random(self.random.random())))
                 for _ in range(self.random.randint(1, 6))]
        await asyncio.wait(lanes, timeout=self.random.uniform(0, 0.1) if self.random.random() < 0.2 else None)
        if any([task.cancel() for task in lanes]):
            self.wire.drop(reset=self.random.random() < 0.5)
            self.site.ledger.count("vanished", "with streams open")
        reading.cancel()

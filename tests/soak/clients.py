"""Clients of every kind. Each opens a connection, uses it for a while, and leaves in one way or another."""

import asyncio
import itertools
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random

from harness.ports import LOOPBACK

from .backends import UPGRADE, proof
from .progress import TICK_SECONDS, patience, pause, require
from .setup import AILING, FILE_SIZES, HOST, ROUTES, Setup
from .streams import Cut, Head, Http1Stream, Http2Connection, Stream, Tunnel, Wire
from .specs import DECODERS, GUARDED, LARGE, RELAYED, STAGES, Spec, check_body, pick_size, send_pieces

KINDS = "keep-alive", "pipelined", "http1.0", "http2", "tunnel", "relayed"
TUNNEL_ROUTES = "http1", "tls", "http2", "queued-http2", "mortal-http1", "mortal-tls", "mortal-http2"
KEY = "dGhlIHNhbXBsZSBub25jZQ=="
STEADY_ROUTES = tuple(route for route in ROUTES if not route.startswith("mortal"))
IDS = itertools.count(1)


def pick_spec(random: Random, routes: tuple[str, ...], calm: bool = False) -> Spec:
    """A calm one leaves its connection fit for the next request."""
    route = random.choice(routes)
    spec = Spec(next(IDS), route, down=pick_size(random))
    if spec.is_shared():
        spec.down = random.choice(FILE_SIZES)
    elif route in GUARDED and random.random() < 0.2:
        spec.refused = True
        return spec
    elif random.random() < 0.5:
        spec.method, spec.up = random.choice(("POST", "PUT")), pick_size(random)
        spec.up_framing = random.choice(("length", "chunked"))
        spec.duplex = not calm and random.random() < 0.15
    spec.down_framing = random.choice(("length", "chunked", "close" if route == "http1" else "length"))
    if route.endswith(("compressed", "cached")):
        spec.coding = random.choice(list(DECODERS))
    if not calm and random.random() < 0.1:
        spec.breaks = random.choice(STAGES if spec.up else STAGES[1:])
    elif route.startswith("mortal") and random.random() < 0.1:
        spec.breaks = "backend"
    return spec


def pick_tunnel(random: Random, routes: tuple[str, ...]) -> Spec:
    spec = pick_spec(random, routes)
    spec.method, spec.up, spec.duplex = "GET", pick_size(random), True
    return spec


class Exchange:
    """One request, from the client's side."""

    def __init__(self, session: "Session", stream: Stream, spec: Spec) -> None:
        self.session = session
        self.progress = session.setup.progress
        self.stream = stream
        self.spec = spec
        self.random = Random(-spec.id)
        self.mortal = spec.route.startswith("mortal")
        self.verdict = ""  # the cache's

    def head(self) -> Head:
        spec = self.spec
        head = {":method": spec.method, ":scheme": "https" if self.session.secure else "http",
                ":authority": HOST, ":path": spec.path(), "x-id": str(spec.id),
                "x-spec": str(spec), "accept-encoding": spec.coding}
        if spec.route in GUARDED:
            credentials = self.session.setup.credentials[spec.route]
            head["authorization"] = credentials[:-8] + "AAAAAAAA" if spec.refused else credentials
        if spec.method != "GET" and spec.up_framing == "length":
            head["content-length"] = str(spec.up)
        return head

    async def send_head(self) -> None:
        await self.stream.send_head(self.head(), last=self.spec.method == "GET")

    async def send_rest(self) -> None:
        """A failed write is not checked here: the reader meets its cause."""
        body = self.spec.upload()
        with suppress(Cut):
            if self.spec.breaks == "upload":
                await send_pieces(self.stream, body[:self.random.randrange(len(body))], self.random)
            elif body:
                await send_pieces(self.stream, body, self.random)
                await self.stream.send_end()
        if self.spec.breaks in ("upload", "wait"):
            await asyncio.sleep(self.random.uniform(0, 0.02))
            self.abandon()

    def abandon(self) -> None:
        self.stream.abandon(reset=self.random.random() < 0.5)

    async def receive_error(self, head: Head) -> None:
        expected = ["401"] if self.spec.refused else ["502", "503"] if self.mortal else []
        if self.spec.route in AILING:
            expected.append("504")
        require(head[":status"] in expected and "x-id" not in head, f"{self.spec} got {head}")
        await self.stream.read_body()
        self.progress.count("errors", head[":status"])

    async def receive_body(self, head: Head) -> None:
        spec = self.spec
        require(spec.is_shared() or head.get("x-id") == str(spec.id), f"{spec} got {head}")
        coding = head.get("content-encoding", "identity")
        require(coding in ("identity", spec.coding), f"{spec} got {head}")
        if self.random.random() < 0.1:
            await asyncio.sleep(0.05)
        leave_at = self.random.randrange(spec.down) if spec.breaks == "download" else None
        await check_body(self.stream, spec.download(), f"the answer to {spec}", coding, leave_at)
        self.record(coding)
        if "cache-status" in head:
            self.verdict = head["cache-status"].split("; ")[1]
            self.progress.count("cache", self.verdict)

    def record(self, coding: str) -> None:
        spec = self.spec
        if spec.breaks:
            return
        # The log has a line for a relayed connection, and none for what it carries.
        if spec.route not in RELAYED:
            self.progress.answered.add(spec.id)
        self.progress.count("clients", self.session.name)
        self.progress.count("routes", spec.route)
        self.progress.count("codings", coding)
        for way, size, framing in (("up", spec.up, spec.up_framing),
                                   ("down", spec.down, spec.down_framing)):
            self.progress.count("bytes", way, size)
            self.progress.count("bodies", f"{framing} {way}", size > 0)
            self.progress.count("bodies", f"large {way}", size >= LARGE)

    async def receive(self) -> bool:
        head = await self.stream.read_head()
        if head[":status"] != "200" or self.spec.refused:
            await self.receive_error(head)
        else:
            await self.receive_body(head)
        # An HTTP/2 backend can die between the last byte of a counted body and the end of its stream.
        if self.mortal and "content-length" in head:
            return False
        return not (self.spec.duplex and head.get("connection") == "close")

    async def both_ways(self, receiving: Awaitable[bool]) -> bool:
        sending = self.progress.spawn(self.send_rest())
        try:
            return await receiving and not self.spec.breaks
        finally:
            sending.cancel()

    async def request(self) -> bool:
        await self.send_head()
        return await self.both_ways(self.receive())

    async def tunnel(self) -> bool:
        """A WebSocket: by an upgrade in HTTP/1, and else by extended CONNECT."""
        upgrades = isinstance(self.stream, Http1Stream)
        offer = {":method": "CONNECT", ":protocol": "websocket"}
        if upgrades:
            offer = UPGRADE | {"sec-websocket-key": KEY}
        await self.stream.send_head(self.head() | offer, last=upgrades)
        head = await self.stream.read_head()
        if head[":status"] != ("101" if upgrades else "200"):
            await self.receive_error(head)
            return False
        require(not upgrades or head.get("sec-websocket-accept") == proof(KEY), f"{self.spec} got {head}")
        beneath, self.stream = self.stream, Tunnel(self.stream, self.spec.down)
        return await self.both_ways(self.receive_until_close(head, beneath))

    async def receive_until_close(self, head: Head, beneath: Stream) -> bool:
        await self.receive_body(head)
        require(not await beneath.read_data(), f"stray bytes after {self.spec}")
        with suppress(Cut):
            await beneath.send_end()
        self.progress.count("websockets", f"from {self.session.kind}")
        self.progress.count("websockets", "to http2" if "http2" in self.spec.route else "to http1")
        return False

    async def check(self, work: Awaitable[bool]) -> bool:
        """Whether the connection can take another request."""
        try:
            async with patience(f"{self.session.name}: {self.spec}"):
                if await work:
                    return True
        except Cut as cut:
            if self.spec.breaks in STAGES:
                self.progress.count("vanished", self.spec.breaks)
            else:
                require(self.mortal, f"{self.session.name}: {self.spec} was cut: {cut}")
                self.progress.count("errors", "cut")
        self.abandon()
        return False


class Session:
    """One connection. `turn` waits until there is CPU to spare, and says whether the run goes on."""

    def __init__(self, setup: Setup, random: Random, turn: Callable[[], Awaitable[bool]]) -> None:
        self.setup = setup
        self.random = random
        self.turn = turn
        # Seldom, since QUIC in Python is slow enough to hold up all the rest.
        self.kind = "http3" if random.random() < 0.06 and setup.http3 else random.choice(KINDS)
        # Over TLS, asyncio does not tell a cut from the close that ends an HTTP/1.0 body.
        self.secure = self.kind == "http3" or (self.kind != "http1.0" and random.random() < 0.5)
        self.name = self.kind + (" tls" if self.secure else "")

    async def connect(self, port: int, tls: ssl.SSLContext | None, name: str = HOST) -> None:
        self.wire = Wire(*await asyncio.open_connection(LOOPBACK, port, ssl=tls,
                                                        server_hostname=name if tls else None))

    async def run(self) -> None:
        if self.kind in ("http3", "relayed"):
            return await (self.http3() if self.kind == "http3" else self.relay())
        port = (self.setup.secure if self.secure else self.setup.plain).number
        tls = self.setup.trusting[self.kind == "http2"] if self.secure else None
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
        self.setup.progress.count("vanished", "handshake" if tls else "head")

    def over_http1(self, spec: Spec, version: bytes = b"HTTP/1.1") -> Exchange:
        return Exchange(self, Http1Stream(self.wire, True, version), spec)

    async def keep_alive(self, routes: tuple[str, ...] = ROUTES, most: int = 40) -> bool:
        """Whether the connection can take another request."""
        for _ in range(self.random.randint(1, most)):
            exchange = self.over_http1(pick_spec(self.random, routes))
            if not await exchange.check(exchange.request()) or not await self.turn():
                return False
        return True

    async def relay(self) -> None:
        """Talks to a backend itself, and ends with a tunnel, whose close must come through."""
        route = self.random.choice(("", "mortal-")) + ("passthrough" if self.secure else "tcp")
        tls = self.setup.trusting[False] if self.secure else None
        async with patience(f"the handshake of {route}"):
            try:
                await self.connect(self.setup.relays[route].number, tls, f"{route}.{HOST}")
            except ConnectionError as error:
                return require(route.startswith("mortal"), f"{route}: {error!r}")
        if await self.keep_alive((route,), most=4):
            await self.tunnel((route,))
        self.wire.close()

    async def http10(self) -> None:
        spec = pick_spec(self.random, ROUTES)
        spec.up_framing = "length"
        # A client that drops its own connection would read that as the end of the body.
        spec.breaks = "" if spec.breaks in ("upload", "wait") else spec.breaks
        exchange = self.over_http1(spec, b"HTTP/1.0")
        await exchange.check(exchange.request())

    async def tunnel(self, routes: tuple[str, ...] = TUNNEL_ROUTES) -> None:
        exchange = self.over_http1(pick_tunnel(self.random, routes))
        await exchange.check(exchange.tunnel())

    async def pipeline(self) -> None:
        exchanges = [self.over_http1(pick_spec(self.random, STEADY_ROUTES, calm=True))
                     for _ in range(self.random.randint(2, 8))]
        sent: asyncio.Queue[Exchange] = asyncio.Queue()

        async def send() -> None:
            for exchange in exchanges:
                sent.put_nowait(exchange)
                await exchange.send_head()
                await exchange.send_rest()

        self.setup.progress.spawn(send())
        for _ in exchanges:
            exchange = await sent.get()
            await exchange.check(exchange.receive())

    async def http2(self) -> None:
        connection = Http2Connection(self.wire)
        reading = self.setup.progress.spawn(connection.run())
        if await self.multiplex(connection.new_stream):
            self.wire.drop(reset=self.random.random() < 0.5)
        reading.cancel()

    async def http3(self) -> None:
        from .http3 import Http3Connection

        connection = Http3Connection(self.setup.secure.number, HOST)
        running = self.setup.progress.spawn(connection.run())
        await self.multiplex(connection.new_stream)
        running.cancel()

    async def multiplex(self, new_stream: Callable[[], Stream]) -> bool:
        """Whether it has left streams open."""
        async def send_requests(random: Random) -> None:
            for _ in range(random.randint(1, 6)):
                tunnels = random.random() < 0.2
                spec = pick_tunnel(random, TUNNEL_ROUTES) if tunnels else pick_spec(random, ROUTES)
                exchange = Exchange(self, new_stream(), spec)
                await exchange.check(exchange.tunnel() if tunnels else exchange.request())
                if not await self.turn():
                    return

        senders = [self.setup.progress.spawn(send_requests(Random(self.random.random())))
                   for _ in range(self.random.randint(1, 6))]
        timeout = self.random.uniform(0, 0.1) if self.random.random() < 0.2 else None
        await asyncio.wait(senders, timeout=timeout)
        vanishes = any([task.cancel() for task in senders])
        self.setup.progress.count("vanished", "with streams open", vanishes)
        return vanishes


class Regular(Session):
    """Keeps to one connection for as long as it can, and so to one worker and its upstream connections."""

    def __init__(self, setup: Setup, random: Random, turn: Callable[[], Awaitable[bool]]) -> None:
        super().__init__(setup, random, turn)
        self.kind = self.name = "keep-alive"
        self.secure = False

    async def is_answered(self, route: str) -> bool:
        if self.wire.writer.is_closing() or self.wire.reader.at_eof():
            self.wire.close()
            await self.connect(self.setup.plain.number, None)
        exchange = self.over_http1(Spec(next(IDS), route, down=100, down_framing="chunked"))
        await exchange.check(exchange.request())
        return exchange.spec.id in self.setup.progress.answered

    async def ask_cache(self, size: int) -> str:
        """The cache's verdict."""
        exchange = self.over_http1(Spec(next(IDS), "cached", down=size))
        await exchange.check(exchange.request())
        return exchange.verdict

    async def give_up(self, route: str, seconds: float) -> None:
        """Waits past the route's deadline, on a connection of its own."""
        wire = Wire(*await asyncio.open_connection(LOOPBACK, self.setup.plain.number))
        exchange = Exchange(self, Http1Stream(wire, True), Spec(next(IDS), route, down=100))
        await exchange.stream.send_head(exchange.head() | {"x-patient": "yes"}, last=True)
        await pause(seconds)
        wire.drop(reset=True)

    async def outlast(self, route: str) -> None:
        """On a busy machine the deadline is not far longer than a healthy server takes, and ejects nobody."""
        for failures in itertools.count(1):
            if await self.is_answered(route):
                return
            await (self.give_up(route, failures) if failures % 4 == 0 else pause(TICK_SECONDS))


class Newcomer(Session):
    """Asks for a little of every route, so that its worker makes all that it keeps from a first use on."""

    def __init__(self, setup: Setup, random: Random, turn: Callable[[], Awaitable[bool]]) -> None:
        super().__init__(setup, random, turn)
        self.kind, self.name, self.secure = "keep-alive", "keep-alive tls", True

    async def run(self) -> None:
        await self.connect(self.setup.secure.number, self.setup.trusting[False])
        for route in STEADY_ROUTES * 2:
            exchange = self.over_http1(Spec(next(IDS), route, down=FILE_SIZES[1]))
            await exchange.check(exchange.request())
        self.wire.close()

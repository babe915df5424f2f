"""A reload, a stop or an upgrade may come at any stage of a request, which ends as if nothing had happened.

A stage is a generator. It starts the daemon, brings a request so far, yields, and then finishes the request.
"""

import signal
import ssl
import time
from contextlib import contextmanager

import pytest

from harness import (CHUNKED, LAST_CHUNK, PATIENCE, Cut, Wire, background, chunk, eventually, request,
                     response, spell)
from harness.checked_traffic import payload
from harness.http2 import Http2

# How long a closing listener waits for a client that has not begun a request.
GRACE_SECONDS = 1
BODY = payload("body", 100_000)
STAGES = []


class Theatre:
    def __init__(self, service, request):
        self.service = service
        self.proxy = service.proxy
        self.fixture = request.getfixturevalue
        self.origin = self.fixture("origin")
        self.plain = self.proxy.reserve()
        self.event_began = None

    def configure(self, edition, **changes):
        self.service.configure(**self.parts | changes, more=(
            f"[listener plain]\nbind = {spell(self.plain)}\n"
            f"[route edition]\npath = /edition\nrespond = 200 {edition}"))

    def start(self, **parts):
        self.parts = parts
        self.configure("old")
        self.proxy.launch("-c", self.proxy.config, binary=self.service.program)
        return self.proxy.connect()

    def edition(self):
        return self.proxy.connect(self.plain).ask("GET /edition", "Connection: close").body.decode()

    def catch_up(self):
        """The one worker has read all that was sent before."""
        assert self.edition() == self.edition() == "old"

    @contextmanager
    def within_grace(self):
        """A test that was too slow may find the connection closed."""
        try:
            yield
        except (Cut, OSError):
            if time.monotonic() - self.event_began < GRACE_SECONDS * 0.9:
                raise


def stage(function):
    STAGES.append(function)


def assert_whole(client, body=b"ok"):
    got = client.read_response()
    assert (got.status, got.body) == (200, body)


@stage
def silent(theatre):
    client = theatre.start(answer="respond = 200 ok")
    yield
    with theatre.within_grace():
        client.send(request())
        assert_whole(client)


@stage
def partial_head(theatre):
    client = theatre.start(answer="respond = 200 ok")
    client.send(request()[:20])
    yield
    with theatre.within_grace():
        client.send(request()[20:])
        assert_whole(client)


@stage
def client_handshake(theatre):
    authority = theatre.fixture("authority")
    client = theatre.start(answer="respond = 200 ok", listener=authority.issue("localhost").settings)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = authority.trusting().wrap_bio(incoming, outgoing, server_hostname="localhost")

    def complete(step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                client.send(outgoing.read())
                incoming.write(client.read(1) + client.read(len(client.unread)))

    complete(tls.do_handshake)  # Its last flight is not sent yet.
    yield
    with theatre.within_grace():
        tls.write(request())
        assert complete(tls.read).startswith(b"HTTP/1.1 200 ")


@stage
def awaiting_a_verdict(theatre):
    judge = theatre.fixture("new_origin")()
    client = theatre.start(route=f"forward_auth = http://{judge.address}/")
    asked = judge.receives(client)
    yield
    asked.answer()
    theatre.origin.next_request().answer()
    assert_whole(client)


@stage
def queued(theatre):
    first = theatre.start(upstream="max_connections = 1\nqueue_timeout = off")
    seen = theatre.origin.receives(first)
    second = theatre.proxy.connect()
    second.send(request("GET /second"))
    yield
    seen.answer("first")
    seen = theatre.origin.next_request()
    seen.answer(seen.target)
    assert_whole(first, b"first")
    assert_whole(second, b"/second")


@stage
def dialling(theatre):
    # With its queue full, the kernel leaves further handshakes unanswered.
    full = theatre.fixture("new_origin")(backlog=0)
    full.wires.append(Wire.connect(full.listener.getsockname()))
    client = theatre.start(server=full.address, upstream="connect_timeout = off")
    client.send(request())
    yield
    full.next_request().answer()
    assert_whole(client)


@stage
def server_handshake(theatre):
    authority = theatre.fixture("authority")
    secure = theatre.fixture("new_origin")(tls=authority.issue("127.0.0.1").serving())
    client = theatre.start(server=f"https://{secure.address}",
                           upstream=f"tls_ca = {authority.path}\nconnect_timeout = off")
    client.send(request())
    eventually(secure.is_dialled)
    yield
    secure.next_request().answer()
    assert_whole(client)


@stage
def between_tries(theatre):
    address = theatre.proxy.reserve()
    client = theatre.start(server=spell(address), upstream="restart_grace = 1m")
    client.send(request())
    yield
    theatre.fixture("new_origin")(address).next_request().answer()
    assert_whole(client)


@stage
def uploading(theatre):
    client = theatre.start()
    client.send(request("POST /", f"Content-Length: {len(BODY)}"), BODY[:1000])
    seen = theatre.origin.next_head()
    yield
    sending = background(client.send, BODY[1000:])
    assert seen.wire.read_body(seen).body == BODY
    sending.result(PATIENCE)
    seen.answer()
    assert_whole(client)


@stage
def buffering_an_upload(theatre):
    client = theatre.start(route="buffer_request = 1m")
    client.send(request("POST /", CHUNKED), chunk(BODY))
    yield
    client.send(chunk("end"), LAST_CHUNK)
    seen = theatre.origin.next_request()
    assert seen.body == BODY + b"end"
    seen.answer()
    assert_whole(client)


@stage
def waiting(theatre):
    client = theatre.start()
    seen = theatre.origin.receives(client)
    yield
    seen.answer()
    assert_whole(client)


@stage
def within_the_response(theatre):
    client = theatre.start()
    server = theatre.origin.receives(client).wire
    server.send(response("200 OK", CHUNKED), chunk("first "))
    got = client.read_head()
    yield
    server.send(chunk("last"), LAST_CHUNK)
    assert client.read_body(got).body == b"first last"


@stage
def client_not_reading(theatre):
    client = theatre.start()
    sending = background(theatre.origin.receives(client).answer, BODY * 100)
    assert not client.is_quiet(PATIENCE)
    yield
    assert_whole(client, BODY * 100)
    sending.result(PATIENCE)


@stage
def lingering(theatre):
    client = theatre.start(route="max_body_size = 1k")
    client.send(request("POST /", "Content-Length: 1000000"), BODY)
    assert not client.is_quiet(PATIENCE)
    yield
    with theatre.within_grace():
        client.send(BODY)
        assert client.read_response().status == 413 and client.ends() and not client.was_reset


@stage
def tunnel(theatre):
    client = theatre.start()
    server = theatre.origin.tunnel(client)
    yield
    client.send("ping")
    server.send("pong")
    assert (server.read(4), client.read(4)) == (b"ping", b"pong")
    server.close()


@stage
def http2_streams(theatre):
    """One is uploading, one waits, and one is within its response."""
    pair = theatre.fixture("pairing")(2, 2)
    theatre.start(**pair.settings()).close()
    client = Http2.connect(theatre.proxy)
    upload = client.open()
    upload.send("first ")
    uploaded = pair.origin.next_stream()
    (waiter, awaited), (download, downloaded) = pair.begin(client), pair.begin(client)
    downloaded.begin()
    downloaded.send("first ")
    download.read_head()
    yield
    upload.send("last", end=True)
    assert uploaded.read_rest().body == b"first last"
    uploaded.answer("one")
    awaited.answer("two")
    downloaded.send("last", end=True)
    assert (upload.read_message().body, waiter.read_message().body) == (b"one", b"two")
    assert download.read_rest().body == b"first last"


def reload(theatre):
    theatre.configure("new")
    assert theatre.proxy.hang_up() and theatre.edition() == "new"


def reload_without_its_listener_or_upstream(theatre):
    theatre.configure("new", bind=spell(theatre.proxy.reserve()), server=spell(theatre.proxy.reserve()),
                      upstream="")
    config = theatre.proxy.config
    config.write_text(config.read_text().replace(" app", " other"))
    assert theatre.proxy.hang_up() and theatre.edition() == "new" and theatre.proxy.refuses()


def stop(theatre):
    theatre.proxy.signal(signal.SIGTERM)
    eventually(theatre.proxy.refuses)


def upgrade(theatre):
    theatre.configure("new")
    theatre.service.upgrade()
    eventually(lambda: theatre.edition() == "new")


@pytest.mark.parametrize("event", [reload, reload_without_its_listener_or_upstream, stop, upgrade])
@pytest.mark.parametrize("stage", STAGES)
def test_a_request_is_finished_whatever_comes(service, request, stage, event):
    theatre = Theatre(service, request)
    with contextmanager(stage)(theatre):
        theatre.catch_up()
        theatre.event_began = time.monotonic()
        event(theatre)
    if event in (stop, upgrade):
        for held in service.proxy.held:
            held.close()
        assert service.proxy.process.wait(PATIENCE) == 0

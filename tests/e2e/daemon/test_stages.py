"""A reload, a stop or an upgrade may come at any stage of a request, which ends as if nothing had happened.

A stage is a generator. It starts the daemon, brings a request so far, yields, and then finishes the request.
"""

import signal
import ssl
import time
from contextlib import contextmanager

import pytest

from harness import (CHUNKED, LAST_CHUNK, PATIENCE, Cut, Wire, background, chunk, eventually, format_address,
                     request, response)
from harness.checked_traffic import payload
from harness.http2 import Http2

# How long a closing listener waits for a client that has not begun a request.
GRACE_SECONDS = 1
BODY = payload("body", 100_000)
STAGES = []


class Scenario:
    def __init__(self, service, request):
        self.service = service
        self.proxy = service.proxy
        self.fixture = request.getfixturevalue
        self.origin = self.fixture("origin")
        self.plain = self.proxy.reserve()
        self.event_began = None

    def configure(self, generation, **changes):
        self.service.configure(**self.parts | changes, more=(
            f"[listener plain]\nbind = {format_address(self.plain)}\n"
            f"[route generation]\npath = /generation\nrespond = 200 {generation}"))

    def start(self, **parts):
        self.parts = parts
        self.configure("old")
        self.proxy.launch("-c", self.proxy.config, binary=self.service.program)
        return self.proxy.connect()

    def generation(self):
        return self.proxy.connect(self.plain).ask("GET /generation", "Connection: close").body.decode()

    def catch_up(self):
        """The one worker has read all that was sent before."""
        assert self.generation() == self.generation() == "old"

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
def silent(scenario):
    client = scenario.start(answer="respond = 200 ok")
    yield
    with scenario.within_grace():
        client.send(request())
        assert_whole(client)


@stage
def partial_head(scenario):
    client = scenario.start(answer="respond = 200 ok")
    client.send(request()[:20])
    yield
    with scenario.within_grace():
        client.send(request()[20:])
        assert_whole(client)


@stage
def client_handshake(scenario):
    authority = scenario.fixture("authority")
    client = scenario.start(answer="respond = 200 ok", listener=authority.issue("localhost").settings)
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
    with scenario.within_grace():
        tls.write(request())
        assert complete(tls.read).startswith(b"HTTP/1.1 200 ")


@stage
def awaiting_forward_auth(scenario):
    auth_server = scenario.fixture("new_origin")()
    client = scenario.start(route=f"forward_auth = http://{auth_server.address}/")
    asked = auth_server.receives(client)
    yield
    asked.answer()
    scenario.origin.next_request().answer()
    assert_whole(client)


@stage
def queued(scenario):
    first = scenario.start(upstream="max_connections = 1\nqueue_timeout = off")
    seen = scenario.origin.receives(first)
    second = scenario.proxy.connect()
    second.send(request("GET /second"))
    yield
    seen.answer("first")
    seen = scenario.origin.next_request()
    seen.answer(seen.target)
    assert_whole(first, b"first")
    assert_whole(second, b"/second")


@stage
def dialling(scenario):
    # With its queue full, the kernel leaves further handshakes unanswered.
    full = scenario.fixture("new_origin")(backlog=0)
    full.wires.append(Wire.connect(full.listener.getsockname()))
    client = scenario.start(server=full.address, upstream="connect_timeout = off")
    client.send(request())
    yield
    full.next_request().answer()
    assert_whole(client)


@stage
def server_handshake(scenario):
    authority = scenario.fixture("authority")
    secure = scenario.fixture("new_origin")(tls=authority.issue("127.0.0.1").serving())
    client = scenario.start(server=f"https://{secure.address}",
                            upstream=f"tls_ca = {authority.path}\nconnect_timeout = off")
    client.send(request())
    eventually(secure.is_dialled)
    yield
    secure.next_request().answer()
    assert_whole(client)


@stage
def between_tries(scenario):
    address = scenario.proxy.reserve()
    client = scenario.start(server=format_address(address), upstream="restart_grace = 1m")
    client.send(request())
    yield
    scenario.fixture("new_origin")(address).next_request().answer()
    assert_whole(client)


@stage
def uploading(scenario):
    client = scenario.start()
    client.send(request("POST /", f"Content-Length: {len(BODY)}"), BODY[:1000])
    seen = scenario.origin.next_head()
    yield
    sending = background(client.send, BODY[1000:])
    assert seen.wire.read_body(seen).body == BODY
    sending.result(PATIENCE)
    seen.answer()
    assert_whole(client)


@stage
def buffering_an_upload(scenario):
    client = scenario.start(route="buffer_request = 1m")
    client.send(request("POST /", CHUNKED), chunk(BODY))
    yield
    client.send(chunk("end"), LAST_CHUNK)
    seen = scenario.origin.next_request()
    assert seen.body == BODY + b"end"
    seen.answer()
    assert_whole(client)


@stage
def waiting(scenario):
    client = scenario.start()
    seen = scenario.origin.receives(client)
    yield
    seen.answer()
    assert_whole(client)


@stage
def within_the_response(scenario):
    client = scenario.start()
    server = scenario.origin.receives(client).wire
    server.send(response("200 OK", CHUNKED), chunk("first "))
    got = client.read_head()
    yield
    server.send(chunk("last"), LAST_CHUNK)
    assert client.read_body(got).body == b"first last"


@stage
def client_not_reading(scenario):
    client = scenario.start()
    sending = background(scenario.origin.receives(client).answer, BODY * 100)
    assert not client.is_quiet(PATIENCE)
    yield
    assert_whole(client, BODY * 100)
    sending.result(PATIENCE)


@stage
def lingering(scenario):
    client = scenario.start(route="max_body_size = 1k")
    client.send(request("POST /", "Content-Length: 1000000"), BODY)
    assert not client.is_quiet(PATIENCE)
    yield
    with scenario.within_grace():
        client.send(BODY)
        assert client.read_response().status == 413 and client.ends() and not client.was_reset


@stage
def tunnel(scenario):
    client = scenario.start()
    server = scenario.origin.tunnel(client)
    yield
    client.send("ping")
    server.send("pong")
    assert (server.read(4), client.read(4)) == (b"ping", b"pong")
    server.close()


@stage
def http2_streams(scenario):
    """One is uploading, one waits, and one is within its response."""
    pair = scenario.fixture("pairing")(2, 2)
    scenario.start(**pair.settings()).close()
    client = Http2.connect(scenario.proxy)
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


def reload(scenario):
    scenario.configure("new")
    assert scenario.proxy.hang_up() and scenario.generation() == "new"


def reload_without_its_listener_or_upstream(scenario):
    scenario.configure("new", bind=format_address(scenario.proxy.reserve()),
                       server=format_address(scenario.proxy.reserve()), upstream="")
    config = scenario.proxy.config
    config.write_text(config.read_text().replace(" app", " other"))
    assert scenario.proxy.hang_up() and scenario.generation() == "new" and scenario.proxy.refuses()


def stop(scenario):
    scenario.proxy.signal(signal.SIGTERM)
    eventually(scenario.proxy.refuses)


def upgrade(scenario):
    scenario.configure("new")
    scenario.service.upgrade()
    eventually(lambda: scenario.generation() == "new")


@pytest.mark.parametrize("event", [reload, reload_without_its_listener_or_upstream, stop, upgrade])
@pytest.mark.parametrize("stage", STAGES)
def test_a_request_is_finished_whatever_comes(service, request, stage, event):
    scenario = Scenario(service, request)
    with contextmanager(stage)(scenario):
        scenario.catch_up()
        scenario.event_began = time.monotonic()
        event(scenario)
    if event in (stop, upgrade):
        for held in service.proxy.held:
            held.close()
        assert service.proxy.process.wait(PATIENCE) == 0

"""What gives way, and in which order, as requests under way fill max_memory."""

import select
from contextlib import suppress

import pytest
from h2.errors import ErrorCodes

from harness import Cut, eventually, request, response
from harness.http2 import Http2Stream, encode, request_fields
from harness.slow_peers import push

LIMIT = 2 << 20
SETTINGS = dict(process=f"max_memory = {LIMIT}", more="[route own]\npath = /own\nrespond = 200 ok")
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HEAVY_BYTES = 30_000
HEAVY = request("GET /", "A: " + "a" * HEAVY_BYTES)


def is_refused(proxy):
    got = proxy.connect().ask("GET /own")
    assert (got.status, got.error) in ((200, None), (503, "proxy_internal_error"))
    return got.status == 503


def fill(proxy, origin):
    """Leaves heavy requests waiting at the origin until one more would be refused."""
    waiting = []
    while True:
        client = proxy.connect()
        client.send(HEAVY)
        eventually(lambda: origin.is_dialled() or not client.is_quiet())
        if not client.is_quiet():
            assert client.read_response().status == 503
            return waiting
        waiting.append((client, origin.next_request()))
        assert len(waiting) * HEAVY_BYTES < LIMIT


def test_past_it_new_requests_are_refused_and_those_under_way_finish(proxy, origin):
    proxy.start(**SETTINGS)
    waiting = fill(proxy, origin)
    assert len(waiting) * HEAVY_BYTES > LIMIT * 0.7
    proxy.error_log.wait_for("max_memory")
    for client, seen in waiting:
        seen.answer()
        assert client.read_response().status == 200
    assert not is_refused(proxy)


def test_a_reload_changes_it(proxy, origin):
    proxy.start(**SETTINGS)
    fill(proxy, origin)
    assert proxy.reload(**SETTINGS | dict(process="max_memory = 1m")) and is_refused(proxy)
    assert proxy.reload(**SETTINGS | dict(process="max_memory = off")) and not is_refused(proxy)


def test_it_holds_for_all_workers_together(proxy, origin):
    proxy.start(workers=4, **SETTINGS)
    assert LIMIT * 0.7 < len(fill(proxy, origin)) * HEAVY_BYTES < LIMIT


@pytest.mark.parametrize("count, status", [(5, 200), (100, 502)])
def test_copies_for_retries_go_before_any_request_is_refused(proxy, origin, count, status):
    first = proxy.start(**SETTINGS).connect()
    origin.exchange(first)
    upload = request("PUT /", body=bytes(60_000))
    seen = origin.receives(first, upload)
    for _ in range(count):
        origin.receives(proxy.connect(), upload)
    assert not is_refused(proxy)
    seen.wire.reset()
    if status == 200:
        origin.next_request().answer()
    assert first.read_response().status == status


def test_idle_clients_do_not_count(proxy, peers, pairing):
    pair = pairing(2, 1)
    proxy.start(**SETTINGS | dict(process="max_memory = 256k"))
    for _ in range(20):
        assert pair.connect().request("GET /own").read_message().status == 200
    for _ in range(1500):
        assert peers.connect(1, request("GET /own"))[0].read_response().status == 200


def test_unfinished_http2_heads_cannot_fill_it(proxy, peers):
    def frame(kind, stream, payload):
        return len(payload).to_bytes(3, "big") + bytes([kind, 0]) + stream.to_bytes(4, "big") + payload

    fields = (b"\0\x01a\x7e" + b"a" * 126) * 120
    start = b"\x82\x86\x84\x01\x01a"  # GET http://a/
    opening = PREFACE + frame(4, 0, b"") + frame(1, 1, start + fields) + frame(9, 1, fields)
    proxy.start(listener="header_timeout = off", **SETTINGS)
    peers.connect(150, opening)
    assert peers.first_to(select.POLLRDHUP).read_to_end().endswith(b"\0\0\0\x0b")  # ENHANCE_YOUR_CALM
    eventually(lambda: not is_refused(proxy))  # The turn that greets them all takes more, for a moment.


@pytest.mark.parametrize("route, fields", [("", ()), ("compress = on", ("Accept-Encoding: zstd",))])
def test_requests_that_were_admitted_cannot_grow_far_past_it(proxy, peers, flat_memory, route, fields):
    count = 400
    answer = response("200 OK", "Content-Type: text/plain") + bytes(200_000)
    proxy.start(server=peers.address, route=route, **SETTINGS)
    with flat_memory():
        peers.connect(count, request("GET /", *fields))
        peers.answer(count, answer)
        proxy.error_log.wait_for("max_memory")
        for server in peers.servers:
            server.reset()
        for client in peers.clients:
            with suppress(Cut):
                assert client.read_response().status in (502, 503)


def test_http2_uploads_cannot_grow_far_past_it(pairing, peers, proxy, flat_memory):
    pair = pairing(2, 1)
    proxy.start(server=peers.address, upstream="max_connections = 1", **SETTINGS)
    streams = [client.open("POST /") for client in (pair.connect() for _ in range(4)) for _ in range(100)]
    with flat_memory():
        for near in streams:
            with suppress(Cut):
                near.send(bytes(60_000))
        for near in streams[::100]:
            near.connection.settle()
    assert any(near.events and near.read_head().status == 503 for near in streams)


def overrun(proxy, origin, **settings):
    """Leaves far more waiting than the limit that it then sets."""
    for _ in range(20):
        origin.receives(proxy.connect(), HEAVY)
    assert proxy.reload(process="max_memory = 256k", **settings)


def test_short_messages_still_pass_through_a_tunnel_far_past_it(proxy, origin):
    client = proxy.start().connect()
    server = origin.tunnel(client)
    overrun(proxy, origin)
    for sender, receiver in ((client, server), (server, client)) * 2:
        sender.send("ping")
        assert receiver.read(4) == b"ping"


def test_far_past_it_http2_heads_are_not_even_unpacked(proxy, pairing):
    pair = pairing(2, 1)
    client = pair.start()
    short, far = client.open("POST /"), pair.origin.next_stream()
    long, _ = client.open("POST /"), pair.origin.next_stream()
    overrun(proxy, pair.origin, **pair.settings())
    assert client.request().wait_for_reset() == ErrorCodes.REFUSED_STREAM
    long.end("A: " + "a" * 10_000)
    assert long.read_head().status == 503
    short.send("a")
    short.end("A: a")
    assert far.read_rest().body == b"a"


def test_uploads_refused_far_past_it_do_not_cut_the_requests_beside_them(proxy, pairing):
    pair = pairing(2, 1)
    client = pair.start()
    near, far = pair.begin(client)
    overrun(proxy, pair.origin, **pair.settings())
    client.settle()
    with proxy.frozen():
        uploads = [client.request("POST /", body=bytes(60_000)) for _ in range(20)]
    assert {upload.wait_for_reset() for upload in uploads} == {ErrorCodes.REFUSED_STREAM}
    client.settle()
    far.answer()
    assert near.read_message().status == 200


def test_an_http2_head_in_pieces_does_not_cut_the_requests_beside_it(proxy, pairing):
    pair = pairing(2, 1)
    client = pair.start(**SETTINGS)
    near, far = pair.begin(client)
    fill(proxy, pair.origin)
    with client as machine:
        machine.send_headers(3, encode(request_fields("GET /own")), end_stream=True)
        frame = machine.data_to_send()
        client.streams[3] = Http2Stream(client, 3)
    client.wire.send(frame[:-1])
    for _ in range(2):  # By the second answer, the turn that read it has ended.
        proxy.connect().ask("GET /own")
    client.wire.send(frame[-1:])
    far.answer()
    assert near.read_message().status == 200


def test_a_lower_limit_is_not_spent_by_what_idle_workers_have_freed(proxy, origin):
    proxy.start(workers=2, **SETTINGS | dict(process="max_memory = 256m"))
    client = proxy.connect()
    assert client.ask("GET /own").status == 200
    # 1.2 MB for each worker, which reports in steps of 0.9 MB.
    waiting = [(other, origin.receives(other, HEAVY)) for other in (proxy.connect() for _ in range(80))]
    for other, seen in waiting[:50]:
        seen.answer()
        assert other.read_response().status == 200
    assert proxy.reload(workers=2, **SETTINGS | dict(process="max_memory = 1300k"))
    assert client.ask("GET /own").status == 200


def test_unfinished_heads_that_are_refused_leave_room_within_the_same_turn(proxy, peers):
    proxy.start(**SETTINGS)
    peers.connect(200, b"")
    eventually(lambda: len(proxy.entries("fd")) > 200)
    with proxy.frozen():
        for number, client in enumerate(peers.clients):
            push(client, request("GET /own") if number % 10 == 0 else HEAVY[:10_000])
    assert {client.read_response().status for client in peers.clients[::10]} == {200}

"""Bodies flow both ways at once, in bounded memory, and one cut short never looks whole."""

import random

import pytest

from harness import CHUNKED, LAST_CHUNK, PATIENCE, Cut, Wire, background, chunk, eventually, request, response

# Far more than the kernel buffers between two sockets.
FLOOD = 256 << 20

cuts = pytest.mark.parametrize("cut", [Wire.close, Wire.reset])
unfinished = pytest.mark.parametrize("framing, start", [
    ("Content-Length: 9", "abc"), ("Content-Length: 9000000", "a" * 40000), (CHUNKED, chunk("abc")),
    (CHUNKED, "9\r\nabc"), (CHUNKED, chunk("abc") + b"0\r\nSum: 1\r\n"),
])


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [1, 4095, 16384, 65537, 8_000_001])
def test_bodies_arrive_intact_and_both_connections_stay(client, origin, size, chunked):
    data = random.Random(size).randbytes(size)
    framing = CHUNKED if chunked else f"Content-Length: {size}"
    body = data
    if chunked:
        body = b"".join(chunk(data[at:at + 50021]) for at in range(0, size, 50021)) + LAST_CHUNK
    upload = background(client.send, request("PUT /", framing), body, request("GET /next"))
    seen = origin.next_request()
    download = background(seen.wire.send, response("200 OK", framing), body)
    intact = seen.body == data, client.read_response().body == data
    assert intact == (True, True)
    upload.result(PATIENCE)
    download.result(PATIENCE)
    following = origin.next_request()
    assert following.target == "/next" and following.wire is seen.wire


def test_a_head_and_each_event_go_on_at_once(client, origin):
    seen = origin.receives(client)
    seen.wire.send(response("200 OK", "Content-Type: text/event-stream", CHUNKED))
    assert client.read_head().status == 200
    for event in b"data: 1\n\n", b"data: 2\n\n":
        seen.wire.send(chunk(event))
        assert client.read_chunked(len(event)) == event


@cuts
def test_the_origin_learns_that_an_event_streams_client_left(client, origin, cut):
    seen = origin.receives(client)
    seen.wire.send(response("200 OK", "Content-Type: text/event-stream", CHUNKED))
    client.read_head()
    cut(client)
    assert seen.wire.ends()


def test_bodies_flow_both_ways_at_once(client, origin):
    client.send(request("POST /", CHUNKED))
    server = origin.next_head().wire
    server.send(response("200 OK", CHUNKED))
    assert client.read_head().status == 200
    for sender, receiver in [(client, server), (server, client)] * 3:
        sender.send(chunk("word"))
        assert receiver.read_chunked(4) == b"word"
    for sender, receiver in (client, server), (server, client):
        sender.send(LAST_CHUNK)
        assert receiver.read(5) == LAST_CHUNK


def assert_held_back(sender, receiver):
    sent = sender.flood(FLOOD)
    assert sent < FLOOD // 2
    assert receiver.read(sent).count(0) == sent


def test_a_slow_client_holds_the_origin_back(client, origin):
    server = origin.receives(client).wire
    server.send(response("200 OK", f"Content-Length: {FLOOD}"))
    client.read_head()
    assert_held_back(server, client)


def test_a_slow_client_over_tls_holds_the_origin_back_and_then_gets_it_all(proxy, origin, authority):
    proxy.start(listener=authority.issue("localhost").settings)
    client = proxy.connect().secure(authority.trusting())
    server = origin.receives(client).wire
    server.send(response("200 OK", f"Content-Length: {FLOOD}"))
    client.read_head()
    assert_held_back(server, client)
    data = random.Random(0).randbytes(8_000_001)
    sending = background(server.send, data)
    intact = client.read(len(data)) == data
    assert intact
    sending.result(PATIENCE)


def test_a_slow_origin_holds_the_client_back(client, origin):
    client.send(request("PUT /", f"Content-Length: {FLOOD}"))
    assert_held_back(client, origin.next_head().wire)


def test_a_tunnel_holds_either_side_back(client, origin):
    server = origin.tunnel(client)
    assert_held_back(client, server)
    assert_held_back(server, client)


def test_bytes_behind_a_waiting_request_are_held_back(client, origin):
    origin.receives(client)
    assert client.flood(FLOOD) < FLOOD // 2


def test_a_stalled_download_delays_nobody_else(proxy, client, origin):
    server = origin.receives(client).wire
    server.send(response("200 OK", CHUNKED), b"%x\r\n" % FLOOD)
    assert server.flood(FLOOD) < FLOOD // 2
    assert origin.exchange(proxy.connect())[1].status == 200


@cuts
@unfinished
def test_a_cut_response_never_looks_whole(client, origin, framing, start, cut):
    server = origin.receives(client).wire
    server.send(response("200 OK", framing), start)
    got = client.read_head()
    cut(server)
    with pytest.raises(Cut):
        client.read_body(got)


@cuts
@unfinished
def test_a_cut_request_never_looks_whole(client, origin, framing, start, cut):
    client.send(request("PUT /", framing), start)
    seen = origin.next_head()
    cut(client)
    with pytest.raises(Cut):
        seen.wire.read_body(seen)


@pytest.mark.parametrize("version, start, cut", [
    ("1.0", response("200 OK", CHUNKED) + chunk("abc"), Wire.close),
    ("1.0", response() + b"abc", Wire.reset),
    ("1.1", response() + b"abc", Wire.reset),
])
def test_a_cut_shows_where_only_the_close_marks_the_end(client, origin, version, start, cut):
    server = origin.receives(client, request(version=version)).wire
    server.send(start)
    got = client.read_head()
    cut(server)
    with pytest.raises(Cut):
        client.read_body(got)


@pytest.mark.parametrize("closes", [False, True])
def test_a_response_during_the_upload_is_relayed(client, origin, closes):
    client.send(request("PUT /", f"Content-Length: {FLOOD}"))
    server = origin.next_head().wire
    client.flood(FLOOD)
    server.send(response("413 Too Large", body="too large"))
    if closes:
        server.close()
    client.flood(1 << 16)
    got = client.read_response()
    assert (got.status, got.body) == (413, b"too large")
    assert client.ends() and not client.was_reset


def test_clients_that_leave_at_any_point_leave_nothing_open(proxy, client, origin):
    origin.exchange(client, answer=response("200 OK", "Connection: close", body=""))[0].wire.ends()
    before = len(proxy.entries("fd"))
    for cut in Wire.close, Wire.reset:
        for sent in "", "GET / HT":
            aborting = proxy.connect()
            aborting.send(sent)
            cut(aborting)
        aborting = proxy.connect()
        server = origin.receives(aborting).wire
        server.send(response("200 OK", f"Content-Length: {FLOOD}"), "start")
        aborting.read_head()
        cut(aborting)
        server.read_to_end()
    eventually(lambda: len(proxy.entries("fd")) <= before)

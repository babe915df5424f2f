"""WebSockets by extended CONNECT, and in every pairing with the upgrade of HTTP/1."""

import base64
import signal

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from harness import UPGRADE, Cut, background, eventually, request, response, takes_at_least
from harness.cgi import UwsgiCall
from harness.frames import ACK, HEADERS, MAGIC, SETTINGS, RawPeer, data, frame, headers, settings
from harness.http2 import Http2, request_fields
from harness.messages import proof
from harness.pairing import Http1Stream

KEY = "dGhlIHNhbXBsZSBub25jZQ=="
OFFER = (*UPGRADE, f"Sec-WebSocket-Key: {KEY}")
PAIRINGS = [(1, 2), (2, 1), (2, 2), (3, 1), (3, 2)]
MIB = 1 << 20


def switch(key, *fields):
    return response("101 Switching Protocols", *UPGRADE, f"Sec-WebSocket-Accept: {proof(key)}", *fields)


def connect_fields(target="/", protocol="websocket"):
    return [(":protocol", protocol), *request_fields(f"CONNECT {target}")]


class Http1End(Http1Stream):
    """With the methods that the stream of an extended CONNECT has."""

    def end(self):
        self.connection.half_close()

    def read_rest(self):
        self.head.body = self.connection.read_to_end()
        if self.connection.was_reset:
            raise Cut("by a reset")
        return self.head


def uses_connect(client):
    return hasattr(client, "open_with")


def offer(client, *fields, target="/"):
    if uses_connect(client):
        return client.open_with([*connect_fields(target), *fields], end=False)
    client.wire.send(request(f"GET {target}", *OFFER, *fields))
    return Http1End(client.wire)


def accept(far, *fields):
    if not isinstance(far, Http1Stream):
        far.begin(200, *fields)
        return far
    far.connection.send(switch(far.head["Sec-WebSocket-Key"], *fields))
    return Http1End(far.connection, far.head)


def join(pair, client):
    """Both ends of an open WebSocket."""
    near = offer(client)
    far = accept(pair.origin.next_stream())
    assert near.read_head().status == (200 if uses_connect(client) else 101)
    return near, far


def converse(near, far):
    for sender, receiver in (near, far), (far, near):
        sender.send(bytes(range(256)))
        assert receiver.read(256) == bytes(range(256))


@pytest.fixture(params=PAIRINGS, ids=str)
def pair(request, pairing):
    pair = pairing(*request.param)
    pair.origin.takes_connect = True
    return pair


either_way = pytest.mark.parametrize("order", [1, -1], ids=["from the client", "from the origin"])
from_http2 = pytest.mark.parametrize("pair", [(2, 1), (2, 2)], indirect=True, ids=str)


def test_each_hop_gets_its_own_handshake_and_all_that_is_negotiated(pair, proxy):
    terms = {"Sec-WebSocket-Protocol": "chat", "Sec-WebSocket-Extensions": "permessage-deflate; a=1"}
    lines = [f"{name}: {value}" for name, value in terms.items()]
    client = pair.start(log="format = {method} {target} {status} {header.upgrade}")
    near = offer(client, *lines, target="/a?b")
    far = pair.origin.next_stream()
    seen = far.head
    if isinstance(far, Http1Stream):
        assert seen.start == "GET /a?b HTTP/1.1"
        assert (seen["Connection"], seen["Upgrade"]) == ("Upgrade", "websocket")
        assert len(base64.b64decode(seen["Sec-WebSocket-Key"])) == 16
    else:
        assert (seen.start, seen[":protocol"]) == ("CONNECT /a?b HTTP/2", "websocket")
        assert seen["Sec-WebSocket-Key"] is seen["Upgrade"] is None
    far = accept(far, *lines)
    got = near.read_head()
    assert (got.status, got["Upgrade"], got["Sec-WebSocket-Accept"]) == (
        (200, None, None) if uses_connect(client) else (101, "websocket", proof(KEY)))
    for head in seen, got:
        assert {name: head[name] for name in terms} == terms
        assert head["Content-Length"] is head["Transfer-Encoding"] is None
    converse(near, far)
    near.cut()
    assert proxy.access_log.wait_for() == "GET /a?b 101 websocket"


def test_early_bytes_wait_for_the_acceptance_and_are_not_lost(pair):
    near = offer(pair.start())
    near.send("early")
    far = pair.origin.next_stream()
    if isinstance(far, Http1Stream):
        assert far.connection.is_quiet(0.05)
    far = accept(far)
    far.send("greeting")
    near.read_head()
    assert (far.read(5), near.read(8)) == (b"early", b"greeting")


@either_way
def test_a_half_close_passes_and_the_other_way_stays_open(pair, order):
    first, second = join(pair, pair.start())[::order]
    for sender, receiver in (first, second), (second, first):
        sender.send("last words")
        sender.end()
        assert receiver.read_rest().body == b"last words"


@either_way
def test_a_reset_does_not_pass_for_an_end(pair, order):
    first, second = join(pair, pair.start())[::order]
    first.cut()
    with pytest.raises(Cut):
        second.read_rest()


@either_way
def test_a_close_frame_that_comes_with_a_reset_is_passed_on(pair, proxy, order):
    first, second = join(pair, pair.start())[::order]
    with proxy.frozen():
        first.send("goodbye")
        first.cut()
    assert second.read(7) == b"goodbye"


@either_way
def test_a_reader_that_stalls_holds_the_sender_back(pair, order):
    first, second = join(pair, pair.start())[::order]
    sent = first.flood(64 * MIB)
    assert sent < 32 * MIB
    second.send("the other way")
    assert first.read(13) == b"the other way" and second.read(sent) == bytes(sent)


@pytest.mark.parametrize("pair", [(1, 1), *PAIRINGS], indirect=True, ids=str)
def test_a_client_that_resets_a_stalled_websocket_frees_it(pair, proxy):
    near, _ = join(pair, pair.start(log="format = {status}"))
    near.flood(64 * MIB)
    near.cut()
    assert proxy.access_log.wait_for() == "101"


def test_silence_ends_it_after_stream_timeout(pair):
    client = pair.start(route="stream_timeout = 300ms")
    with takes_at_least(0.3):
        near, far = join(pair, client)
        assert near.is_abandoned() and far.is_abandoned()


def test_a_refusal_is_relayed_and_both_connections_serve_on(pair):
    client = pair.start()
    near = offer(client)
    far = pair.origin.next_stream()
    if isinstance(far, Http1Stream):
        far.read_rest()
    far.answer("no", 403, "Sec-WebSocket-Version: 13")
    got = near.read_head()
    assert (got.status, got["Sec-WebSocket-Version"], near.read(2)) == (403, "13", b"no")
    assert pair.exchange(client).connection is far.connection


def test_early_bytes_of_a_refused_connect_never_reach_the_server(pairing):
    pair = pairing(2, 1)
    client = pair.start()
    near = offer(client)
    near.send(request("GET /smuggled"))
    far = pair.origin.next_stream()
    far.read_rest()
    far.answer("no", 403)
    assert near.read_head().status == 403 and far.connection.is_quiet(0.05)
    assert pair.exchange(client).connection is far.connection


def test_it_outlives_a_reload_and_holds_up_a_stop(pair, proxy):
    client = pair.start()
    near, far = join(pair, client)
    assert proxy.reload(answer="respond = 404")
    converse(near, far)
    proxy.signal(signal.SIGTERM)
    eventually(proxy.refuses)
    if uses_connect(client):
        client.wait_for(lambda: len(client.goaways) == 2)
    converse(near, far)
    for sender, receiver in (near, far), (far, near):
        sender.end()
        receiver.read_rest()
    if uses_connect(client):
        assert client.ends()
    client.close()
    assert proxy.wait() == 0


def test_it_stays_with_the_old_process_in_an_upgrade(service, pair):
    service.start(**pair.settings())
    near, far = join(pair, pair.connect())
    service.upgrade()
    service.proxy.error_log.wait_for("stopping")
    converse(near, far)
    near.cut()


@pytest.mark.parametrize("answer", [
    response(body="a page"), response("204 No Content"), response("101 Switching", *UPGRADE), switch(KEY)],
    ids=["200", "204", "no proof", "another key's proof"])
def test_only_a_proven_101_looks_accepted_to_an_http2_client(proxy, origin, answer):
    near = offer(Http2.connect(proxy.start()), f"Sec-WebSocket-Key: {KEY}")
    origin.next_head().wire.send(answer)
    got = near.read_message()
    assert (got.status, got.error) == (502, "http_upgrade_failed")
    proxy.error_log.wait_for("a WebSocket was answered with status")


def test_nor_does_a_200_of_the_proxys_own(proxy):
    assert offer(Http2.connect(proxy.start(answer="respond = 200 ok"))).read_head().status == 502


def test_routes_and_guards_see_a_get_with_upgrade(proxy):
    client = Http2.connect(proxy.start(answer="respond = 404", more=(
        "[route ws]\nmethod = GET\nmatch_header = Upgrade: websocket\nupstream = app\ndeny = 127.0.0.1")))
    assert (offer(client).read_head().status, client.request().read_head().status) == (403, 404)


def test_any_other_protocol_gets_405(proxy, origin):
    client = Http2.connect(proxy.start())
    assert client.open_with(connect_fields(protocol="h2c"), end=False).read_head().status == 405
    assert not origin.is_dialled()


def test_a_protocol_without_connect_is_malformed(proxy):
    client = RawPeer.connect(proxy.start())
    client.wire.send(headers(1, [(":protocol", "websocket"), *request_fields("GET /")]))
    assert client.errors() == [(1, ErrorCodes.PROTOCOL_ERROR)]


def test_the_tunnel_is_no_body_and_has_no_length(pairing):
    pair = pairing(2, 1)
    near = offer(pair.start(route="max_body_size = 1"))
    far = accept(pair.origin.next_stream(), "Content-Length: 0")
    assert near.read_head()["Content-Length"] is None
    converse(near, far)


def test_filters_and_files_let_it_through(pairing, tmp_path):
    (tmp_path / "index.html").write_text("a page")
    pair = pairing(2, 1)
    filters = "cache = on\ncompress = on\nbuffer_request = 1m\nbuffer_response = 1m\nlimit_rate = 1"
    converse(*join(pair, pair.start(route=f"files = {tmp_path}\n{filters}")))


def test_uwsgi_gets_an_upgrade(proxy, origin):
    near = offer(Http2.connect(proxy.start(upstream="protocol = uwsgi")))
    call = UwsgiCall(origin.accept())
    call.wire.send(switch(call.variables["HTTP_SEC_WEBSOCKET_KEY"]))
    assert near.read_head().status == 200
    converse(near, call.wire)


def test_a_great_many_small_frames_are_no_flood(proxy, origin):
    client = RawPeer.connect(proxy.start())
    client.wire.send(headers(1, connect_fields()))
    seen = origin.next_head()
    seen.wire.send(switch(seen["Sec-WebSocket-Key"]))
    client.wait_for(HEADERS, 1)
    sender = background(client.wire.send, data(1, b"a") * 50_000)
    assert seen.wire.read(50_000) == b"a" * 50_000
    sender.result()
    assert client.errors() == []


@pytest.mark.parametrize("version, status", [(1, 200), (2, 502)])
def test_an_upstream_without_extended_connect_gets_a_plain_get(pairing, version, status):
    pair = pairing(version, 2)
    near = offer(pair.start())
    far = pair.origin.next_stream()
    assert (far.head.method, far.head["Upgrade"], far.is_head_only) == ("GET", None, True)
    far.answer()
    assert near.read_head().status == status


def test_another_upgrade_is_a_plain_get_even_to_an_upstream_with_it(pairing):
    pair = pairing(1, 2)
    pair.origin.takes_connect = True
    assert pair.exchange(pair.start(), "GET /", "Connection: Upgrade", "Upgrade: irc").head.method == "GET"


def test_the_offer_waits_for_the_upstreams_settings_even_a_second_frame_of_them(proxy, origin):
    client = proxy.start(upstream="protocol = http2").connect()
    client.send(request("GET /", *OFFER))
    server = RawPeer(origin.accept())
    assert server.wire.read(len(MAGIC)) == MAGIC
    server.wire.send(settings())
    server.ping()
    assert not any(got.kind == HEADERS for got in server.heard)
    server.wire.send(settings((SettingCodes.ENABLE_CONNECT_PROTOCOL, 1)), frame(SETTINGS, ACK, 0))
    server.wait_for(HEADERS, 1)
    server.wire.send(headers(1, [(":status", "200")]))
    assert client.read_head().status == 101


def test_an_upstream_that_closes_before_its_settings_has_failed(proxy, origin):
    client = proxy.start(upstream="protocol = http2\nretries = 0").connect()
    client.send(request("GET /", *OFFER))
    wire = origin.accept()
    wire.read(len(MAGIC))
    wire.close()
    assert client.read_response().error == "connection_terminated"


def test_a_refused_stream_is_offered_again(pairing):
    pair = pairing(1, 2)
    pair.origin.takes_connect = True
    near = offer(pair.start())
    pair.origin.next_stream().cut(ErrorCodes.REFUSED_STREAM)
    far = accept(pair.origin.next_stream())
    assert near.read_head().status == 101
    converse(near, far)


def test_workers_share_one_connection_to_the_upstream(pairing, proxy):
    pair = pairing(1, 2)
    pair.origin.takes_connect = True
    pair.start(workers=4, upstream="max_connections = 1")
    clients = [pair.connect() for _ in range(4)]
    tunnels = [join(pair, client) for client in clients]
    assert len(pair.origin.wires) == 1 and len(set(proxy.workers_of([one.wire for one in clients]))) > 1
    for near, far in tunnels:
        converse(near, far)
        for sender, receiver in (far, near), (near, far):
            sender.send("last words")
            sender.end()
            assert receiver.read_rest().body == b"last words"


@either_way
@pytest.mark.parametrize("pair", [(1, 2), (2, 2)], indirect=True, ids=str)
def test_a_close_frame_that_comes_with_a_reset_crosses_workers(pair, proxy, order):
    """Several at once, since the other worker may happen to run between a frame and its reset."""
    pair.start(workers=4, upstream="max_connections = 1")
    clients = [pair.connect() for _ in range(12)]
    tunnels = [join(pair, client)[::order] for client in clients]
    assert len(pair.origin.wires) == 1 and len(set(proxy.workers_of([one.wire for one in clients]))) > 1
    with proxy.frozen():
        for first, _ in tunnels:
            first.send("goodbye")
            first.cut()
    for _, second in tunnels:
        assert second.read(7) == b"goodbye"

"""Each timeout ends its own wait and no other. The defaults are longer than a test's patience."""

from contextlib import suppress

import pytest

from harness import CHUNKED, LAST_CHUNK, PATIENCE, Cut, Wire, chunk, request, response, takes_at_least

EVENTS = response("200 OK", "Content-Type: text/event-stream; charset=utf-8", CHUNKED)


def test_a_slow_head_is_a_408_however_steadily_it_arrives(proxy, origin):
    proxy.start(listener="header_timeout = 500ms")
    with takes_at_least(0.4):
        client = proxy.connect()
        client.send("GET / HTTP/1.1\r\nA: ")
        for _ in range(50):
            if client.is_quiet(0.1):
                client.send("a")
        assert not client.is_quiet()
    assert client.read_response().status == 408
    assert client.ends() and not origin.is_dialled()


def test_a_client_that_never_speaks_is_closed(proxy):
    client = proxy.start(listener="header_timeout = 300ms").connect()
    assert not client.is_quiet(8)
    assert client.read_to_end() == b""


def test_header_timeout_starts_with_each_head(proxy, origin):
    client = proxy.start(listener="header_timeout = 1s").connect()
    origin.exchange(client)
    assert client.is_quiet(1.3)
    with takes_at_least(0.8):
        client.send("GET")
        assert client.read_response().status == 408


def test_an_idle_client_is_closed_without_a_word(proxy, origin):
    client = proxy.start(listener="idle_timeout = 300ms").connect()
    with takes_at_least(0.25):
        origin.exchange(client)
        assert client.ends()


def test_a_stalled_upload_is_a_408_and_not_the_origins_fault(proxy, origin):
    client = proxy.start(listener="body_timeout = 800ms", route="response_timeout = 200ms").connect()
    with takes_at_least(0.7):
        assert client.ask("PUT /", "Content-Length: 9").status == 408
    with pytest.raises(Cut):
        origin.next_request()


def test_a_stalled_download_is_ended_and_not_the_origins_fault(proxy, origin):
    client = proxy.start(listener="send_timeout = 1500ms", route="response_timeout = 1s").connect()
    server = origin.receives(client).wire
    with takes_at_least(1.4), pytest.raises(ConnectionError):
        server.send(response("200 OK", f"Content-Length: {1 << 30}"))
        for _ in range(1024):
            server.send(bytes(1 << 20))
    with pytest.raises(Cut):
        client.read_response()


def test_waiting_for_the_origin_is_not_charged_to_the_client(proxy, origin):
    timeouts = "\n".join(f"{kind}_timeout = 1s" for kind in ("header", "body", "send", "idle"))
    client = proxy.start(listener=timeouts).connect()
    seen = origin.receives(client, request("PUT /", body="a"))
    assert client.is_quiet(1.3)
    seen.answer()
    assert client.read_response().status == 200


def test_an_origin_that_stops_reading_is_not_the_clients_fault(proxy, origin):
    client = proxy.start(listener="body_timeout = 1s", route="response_timeout = 1500ms").connect()
    client.send(request("PUT /", f"Content-Length: {1 << 30}"))
    client.flood(1 << 28)
    assert client.read_response().status == 504


def test_timeouts_measure_silence(proxy, origin):
    client = proxy.start(listener="body_timeout = 1s", route="response_timeout = 1s").connect()

    def send_slowly(sender):
        for _ in range(13):
            sender.send(chunk("a" * 100))
            assert sender.is_quiet(0.1)
        sender.send(LAST_CHUNK)

    client.send(request("PUT /", CHUNKED))
    send_slowly(client)
    seen = origin.next_request()
    seen.wire.send(response("200 OK", CHUNKED))
    send_slowly(seen.wire)
    assert seen.body == client.read_response().body == b"a" * 1300


def test_a_silent_origin_is_a_504_and_is_not_asked_again(proxy, origin):
    client = proxy.start(route="response_timeout = 1s").connect()
    origin.exchange(client)
    with takes_at_least(0.8):
        seen = origin.receives(client)
        got = client.read_response()
    assert (got.status, got.error) == (504, "http_response_timeout")
    assert seen.wire.ends() and not origin.is_dialled()
    assert origin.address in proxy.error_log.wait_for(r"\bresponse_timeout")


def test_silence_within_a_response_cuts_it(proxy, origin):
    client = proxy.start(more="[route_defaults]\nresponse_timeout = 1s").connect()
    with pytest.raises(Cut):
        origin.exchange(client, answer=response("200 OK", CHUNKED) + chunk("abc"))


def test_off_clears_an_inherited_timeout(proxy, origin):
    proxy.start(route="response_timeout = off", more="[route_defaults]\nresponse_timeout = 100ms")
    client = proxy.connect()
    origin.receives(client)
    assert client.is_quiet(0.5)


def test_an_event_stream_lives_by_stream_timeout(proxy, origin):
    client = proxy.start(route="response_timeout = 1s\nstream_timeout = 1600ms").connect()
    with takes_at_least(1.4), pytest.raises(Cut):
        origin.exchange(client, answer=EVENTS)


def test_a_tunnel_lives_by_stream_timeout_since_its_last_byte(proxy, origin):
    proxy.start(listener="idle_timeout = 1s\nbody_timeout = 1s",
                route="response_timeout = 1s\nstream_timeout = 1600ms")
    client = proxy.connect()
    server = origin.tunnel(client)
    assert client.is_quiet(0.4)
    with takes_at_least(1.5):
        client.send("a")
        assert server.read_to_end() == b"a"
    assert client.ends()


def test_a_connection_that_is_never_accepted_times_out(proxy, new_origin):
    # With its queue full, the kernel leaves further handshakes unanswered.
    full = new_origin(backlog=0)
    full.wires.append(Wire.connect(full.listener.getsockname()))
    client = proxy.start(server=full.address, upstream="connect_timeout = 200ms").connect()
    with takes_at_least(0.15):
        client.send(request())
        assert not client.is_quiet(PATIENCE)
    got = client.read_response()
    assert (got.status, got.error) == (504, "connection_timeout")
    assert full.address in proxy.error_log.wait_for("connect_timeout")


def test_a_pooled_connection_is_closed_when_idle(proxy, origin):
    client = proxy.start(upstream="idle_timeout = 400ms").connect()
    with takes_at_least(0.3):
        assert origin.exchange(client)[0].wire.ends()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("one_more, status", [(False, 200), (True, 502)])
def test_interim_responses_cannot_put_the_answer_off_for_ever(pairing, version, one_more, status):
    pair = pairing(1, version)
    near, far = pair.begin(pair.start())
    for _ in range(100):
        far.inform(102)
        assert near.read_head().status == 102
    if one_more:
        far.inform(102)
    else:
        far.answer()
    assert near.read_message().status == status


@pytest.mark.parametrize("pieces", [["\r\n"], ["\r", "\n"]], ids=["whole", "split"])
def test_empty_lines_are_no_sign_of_life(proxy, origin, pieces):
    client = proxy.start(route="response_timeout = 500ms").connect()
    server = origin.receives(client, request()).wire
    with suppress(ConnectionError):
        for piece in pieces * 100:
            server.send(piece)
            if not client.is_quiet(0.05):
                break
        else:
            pytest.fail("the timeout was kept away")
    assert client.read_response().status == 504

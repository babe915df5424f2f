"""A client that is never silent for long, but hardly moves."""

import time
from contextlib import suppress

import pytest
from h2.settings import SettingCodes

from harness import CHUNKED, LAST_CHUNK, PATIENCE, Cut, background, chunk, request, response
from harness.slow_peers import narrow_connection, push

TIMEOUTS = "body_timeout = 1s\nsend_timeout = 1s\n"
PIECES = 25
SHORT = 180_000


def send_slowly(client, piece):
    """For two and a half timeouts, or until the proxy speaks. Returns whether it lasted."""
    for _ in range(PIECES):
        client.send(piece)
        if not client.is_quiet(0.1):
            return False
    return True


def read_slowly(client, timeouts=4):
    """Reads about 20 KB a second, for that many timeouts or until a reset. Returns whether it lasted."""
    with suppress(ConnectionResetError):
        for _ in range(10 * timeouts):
            assert client.socket.recv(2048)
            time.sleep(0.1)
        return True
    return False


def test_an_upload_below_the_rate_is_a_408(proxy, origin):
    client = proxy.start(listener=TIMEOUTS).connect()
    client.send(request("PUT /", "Content-Length: 1000"))
    assert not send_slowly(client, "a")
    got = client.read_response()
    assert got.status == 408 and b"too slowly" in got.body
    with pytest.raises(Cut):
        origin.next_request()


def test_a_fast_start_buys_one_period_only(proxy, origin):
    client = proxy.start(listener=TIMEOUTS).connect()
    client.send(request("PUT /", "Content-Length: 90000"), bytes(50_000))
    assert not (send_slowly(client, "a") and send_slowly(client, "a"))
    assert client.read_response().status == 408


def test_an_http2_upload_is_held_to_it_too(pairing):
    client = pairing(2, 1).start(listener=TIMEOUTS)
    near = client.open("PUT /", "Content-Length: 1000")
    with suppress(Cut):
        for _ in range(PIECES):
            near.send("a")
            time.sleep(0.1)
    assert b"too slowly" in near.read_message().body


@pytest.mark.parametrize("setting, piece", [("", "a" * 400), ("min_rate = off", "a")], ids=["above", "off"])
def test_an_upload_that_keeps_the_rate_arrives(proxy, origin, setting, piece):
    client = proxy.start(listener=TIMEOUTS + setting).connect()
    client.send(request("PUT /", f"Content-Length: {PIECES * len(piece)}"))
    assert send_slowly(client, piece)
    assert origin.next_request().body == piece.encode() * PIECES


def test_an_upload_of_unknown_length_is_exempt(proxy, origin):
    client = proxy.start(listener=TIMEOUTS).connect()
    client.send(request("PUT /", CHUNKED))
    assert send_slowly(client, chunk("a"))
    client.send(LAST_CHUNK)
    assert origin.next_request().body == b"a" * PIECES


def test_waiting_for_the_backend_to_read_does_not_count(proxy, origin):
    client = proxy.start(listener=TIMEOUTS + "min_rate = 1m").connect()
    size = 64 << 20
    sending = background(client.send, request("PUT /", body=bytes(size)))
    assert client.is_quiet(2.5)
    assert len(origin.next_request().body) == size
    sending.result(PATIENCE)


@pytest.mark.parametrize("rate, lasts", [("1m", False), ("256", True), ("off", True)])
@pytest.mark.parametrize("size", [1 << 30, SHORT], ids=["streaming", "closing"])
def test_a_download_is_judged_by_what_the_client_takes(proxy, new_origin, folder, rate, lasts, size):
    # A unix socket holds all of the shorter response, so its exchange ends with most of it unsent.
    origin = new_origin(str(folder / "origin"))
    proxy.start(server=origin.address, listener=f"{TIMEOUTS}min_rate = {rate}")
    client = narrow_connection(proxy.address)
    proxy.held.append(client)
    server = origin.receives(client, request("GET /", "Connection: close")).wire
    with proxy.frozen():
        push(server, response("200 OK", f"Content-Length: {size}") + bytes(SHORT))
    background(server.send, bytes(min(size - SHORT, 4 << 20)))
    assert read_slowly(client, 4 if lasts else 12) == lasts


def test_a_tunnel_is_exempt(proxy, origin):
    proxy.start(listener=TIMEOUTS + "min_rate = 1m")
    client = narrow_connection(proxy.address)
    proxy.held.append(client)
    push(origin.tunnel(client), bytes(1 << 20))
    assert read_slowly(client)


def test_a_pipelining_client_is_not_blamed_for_the_response_that_it_is_still_reading(proxy):
    proxy.start(listener=TIMEOUTS, answer="respond = 200 " + "a" * 60_000)
    client = narrow_connection(proxy.address)
    proxy.held.append(client)
    client.send(request() * 20)
    assert read_slowly(client)


@pytest.mark.parametrize("rate, lasts", [("256", False), ("off", True)])
def test_the_end_of_an_http2_response_is_held_to_it_too(pairing, rate, lasts):
    pair = pairing(2, 1)
    client = pair.start(listener=f"{TIMEOUTS}min_rate = {rate}")
    with client as machine:
        machine.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1})
    client.settle()
    near, far = pair.begin(client)
    far.answer("a" * 1000)
    near.read_head()
    with suppress(Cut):
        for _ in range(PIECES):
            near.read(1)
            time.sleep(0.1)
    assert near.is_broken() != lasts

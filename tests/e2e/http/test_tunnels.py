"""Upgrade, and the tunnel that a 101 starts."""

import pytest

from harness import UPGRADE, request, response

SWITCH = response("101 Switching Protocols", *UPGRADE)


def test_an_upgrade_is_relayed_and_any_bytes_follow(client, origin):
    offer = request("GET /", "Connection: keep-alive, Upgrade", "Upgrade: websocket")
    seen, got = origin.exchange(client, offer, SWITCH)
    for message in seen, got:
        assert (message["Connection"].lower(), message["Upgrade"]) == ("upgrade", "websocket")
        assert message["Transfer-Encoding"] is message["Content-Length"] is None
    for sender, receiver in (client, seen.wire), (seen.wire, client):
        sender.send(bytes(range(256)))
        assert receiver.read(256) == bytes(range(256))


def test_early_bytes_wait_for_the_101_and_are_not_lost(client, origin):
    server = origin.receives(client, request("GET /", *UPGRADE) + b"\0early").wire
    assert server.is_quiet(0.05)
    server.send(SWITCH, "\0greeting")
    assert client.read_response().status == 101
    assert (server.read(6), client.read(9)) == (b"\0early", b"\0greeting")


@pytest.mark.parametrize("order", [1, -1], ids=["client first", "origin first"])
def test_a_half_close_passes_and_the_other_way_stays_open(client, origin, order):
    first, second = (client, origin.tunnel(client))[::order]
    for sender, receiver in (first, second), (second, first):
        sender.send("last words")
        sender.half_close()
        assert receiver.read_to_end() == b"last words"


@pytest.mark.parametrize("order", [1, -1], ids=["client", "origin"])
def test_a_reset_ends_the_tunnel(client, origin, order):
    first, second = (client, origin.tunnel(client))[::order]
    first.reset()
    assert second.ends()


@pytest.mark.parametrize("offer", ["h2c", "H2C", "TLS/1.2", "websocket, h2c"])
def test_an_offer_to_leave_the_proxys_sight_is_dropped(client, origin, offer):
    fields = "Connection: Upgrade, HTTP2-Settings", f"Upgrade: {offer}", "HTTP2-Settings: AAAA"
    seen, got = origin.exchange(client, request("POST /", *fields, body="abc"))
    assert (seen["Upgrade"], seen["HTTP2-Settings"]) == (None, None)
    assert (seen.body, got.status) == (b"abc", 200)


@pytest.mark.parametrize("sent", [
    request(), request("GET /", "Upgrade: websocket"),
    request("GET /", "Connection: Upgrade", "Upgrade: h2c"), request("GET /", *UPGRADE, version="1.0"),
])
def test_a_101_that_was_not_asked_for_is_a_502(client, origin, sent):
    seen, got = origin.exchange(client, sent, SWITCH)
    assert got.status == 502 and seen.wire.ends()


def test_after_a_refused_upgrade_what_follows_is_http(client, origin):
    sent = request("GET /", *UPGRADE) + request("GET /a/../next")
    assert origin.exchange(client, sent, response("426 No", *UPGRADE, body=""))[1].status == 426
    seen = origin.next_request()
    assert (seen.target, seen["X-Real-IP"]) == ("/next", "127.0.0.1")

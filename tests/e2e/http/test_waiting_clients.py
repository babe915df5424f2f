"""Clients that hold their body back, are refused in mid-upload, or close their sending side."""

import pytest

from harness import CHUNKED, LAST_CHUNK, chunk, request, response, takes_at_least

EXPECT = "Expect: 100-continue"
UPLOADS = pytest.mark.parametrize("framing, body", [("Content-Length: 5", b"hello"),
                                                    (CHUNKED, chunk("hello") + LAST_CHUNK)])


@UPLOADS
@pytest.mark.parametrize("expect", [EXPECT, "expect: 100-Continue"])
def test_a_server_that_ignores_expect_gets_its_body(client, origin, framing, body, expect):
    with takes_at_least(0.2):
        client.send(request("PUT /", expect, framing))
        assert client.read_response().status == 100
    client.send(body)
    seen = origin.next_request()
    seen.answer()
    assert (seen.body, client.read_response().status) == (b"hello", 200)


@pytest.mark.parametrize("versions", [(2, 1), (1, 2), (2, 2)])
def test_so_it_does_in_any_version(pairing, versions):
    pair = pairing(*versions)
    sent = pair.start().open("PUT /", EXPECT, "Content-Length: 5")
    seen = pair.origin.next_stream()
    assert sent.read_head().status == 100
    sent.send("hello")
    assert seen.read(5) == b"hello"


def test_the_servers_own_100_is_not_a_second_one(client, origin):
    client.send(request("PUT /", EXPECT, "Content-Length: 5"))
    seen = origin.next_head()
    assert client.read_response().status == 100
    seen.wire.send(response("100 Continue"), response("103 Early Hints"), response(body="ok"))
    assert [client.read_response().status for _ in range(2)] == [103, 200]


def test_an_invited_client_that_stays_silent_is_the_one_who_is_late(proxy):
    client = proxy.start(listener="body_timeout = 100ms").connect()
    client.send(request("PUT /", EXPECT, "Content-Length: 5"))
    assert [client.read_response().status for _ in range(2)] == [100, 408]


@pytest.mark.parametrize("sent", [
    request("PUT /", EXPECT, body="hello"), request("PUT /", EXPECT, "Content-Length: 5") + b"he",
    request("PUT /", "Expect: other", "Content-Length: 5"), request("GET /", EXPECT),
    request("PUT /", EXPECT, "Content-Length: 5", version="1.0"),
], ids=["sent", "begun", "another expectation", "no body", "HTTP/1.0"])
def test_no_100_goes_to_a_client_that_waits_for_none(client, origin, sent):
    client.send(sent)
    origin.next_head()
    assert client.is_quiet(0.4)


def test_a_queued_request_is_not_invited(proxy, origin):
    origin.receives(proxy.start(upstream="max_connections = 1").connect())
    client = proxy.connect()
    client.send(request("PUT /", EXPECT, "Content-Length: 5"))
    assert client.is_quiet(0.4)


@UPLOADS
@pytest.mark.parametrize("route", ["", "compress = on\nbuffer_response = 1m"], ids=["plain", "wrapped"])
@pytest.mark.parametrize("scheme, fields", [("NTLM", ()), ("Negotiate", ()), ("ntlm", (EXPECT,))])
def test_a_handshakes_401_before_the_body_closes_neither_side(proxy, origin, route, scheme, fields, framing,
                                                              body):
    client = proxy.start(route=route).connect()
    client.send(request("POST /", f"Authorization: {scheme} one", "Accept-Encoding: gzip", framing, *fields))
    first = origin.next_head()
    first.wire.send(response("401 Unauthorized", "WWW-Authenticate: Basic realm=a",
                             f"WWW-Authenticate: {scheme} two", "Content-Type: text/html", body="no" * 999))
    got = client.read_response()
    got = client.read_response() if got.status == 100 else got
    assert (got.status, got["Connection"]) == (401, None)
    client.send(body)
    assert first.wire.read_body(first).body == b"hello"
    second, got = origin.exchange(client, request("POST /", f"Authorization: {scheme} three", body="hello"))
    assert second.wire is first.wire and got.status == 200


@pytest.mark.parametrize("fields", [["WWW-Authenticate: Basic realm=a"],
                                    ["WWW-Authenticate: NTLM", "Connection: close"]])
def test_another_401_before_the_body_ends_the_upload(client, origin, fields):
    client.send(request("POST /", "Content-Length: 5"))
    origin.next_head().wire.send(response("401 Unauthorized", *fields, body=""))
    assert client.read_response()["Connection"] == "close"


def test_a_body_is_never_read_as_a_request_if_the_server_leaves_a_handshake(client, origin):
    hidden = request("GET /hidden")
    client.send(request("POST /", "Authorization: NTLM one", f"Content-Length: {len(hidden) + 1}"))
    seen = origin.next_head()
    seen.wire.send(response("401 Unauthorized", "WWW-Authenticate: NTLM two", body=""))
    assert client.read_response().status == 401
    seen.wire.reset()
    client.send("x", hidden)
    client.half_close()
    assert client.ends() and not origin.is_dialled()


@pytest.mark.parametrize("timeout", ["10s", "off"])
@pytest.mark.parametrize("before", ["", response("200 OK", "Content-Length: 2") + b"o"], ids=["head", "body"])
def test_half_close_timeout_outwaits_a_slow_server(proxy, origin, timeout, before):
    client = proxy.start(upstream="discard_timeout = 10ms", route=f"half_close_timeout = {timeout}").connect()
    seen = origin.receives(client, request("POST /", body="{}"))
    client.half_close()
    seen.wire.send(before)
    assert seen.wire.is_quiet(0.2)
    seen.wire.send("k" if before else response(body="ok"))
    assert client.read_response().body == b"ok"


def test_half_close_timeout_ends_the_wait(proxy, origin):
    client = proxy.start(upstream="discard_timeout = 1m", route="half_close_timeout = 50ms").connect()
    seen = origin.receives(client)
    client.half_close()
    assert seen.wire.ends() and client.ends()


def test_a_longer_half_close_timeout_leaves_response_timeout_in_force(proxy, origin):
    client = proxy.start(route="half_close_timeout = 1m\nresponse_timeout = 100ms").connect()
    origin.receives(client)
    client.half_close()
    assert client.read_response().status == 504


@pytest.mark.parametrize("versions", [(1, 1), (1, 2), (2, 1)], ids=str)
def test_a_client_that_resets_a_stalled_upload_frees_it(pairing, proxy, versions):
    pair = pairing(*versions)
    near = pair.start(log="format = {status}").open("PUT /", f"Content-Length: {1 << 30}")
    pair.origin.next_stream()
    near.flood(64 << 20)
    near.cut()
    assert proxy.access_log.wait_for() == "499"


def test_a_client_that_resets_behind_a_long_pipeline_frees_its_request(proxy, origin):
    client = proxy.start(log="format = {status}").connect()
    origin.receives(client)
    client.flood(64 << 20)
    client.reset()
    assert proxy.access_log.wait_for() == "499"

"""Which upstream connections are kept, for how long, and for whom."""

import time

import pytest

from harness import CHUNKED, LAST_CHUNK, Wire, chunk, request, response, takes_at_least

PATIENT = "discard_timeout = 1h\n"


def abandon(proxy, origin, begun, leave=Wire.reset):
    """A client leaves once its response has begun. Returns the origin's end."""
    client = proxy.connect()
    server = origin.receives(client).wire
    server.send(begun)
    client.read_head()
    leave(client)
    return server


def sized(length):
    return response("200 OK", f"Content-Length: {length}") + b"begun"


@pytest.mark.parametrize("leave", [Wire.reset, Wire.close])
@pytest.mark.parametrize("begun, rest", [
    (sized(100005), bytes(100000)),
    (response("200 OK", CHUNKED) + chunk("begun"), chunk(bytes(100000)) + LAST_CHUNK),
], ids=["length", "chunks"])
def test_an_abandoned_response_is_read_away(proxy, origin, begun, rest, leave):
    server = abandon(proxy.start(upstream=PATIENT + "max_connections = 1"), origin, begun, leave)
    for piece in rest[:50000], rest[50000:]:
        assert server.is_quiet(0.05)
        server.send(piece)
    seen, got = origin.exchange(proxy.connect())
    assert seen.wire is server and got.body == b"ok"


def test_a_half_read_connection_never_reaches_another_client(proxy, origin):
    planted = response(body="another's")
    server = abandon(proxy.start(upstream=PATIENT), origin, sized(5 + len(planted)))
    client = proxy.connect()
    seen = origin.receives(client)
    assert seen.wire is not server
    server.send(planted)
    seen.answer("mine")
    assert client.read_response().body == b"mine"


@pytest.mark.parametrize("setting, begun", [
    ("", sized(300000)), ("discard_size = 1k", sized(2000)), ("", response("200 OK") + b"until the close"),
    ("", response("200 OK", "Content-Type: text/event-stream", CHUNKED) + chunk("data: 1\n\n")),
], ids=["long", "over discard_size", "unframed", "events"])
def test_a_rest_that_is_not_worth_reading_closes_at_once(proxy, origin, setting, begun):
    assert abandon(proxy.start(upstream=PATIENT + setting), origin, begun).ends()


@pytest.mark.parametrize("begun, more", [
    (response("200 OK", CHUNKED) + chunk("begun"), chunk(bytes(2000))),
    (response("200 OK", CHUNKED) + chunk("begun"), "not a chunk\r\n"),
    (sized(9), b"rest" + response(body="left over")),
], ids=["too long", "malformed", "left over"])
def test_a_rest_that_turns_out_badly_closes_the_connection(proxy, origin, begun, more):
    server = abandon(proxy.start(upstream=PATIENT + "discard_size = 1k"), origin, begun)
    assert server.is_quiet(0.1)
    server.send(more)
    assert server.ends()


def test_a_trickle_does_not_outlast_discard_timeout(proxy, origin):
    proxy.start(upstream="discard_timeout = 200ms")
    with takes_at_least(0.19):
        server = abandon(proxy, origin, sized(1000))
        for _ in range(400):
            if not server.is_quiet(0.03):
                break
            server.send("x")
        else:
            pytest.fail("the proxy is still reading")
    assert server.ends()


def test_a_half_closed_client_gets_its_response(proxy, origin):
    client = proxy.start(upstream=PATIENT).connect()
    seen = origin.receives(client)
    client.half_close()
    assert seen.wire.is_quiet(0.1)
    seen.answer()
    assert client.read_response().body == b"ok"


def test_a_silent_backend_learns_that_a_half_closed_client_left(proxy, origin):
    client = proxy.start(upstream="discard_timeout = 200ms").connect()
    server = origin.receives(client).wire
    with takes_at_least(0.19):
        client.half_close()
        assert server.ends()


def test_a_clients_leaving_does_not_count_against_the_server(proxy, origin):
    proxy.start(upstream="max_fails = 1\nall_down = refuse\ndiscard_timeout = 20ms")
    assert abandon(proxy, origin, sized(1000)).ends()
    client = proxy.connect()
    server = origin.receives(client).wire
    client.reset()
    assert server.ends()
    assert origin.exchange(proxy.connect())[1].status == 200


@pytest.mark.parametrize("hint", ["timeout=1", "max=100, Timeout=1"])
def test_a_connection_is_given_up_before_the_servers_hint(client, origin, hint):
    first = origin.exchange(client, answer=response("200 OK", f"Keep-Alive: {hint}", body="ok"))[0].wire
    time.sleep(0.95)
    assert origin.receives(client).wire is not first
    assert first.ends()


@pytest.mark.parametrize("hint", ["timeout=99", "timeout=x", "timeout=-1", "max=1", "timeout=" + "9" * 30])
def test_a_long_or_senseless_hint_costs_no_connection(client, origin, hint):
    first = origin.exchange(client, answer=response("200 OK", f"Keep-Alive: {hint}", body="ok"))[0].wire
    assert first.is_quiet(0.05) and origin.receives(client).wire is first


def test_a_hint_never_lengthens_idle_timeout(proxy, origin):
    client = proxy.start(upstream="idle_timeout = 100ms").connect()
    seen, _ = origin.exchange(client, answer=response("200 OK", "Keep-Alive: timeout=99", body=""))
    assert seen.wire.ends()


def test_a_servers_idle_timeout_is_learnt(client, origin):
    lessons = 0
    while (server := origin.exchange(client)[0].wire).is_quiet(0.7):
        server.close()
        lessons += 1
        assert lessons < 10
    assert lessons >= 2 and server.ends()


def test_early_closes_teach_nothing(client, origin):
    for _ in range(3):
        server = origin.exchange(client)[0].wire
        server.half_close()
        assert server.ends()
    assert origin.exchange(client)[0].wire.is_quiet(0.5)


def test_requests_that_are_cut_after_a_while_teach_nothing(proxy, origin):
    client = proxy.start().connect()
    for _ in range(2):
        origin.exchange(client)
        server = origin.receives(client, request("POST /")).wire
        time.sleep(0.6)
        server.close()
        assert client.read_response().status == 502
    assert origin.exchange(client)[0].wire.is_quiet(0.8)


def test_a_restart_teaches_nothing(proxy, client, origin):
    clients = [proxy.connect() for _ in range(4)]
    waiting = [origin.receives(one) for one in clients]
    for one, seen in zip(clients, waiting):
        seen.answer()
        one.read_response()
    time.sleep(0.6)
    for seen in waiting:
        seen.wire.half_close()
    assert all(seen.wire.ends() for seen in waiting)
    assert origin.exchange(client)[0].wire.is_quiet(0.8)


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "ntlm"])
def test_an_authenticated_connection_stays_with_its_client(proxy, client, origin, scheme):
    challenge = response("401 Unauthorized", f"WWW-Authenticate: {scheme} two", body="")
    own = origin.exchange(client, request("GET /", f"Authorization: {scheme} one"), challenge)[0].wire
    other_client = proxy.connect()
    assert origin.exchange(other_client)[0].wire is not own
    assert origin.exchange(client, request("GET /", f"Authorization: {scheme} three"))[0].wire is own
    assert origin.exchange(other_client)[0].wire is not own
    assert origin.exchange(client)[0].wire is own
    client.close()
    assert own.ends()


def test_an_authenticated_connection_is_not_left_behind_by_reading_away(proxy, origin):
    client = proxy.start(upstream=PATIENT).connect()
    own = origin.receives(client, request("GET /", "Authorization: NTLM one")).wire
    own.send(sized(9))
    client.read_head()
    client.reset()
    if own.is_quiet(0.1):
        own.send("rest")
    assert own.ends()


def test_other_credentials_do_not_bind_a_connection(proxy, client, origin):
    first = origin.exchange(client, request("GET /", "Authorization: Bearer NTLM"))[0].wire
    assert origin.receives(proxy.connect()).wire is first

"""A stop finishes what is under way."""

import signal

import pytest

from harness import CHUNKED, Cut, chunk, eventually, request, response, takes_at_least


def begin_stop(proxy, number=signal.SIGTERM):
    proxy.signal(number)
    eventually(proxy.refuses)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_request_under_way_is_answered(proxy, client, origin, number):
    seen = origin.receives(client)
    begin_stop(proxy, number)
    seen.answer()
    assert client.read_response().body == b"ok" and client.ends()
    client.close()
    assert proxy.wait() == 0


def test_idle_connections_do_not_hold_up_a_stop(proxy, client, origin):
    silent = proxy.connect()
    seen, _ = origin.exchange(client)
    assert proxy.stop() == 0
    assert client.ends() and silent.ends() and seen.wire.ends()


def test_an_idle_client_may_send_a_last_request(proxy):
    client = proxy.start(answer="respond = 200 ok").connect()
    client.ask()
    begin_stop(proxy)
    assert client.ask().body == b"ok" and client.ends()
    client.close()
    assert proxy.wait() == 0


def test_a_tunnel_goes_on_until_it_ends(proxy, client, origin):
    server = origin.tunnel(client)
    begin_stop(proxy)
    assert client.is_quiet(1.2)
    client.send("still here")
    client.close()
    assert server.read_to_end() == b"still here"
    server.close()
    assert proxy.wait() == 0


@pytest.mark.parametrize("answer", [response("200 OK", CHUNKED) + chunk("abc"), response() + b"abc"])
def test_shutdown_timeout_cuts_what_is_left(proxy, origin, answer):
    proxy.start(process="shutdown_timeout = 400ms")
    tunnel, client = proxy.connect(), proxy.connect()
    origin.tunnel(tunnel)
    origin.receives(client).wire.send(answer)
    got = client.read_head()
    with takes_at_least(0.3):
        assert proxy.stop() == 0
    assert tunnel.ends()
    with pytest.raises(Cut):
        client.read_body(got)


def test_a_second_signal_stops_at_once(proxy, origin):
    client = proxy.start(process="shutdown_timeout = 1h").connect()
    origin.tunnel(client)
    begin_stop(proxy)
    assert proxy.stop() == 0
    assert client.ends()


def test_a_reload_does_not_undo_a_stop(proxy, client, origin):
    seen = origin.receives(client)
    begin_stop(proxy)
    proxy.signal(signal.SIGHUP)
    assert client.is_quiet(0.2) and proxy.refuses()
    seen.answer()
    assert client.read_response().status == 200
    client.close()
    assert proxy.wait() == 0


def test_a_stop_serves_all_who_wait_to_be_accepted(proxy):
    proxy.start(answer="respond = 200 ok")
    with proxy.frozen():
        clients = [proxy.connect() for _ in range(600)]
        for client in clients:
            client.send(request())
        proxy.signal(signal.SIGTERM)
    assert sum(not client.ends() for client in clients) == len(clients)

"""SIGHUP changes the running process, or nothing at all."""

import signal
import threading

import pytest

from harness import CHUNKED, PATIENCE, background, chunk, eventually, format_address, request, response

OLD, NEW = "respond = 200 old", "respond = 200 new"


def test_an_open_connection_gets_the_new_routes(proxy):
    proxy.start(workers=2, answer=OLD)
    clients = [proxy.connect() for _ in range(4)]
    assert {client.ask().body for client in clients} == {b"old"}
    assert proxy.reload(workers=2, answer=NEW)
    assert {client.ask().body for client in clients} == {b"new"}


def test_a_bad_file_changes_nothing_and_is_explained(proxy):
    client = proxy.start(answer=OLD).connect()
    assert not proxy.reload(answer=NEW, listener="backlgo = 5")
    assert "proxy.ini:8:" in str(proxy.error_log) and "backlgo" in str(proxy.error_log)
    assert client.ask().body == proxy.connect().ask().body == b"old"
    assert proxy.reload(answer=NEW)
    assert client.ask().body == b"new"


def test_a_missing_file_changes_nothing(proxy):
    proxy.start(answer=OLD).config.unlink()
    assert not proxy.hang_up()
    assert proxy.connect().ask().body == b"old"


def test_a_log_that_cannot_be_opened_changes_nothing(proxy):
    proxy.start(answer=OLD)
    assert not proxy.reload(answer=NEW, log="access = missing/access.log")
    assert proxy.connect().ask().body == b"old"


def test_an_address_in_use_undoes_the_whole_reload(proxy, origin):
    free = proxy.reserve()
    proxy.start(answer=OLD)
    assert not proxy.reload(answer=NEW, listener=f"bind = {format_address(free)}, {origin.address}")
    assert origin.address in str(proxy.error_log)
    assert proxy.refuses(free) and proxy.connect().ask().body == b"old"


@pytest.mark.parametrize("accept", ["acceptor", "reuseport"])
def test_listeners_come_and_go(proxy, origin, accept):
    address = proxy.reserve()
    proxy.start(workers=2)
    assert proxy.reload(workers=2,
                        more=f"[listener extra]\nbind = {format_address(address)}\naccept = {accept}")
    client = proxy.connect(address)
    seen = origin.receives(client)
    assert proxy.reload(workers=2)
    eventually(lambda: proxy.refuses(address))
    seen.answer()
    assert client.read_response().body == b"ok"
    assert origin.exchange(proxy.connect())[1].body == b"ok"


def test_a_listeners_new_settings_apply(proxy):
    proxy.start(answer=OLD)
    assert proxy.reload(answer=OLD, listener="max_requests = 1")
    assert proxy.connect().ask()["Connection"] == "close"


def test_what_is_under_way_outlives_its_route(proxy, origin):
    proxy.start()
    waiting, events, tunnel, halfway = (proxy.connect() for _ in range(4))
    halfway.send(request()[:10])
    asked = origin.receives(waiting)
    source = origin.receives(events).wire
    source.send(response("200 OK", "Content-Type: text/event-stream", CHUNKED))
    events.read_head()
    far_end = origin.tunnel(tunnel)
    for _ in range(3):
        assert proxy.reload(f"[global]\nworkers = 1\n[listener web]\nbind = {format_address(proxy.address)}\n"
                            f"[route other]\n{NEW}")
    asked.answer()
    source.send(chunk("event"))
    tunnel.send("ping")
    halfway.send(request()[10:])
    assert waiting.read_response().body == b"ok"
    assert events.read_chunked(5) == b"event"
    assert far_end.read(4) == b"ping"
    assert halfway.read_response().body == b"new"
    assert asked.wire.ends()


def test_the_pool_survives(proxy, client, origin):
    first, _ = origin.exchange(client)
    assert proxy.reload(route="response_timeout = 90s", upstream="idle_timeout = 90s")
    assert origin.receives(client).wire is first.wire


def test_a_removed_servers_connections_close(proxy, client, origin, new_origin):
    first, _ = origin.exchange(client)
    successor = new_origin()
    assert proxy.reload(server=successor.address)
    assert first.wire.ends()
    assert successor.exchange(client)[1].status == 200


def test_a_change_of_workers_is_named(proxy):
    proxy.start(answer=OLD)
    before = len(proxy.error_log.lines)
    proxy.reload(answer=OLD, workers=2)
    eventually(lambda: "workers" in "".join(proxy.error_log.lines[before:]))
    assert proxy.connect().ask().status == 200


def test_a_burst_of_signals_ends_on_the_last_file(proxy):
    client = proxy.start(answer=OLD).connect()
    for _ in range(20):
        proxy.signal(signal.SIGHUP)
    proxy.configure(answer=NEW)
    proxy.signal(signal.SIGHUP)
    assert eventually(lambda: client.ask().body == b"new")


@pytest.mark.parametrize("accept", ["acceptor", "reuseport"])
def test_reloads_under_load_lose_no_request(proxy, accept):
    back = format_address(proxy.reserve())
    settings = dict(workers=2, listener=f"accept = {accept}", server=back, route="listener = web",
                    more=f"[listener back]\nbind = {back}\n[route back]\nlistener = back\n{OLD}")
    proxy.start(**settings)
    done = threading.Event()

    def load():
        steady, answers = proxy.connect(), set()
        while not answers or not done.is_set():
            passing = proxy.connect()
            answers |= {steady.ask().body, passing.ask("POST /").body}
            passing.close()
        return answers

    loads = [background(load) for _ in range(3)]
    try:
        assert all(proxy.reload(**settings) for _ in range(20))
    finally:
        done.set()
    assert [each.result(PATIENCE) for each in loads] == [{b"old"}] * 3

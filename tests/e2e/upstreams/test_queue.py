"""max_connections, and the requests that wait under it."""

import select
import time

import pytest

from harness import (PATIENCE, Wire, answerers, background, eventually, request, response, servers,
                     takes_at_least)

ONE = "max_connections = 1\nqueue_timeout = 1h\n"


def enqueue(proxy, target, body=None):
    """Returns a client whose request the proxy has taken up.

    A queued request gives no sign, so this waits for a later one on each worker to come back.
    """
    client = proxy.connect()
    client.ask("GET /sync")
    client.send(request(f"{'POST' if body else 'GET'} {target}", body=body))
    for _ in range(2):
        for sync_client in proxy.sync_clients:
            assert sync_client.ask("GET /sync").status == 204
    return client


def start(proxy, upstream, workers=1):
    proxy.start(workers=workers, upstream=upstream, more="[route sync]\npath = /sync\nrespond = 204")
    proxy.sync_clients = [proxy.connect() for _ in range(workers)]
    return proxy


def test_the_limit_holds_across_workers(proxy, backends):
    a, = backends("a")
    proxy.start(workers=4, server=a.address, upstream="max_connections = 2\nqueue_timeout = 1h")
    loads = [background(answerers, proxy.connect(), 25) for _ in range(12)]
    assert {load.result(PATIENCE) for load in loads} == {"a" * 25}
    assert len(a.wires) <= 2


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("fields", [(), ("Connection: close",)], ids=["kept", "closed"])
def test_the_queue_is_first_come_first_served(proxy, origin, workers, fields):
    start(proxy, ONE, workers)
    clients = [enqueue(proxy, f"/{number}") for number in range(6)]
    for number, client in enumerate(clients):
        seen = origin.next_request()
        assert seen.target == f"/{number}" and not origin.is_dialled()
        seen.wire.send(response("200 OK", *fields, body=str(number)))
        assert int(client.read_response().body) == number


def test_one_workers_idle_connection_serves_another(proxy, origin):
    proxy.start(workers=4, upstream=ONE)
    clients = [proxy.connect() for _ in range(4)]
    assert len({origin.exchange(client)[0].wire for client in clients * 2}) == 1


def test_the_limit_is_for_each_server(proxy, backends):
    a, b = backends("ab")
    proxy.start(server=servers(a, b), upstream=ONE + "balance = first")
    proxy.connect().send(request("GET /hold"))
    eventually(lambda: a.requests)
    assert answerers(proxy.connect(), 3) == "bbb"


@pytest.mark.parametrize("size", [0, 2])
def test_a_full_queue_refuses_at_once(proxy, origin, size):
    first = origin.receives(start(proxy, ONE + f"queue_size = {size}").connect())
    clients = [enqueue(proxy, "/") for _ in range(size)]
    got = proxy.connect().ask()
    assert got.status == 503 and got.error
    assert proxy.error_log.wait_for("queue_size|max_connections")
    first.answer()
    for client in clients:
        origin.next_request().answer()
        assert client.read_response().status == 200


def test_a_wait_ends_at_queue_timeout(proxy, origin):
    holder = proxy.start(upstream="max_connections = 1\nqueue_timeout = 200ms").connect()
    first = origin.receives(holder)
    with takes_at_least(0.19):
        got = proxy.connect().ask("GET /late")
    assert got.status == 503 and got.error
    first.answer()
    holder.read_response()
    assert origin.receives(holder, request("GET /next")).target == "/next"


@pytest.mark.parametrize("leave", [Wire.reset, Wire.close, Wire.half_close])
@pytest.mark.parametrize("body", [None, "an order"])
def test_a_queued_request_whose_client_leaves_is_dropped(proxy, origin, leave, body):
    first = origin.receives(start(proxy, ONE + "queue_size = 1\ndiscard_timeout = 1h").connect())
    leave(enqueue(proxy, "/gone", body))
    for _ in range(2):
        proxy.sync_clients[0].ask("GET /sync")
    assert enqueue(proxy, "/next").is_quiet()
    first.answer()
    assert origin.next_request().target == "/next"


@pytest.mark.parametrize("blocks", [1, 200, 4000])
def test_a_queued_upload_arrives_whole(proxy, origin, blocks):
    first = origin.receives(proxy.start(upstream=ONE).connect())
    body = bytes(range(256)) * blocks
    background(proxy.connect().send, request("POST /", body=body))
    assert not select.select([origin.listener], [], [], 0.1)[0]
    first.answer()
    assert origin.next_request().body == body


def test_failed_connections_give_their_places_back(proxy, backends):
    a, = backends("a")
    a.close()
    client = proxy.start(server=a.address, upstream=ONE).connect()
    assert {client.ask().status for _ in range(5)} == {502}
    a.start()
    assert answerers(client, 2) == "aa"


def test_the_limit_and_the_queue_survive_a_reload(proxy, origin):
    first = origin.receives(start(proxy, ONE).connect())
    waiting = enqueue(proxy, "/before")
    assert proxy.reload(upstream=ONE)
    proxy.connect().send(request("GET /after"))
    assert not select.select([origin.listener], [], [], 0.1)[0]
    first.answer()
    seen = origin.next_request()
    assert (seen.target, seen.wire) == ("/before", first.wire)
    seen.answer()
    assert waiting.read_response().status == 200
    assert origin.next_request().target == "/after"


def test_a_queued_retry_is_not_handed_the_server_that_failed_it(proxy, origin, backends):
    gone, = backends("a")
    gone.close()
    proxy.server += f"\nserver = {gone.address}"
    start(proxy, ONE + "balance = first\nmax_fails = 100")
    clients = [enqueue(proxy, f"/{number}") for number in range(5)]
    for _ in clients:
        origin.next_request().wire.send(response(body="ok"))
    assert [client.read_response().status for client in clients] == [200] * 5


EJECTING = "max_fails = 1\nfail_status = 500\nfail_timeout = 50ms\n"


@pytest.mark.parametrize("all_down", ["try", "refuse"])
def test_a_trial_finds_a_place_on_any_worker(proxy, origin, all_down):
    proxy.start(workers=4, upstream=f"{ONE}{EJECTING}all_down = {all_down}")
    first, *others = [proxy.connect() for _ in range(4)]
    for client in others:
        assert origin.exchange(first, answer=response("500 Broken", body="no"))[1].status == 500
        time.sleep(0.1)
        assert origin.exchange(client)[1].status == 200


@pytest.mark.parametrize("balance", ["least_conn", "hash {client_ip}"])
def test_nobody_queues_for_an_ejected_server_while_a_backup_is_free(proxy, origin, backends, balance):
    b, = backends("b")
    server = f"{origin.address}\nserver = {b.address} backup"
    proxy.start(server=server, upstream=EJECTING)
    origin.receives(proxy.connect())
    origin.exchange(proxy.connect(), answer=response("500 Broken", "Connection: close", body="no"))
    assert proxy.reload(server=server, upstream=f"{ONE}{EJECTING}balance = {balance}")
    time.sleep(0.1)
    assert answerers(proxy.connect(), 2) == "bb"

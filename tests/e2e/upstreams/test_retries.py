"""When a request is tried again, and when it must not be."""

import os
import resource
import time

import pytest

from harness import CHUNKED, Cut, answerers, chunk, request, response, servers, takes_at_least

IN_ORDER = "balance = first\nmax_fails = off\n"


@pytest.mark.parametrize("body", ["a", "a" * 200000], ids=["small", "large"])
def test_an_unsent_post_goes_to_another_server(proxy, backends, body):
    a, b = backends("ab")
    a.close()
    client = proxy.start(server=servers(a, b), upstream=IN_ORDER).connect()
    assert answerers(client, 1, "POST /", body=body) == "b"
    assert [seen.body for seen in b.requests] == [body.encode()]


@pytest.mark.parametrize("setting, tries",
                         [("retries = 0", 1), ("retries = 1", 2), ("", 3), ("retries = 3", 4)])
def test_retries_are_counted_and_each_goes_to_another_server(proxy, backends, setting, tries):
    group = backends("abcde")
    for one in group:
        one.status = None
    assert proxy.start(server=servers(*group), upstream=IN_ORDER + setting).connect().ask().status == 502
    assert [len(one.requests) for one in group] == [1] * tries + [0] * (5 - tries)


def test_a_post_that_may_have_arrived_goes_nowhere_else(proxy, backends):
    a, b = backends("ab")
    a.status = None
    client = proxy.start(server=servers(a, b), upstream=IN_ORDER).connect()
    assert client.ask("POST /", body="a").status == 502
    assert (len(a.requests), b.requests) == (1, [])


@pytest.mark.parametrize("method, body, status, answerer", [
    ("GET", None, 503, "b"), ("PUT", "a" * 60000, 502, "b"), ("GET", None, 500, "a"), ("POST", "a", 503, "a"),
    ("PUT", "a" * 200000, 503, "a"),
])
def test_retry_status_earns_only_a_safe_retry(proxy, backends, method, body, status, answerer):
    a, b = backends("ab")
    a.status = status
    client = proxy.start(server=servers(a, b), upstream=IN_ORDER + "retry_status = 502, 503").connect()
    assert answerers(client, 1, f"{method} /", body=body) == answerer
    assert [seen.body for seen in b.requests] == [(body or "").encode()] * (answerer == "b")


def test_the_last_tries_answer_is_relayed(proxy, backends):
    a, b = backends("ab")
    a.status = b.status = 503
    proxy.start(server=servers(a, b), upstream=IN_ORDER + "retry_status = 503\nretries = 1")
    got = proxy.connect().ask()
    assert (got.status, got.error, got.body) == (503, None, b"b")


def test_a_response_timeout_is_never_retried(proxy, backends):
    a, b = backends("ab")
    proxy.start(server=servers(a, b), upstream=IN_ORDER, route="response_timeout = 100ms")
    assert proxy.connect().ask("GET /hold").status == 504
    assert b.requests == []


def test_a_response_that_has_begun_is_never_retried(proxy, origin, backends):
    b, = backends("b")
    client = proxy.start(upstream=IN_ORDER + f"server = {b.address}").connect()
    server = origin.receives(client).wire
    server.send(response("200 OK", CHUNKED), chunk("begun"))
    head = client.read_head()
    server.close()
    with pytest.raises(Cut):
        client.read_body(head)
    assert b.requests == []


def test_a_dead_pooled_connection_costs_no_retry_and_no_failure(proxy, origin):
    client = proxy.start(upstream="retries = 0\nmax_fails = 1\nall_down = refuse").connect()
    origin.exchange(client)
    for _ in range(3):
        origin.receives(client).wire.close()
        origin.next_request().answer()
        assert client.read_response().status == 200
    assert "is down" not in str(proxy.error_log)


def test_retries_of_sent_requests_have_a_budget(proxy, backends):
    a, b = backends("ab")
    a.status = 503
    began = time.monotonic()
    client = proxy.start(server=servers(a, b), upstream=IN_ORDER + "retry_status = 503").connect()
    retried = answerers(client, 500).count("b")
    assert 50 <= retried <= 500 / 5 + 10 * (time.monotonic() - began + 2)


def test_retries_of_unsent_requests_have_none(proxy, backends):
    a, b = backends("ab")
    a.close()
    assert answerers(proxy.start(server=servers(a, b), upstream=IN_ORDER).connect(), 300) == "b" * 300


@pytest.mark.parametrize("more", ["", "max_connections = 1"])
def test_restart_grace_turns_a_restart_into_latency(proxy, backends, more):
    a, = backends("a")
    a.close()
    proxy.start(server=a.address, upstream=f"restart_grace = 1h\n{more}")
    clients = [proxy.connect() for _ in range(4)]
    for client in clients:
        client.send(request("POST /", body="once"))
    assert clients[0].is_quiet(0.3)
    a.start()
    assert [client.read_response().body for client in clients] == [b"a"] * 4
    assert [seen.body for seen in a.requests] == [b"once"] * 4


def test_restart_grace_has_an_end(proxy, backends):
    a, = backends("a")
    a.close()
    client = proxy.start(server=a.address, upstream="restart_grace = 300ms").connect()
    with takes_at_least(0.25):
        got = client.ask()
    assert (got.status, got.error) == (502, "connection_refused")


def test_restart_grace_does_not_wait_while_a_server_accepts(proxy, backends):
    a, b = backends("ab")
    a.close()
    proxy.start(server=servers(a, b), upstream=IN_ORDER + "restart_grace = 1h")
    assert answerers(proxy.connect(), 1) == "b"


def test_a_lack_of_descriptors_is_not_the_servers_fault(proxy, backends):
    a, = backends("a")
    client = proxy.start(server=a.address, upstream="max_fails = 1\nall_down = refuse",
                         more="[route own]\npath = /own\nrespond = 204").connect()
    assert client.ask("GET /own").status == 204
    pid = proxy.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    lowest_free = next(fd for fd in range(limits[0]) if not os.path.lexists(f"/proc/{pid}/fd/{fd}"))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    got = client.ask()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert (got.status, got.error) == (503, "proxy_internal_error")
    assert answerers(client, 1) == "a"


def test_a_retry_prefers_the_live_server_to_those_that_are_down(proxy, origin, backends):
    dead = backends("ab")
    for backend in dead:
        backend.close()
    settings = "balance = first\nmax_fails = 1\nfail_timeout = 1h\nretry_status = 503"
    client = proxy.start(server=f"{servers(*dead)}\nserver = {origin.address}", upstream=settings).connect()
    origin.exchange(client)
    origin.receives(client).wire.send(response("503 Busy", body=""))
    origin.next_request().wire.send(response(body="ok"))
    assert client.read_response().body == b"ok"

"""Active checks, passive ejection and the circuit breaker."""

import time

import pytest

from harness import answerers, eventually, request, servers, state_change, takes_at_least

CHECKED = "health_check = /health\nhealth_interval = 20ms\n"


def await_checks(backend, count):
    goal = len(backend.checks) + count
    eventually(lambda: len(backend.checks) >= goal)


def test_checks_take_a_server_out_and_bring_it_back(proxy, backends):
    a, b = backends("ab")
    client = proxy.start(server=servers(a, b), upstream=CHECKED).connect()
    a.health = 503
    assert "503" in proxy.error_log.wait_for(state_change(a, "down")).split("is down")[1]
    assert answerers(client, 6) == "b" * 6
    a.health = 200
    proxy.error_log.wait_for(state_change(a, "up"))
    assert set(answerers(client, 6)) == {"a", "b"}


def test_a_server_is_checked_once_for_all_workers(proxy, backends):
    a, = backends("a")
    with takes_at_least(0.45):
        proxy.start(workers=4, server=a.address, upstream="health_check = /health\nhealth_interval = 100ms")
        await_checks(a, 6 - len(a.checks))


def test_checks_are_spread_in_time(proxy, backends):
    group = backends("abcdefghijkl")
    with takes_at_least(0.25):
        proxy.start(server=servers(*group), upstream="health_check = /health\nhealth_interval = 1s")
        eventually(lambda: all(one.checks for one in group))


def test_a_check_names_the_server_unless_told_otherwise(proxy, backends):
    a, b = backends("ab")
    proxy.start(server=a.address, upstream=CHECKED,
                more=f"[upstream other]\nserver = {b.address}\n{CHECKED}health_header = Host: inner.test\n"
                     "health_header = X-Probe: 1\n[route other]\npath = /other\nupstream = other")
    plain, dressed = eventually(lambda: a.checks)[0], eventually(lambda: b.checks)[0]
    assert (plain.method, plain["Host"]) == ("GET", a.address)
    assert (dressed["Host"], dressed["X-Probe"]) == ("inner.test", "1")


@pytest.mark.parametrize("setting, good, bad", [("", 399, 400), ("health_status = 401, 500-502", 501, 200)])
def test_health_status_says_what_passes(proxy, backends, setting, good, bad):
    a, b = backends("ab")
    a.health, b.health = good, bad
    proxy.start(server=servers(a, b), upstream=CHECKED + setting)
    proxy.error_log.wait_for(state_change(b, "down"))
    await_checks(a, 3)
    assert answerers(proxy.connect(), 4) == "aaaa"


def test_only_checks_in_a_row_change_the_state(proxy, origin):
    proxy.start(upstream=CHECKED + "health_timeout = 1h\nhealth_fall = 3\nhealth_rise = 4\nall_down = refuse")
    results = "+--+--" + "-" + "+++-+++" + "+"
    downs = [6 <= number < len(results) - 1 for number in range(len(results))]
    check = origin.next_request()
    for result, is_down in zip(results, downs):
        check.wire.send(f"HTTP/1.1 {200 if result == '+' else 500} Status\r\nContent-Length: 0\r\n\r\n")
        check = origin.next_request()
        if is_down:
            assert proxy.connect().ask().status == 503
        else:
            assert origin.exchange(proxy.connect())[1].status == 200


def test_a_silent_server_fails_its_check(proxy, backends):
    a, = backends("a")
    a.health = None
    with takes_at_least(0.19):
        proxy.start(server=a.address, upstream=CHECKED + "health_timeout = 100ms")
        proxy.error_log.wait_for(state_change(a, "down"))


def test_a_tcp_check_only_connects(proxy, backends):
    a, = backends("a")
    proxy.start(server=a.address, upstream="health_check = tcp\nhealth_interval = 20ms")
    eventually(lambda: len(a.wires) >= 3)
    a.close()
    assert "refused" in proxy.error_log.wait_for(state_change(a, "down")).lower()
    a.start()
    proxy.error_log.wait_for(state_change(a, "up"))
    assert a.requests == a.checks == []


def test_a_removed_server_is_no_longer_checked(proxy, backends):
    a, b = backends("ab")
    proxy.start(server=servers(a, b), upstream=CHECKED)
    await_checks(a, 1)
    assert proxy.reload(server=b.address, upstream=CHECKED)
    await_checks(b, 5)
    count = len(a.checks)
    await_checks(b, 5)
    assert len(a.checks) == count


@pytest.mark.parametrize("status, setting", [(None, ""), (500, "fail_status = 500, 503")])
def test_failures_in_a_row_eject_a_server_for_all_workers(proxy, backends, status, setting):
    a, b = backends("ab")
    a.status = status
    proxy.start(workers=3, server=servers(a, b), upstream=f"balance = first\nfail_timeout = 1m\n{setting}")
    for client in [proxy.connect() for _ in range(9)]:
        client.ask()
    assert len(a.requests) == 3
    proxy.error_log.wait_for(state_change(a, "down"))


def test_a_success_clears_the_count_and_other_statuses_are_successes(proxy, backends):
    a, b = backends("ab")
    client = proxy.start(server=servers(a, b), upstream="balance = first\nfail_status = 503").connect()
    for a.status in 503, 503, 200, 503, 503, 500, 500, 500, 503, 503, 200:
        assert answerers(client, 1) == "a"


EJECTING = "balance = first\nmax_fails = 1\nfail_status = 500\n"


def test_an_ejected_server_gets_a_single_trial(proxy, backends):
    a, b = backends("ab")
    a.status = 500
    proxy.start(workers=2, server=servers(a, b), upstream=EJECTING + "fail_timeout = 100ms")
    client = proxy.connect()
    assert answerers(client, 1) == "a"
    a.status = 200
    time.sleep(0.15)
    client.send(request("GET /hold"))
    eventually(lambda: len(a.requests) == 2)
    assert {answerers(proxy.connect(), 2) for _ in range(4)} == {"bb"}
    a.release.set()
    assert client.read_response().body == b"a"
    proxy.error_log.wait_for(state_change(a, "up"))
    assert answerers(client, 3) == "aaa"


def test_a_trial_whose_client_leaves_is_made_again(proxy, backends):
    a, b = backends("ab")
    a.status = 500
    client = proxy.start(server=servers(a, b), upstream=EJECTING + "fail_timeout = 100ms").connect()
    assert answerers(client, 1) == "a"
    a.status = 200
    time.sleep(0.15)
    client.send(request("GET /hold"))
    eventually(lambda: len(a.requests) == 2)
    client.reset()
    other = proxy.connect()
    eventually(lambda: answerers(other, 2) == "aa")


def test_each_failed_trial_doubles_the_wait(proxy, backends):
    a, b = backends("ab")
    a.status = 500
    client = proxy.start(server=servers(a, b), upstream=EJECTING + "fail_timeout = 100ms").connect()
    with takes_at_least(0.1 + 0.2 + 0.4 - 0.03):
        eventually(lambda: client.ask() and len(a.requests) == 4)


def test_with_every_server_down_one_is_tried_anyway(proxy, backends):
    a, = backends("a")
    a.status = 500
    client = proxy.start(server=a.address, upstream=EJECTING + "fail_timeout = 1m").connect()
    client.ask()
    proxy.error_log.wait_for(state_change(a, "down"))
    a.status = 200
    assert client.ask().status == 200


def test_the_breaker_refuses_without_asking(proxy, backends):
    a, = backends("a")
    a.status = 500
    proxy.start(server=a.address, upstream=EJECTING + "all_down = refuse\nfail_timeout = 1m")
    client = proxy.connect()
    assert client.ask().status == 500
    got = client.ask()
    assert got.status == 503 and got.error and len(a.requests) == 1


def test_the_breaker_closes_after_a_good_trial(proxy, backends):
    a, = backends("a")
    a.close()
    client = proxy.start(server=a.address, upstream="all_down = refuse\nfail_timeout = 100ms").connect()
    eventually(lambda: client.ask().status == 503)
    a.start()
    eventually(lambda: client.ask().status == 200)
    assert answerers(client, 3) == "aaa"


def test_an_ejection_and_the_pool_survive_a_reload(proxy, backends):
    a, b = backends("ab")
    a.status = 500
    client = proxy.start(server=servers(a, b), upstream=EJECTING + "fail_timeout = 1m").connect()
    assert answerers(client, 2) == "ab"
    assert proxy.reload(server=servers(a, b, b="weight=2"), upstream=EJECTING + "fail_timeout = 2m")
    assert answerers(client, 3) == "bbb" and len(b.wires) == 1


def test_a_failed_check_survives_a_reload_until_checks_are_turned_off(proxy, backends):
    a, b = backends("ab")
    a.health = 500
    client = proxy.start(server=servers(a, b), upstream=CHECKED).connect()
    proxy.error_log.wait_for(state_change(a, "down"))
    assert proxy.reload(server=servers(a, b), upstream=CHECKED + "health_fall = 100")
    assert answerers(client, 4) == "bbbb"
    assert proxy.reload(server=servers(a, b))
    eventually(lambda: "a" in answerers(client, 2))

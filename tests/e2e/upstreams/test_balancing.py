"""Which server gets a request."""

from collections import Counter

import pytest

from harness import answerers, eventually, request, servers, state_change

MODES = ["least_conn", "round_robin", "first", "hash {path}"]


def owners(client, count=150):
    return [answerers(client, 1, f"GET /{key}") for key in range(count)]


def hold(proxy, group):
    """Leaves a request waiting at one of the backends."""
    before = sum(len(one.requests) for one in group)
    proxy.connect().send(request("GET /hold"))
    eventually(lambda: sum(len(one.requests) for one in group) > before)


@pytest.mark.parametrize("setting", ["", "balance = round_robin"])
def test_equal_servers_take_turns(proxy, backends, setting):
    client = proxy.start(server=servers(*backends("abc")), upstream=setting).connect()
    assert Counter(answerers(client, 30)) == dict(a=10, b=10, c=10)


@pytest.mark.parametrize("mode", ["least_conn", "round_robin"])
def test_weights_share_out_the_turns(proxy, backends, mode):
    proxy.start(server=servers(*backends("abc"), a="weight=3", b="weight=2"), upstream=f"balance = {mode}")
    order = answerers(proxy.connect(), 60)
    assert Counter(order) == dict(a=30, b=20, c=10) and "aaaa" not in order


def test_least_conn_avoids_a_busy_server(proxy, backends):
    group = backends("abc")
    proxy.start(server=servers(*group))
    hold(proxy, group)
    hold(proxy, group)
    free, = (one.name for one in group if not one.requests)
    assert answerers(proxy.connect(), 10) == free * 10


def test_least_conn_weighs_requests_in_flight(proxy, backends):
    a, b = group = backends("ab")
    proxy.start(server=servers(a, b, a="weight=3"))
    for _ in range(12):
        hold(proxy, group)
    assert (len(a.requests), len(b.requests)) == (9, 3)


@pytest.mark.parametrize("status", [None, 500], ids=["hangs up", "500"])
def test_least_conn_does_not_send_everything_to_a_server_that_fails_fast(proxy, backends, status):
    a, b = backends("ab")
    a.status = status
    a.release.set()
    proxy.start(server=servers(a, b), upstream="max_fails = off\nretries = 0")
    for _ in range(30):
        client, before = proxy.connect(), len(b.requests)
        client.send(request("GET /hold"))
        eventually(lambda: len(b.requests) > before or not client.is_quiet())
    assert len(b.requests) >= 10


def test_first_keeps_to_the_first_server_that_works(proxy, backends):
    a, b, c = backends("abc")
    client = proxy.start(server=servers(a, b, c), upstream="balance = first").connect()
    assert answerers(client, 5) == "aaaaa"
    a.close()
    assert answerers(client, 5) == "bbbbb"


def test_a_hash_is_even_and_the_same_on_every_worker_and_in_any_order(proxy, backends):
    a, b, c = backends("abc")
    proxy.start(workers=2, server=servers(a, b, c), upstream="balance = hash {path}")
    one, other = proxy.connect(), proxy.connect()
    before = owners(one)
    assert owners(other) == before and min(map(before.count, "abc")) >= 15
    assert proxy.reload(workers=2, server=servers(c, a, b), upstream="balance = hash {path}")
    assert owners(one) == before


@pytest.mark.parametrize("how", ["removed", "dead"])
def test_a_hash_moves_only_the_keys_of_a_lost_server(proxy, backends, how):
    a, b, c = backends("abc")
    client = proxy.start(server=servers(a, b, c), upstream="balance = hash {path}").connect()
    before = owners(client)
    if how == "removed":
        assert proxy.reload(server=servers(a, c), upstream="balance = hash {path}")
    else:
        b.close()
    moves = {old + new for old, new in zip(before, owners(client)) if old != new}
    assert moves == {"ba", "bc"}


def test_a_hash_follows_weights(proxy, backends):
    proxy.start(server=servers(*backends("ab"), a="weight=4"), upstream="balance = hash {path}")
    assert 195 < owners(proxy.connect(), 300).count("a") < 285


@pytest.mark.parametrize("mode", MODES)
def test_a_backup_serves_only_while_the_others_cannot(proxy, backends, mode):
    z, a, b = backends("zab")
    client = proxy.start(server=servers(z, a, b, z="backup"),
                         upstream=f"balance = {mode}\nfail_timeout = 50ms").connect()
    assert "z" not in owners(client, 10)
    a.close()
    assert set(owners(client, 10)) == {"b"}
    b.close()
    assert set(owners(client, 10)) == {"z"}
    a.start()
    eventually(lambda: set(owners(client, 10)) == {"a"})


@pytest.mark.parametrize("mode", MODES)
def test_a_draining_server_gets_no_new_clients(proxy, backends, mode):
    proxy.start(server=servers(*backends("ab"), a="drain"), upstream=f"balance = {mode}")
    assert set(owners(proxy.connect(), 20)) == {"b"}


def cookie_for(client, name):
    got = eventually(lambda: (got := client.ask()).body.decode() == name and got)
    return "Cookie: other=1; " + got["Set-Cookie"].split(";")[0]


def test_a_cookie_keeps_a_client_on_its_server_without_naming_it(proxy, backends):
    a, b = backends("ab")
    client = proxy.start(server=servers(a, b), upstream="sticky_cookie = server").connect()
    for one in a, b:
        cookie = cookie_for(client, one.name)
        assert "server=" in cookie and "127.0.0.1" not in cookie and f":{one.reserved[1]}" not in cookie
        assert answerers(client, 5, "GET /", cookie) == one.name * 5
        assert client.ask("GET /", cookie)["Set-Cookie"] is None


def test_a_cookie_outlives_a_reload_and_a_drain(proxy, backends):
    a, b = backends("ab")
    client = proxy.start(server=servers(a, b), upstream="sticky_cookie = server").connect()
    cookie = cookie_for(client, "a")
    assert proxy.reload(server=servers(b, a, a="drain"), upstream="sticky_cookie = server")
    assert answerers(client, 3, "GET /", cookie) + answerers(client, 3) == "aaabbb"


def test_a_cookie_for_a_dead_or_unknown_server_is_replaced(proxy, backends):
    a, b = backends("ab")
    client = proxy.start(server=servers(a, b), upstream="sticky_cookie = server").connect()
    for_a, for_b = cookie_for(client, "a"), cookie_for(client, "b")
    a.close()
    for cookie in for_a, "Cookie: server=", "Cookie: server=" + "z" * 5000:
        got = client.ask("GET /", cookie)
        assert got.body == b"b" and got["Set-Cookie"].split(";")[0] in for_b


@pytest.mark.parametrize("mode", ["least_conn", "round_robin"])
@pytest.mark.parametrize("length", ["1h", "300ms"])
def test_a_returning_server_starts_slowly(proxy, backends, mode, length):
    a, b = backends("ab")
    a.health = 500
    proxy.start(server=servers(a, b), upstream=f"balance = {mode}\nslow_start = {length}\n"
                                               "health_check = /health\nhealth_interval = 20ms")
    proxy.error_log.wait_for(state_change(a, "down"))
    a.health = 200
    proxy.error_log.wait_for(state_change(a, "up"))
    client = proxy.connect()
    if length == "1h":
        assert answerers(client, 100).count("a") < 25
    else:
        eventually(lambda: answerers(client, 40).count("a") == 20)


@pytest.mark.parametrize("mode, reached", [("least_conn", 200), ("round_robin", 200), ("hash {path}", 150)])
def test_an_upstream_may_have_a_thousand_servers(proxy, folder, new_origin, mode, reached):
    """Each server is another link to one socket, and has a pool of its own."""
    shared = new_origin(f"{folder}/app")
    for number in range(1000):
        (folder / str(number)).symlink_to("app")
    proxy.start(server="\nserver = ".join(f"unix:{folder}/{number}" for number in range(1000)),
                upstream=f"balance = {mode}")
    client = proxy.connect()
    assert len({shared.exchange(client, request(f"GET /{key}"))[0].wire for key in range(200)}) >= reached


MISTAKES = [
    ("server = 127.0.0.1:1 weight=0", "weight"), ("server = 127.0.0.1:1 weight=heavy", "heavy"),
    ("server = 127.0.0.1:1 bakup", "bakup"), ("balance = round_robbin", "round_robin"),
    ("balance = hash", "hash"), ("balance = hash {pth}", "pth"), ("balance = first {path}", "first"),
    ("sticky_cookie = a=b", "a=b"), ("max_connections = 0", "off"), ("queue_size = -1", "-1"),
    ("queue_timeout = 0", "off"), ("retries = many", "many"), ("retry_status = 99", "99"),
    ("fail_status = 5xy", "5xy"), ("health_status = 399-200", "399-200"), ("health_check = health", "tcp"),
    ("health_check = /a b", "/a b"), ("health_check = /\nhealth_header = no colon", "no colon"),
    ("health_rise = 0", "health_rise"), ("health_interval = 0", "health_interval"),
    ("all_down = panic", "refuse"), ("slow_start = gently", "gently"), ("discard_size = big", "big"),
]


@pytest.mark.parametrize("setting, word", MISTAKES)
def test_a_mistake_in_an_upstream_is_named(proxy, setting, word):
    result = proxy.check(upstream=setting)
    assert result.returncode == 1
    line = 11 + setting.count("\n")
    assert f"proxy.ini:{line}:" in result.stderr and word in result.stderr, result.stderr

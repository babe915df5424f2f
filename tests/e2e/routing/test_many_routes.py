"""Many routes on one path are filed by what they demand, and behave as a few do."""

import pytest

from harness.cases import table

TENANTS = range(30)


def route(name, keys):
    return f"[route {name}]\nrespond = 200 {name}\n{keys}\n"


def tenant_routes(keys):
    return "".join(route(f"r{number}", keys.format(number)) for number in TENANTS)


@table("keys, make", {
    "header": ("match_header = Tenant: t{}", lambda n: ("GET /", f"tenant: t{n}", "Tenant: t1")),
    "cookie": ("match_cookie = tenant: t{}", lambda n: ("GET /", f"Cookie: a=b; tenant=t{n}; tenant=t1")),
    "query": ("match_query = a b: t {}", lambda n: (f"GET /?c&a+b=%74+{n}&a+b=t+1",)),
    "two": ("match_header = Stage: live\nmatch_cookie = a: {}",
            lambda n: ("GET /", "Stage: live", f"Cookie: a={n}")),
})
def test_each_gets_its_own_requests(proxy, keys, make):
    more = tenant_routes(keys) + route("urgent", "match_query = urgent:\npriority = 1")
    client = proxy.start(answer="respond = 200 nobody", more=more).connect()
    assert [client.ask(*make(n)).body.strip() for n in TENANTS] == [b"r%d" % n for n in TENANTS]
    assert client.ask(*make(99)).body.strip() == client.ask().body.strip() == b"nobody"
    assert client.ask("GET /?urgent", *make(5)[1:]).body.strip() == b"urgent"


@pytest.mark.parametrize("keys, rival", [
    ("match_header = tenant: 3", '"r3"'), ("match_header = Tenant: 20", '"r20"'),
    ("match_header = Tenant", '"r'), ("match_cookie = Tenant: 99", '"r'), ("match_header = Tenant: 99", None),
])
def test_a_tie_is_found(proxy, keys, rival):
    checked = proxy.check(more=tenant_routes("match_header = Tenant: {}") + route("last", keys))
    assert checked.returncode == bool(rival)
    assert not rival or f"the same requests as route {rival}" in checked.stderr


@pytest.mark.parametrize("keys, loser", [
    ("path = /7/a/b\nmatch_header = Tenant: 7", '"r7"'),
    ("path = /{any}/a/b\nmatch_header = Tenant: 7", '"r7"'),
    ("path_regex = ^/29", '"r29"'), ("priority = 1", '"r'), ("path = /7/a/b\nmatch_header = Tenant: 8", None),
    ("path = /99/a/b", None), ("path_exact = /7", None),
])
def test_an_open_route_that_takes_from_one_is_warned_of(proxy, keys, loser):
    guarded = tenant_routes("path = /{0}/{{any}}\nmatch_header = Tenant: {0}\nallow = 10.0.0.1")
    checked = proxy.check(more=guarded + route("open", keys))
    assert checked.returncode == 0
    assert (f"takes requests from route {loser or ''}" in checked.stderr) == bool(loser)

"""allow and deny. The client is 127.0.0.1."""

import pytest


@pytest.mark.parametrize("rules, status", [
    ("allow = 127.0.0.1", 200), ("allow = 10.0.0.0/8, 127.0.0.0/8", 200), ("allow = 10.0.0.0/8", 403),
    ("allow = ::/0", 403), ("deny = 127.0.0.0/8", 403), ("deny = 10.0.0.0/8", 200),
    ("deny = 127.0.0.0/8\nallow = 127.0.0.0/24", 200), ("allow = 127.0.0.0/8\ndeny = 127.0.0.0/24", 403),
    ("allow = 127.0.0.1\ndeny = 127.0.0.1", 403), ("deny = 127.0.0.1\nauth_bypass = 127.0.0.1", 403),
])
def test_the_longest_match_decides(proxy, rules, status):
    assert proxy.start(answer="respond = 200", route=rules).connect().ask().status == status


@pytest.mark.parametrize("defaults, route, status", [
    ("allow = 127.0.0.0/8", "allow = 127.0.0.1", 200), ("allow = 10.0.0.0/8", "allow = 127.0.0.1", 403),
    ("allow = 127.0.0.1", "allow = 10.0.0.0/8", 403), ("deny = 127.0.0.0/8", "allow = 127.0.0.1", 403),
    ("allow = 127.0.0.1", "deny = 127.0.0.0/8", 403), ("allow = 10.0.0.0/8", "allow = off", 200),
    ("deny = 127.0.0.1", "allow = off", 403),
])
def test_every_level_must_pass(proxy, defaults, route, status):
    proxy.start(answer="respond = 200", route=route, more=f"[route_defaults]\n{defaults}")
    assert proxy.connect().ask().status == status


def test_a_refused_request_never_reaches_the_backend(proxy, origin):
    got = proxy.start(route="deny = 127.0.0.1").connect().ask("GET /", "X-Forwarded-For: 10.0.0.1")
    assert (got.status, got.error) == (403, "http_request_denied")
    assert not origin.is_dialled()


@pytest.mark.parametrize("key", ["allow", "deny", "auth_bypass"])
def test_a_bad_range_is_named(proxy, key):
    checked = proxy.check(route=f"{key} = 10.0.0.0/33")
    assert checked.returncode == 1 and '"10.0.0.0/33" is not an address' in checked.stderr

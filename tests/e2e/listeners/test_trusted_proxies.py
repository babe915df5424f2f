"""What is believed of a proxy in front."""

import pytest

from harness import headrace, request

TRUSTED = "trusted_proxies = 127.0.0.1, 10.0.0.0/8"


@pytest.mark.parametrize("chain, address", [
    ([], "127.0.0.1"),
    (["192.0.2.9, 192.0.2.1, 10.0.0.1"], "192.0.2.1"),
    (["192.0.2.9", "192.0.2.1,,", "10.0.0.1"], "192.0.2.1"),
    (["10.0.0.2, 10.0.0.1"], "10.0.0.2"),
    (["192.0.2.1:4711, 10.0.0.1:80"], "192.0.2.1"),
    (["[2001:DB8::1]:4711"], "2001:db8::1"),
    (["[2001:db8::1], ::ffff:10.0.0.1"], "2001:db8::1"),
    (["192.0.2.1, unknown, 10.0.0.1"], "10.0.0.1"),
    (["192.0.2.1:x"], "127.0.0.1"),
    (["[::1"], "127.0.0.1"),
    (["[]"], "127.0.0.1"),
    (["192.0.2.1" + ", 10.0.0.1" * 1000], "10.0.0.1"),
])
def test_the_client_is_the_rightmost_address_that_is_not_trusted(proxy, origin, chain, address):
    client = proxy.start(listener=TRUSTED).connect()
    fields = [f"X-Forwarded-For: {each}" for each in chain]
    seen, _ = origin.exchange(client, request("GET /", *fields, "X-Real-IP: 192.0.2.66"))
    assert seen["X-Real-IP"] == address
    assert seen["X-Forwarded-For"] == ", ".join([*chain, "127.0.0.1"])
    assert (seen["X-Forwarded-Proto"], seen["X-Forwarded-Host"]) == ("http", "example.test")
    assert address in proxy.access_log.wait_for()


def test_claims_are_kept_only_while_the_peer_is_trusted(proxy, origin):
    claims = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "shop.test", "X-Forwarded-Port": "443",
              "Forwarded": "for=192.0.2.1", "X-Request-Id": "front-1"}
    sent = request("GET /", "X-Forwarded-For: 192.0.2.1", *map(": ".join, claims.items()))
    client = proxy.start(listener=TRUSTED, route="request_id = on").connect()
    seen, got = origin.exchange(client, sent)
    assert {name: seen[name] for name in claims} == claims
    assert got["X-Request-Id"] == "front-1"

    assert proxy.reload(listener="trusted_proxies = 10.0.0.0/8", route="request_id = on")
    seen, _ = origin.exchange(client, sent)
    assert [name for name in claims if seen[name] == claims[name]] == []
    assert seen["X-Forwarded-For"] == seen["X-Real-IP"] == "127.0.0.1"


@pytest.mark.parametrize("ids", [[""], ["a b"], ['a"'], ["a" * 129], ["a", "b"]])
def test_a_malformed_request_id_is_replaced(proxy, origin, ids):
    client = proxy.start(listener=TRUSTED, route="request_id = on").connect()
    seen, got = origin.exchange(client, request("GET /", *(f"X-Request-Id: {each}" for each in ids)))
    assert len(seen["X-Request-Id"]) == 32 and got["X-Request-Id"] == seen["X-Request-Id"]


def test_a_trusted_https_is_not_redirected_again(proxy, origin):
    client = proxy.start(listener=f"{TRUSTED}\nredirect_https = on",
                         route="set_request_header = X-Scheme: {scheme}").connect()
    assert client.ask("GET /", "X-Forwarded-Proto: http").status == 308
    seen, _ = origin.exchange(client, request("GET /", "X-Forwarded-Proto: https"))
    assert seen["X-Scheme"] == "https"


def test_explain_believes_as_the_daemon_would(proxy):
    proxy.configure(listener=TRUSTED)
    shown = headrace("explain", "-c", proxy.config, "-H", "X-Forwarded-For: 192.0.2.1", "http://a.test/")
    assert "X-Forwarded-For: 192.0.2.1, 127.0.0.1" in shown.stdout
    assert "X-Real-IP: 192.0.2.1" in shown.stdout

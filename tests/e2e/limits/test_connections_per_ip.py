"""max_connections_per_ip."""

from harness import eventually, format_address

LIMIT = "max_connections_per_ip = {}\n".format
HELLO = "respond = 200 hello"


def status(proxy, header="", address=None):
    """Of a request on a new connection, which stays open."""
    client = proxy.connect(address)
    client.send(header)
    return client.ask().status


def test_the_limit_is_exact_across_workers_and_addresses(proxy):
    other = proxy.reserve()
    proxy.start(listener=LIMIT(5) + f"bind = {format_address(other)}", answer=HELLO, workers=3)
    clients = [proxy.connect(address) for address in [proxy.address, other] * 10]
    statuses = [client.ask().status for client in clients]
    assert sorted(statuses) == [200] * 5 + [429] * 15
    assert clients[statuses.index(429)].ends()
    proxy.error_log.wait_for("listener web: refused 127.0.0.1: .*max_connections_per_ip")

    clients[statuses.index(200)].close()
    eventually(lambda: status(proxy) == 200)
    assert status(proxy) == 429
    assert str(proxy.error_log).count("max_connections_per_ip") < 15


def test_the_address_in_a_proxy_header_counts_and_the_balancer_does_not(proxy):
    proxy.start(listener=LIMIT(1) + "proxy_protocol = on\ntrusted_proxies = 127.0.0.1", answer=HELLO)
    sources = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"]
    assert [status(proxy, f"PROXY TCP6 {each} ::1 1 2\r\n") for each in sources] == [200, 429, 200, 200, 200]
    assert [status(proxy, "PROXY UNKNOWN\r\n") for _ in range(2)] == [200, 200]


def test_a_tls_listener_closes_without_a_handshake(proxy, authority):
    proxy.start(listener=LIMIT(1) + authority.issue("localhost").settings, answer=HELLO)
    assert proxy.connect().secure(authority.trusting()).ask().status == 200
    assert proxy.connect().ends()


def test_a_reload_counts_the_connections_that_are_open(proxy):
    proxy.start(answer=HELLO, workers=2)
    early = [proxy.connect(), proxy.connect()]
    assert [client.ask().status for client in early] == [200, 200]
    for listener, statuses in [(LIMIT(1), [429]), (LIMIT(3), [200, 429]), ("", [200]), (LIMIT(5), [200, 429]),
                               (LIMIT(5) + "trusted_proxies = 127.0.0.1", [200]), (LIMIT(7), [200, 429])]:
        assert proxy.reload(listener=listener, answer=HELLO, workers=2)
        assert [status(proxy) for _ in statuses] == statuses
    assert [client.ask().status for client in early] == [200, 200]

"""The limits that an operator can meet: the last value passes, and the next is explained."""

import pytest

from harness.cases import padded, table
from harness.jose import jwk, jwks

MIB = 1 << 20


def nested_fallbacks(depth):
    return "${HEADRACE_UNSET:-" * depth + "a" + "}" * depth


@table("part, make, edge, complaint", {
    "workers": ("workers", str, 1024, "at most 1024"),
    "resolver": ("process", lambda n: "resolver = 127.0.0.1\n" * n, 16, "at most 16"),
    "ticket lifetime": ("process", "tls_ticket_lifetime = {}s".format, 7 * 86400, "at most"),
    "backlog": ("listener", "backlog = {}".format, 1 << 24, "at most"),
    "tcp_keepalive": ("listener", "tcp_keepalive = {}s".format, 32767, "at most"),
    "max_header_size": ("listener", "max_header_size = {}".format, 16 * MIB, "at most 16m"),
    "max_requests": ("listener", "max_requests = {}".format, 2**32 - 1, "at most"),
    "retries": ("upstream", "retries = {}".format, 100, "at most 100"),
    "weight": ("server", "127.0.0.1:1 weight={}".format, 1000, "from 1 to 1000"),
    "port": ("server", "127.0.0.1:{}".format, 65535, "port"),
    "socket path": ("server", lambda n: "unix:/" + "a" * (n - 1), 107, "107 bytes"),
    "host name": ("server", lambda n: ("a" * 49 + ".") * 5 + "a" * (n - 250) + ":1", 255, "255 bytes"),
    "rate": ("route", "rate_limit = {}/s".format, 10**9, "from 1 to 1000000000"),
    "burst": ("route", "rate_limit = 1/s burst={}".format, 10**9, "bad burst"),
    "segments": ("route", lambda n: "path = " + "/a" * n, 32, "more than 32 segments"),
    "segment": ("route", lambda n: "path = /" + "a" * n, 255, "more than 255 bytes"),
    "groups": ("route", lambda n: "path_regex = " + "(a)" * n, 32, "more than 32 groups"),
    "line": ("answer", lambda n: padded("respond = 200 {}".format, n), 64 << 10, "longer than 64 KiB"),
    "variable": ("answer", lambda n: "respond = 200 ${%s:-a}" % ("A" * n), 255, "not a variable"),
    "fallbacks": ("answer", lambda n: f"respond = 200 {nested_fallbacks(n)}", 9, "too many fallbacks"),
})
def test_the_largest_value(proxy, part, make, edge, complaint):
    fits, exceeds = (proxy.check(**{part: make(size)}) for size in (edge, edge + 1))
    assert fits.returncode == 0, fits.stderr
    assert exceeds.returncode == 1 and complaint in exceeds.stderr


@table("part, line, edge", {
    "ticket lifetime": ("process", "tls_ticket_lifetime = {}ms", 1000),
    "tcp_keepalive": ("listener", "tcp_keepalive = {}ms", 1000),
    "max_header_size": ("listener", "max_header_size = {}", 256),
})
def test_the_least_value(proxy, part, line, edge):
    fits, lacks = (proxy.check(**{part: line.format(size)}) for size in (edge, edge - 1))
    assert fits.returncode == 0, fits.stderr
    assert lacks.returncode == 1 and "at least" in lacks.stderr


@table("line, make, edge, complaint", {
    "error page": ("error_page = 502 file", lambda n: "a" * n, MIB, "at most 1 MiB"),
    "htpasswd": ("basic_auth = file", lambda n: "#" * n, 16 * MIB, "too large"),
    "key set": ("jwt_keys = file", lambda n: jwks(jwk()).ljust(n), MIB, "too large"),
    "keys": ("jwt_keys = file", lambda n: jwks(*(jwk("HS256", str(i)) for i in range(n))), 256, "too many"),
})
def test_the_largest_file(proxy, folder, line, make, edge, complaint):
    (folder / "file").write_text(make(edge))
    assert (fits := proxy.check(route=line)).returncode == 0, fits.stderr
    (folder / "file").write_text(make(edge + 1))
    exceeds = proxy.check(route=line)
    assert exceeds.returncode == 1 and complaint in exceeds.stderr


@pytest.mark.parametrize("length, status", [(32, 0), (33, 1)])
def test_the_longest_chain(proxy, authority, length, status):
    for _ in range(length - 1):
        authority = authority.issue(authority=True)
    checked = proxy.check(listener=authority.issue("localhost").settings)
    assert checked.returncode == status and ("more than 32" in checked.stderr) == bool(status)


def test_a_redacted_name_of_any_length_is_hidden_in_any_spelling(proxy):
    client = proxy.start(route="redact_query = " + "a" * 1000, answer="respond = 200").connect()
    client.ask(f"GET /?{'%61' * 1000}=secret")
    assert "=- HTTP" in proxy.access_log.wait_for()

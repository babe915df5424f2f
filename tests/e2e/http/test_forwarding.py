"""What the backend sees of a request's head, and the client of a response's."""

from email.utils import parsedate_to_datetime

import pytest

from harness import CHUNKED, LAST_CHUNK, chunk, request, response


@pytest.mark.parametrize("target", [
    "/", "/a%2Fb%2fc", "//a///b", "/a;x=1/b", "/a?", "/a??b", '/a|b"c\\d', "/{a}^`<b>", "/caf\xc3\xa9",
    "/\x80\xff?\xfe", "/%41%7e", "/a?x=/../b", "/a/..b/c../...", "/.well-known/a", "/%252e%252e/a",
    "/" + "a" * 20000,
])
def test_a_target_goes_on_byte_for_byte(client, origin, target):
    assert origin.receives(client, request(f"GET {target}")).start == f"GET {target} HTTP/1.1"


@pytest.mark.parametrize("target, resolved", [
    ("/a/./b", "/a/b"), ("/a/../b", "/b"), ("/a/b/..", "/a/"), ("/a/.", "/a/"), ("/../../a", "/a"),
    ("/..", "/"), ("/a/%2e%2E/b", "/b"), ("/a/.%2e/b", "/b"), ("/a/%2e/b", "/a/b"), ("/a//../b", "/a/b"),
    ("/a/../b?c/../d", "/b?c/../d"), ("/a/..?q", "/?q"),
])
def test_dot_segments_are_resolved(client, origin, target, resolved):
    assert origin.receives(client, request(f"GET {target}")).target == resolved


@pytest.mark.parametrize("target, path, host", [
    ("http://other.test/a?b", "/a?b", "other.test"),
    ("HTTP://other.test:81", "/", "other.test:81"),
    ("http://other.test?q", "/?q", "other.test"),
    ("https://[::1]:8/a/../b", "/b", "[::1]:8"),
])
def test_an_absolute_target_becomes_a_path_and_a_host(client, origin, target, path, host):
    seen = origin.receives(client, request(f"GET {target}"))
    assert (seen.target, seen["Host"], seen["X-Forwarded-Host"]) == (path, host, host)


@pytest.mark.parametrize("method", ["DELETE", "PROPFIND", "QUERY", "BAN", "get", "X-1!", "PRI", "SETUP"])
def test_any_token_is_a_method(client, origin, method):
    assert origin.receives(client, request(f"{method} /")).method == method


def test_options_may_ask_about_the_whole_server(client, origin):
    assert origin.receives(client, request("OPTIONS *")).target == "*"


def test_connect_is_not_allowed(client, origin):
    assert client.ask(f"CONNECT {origin.address}", host=origin.address).status == 405
    assert not origin.is_dialled()


@pytest.mark.parametrize("method, sent, forwarded", [
    ("OPTIONS", "10", "9"), ("TRACE", "1", "0"), ("GET", "5", "5"), ("GET", "0", "0"),
])
def test_max_forwards_counts_down_on_options_and_trace(client, origin, method, sent, forwarded):
    seen = origin.receives(client, request(f"{method} /", f"Max-Forwards: {sent}"))
    assert seen["Max-Forwards"] == forwarded


@pytest.mark.parametrize("method, body", [("OPTIONS", b""), ("TRACE", b"TRACE / HTTP/1.1\r\n\r\n")],
                         ids=["OPTIONS", "TRACE"])
def test_max_forwards_zero_is_answered_here(client, origin, method, body):
    got = client.ask(f"{method} /", "Max-Forwards: 0", "Cookie: secret")
    assert (got.status, got.body) == (200, body)
    assert not origin.is_dialled()


def test_fields_keep_their_order_case_and_repeats(client, origin):
    fields = [("zEbra", "1"), ("set-COOKIE", "a"), ("under_score", "2"), ("Set-Cookie", "b"), ("Empty", ""),
              ("cookie", "a=1"), ("zEbra", "a  \tb"), ("cookie", "b=2"), ("High", "\xe9\xff")]
    lines = [f"{name}: {value}" for name, value in fields]
    for message in origin.exchange(client, request("GET /", *lines), response("200 OK", *lines, body="")):
        assert [field for field in message.fields if field[0] in dict(fields)] == fields


def test_blanks_around_a_value_are_not_part_of_it(client, origin):
    seen = origin.receives(client, request("GET /", "A: \t b \t ", host="example.test  "))
    assert (seen["A"], seen["Host"]) == ("b", "example.test")


def test_hop_by_hop_fields_go_no_further(client, origin):
    lines = ["Connection: keep-alive, x-ONE", "Connection: X-Two", "X-One: 1", "X-Two: 2", "X-Three: 3",
             "Keep-Alive: timeout=50", "Proxy-Connection: keep-alive", "TE: gzip", "Upgrade: other"]
    for message in origin.exchange(client, request("GET /", *lines), response("200 OK", *lines, body="")):
        for name in ("Connection", "X-One", "X-Two", "Keep-Alive", "Proxy-Connection", "TE", "Upgrade"):
            assert message[name] is None, name
        assert message["X-Three"] == "3"


def test_proxy_connection_does_not_act_as_connection(client, origin):
    first, _ = origin.exchange(client, request("GET /", "Proxy-Connection: close"),
                               response("200 OK", "Proxy-Connection: close", body=""))
    assert origin.receives(client).wire is first.wire


def test_connection_cannot_remove_what_the_proxy_relies_on(client, origin):
    names = "Connection: Host, Content-Length, Transfer-Encoding, X-Forwarded-For, X-Real-IP"
    chunked = request("PUT /", names, CHUNKED) + chunk("ab") + LAST_CHUNK
    for sent in request("PUT /", names, body="ab"), chunked:
        seen, _ = origin.exchange(client, sent)
        assert (seen["Host"], seen.body) == ("example.test", b"ab")
        assert seen["X-Forwarded-For"] == seen["X-Real-IP"] == "127.0.0.1"


@pytest.mark.parametrize("offer", ["trailers", "gzip;q=0.5, Trailers"])
def test_te_trailers_is_sent_afresh(client, origin, offer):
    assert origin.receives(client, request("GET /", "Connection: TE", f"TE: {offer}"))["TE"] == "trailers"


def test_the_proxy_adds_the_forwarding_fields_and_no_others(client, origin):
    seen = origin.receives(client, request(host="Example.test:81"))
    assert sorted(seen.fields) == [
        ("Host", "Example.test:81"), ("X-Forwarded-For", "127.0.0.1"),
        ("X-Forwarded-Host", "Example.test:81"), ("X-Forwarded-Proto", "http"), ("X-Real-IP", "127.0.0.1")]


def test_a_client_cannot_supply_forwarding_fields(client, origin):
    names = ["X-Forwarded-For", "x-forwarded-proto", "X-Forwarded-Host", "X-Forwarded-Port", "Forwarded",
             "X-Forwarded-Anything", "X_Forwarded_For", "X-Forwarded_Host", "X-Real-IP", "x_real_ip"]
    seen = origin.receives(client, request("GET /", *(f"{name}: claimed" for name in names)))
    assert [name for name, value in seen.fields if "claimed" in value] == []


def test_a_response_gains_only_a_date(client, origin):
    _, got = origin.exchange(client)
    assert sorted(name for name, _ in got.fields) == ["Content-Length", "Date"]
    assert got["Date"].endswith(" GMT") and parsedate_to_datetime(got["Date"])


def test_the_origins_date_stands(client, origin):
    date = "Sat, 01 Jan 2000 00:00:00 GMT"
    assert origin.exchange(client, answer=response("200 OK", f"Date: {date}", body=""))[1]["Date"] == date


@pytest.mark.parametrize("status", ["200 Fine By Me", "299 Odd", "404 ", "503 Busy", "599 Odder"])
def test_the_origins_status_passes(client, origin, status):
    _, got = origin.exchange(client, answer=response(status, body="text"))
    assert (got.status, got.body, got.error) == (int(status[:3]), b"text", None)


def test_a_status_needs_no_reason(client, origin):
    assert origin.exchange(client, answer=response("200", body=""))[1].status == 200


def test_an_empty_line_before_a_request_is_ignored(client, origin):
    origin.exchange(client, request("POST /", body="a") + b"\r\n")
    assert origin.receives(client, request("GET /next")).target == "/next"


def test_messages_may_arrive_a_byte_at_a_time(client, origin):
    body = b"2;x=y\r\nab\r\n0\r\nSum: 1\r\n\r\n"
    for byte in request("POST /a?b", "Name: value", CHUNKED) + body:
        client.send(bytes([byte]))
        assert client.is_quiet(0.001)
    seen = origin.next_request()
    for byte in response("200 OK", "Name: value", CHUNKED) + body:
        seen.wire.send(bytes([byte]))
        seen.wire.is_quiet(0.001)
    for message in seen, client.read_response():
        assert (message["Name"], message.body, message.trailers) == ("value", b"ab", [("Sum", "1")])

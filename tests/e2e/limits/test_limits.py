"""The limits that a peer can meet: the last value passes, and the next is refused."""

import json
from base64 import b64encode
from contextlib import suppress

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from harness import CHUNKED, LAST_CHUNK, PATIENCE, Cut, background, chunk, request, response, servers
from harness.cases import padded, table
from harness.http2 import Http2, request_fields
from harness.jose import by_hand, jwk, jwks
from harness.passwords import entry
from harness.proxy_protocol import PROXY_LISTENER, v2

KIB = 1024
ANY = "example.test"
either_version = pytest.mark.parametrize("version", [1, 2])


def listed(count):
    return ",".join(f"n{number}" for number in range(count))


def chunked(rest):
    return request("POST /", CHUNKED) + rest.encode()


def refusal(client):
    got = client.read_response()
    assert got.error and got["Connection"] == "close" and client.ends()
    return got.status


@pytest.fixture
def capped(proxy, flat_memory):
    """Starts the proxy with these parts, and watches its memory to the end of the test."""
    watches = []

    def start(**parts):
        proxy.start(**parts)
        watches.append(flat_memory())
        watches[0].__enter__()
        return proxy
    yield start
    watches[0].__exit__(None, None, None)


@table("make, edge, status", {
    "head": (lambda n: padded(lambda pad: request("GET /", f"A: {pad}"), n), 64 * KIB, 431),
    "fields": (lambda n: request("GET /", *["A: a"] * (n - 1)), 256, 431),
    "options": (lambda n: request("GET /", f"Connection: {listed(n)}"), 64, 431),
    "options in many fields": (lambda n: request("GET /", *["Connection: a"] * n), 64, 431),
    "trailers": (lambda n: chunked("0\r\n" + padded(lambda pad: f"A: {pad}\r\n\r\n", n)), 64 * KIB, 431),
    "trailer fields": (lambda n: chunked("0\r\n" + "A: a\r\n" * n + "\r\n"), 256, 431),
    "chunk line": (lambda n: chunked(padded(lambda pad: f"0;{pad}\r\n", n) + "\r\n"), 64 * KIB, 431),
    "extensions beyond data": (lambda n: chunked("1;a\r\na\r\n" * n + "0\r\n\r\n"), 64 * KIB, 431),
})
def test_an_http1_request(capped, backends, make, edge, status):
    [backend] = backends("a")
    client = capped(server=backend.address).connect()
    client.send(make(edge))
    assert client.read_response().status == 200
    client.send(make(edge + 1))
    assert refusal(client) == status
    assert len(backend.requests) == 1


@pytest.mark.parametrize("size, status", [(64 * KIB, 431), (64 * KIB + 1, 414)])
def test_the_target_is_blamed_once_its_line_alone_is_too_long(capped, size, status):
    client = capped().connect()
    client.send(padded(lambda pad: f"GET /{pad} HTTP/1.1\r\n", size), "Host: a\r\n\r\n")
    assert refusal(client) == status


def test_a_fields_name(capped):
    client = capped(listener="max_header_size = 1m", answer="respond = 200").connect()
    assert client.ask("GET /", "a" * 65535 + ": a").status == 200
    client.send(request("GET /", "a" * 65536 + ": a"))
    assert refusal(client) == 431


def test_without_max_header_size_a_head_still_has_a_ceiling(proxy):
    client = proxy.start(listener="max_header_size = off", answer="respond = 200").connect()
    for size, status in (16 << 20, 200), ((16 << 20) + 1, 431):
        client.send(padded(lambda pad: request("GET /", f"A: {pad}"), size))
        assert client.read_response().status == status


@table("begin, status", {
    "target": ("GET /", 414),
    "field": ("GET / HTTP/1.1\r\nA: ", 431),
    "chunk size": (chunked(""), 431),
    "extension": (chunked("1;"), 431),
    "trailer": (chunked("0\r\nA: "), 431),
})
def test_an_endless_line_is_refused_and_not_kept(capped, begin, status):
    def flood():
        with suppress(OSError):
            client.send(begin, b"0" * (64 << 20))

    client = capped(listener="header_timeout = 1h\nbody_timeout = 1h").connect()
    flooding = background(flood)
    assert client.read_response().status == status
    flooding.result(PATIENCE)


@table("make", {
    "length": lambda n: request("POST /", f"Content-Length: {n}") + b"a",
    "chunk": lambda n: chunked(f"{n:x}\r\na"),
})
def test_a_declared_size_has_63_bits(capped, origin, make):
    proxy = capped()
    proxy.connect().send(make(2**63 - 1))
    seen = origin.next_head()
    assert (seen.wire.read_chunk() if seen["Transfer-Encoding"] else seen.wire.read(1)) == b"a"
    client = proxy.connect()
    client.send(make(2**63))
    assert refusal(client) == 400


def sized_list(start, size):
    """HTTP/2 fields count as they would be written in HTTP/1."""
    rest = size - sum(len(f"{name}: {value}\r\n") for name, value in start)
    full, last = divmod(rest - len("a: \r\n"), 4000)
    return [*start, *[("a", "a" * (4000 - len("a: \r\n")))] * full, ("a", "a" * last)]


@table("make, edge, status", {
    "head": (lambda n: sized_list(request_fields("GET /"), n), 64 * KIB, 431),
    "fields": (lambda n: [*request_fields("GET /"), *["a: a"] * n], 256, 431),
    "cookies are one field": (
        lambda n: [*request_fields("GET /"), *["cookie: a=b"] * 1000, *["a: a"] * (n - 1)], 256, 431),
    "target": (lambda n: request_fields("GET /" + "a" * (n - len(
        f":method: GET\r\n:scheme: http\r\n:authority: {ANY}\r\n:path: /\r\n"))), 64 * KIB, 414),
})
def test_an_http2_request(capped, backends, make, edge, status):
    [backend] = backends("a")
    client = Http2.connect(capped(server=backend.address))
    answers = [client.open_with(make(size)).read_message() for size in (edge, edge + 1, edge)]
    assert [got.status for got in answers] == [200, status, 200] and answers[1].error
    assert len(backend.requests) == 2


@table("make, edge", {
    "size": (lambda n: sized_list([], n), 64 * KIB),
    "fields": (lambda n: ["a: a"] * n, 256),
})
def test_http2_trailers(capped, backends, make, edge):
    [backend] = backends("a")
    client = Http2.connect(capped(server=backend.address))
    for size, status in (edge, 200), (edge + 1, 431), (edge, 200):
        near = client.open()
        near.end(*make(size))
        assert near.read_message().status == status
    assert len(backend.requests) == 2


def test_one_http2_field_has_64_kib_as_sent(capped):
    """This is nghttp2's limit. An X takes eight bits in Huffman's code too."""
    client = Http2.connect(capped(listener="max_header_size = 1m", answer="respond = 200"))
    assert client.request("GET /", "a: " + "X" * 64 * KIB).read_message().status == 200
    client.request("GET /", "a: X" + "X" * 64 * KIB)
    assert client.ends() and client.goaways[0].error_code == ErrorCodes.COMPRESSION_ERROR


def test_http2_streams(capped, origin):
    client = Http2.connect(capped())
    client.settle()
    with client as machine:
        machine.remote_settings[SettingCodes.MAX_CONCURRENT_STREAMS] = 101
        machine.remote_settings.acknowledge()
    for _ in range(100):
        client.request()
        origin.next_request()
    client.request()
    assert client.ends() and client.goaways[0].error_code == ErrorCodes.PROTOCOL_ERROR
    assert len(origin.wires) == 100 and not origin.is_dialled()


@table("make, edge", {
    "head": (lambda n: padded(lambda pad: response("200 OK", f"A: {pad}", body=""), n), 256 * KIB),
    "fields": (lambda n: response("200 OK", *["A: a"] * (n - 1), body=""), 256),
    "options": (lambda n: response("200 OK", f"Connection: {listed(n)}", body=""), 64),
})
def test_an_http1_response(capped, origin, make, edge):
    client = capped().connect()
    assert origin.exchange(client, answer=make(edge))[1].status == 200
    seen, got = origin.exchange(client, answer=make(edge + 1))
    assert (got.status, got.error) == (502, "http_response_header_section_size") and seen.wire.ends()


@table("make, edge", {
    "head": (lambda n: sized_list([(":status", "200")], n), 256 * KIB),
    "fields": (lambda n: [(":status", "200"), *["a: a"] * n], 256),
})
def test_an_http2_response(capped, pairing, make, edge):
    pair = pairing(1, 2)
    capped(**pair.settings())
    client = pair.connect()
    for size, error in (edge, None), (edge + 1, "http_response_header_section_size"), (edge, None):
        near, far = pair.begin(client)
        far.send_fields(make(size), end=True)
        assert near.read_message().error == error


@either_version
@table("make, edge", {
    "size": (lambda n: [f"{name}: {value}" for name, value in sized_list([], n)], 256 * KIB),
    "fields": (lambda n: ["a: a"] * n, 256),
})
def test_a_responses_trailers(capped, pairing, version, make, edge):
    def fetch(size):
        near, far = pair.begin(client)
        far.begin()
        near.read_head()
        far.end(*make(size))
        return near.read_rest()

    pair = pairing(1, version)
    capped(**pair.settings())
    client = pair.connect()
    edge -= len("\r\n") * (version == 1 and edge > KIB)
    assert len(fetch(edge).trailers) == len(make(edge))
    with pytest.raises(Cut):
        fetch(edge + 1)


@either_version
@pytest.mark.parametrize("is_declared", [True, False])
def test_max_body_size(capped, pairing, backends, version, is_declared):
    [backend], pair = backends("a"), pairing(version, 1)
    capped(server=backend.address, route="max_body_size = 1k")
    for size, status in (KIB, 200), (KIB + 1, 413):
        near = pair.connect().open("POST /", *[f"Content-Length: {size}"] * is_declared)
        if status == 200 or not is_declared:
            near.send("a" * size)
        if status == 200:
            near.end()
        assert near.read_message().status == status
    assert len(backend.requests) == 1


@pytest.mark.parametrize("size, status", [(64 * KIB, 200), (64 * KIB + 1, 502)])
def test_the_body_that_is_held_for_a_retry(capped, backends, size, status):
    first, second = backends("ab")
    first.status = None
    client = capped(server=servers(first, second), upstream="balance = first").connect()
    assert client.ask("PUT /", body="a" * size).status == status
    assert [len(seen.body) for seen in second.requests] == [size] * (status == 200)


@pytest.mark.parametrize("size, length", [(KIB, str(KIB)), (KIB + 1, None)])
def test_buffer_request(capped, origin, size, length):
    client = capped(route="buffer_request = 1k").connect()
    seen = origin.receives(client, request("POST /", CHUNKED) + chunk("a" * size) + LAST_CHUNK)
    assert (seen["Content-Length"], len(seen.body)) == (length, size)


def test_the_hops_that_are_believed(capped):
    client = capped(listener="trusted_proxies = 127.0.0.1, 10.0.0.1",
                    answer="respond = 200 {client_ip}").connect()
    for hops, address in (64, b"192.0.2.1"), (65, b"10.0.0.1"):
        got = client.ask("GET /", "X-Forwarded-For: 192.0.2.1" + ",10.0.0.1" * (hops - 1))
        assert got.body.strip() == address


def test_a_request_id_that_is_believed(capped):
    client = capped(listener="trusted_proxies = 127.0.0.1", route="request_id = on",
                    answer="respond = 200").connect()
    for size in 128, 129:
        got = client.ask("GET /", "X-Request-Id: " + "a" * size)
        assert (got["X-Request-Id"] == "a" * size) == (size == 128)


@table("make, edge", {
    "v1": (lambda n: padded(lambda pad: f"PROXY UNKNOWN {pad}\r\n", n), 107),
    "v2": (lambda n: v2(more=bytes(n - len(v2()))), 8 * KIB),
})
def test_a_proxy_header(capped, make, edge):
    proxy = capped(listener=PROXY_LISTENER, answer="respond = 200")
    fits, exceeds = proxy.connect(), proxy.connect()
    fits.send(make(edge))
    assert fits.ask().status == 200
    exceeds.send(make(edge + 1), request())
    assert exceeds.ends() and proxy.error_log.wait_for("PROXY header is too large")


@either_version
@pytest.mark.parametrize("route, start", [("path_regex = a$", "/"), ("path = /{name:a+}", "/a")])
def test_the_text_that_a_regex_is_tried_on(capped, pairing, version, route, start):
    pair = pairing(version, 1)
    capped(route=route, answer="respond = 200")
    client, line = pair.connect(), f"GET {start}" + "a" * (8 * KIB - 1)
    assert client.request(line).read_message().status == 200
    got = client.request(line + "a").read_message()
    assert got.status == 400 and b"too much work" in got.body


def token_of(size):
    """Base64 skips some lengths, so both parts are padded."""
    tokens = (by_hand(b'{"alg":"HS256"}' + b" " * more, b"{}" + b" " * (size * 3 // 4 - less))
              for more in range(3) for less in range(45, 60))
    return next(token for token in tokens if len(token) == size)


@either_version
@table("make, edge", {
    "size": (token_of, 16 * KIB),
    "brackets": (lambda n: by_hand(json.dumps({"alg": "HS256", "a": [[]] * (n - 2)}).encode()), 32),
})
def test_a_token(capped, pairing, folder, version, make, edge):
    (folder / "keys").write_text(jwks(jwk("HS256")))
    pair = pairing(version, 1)
    capped(route="jwt_keys = keys", answer="respond = 200")
    client = pair.connect()
    for size, status in (edge, 200), (edge + 1, 401):
        assert client.request("GET /", f"Authorization: Bearer {make(size)}").read_message().status == status


def test_a_name_and_its_password(capped, folder):
    names, password = ["a" * 257, "a" * 258], "b" * 255
    hashed = entry("", password, "-5 -r 1000")
    (folder / "users").write_bytes(b"".join(name.encode() + hashed for name in names))
    client = capped(route="basic_auth = users", answer="respond = 200").connect()
    for name, status in zip(names, (200, 401)):
        credentials = b64encode(f"{name}:{password}".encode()).decode()
        assert client.ask("GET /", f"Authorization: Basic {credentials}").status == status


def test_an_acme_token(capped, folder):
    challenges = folder / ".well-known/acme-challenge"
    challenges.mkdir(parents=True)
    (challenges / ("a" * 255)).write_text("proof")
    client = capped(listener=f"acme_webroot = {folder}").connect()
    assert [client.ask("GET /.well-known/acme-challenge/" + "a" * n).status for n in (255, 256)] == [200, 404]


@pytest.mark.parametrize("count, status", [(64, 101), (65, 502)])
def test_the_protocols_of_an_upgrade(capped, origin, count, status):
    fields = ("Connection: Upgrade", f"Upgrade: {listed(count)}")
    client = capped().connect()
    _, got = origin.exchange(client, request("GET /", *fields), response("101 Switching", *fields))
    assert got.status == status

"""compress: what is encoded, how the head changes, and that the body still streams."""

import random
import zlib

import brotli
import pytest
import zstandard

from harness import CHUNKED, Cut, background, chunk, request, response

ON = "compress = on"
TEXT = "Content-Type: text/html; charset=utf-8"
GZIP = "Accept-Encoding: gzip"
PAGE = b"<p>Hello</p>" * 200
each_encoding = pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])


class Decoder:
    def __init__(self, encoding):
        self.state = {"gzip": lambda: zlib.decompressobj(31), "br": brotli.Decompressor,
                      "zstd": zstandard.ZstdDecompressor().decompressobj}[encoding]()
        self.feed = self.state.process if encoding == "br" else self.state.decompress

    def is_finished(self):
        return self.state.is_finished() if isinstance(self.state, brotli.Decompressor) else self.state.eof

    def read(self, wire, count):
        data = b""
        while len(data) < count:
            data += self.feed(wire.read_chunk())
        return data


@each_encoding
@pytest.mark.parametrize("versions", [(1, 1), (1, 2), (2, 1), (2, 2)], ids=str)
def test_a_long_body_and_its_trailers_arrive_whole(pairing, versions, encoding):
    pair = pairing(*versions)
    body = random.Random(1).randbytes(300_000) + PAGE * 200
    near, far = pair.begin(pair.start(route=ON), "GET /", f"Accept-Encoding: {encoding}")
    far.begin(200, TEXT)
    sending = background(lambda: (far.send(body), far.end("x-sum: 1")))
    got, decoder = near.read_message(), Decoder(encoding)
    sending.result()
    assert (got["Content-Encoding"], got.trailers) == (encoding, [("x-sum", "1")])
    assert decoder.feed(got.body) == body and decoder.is_finished()
    assert len(got.body) < len(body) / 2


def test_get_head_and_304_agree(proxy, origin):
    client = proxy.start(route=ON).connect()
    fields = 'ETag: "1"', "Vary: Cookie", "Accept-Ranges: bytes"
    for sent, answer, encoding in [
        (request("GET /", GZIP), response("200 OK", TEXT, *fields, body=PAGE), "gzip"),
        (request("HEAD /", GZIP), response("200 OK", TEXT, *fields, "Content-Length: 2400"), "gzip"),
        (request("GET /", GZIP, 'If-None-Match: W/"1"'), response("304 Same", *fields), None),
    ]:
        got = origin.exchange(client, sent, answer)[1]
        assert (got["ETag"], got["Vary"]) == ('W/"1"', "Cookie, Accept-Encoding")
        assert got["Content-Encoding"] == encoding
        assert (got["Content-Length"], got["Accept-Ranges"]) == (None, None)
    sent = request("GET /", GZIP, 'If-None-Match: "1"')
    assert origin.exchange(client, sent, response("304 Same", *fields))[1]["ETag"] == '"1"'


def test_a_client_that_gets_identity_is_told_that_others_may_not(proxy, origin):
    client = proxy.start(route="compress = br zstd\nset_response_header = Vary: Origin").connect()
    got = origin.exchange(client, request("GET /", GZIP), response("200 OK", TEXT, 'ETag: "1"', body=PAGE))[1]
    assert (got.body, got["ETag"], got["Vary"]) == (PAGE, '"1"', "Origin, Accept-Encoding")


def test_what_must_not_be_compressed_is_not(proxy, origin):
    client = proxy.start(route=ON).connect()
    for head, body in [
        (("200 OK", TEXT), PAGE[:1023]),
        (("200 OK",), PAGE),
        (("200 OK", "Content-Type: image/png"), PAGE),
        (("200 OK", "Content-Type: application/grpc+json"), PAGE),
        (("200 OK", TEXT, "Content-Encoding: deflate"), PAGE),
        (("200 OK", TEXT, "Cache-Control: public, no-transform"), PAGE),
        (("206 Part", TEXT, "Content-Range: bytes 0-2399/9000"), PAGE),
        (("204 Nothing", TEXT), None),
    ]:
        got = origin.exchange(client, request("GET /", GZIP), response(*head, 'ETag: "1"', body=body))[1]
        assert (got.body, got["ETag"]) == (body or b"", '"1"')
        assert got["Content-Encoding"] == ("deflate" if "Content-Encoding: deflate" in head else None)


@pytest.mark.parametrize("rule, head, encoding", [
    ("set_response_header = Cache-Control: no-transform", [TEXT], None),
    ("add_response_header = Cache-Control: no-transform", [TEXT, "Cache-Control: public"], None),
    ("set_response_header = Content-Type: image/png", [TEXT], None),
    ("remove_response_header = Cache-Control", [TEXT, "Cache-Control: no-transform"], "gzip"),
    (f"set_response_header = {TEXT}", [], "gzip"),
])
def test_it_judges_the_head_as_the_header_rules_leave_it(proxy, origin, rule, head, encoding):
    client = proxy.start(route=f"{ON}\n{rule}").connect()
    got = origin.exchange(client, request("GET /", GZIP), response("200 OK", *head, body=PAGE))[1]
    assert (got["Content-Encoding"], got["Vary"]) == (encoding, encoding and "Accept-Encoding")
    assert (zlib.decompress(got.body, 31) if encoding else got.body) == PAGE


def test_an_error_page_is_compressed_like_any_answer(proxy, folder):
    (folder / "denied.html").write_bytes(PAGE)
    proxy.start(route=f"{ON}\ndeny = 127.0.0.0/8\nerror_page = 403 denied.html")
    got = proxy.connect().ask("GET /", GZIP)
    assert (got.status, got["Content-Encoding"], zlib.decompress(got.body, 31)) == (403, "gzip", PAGE)


@each_encoding
def test_each_event_arrives_at_once_and_a_cut_is_never_finished(proxy, origin, encoding):
    client, decoder = proxy.start(route=ON).connect(), Decoder(encoding)
    far = origin.receives(client, request("GET /", f"Accept-Encoding: {encoding}")).wire
    far.send(response("200 OK", "Content-Type: text/event-stream", CHUNKED))
    assert client.read_head()["Content-Encoding"] == encoding
    for event in b"data: 1\n\n", b"data: 2\n\n", PAGE:
        far.send(chunk(event))
        assert decoder.read(client, len(event)) == event
    far.close()
    with pytest.raises(Cut):
        client.read_chunk()
    assert not decoder.is_finished()


def test_a_client_that_does_not_read_holds_the_origin_back(proxy, origin):
    client = proxy.start(route=ON).connect()
    far = origin.receives(client, request("GET /", GZIP)).wire
    far.send(response("200 OK", TEXT, f"Content-Length: {1 << 30}"))
    noise = random.Random(1).randbytes(1 << 18)
    far.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(400):
            far.send(noise)
    client.reset()


def test_an_unknown_encoding_is_refused(proxy):
    result = proxy.check(route="compress = gzip, lzma")
    assert result.returncode == 1 and '"lzma" is not a known encoding' in result.stderr


@pytest.mark.parametrize("version", [1, 2])
def test_an_answer_of_the_proxys_own_is_compressed_too(pairing, version):
    client = pairing(version, 1).start(answer="respond = 200 " + "a" * 2000, route=ON)
    head = client.request("HEAD /", GZIP).read_message()
    assert (head["Content-Encoding"], head["Content-Length"], head.body) == ("gzip", None, b"")
    assert Decoder("gzip").feed(client.request("GET /", GZIP).read_message().body) == b"a" * 2000


@pytest.mark.parametrize("buffer", ["", "buffer_response = 1m"], ids=["live", "held"])
@pytest.mark.parametrize("versions", [(1, 1), (1, 2), (2, 1), (2, 2)], ids=str)
def test_a_digest_in_the_trailers_passes_only_with_the_bytes_that_it_describes(pairing, versions, buffer):
    pair = pairing(*versions)
    client = pair.start(route=f"{ON}\n{buffer}")
    digests = ["content-digest", "repr-digest", "digest", "content-md5"]
    for encoding, kept in ("gzip", []), ("identity", digests):
        near, far = pair.begin(client, "GET /", f"Accept-Encoding: {encoding}")
        far.begin(200, TEXT)
        far.send(PAGE)
        far.end(*(f"{name}: 1" for name in [*digests, "x-sum"]))
        assert [name for name, _ in near.read_message().trailers] == [*kept, "x-sum"]

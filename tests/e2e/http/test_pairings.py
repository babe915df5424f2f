"""What holds whichever version of HTTP the client speaks, and whichever the origin."""

import random
import signal

import pytest

from harness import PATIENCE, Cut, background, eventually, format_address, takes_at_least

FLOOD = 256 << 20
EVENTS = "Content-Type: text/event-stream"

lengths = pytest.mark.parametrize("length", [(), ("Content-Length: 9",)], ids=["unknown", "known"])


@pytest.fixture(params=[(1, 1), (1, 2), (2, 1), (2, 2)], ids="{0[0]}to{0[1]}".format)
def pair(request, pairing):
    return pairing(*request.param)


def lowered(fields):
    return [(name.lower(), value) for name, value in fields]


def test_methods_and_targets_arrive_as_sent(pair):
    client = pair.start()
    for method in "GET", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "PROPFIND", "M-SEARCH":
        assert pair.exchange(client, f"{method} /").head.method == method
    for target in "/a%2Fb//c;d=1", "/a?", '/a|b?c="d"&e=%zz', "/caf\xc3\xa9", "/" + "a" * 20000:
        assert pair.exchange(client, f"GET {target}").head.target == target
    assert pair.exchange(client, "GET /a/%2e%2e/b/./c").head.target == "/b/c"


def test_fields_keep_their_order_and_repeats(pair):
    fields = [("x-b", "1"), ("x_a", "caf\xe9"), ("x-b", "2"), ("x-empty", ""), ("x-long", "a" * 30000)]
    lines = [": ".join(field) for field in fields]
    near, far = pair.begin(pair.start(), "GET /", *lines, host="App.test:81")
    far.answer("", 299, *lines, "Set-Cookie: a=1", "Set-Cookie: b=2")
    got = near.read_message()
    for message in far.head, got:
        assert [field for field in lowered(message.fields) if field[0] in dict(fields)] == fields
        assert message["Via"] is message["Server"] is message["User-Agent"] is None
    assert far.authority == "App.test:81"
    assert (got.status, got.all("Set-Cookie")) == (299, ["a=1", "b=2"]) and got["Date"]


def test_cookies_all_arrive(pair):
    seen = pair.exchange(pair.start(), "GET /", "Cookie: a=1; b=2", "X-Between: 1", "Cookie: c=3").head
    assert "; ".join(seen.all("Cookie")) == "a=1; b=2; c=3"


def test_forwarding_fields_are_set_and_not_believed(pair):
    seen = pair.exchange(pair.start(), "GET /", "X-Forwarded-For: 192.0.2.1", "X_Forwarded_Proto: https",
                         "Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1").head
    assert seen["X-Forwarded-For"] == seen["X-Real-IP"] == "127.0.0.1"
    assert (seen["X-Forwarded-Proto"], seen["X-Forwarded-Host"]) == ("http", "example.test")
    assert seen["Forwarded"] is seen["X_Forwarded_Proto"] is None


def test_an_empty_body_differs_from_none(pair):
    client = pair.start()
    seen = pair.exchange(client).head
    assert seen["Content-Length"] is seen["Transfer-Encoding"] is None
    assert pair.exchange(client, "POST /", body="").head["Content-Length"] == "0"
    near = client.open()
    far = pair.origin.next_stream()
    near.end()
    assert far.read_rest().body == b""
    far.begin()
    near.read_head()
    far.end()
    assert near.read_rest().body == b""


@pytest.mark.parametrize("is_known", [False, True], ids=["unknown", "known"])
def test_bodies_arrive_intact_on_one_connection(pair, is_known):
    def send(stream, data):
        stream.send(data)
        stream.end()

    client = pair.start()
    for size in 1, 16384, 65537, 3_000_001:
        data = random.Random(size).randbytes(size)
        length = [f"Content-Length: {size}"] * is_known
        near = client.open("PUT /", *length)
        upload = background(send, near, data)
        far = pair.origin.next_stream()
        seen = far.read_rest()
        upload.result(PATIENCE)
        far.begin(200, *length)
        download = background(send, far, data)
        got = near.read_message()
        download.result(PATIENCE)
        intact = seen.body == data, got.body == data
        assert intact == (True, True)
        assert seen["Content-Length"] == got["Content-Length"] == (str(size) if is_known else None)
    assert len(pair.origin.wires) == 1


def test_bodies_flow_both_ways_at_once(pair):
    near = pair.start().open()
    far = pair.origin.next_stream()
    far.begin()
    assert near.read_head().status == 200
    for sender, receiver in [(near, far), (far, near)] * 3:
        sender.send("word")
        assert receiver.read(4) == b"word"
    for sender, receiver in (near, far), (far, near):
        sender.end()
        assert receiver.read_rest().body == b""


@pytest.mark.parametrize("buffers", ["", "buffer_request = 1m\nbuffer_response = 1m"], ids=["live", "held"])
@pytest.mark.parametrize("kept", [(), ("sum: 1",)], ids=["alone", "among others"])
def test_a_removed_field_does_not_pass_as_a_trailer(pair, buffers, kept):
    near = pair.start(route="remove_request_header = X-A\nset_request_header = X-B: ours\nuse = inherited\n"
                            f"remove_response_header = X-A, X-B, X-C\n{buffers}",
                      more="[policy inherited]\nforward_auth_headers = X-C").open("POST /", "TE: trailers")

    def finish(sender):
        sender.send("abc")
        sender.end("x_a: hush", *kept, "X-B: hush", "X-C: hush")

    finish(near)
    far = pair.origin.next_stream()
    seen = far.read_rest()
    far.begin()
    finish(far)
    for message in seen, near.read_message():
        assert (message.body, lowered(message.trailers)) == (b"abc", [("sum", "1")] * len(kept))


@pytest.mark.parametrize("body", [b"", b"abc"])
def test_trailers_pass_both_ways(pair, body):
    near = pair.start().open("POST /", "TE: trailers")
    far = pair.origin.next_stream()
    assert far.head["TE"] == "trailers"
    far.begin()
    near.read_head()
    for sender, receiver in (near, far), (far, near):
        if body:
            sender.send(body)
        sender.end("Sum: 1", "Authorization: forged", "Sum: 2")
        message = receiver.read_rest()
        assert (message.body, lowered(message.trailers)) == (body, [("sum", "1"), ("sum", "2")])


def test_some_responses_have_no_body_whatever_their_length(pair):
    client = pair.start()
    for method, status, length in ("HEAD", 200, "9"), ("GET", 304, "9"), ("GET", 204, None):
        near, far = pair.begin(client, f"{method} /")
        far.begin(status, *[f"Content-Length: {length}"] * bool(length), end=True)
        got = near.read_message()
        assert (got.status, got["Content-Length"], got.body) == (status, length, b"")
    pair.exchange(client)
    assert len(pair.origin.wires) == 1


def test_interim_responses_are_relayed(pair):
    near = pair.start().open("PUT /", "Expect: 100-continue", "Content-Length: 3")
    far = pair.origin.next_stream()
    assert far.head["Expect"] == "100-continue"
    far.inform(100)
    assert near.read_head().status == 100
    near.send("abc")
    near.end()
    assert far.read_rest().body == b"abc"
    for link in "</a>", "</b>":
        far.inform(103, f"Link: {link}")
    far.answer()
    assert [near.read_head()["Link"] for _ in range(2)] == ["</a>", "</b>"]
    assert near.read_message().body == b"ok"


def test_events_go_on_at_once_until_the_client_leaves(pair):
    near, far = pair.begin(pair.start())
    far.begin(200, EVENTS)
    assert near.read_head().status == 200
    for event in b"data: 1\n\n", b"data: 2\n\n":
        far.send(event)
        assert near.read(len(event)) == event
    near.cut()
    assert far.is_abandoned()


@pytest.mark.parametrize("sent", [0, 1000])
def test_a_response_during_the_upload_is_relayed(pair, sent):
    near = pair.start().open("PUT /", f"Content-Length: {FLOOD}")
    far = pair.origin.next_stream()
    near.flood(sent)
    far.answer("too large", 413)
    got = near.read_message()
    assert (got.status, got.body) == (413, b"too large")


@lengths
def test_a_cut_response_never_looks_whole(pair, length):
    near, far = pair.begin(pair.start())
    far.begin(200, *length)
    far.send("abc")
    near.read_head()
    far.cut()
    with pytest.raises(Cut):
        near.read_rest()


@lengths
def test_a_response_whose_connection_ends_never_looks_whole(pair, length):
    near, far = pair.begin(pair.start())
    far.begin(200, *length)
    far.send("abc")
    near.read_head()
    far.connection.close()
    with pytest.raises(Cut):
        near.read_rest()


@lengths
@pytest.mark.parametrize("whole_connection", [False, True])
def test_a_cut_request_never_looks_whole(pair, length, whole_connection):
    client = pair.start()
    near = client.open("PUT /", *length)
    near.send("abc")
    far = pair.origin.next_stream()
    (client.close if whole_connection else near.cut)()
    with pytest.raises(Cut):
        far.read_rest()


def test_a_cancelled_request_is_given_up_and_not_retried(pair):
    near, far = pair.begin(pair.start(upstream="discard_timeout = 50ms"), "GET /cancelled")
    near.cut()
    assert far.is_abandoned()
    assert pair.exchange(pair.connect(), "GET /next").head.target == "/next"


def assert_held_back(sender, receiver):
    sent = sender.flood(FLOOD)
    assert sent < FLOOD // 2
    assert receiver.read(sent).count(0) == sent


def test_a_slow_client_holds_the_origin_back(pair):
    near, far = pair.begin(pair.start())
    far.begin(200, f"Content-Length: {FLOOD}")
    near.read_head()
    assert_held_back(far, near)


def test_a_slow_origin_holds_the_client_back(pair):
    near = pair.start().open("PUT /", f"Content-Length: {FLOOD}")
    assert_held_back(near, pair.origin.next_stream())


def test_a_silent_origin_is_a_504_and_the_client_goes_on(pair):
    client = pair.start(route="response_timeout = 200ms",
                        more="[route alive]\npath = /alive\nrespond = 200 ok")
    with takes_at_least(0.15):
        near = client.request()
        got = near.read_message()
    assert (got.status, got.error) == (504, "http_response_timeout")
    assert pair.origin.next_stream().is_abandoned()
    assert client.request("GET /alive").read_message().body == b"ok"


def test_silence_within_a_response_cuts_it(pair):
    near, far = pair.begin(pair.start(route="stream_timeout = 200ms"))
    far.begin(200, EVENTS)
    near.read_head()
    with pytest.raises(Cut):
        near.read_rest()
    assert far.is_abandoned()


def test_a_stalled_upload_is_a_408(pair):
    near = pair.start(listener="body_timeout = 200ms").open("PUT /", "Content-Length: 9")
    assert near.read_message().status == 408
    with pytest.raises(Cut):
        pair.origin.next_stream().read_rest()


def test_a_stalled_download_is_ended(pair):
    near, far = pair.begin(pair.start(listener="send_timeout = 300ms"))
    far.begin(200, f"Content-Length: {FLOOD}")
    with pytest.raises((Cut, ConnectionError)):
        for _ in range(FLOOD >> 20):
            far.send(bytes(1 << 20))
    with pytest.raises(Cut):
        near.read_message()


def test_the_proxys_errors_say_what_failed(pair):
    client = pair.start(server=format_address(pair.proxy.reserve()), route="path = /app")
    for line, status, error in [("GET /app", 502, "connection_refused"),
                                ("HEAD /app", 502, "connection_refused"),
                                ("GET /other", 404, "destination_not_found")]:
        got = client.request(line).read_message()
        assert (got.status, got.error) == (status, error)
        assert got.body.count(b"\n") == line.startswith("GET")


def test_a_pooled_connection_that_dies_earns_a_free_retry(pair):
    client = pair.start(upstream="retries = 0")
    pooled = pair.exchange(client).connection
    near, far = pair.begin(client, "PUT /again", body="abc")
    assert far.connection is pooled
    pooled.close()
    far = pair.origin.next_stream()
    assert (far.head.target, far.read_rest().body) == ("/again", b"abc")
    far.answer()
    assert near.read_message().status == 200


def test_a_post_that_may_have_arrived_is_never_sent_twice(pair):
    client = pair.start()
    pair.exchange(client)
    near, far = pair.begin(client, "POST /once", body="abc")
    far.connection.close()
    got = near.read_message()
    assert (got.status, got.error) == (502, "connection_terminated")
    assert pair.exchange(client, "GET /next").head.target == "/next"


def test_a_reload_disturbs_nothing_and_applies_to_the_next_request(pair):
    client = pair.start()
    near, far = pair.begin(client)
    far.begin()
    near.read_head()
    assert pair.proxy.reload(**pair.settings(more="[route new]\npath = /new\nrespond = 200 new"))
    far.send("abc")
    far.end()
    assert near.read_rest().body == b"abc"
    assert client.request("GET /new").read_message().body == b"new"
    assert pair.exchange(client).connection is far.connection


def test_a_stop_finishes_what_is_under_way(pair):
    client = pair.start()
    near = client.open()
    far = pair.origin.next_stream()
    pair.proxy.signal(signal.SIGTERM)
    eventually(pair.proxy.refuses)
    near.send("abc")
    near.end()
    assert far.read_rest().body == b"abc"
    far.answer()
    assert near.read_message().body == b"ok"
    client.close()
    assert pair.proxy.wait() == 0

"""However a message is split, the result is the same, and h11 reads what is forwarded as Headrace did.

HEADRACE_SEED chooses other messages.
"""

import fcntl
import os
import re
import socket
import termios
import time
from collections import Counter, namedtuple
from contextlib import closing, suppress
from random import Random

import h11
import pytest
from hpack import Decoder
from hyperframe.frame import Frame, HeadersFrame, RstStreamFrame, SettingsFrame

from harness import PATIENCE, Wire, background, format_address, request
from harness.messages import as_bytes
from harness.random_messages import Http2Request, Request, Response, cut

SEED = os.environ.get("HEADRACE_SEED", "")
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SettingsFrame().serialize()
PATIENT = "discard_timeout = 1h\nmax_fails = off\nretries = 0"
Reading = namedtuple("Reading", "start fields body trailers")


def splittings(random, data):
    """Whole, in a few pieces, and in many: byte by byte, if it is short."""
    return [[data], cut(random, data, 3), cut(random, data, 200 if random.random() < 0.1 else 20)]


def send_apart(wire, pieces):
    """A unix socket tells when its peer has read, so each piece is a read of its own."""
    deadline = time.monotonic() + PATIENCE
    with suppress(ConnectionError):
        for piece in pieces:
            wire.send(piece)
            while fcntl.ioctl(wire, termios.TIOCOUTQ, bytes(4)) != bytes(4):
                assert time.monotonic() < deadline, "the proxy stopped reading"
                time.sleep(1e-5)


def read_message(parser, receive=lambda: b""):
    """The next whole message, or None if the bytes end first. What h11 finds malformed raises."""
    body = b""
    while True:
        event = parser.next_event()
        if event is h11.NEED_DATA:
            if not (data := receive()):
                return None
            parser.receive_data(data)
        elif isinstance(event, h11.Request):
            start, fields = (event.method, event.target), list(event.headers)
        elif isinstance(event, h11.Response):
            start, fields = event.status_code, [field for field in event.headers if field[0] != b"date"]
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            return Reading(start, fields, body, list(event.headers))


def read_requests(receive):
    rest = b""
    while True:
        parser = h11.Connection(h11.SERVER)
        if rest:
            parser.receive_data(rest)
        if not (reading := read_message(parser, receive)):
            return
        yield reading
        rest = parser.trailing_data[0]


class H11Origin:
    """An origin that reads with h11, and answers each request once it is whole."""

    def __init__(self, path):
        self.listener = socket.create_server(path, family=socket.AF_UNIX, backlog=512)
        self.requests = []
        self.servers = []
        self.acceptor = background(self.accept)

    def accept(self):
        while True:
            self.servers.append(background(self.serve, self.listener.accept()[0]))

    def serve(self, connected):
        with connected, suppress(ConnectionError):
            for reading in read_requests(lambda: connected.recv(1 << 16)):
                self.requests.append(reading)
                with suppress(ConnectionError):
                    connected.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    def close(self):
        """Raises if h11 found anything malformed."""
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.exception(PATIENCE)
        self.listener.close()
        for server in self.servers:
            server.result(PATIENCE)


@pytest.fixture
def paths(proxy, folder):
    """Where the proxy listens, and where its origin is to."""
    front, back = str(folder / "front"), str(folder / "back")
    proxy.start(bind=format_address(front), server=format_address(back), upstream=PATIENT)
    return front, back


def logged_requests(proxy):
    """Stops the proxy. Gives ((method, target), status) for each line."""
    assert proxy.stop() == 0
    lines = (re.search(r'"(?:(\S+) (\S+) \S+|-)" (\d+)', line).groups("") for line in proxy.access_log.lines)
    return [((method.encode(), as_bytes(target.encode().decode("unicode_escape"))), int(status))
            for method, target, status in lines]


def converse(path, pieces):
    with closing(Wire.connect(path)) as client:
        send_apart(client, pieces)
        client.half_close()
        statuses = []
        while not client.ends():
            statuses.append(client.read_response().status)
        return statuses


def as_h11_reads(sent):
    """Up to the first request that it does not take."""
    parsed, pieces = [], [b"", sent]
    with suppress(h11.RemoteProtocolError):
        for reading in read_requests(pieces.pop):
            parsed.append(reading)
    return parsed


@pytest.mark.parametrize("seed", range(2))
def test_http1_requests(proxy, paths, seed):
    random, h11_origin, counts = Random(f"{SEED}{seed}"), H11Origin(paths[1]), Counter()
    for case in range(150):
        drafts = [Request(random, f"/{case}/{number}") for number in range(random.randint(1, 4))]
        sent, results = b"".join(draft.sent for draft in drafts), []
        for pieces in splittings(random, sent):
            before = len(h11_origin.requests)
            results.append((converse(paths[0], pieces), h11_origin.requests[before:]))
        assert results[1:] == results[:-1], sent

        statuses, forwarded = results[0]
        assert statuses.count(200) == len(forwarded), sent
        for ours, theirs in zip(forwarded, as_h11_reads(sent)):
            assert (ours.start, ours.body) == (theirs.start, theirs.body), sent
        for number, draft in enumerate(drafts):
            if not draft.is_sound:
                break
            assert [(one.start[1], one.body) for one in forwarded[number:number + 1]] == [
                (draft.target.encode(), as_bytes(draft.body))], sent
        counts.update(status == 200 for status in statuses)

    logged = logged_requests(proxy)
    h11_origin.close()
    assert [one.start for one in h11_origin.requests] == [start for start, status in logged if status == 200]
    assert counts[True] > 100 and counts[False] > 50


def converse_in_frames(path, pieces, drafts):
    """For each stream its status, or None if it was reset."""
    outcomes, decoder = {}, Decoder()
    with closing(Wire.connect(path)) as client:
        send_apart(client, pieces)
        while len(outcomes) < len(drafts):
            frame, length = Frame.parse_frame_header(memoryview(client.read(9)))
            frame.parse_body(memoryview(client.read(length)))
            if isinstance(frame, HeadersFrame):
                outcomes.setdefault(frame.stream_id, int(dict(decoder.decode(frame.data))[":status"]))
            elif isinstance(frame, RstStreamFrame):
                outcomes.setdefault(frame.stream_id, None)
    return [outcomes[draft.number] for draft in drafts]


def test_http2_requests(proxy, paths):
    random, h11_origin, counts, bodies = Random(SEED), H11Origin(paths[1]), Counter(), {}
    for case in range(150):
        drafts = [Http2Request(random, f"/{case}/{number}", number) for number in (1, 3)]
        sent, results = PREFACE + b"".join(draft.sent for draft in drafts), []
        steady = {draft.target.encode() for draft in drafts if not draft.errs_late}
        for pieces in splittings(random, sent):
            before, statuses = len(h11_origin.requests), converse_in_frames(paths[0], pieces, drafts)
            results.append(([status for status, draft in zip(statuses, drafts) if not draft.errs_late],
                            sorted(one for one in h11_origin.requests[before:] if one.start[1] in steady)))
            assert all(status == 200 for status, draft in zip(statuses, drafts) if draft.is_sound), sent
        assert results[1:] == results[:-1], sent
        assert results[0][0].count(200) == len(results[0][1]), sent
        bodies |= {(b"POST", draft.target.encode()): as_bytes(draft.body) for draft in drafts}
        counts.update(status == 200 for status in statuses)

    logged = logged_requests(proxy)
    h11_origin.close()
    forwarded = Counter(one.start for one in h11_origin.requests)
    assert Counter(start for start, status in logged if status == 200) <= forwarded
    assert forwarded <= Counter(start for start, _ in logged)
    assert all(one.body == bodies[one.start] for one in h11_origin.requests)
    assert counts[True] > 150 and counts[False] > 50


def read_response(data):
    """None if it is cut. Nothing may follow it."""
    parser = h11.Connection(h11.CLIENT)
    parser.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    reading = read_message(parser, [b"", data].pop)
    assert not reading or not parser.trailing_data[0]
    return reading


def relay(path, origin, pieces):
    """None for a failure, which is a 502 only if it shows before the head has gone out."""
    with closing(Wire.connect(path)) as client:
        client.send(request("GET /", "Connection: close"))
        with closing(origin.accept()) as server:
            server.read_head()
            send_apart(server, pieces)
        reading = read_response(client.read_to_end())
    return None if not reading or b"proxy-status" in dict(reading.fields) else reading


def test_responses(proxy, folder, new_origin):
    random, counts = Random(SEED), Counter()
    front, origin = str(folder / "front"), new_origin(str(folder / "back"))
    proxy.start(bind=format_address(front), server=origin.address, upstream=f"{PATIENT}\nmax_idle = 0")
    for _ in range(300):
        draft = Response(random)
        results = [relay(front, origin, pieces) for pieces in splittings(random, draft.sent)]
        assert results[1:] == results[:-1], draft.sent
        assert not draft.is_sound or results[0] and results[0].body == as_bytes(draft.body), draft.sent
        counts[results[0] is not None] += 1
    assert counts[True] > 150 and counts[False] > 50

"""Messages drawn from a random.Random: sound, odd or broken. Their bodies hold what looks like a request."""

from hpack import Encoder
from hyperframe.frame import ContinuationFrame, DataFrame, HeadersFrame

from .http2 import encode, request_fields
from .messages import CHUNKED, as_bytes

DECOY = "GET /decoy HTTP/1.1\r\nHost: a\r\n\r\n"
BODIES = ["", "a", "\r\n", "0\r\n\r\n", DECOY, "0\r\n\r\n" + DECOY, "\0\xff" * 40]
FIELDS = [
    "A: b", "a:b", "A:", "A: \t b \t", "A: b: c", "A: \xe9", "Cookie: a=b", "TE: trailers", "Trailer: A",
    "Connection: keep-alive", "Connection: A", "Connection: Content-Length, Transfer-Encoding, Host",
    "Content_Length: 3", "Transfer_Encoding: chunked", "X-Content-Length: 3", "Keep-Alive: timeout=99",
    "Upgrade: h2c", "Expect: 100-continue", "Proxy-Connection: close",
]
BAD_FIELDS = [
    "A: b\r\n c", "A:\r\n\tContent-Length: 3", "A: b\nContent-Length: 3", "A: b\rContent-Length: 3", "A : b",
    "A", ": b", "A: \0", "A: \x0b", " A: b", "Content-Length: 3", "Content-Length: 0", CHUNKED, "Host: b",
    "Transfer-Encoding: identity", "Transfer-Encoding:", "Content-Length:",
]
LENGTHS = ["Content-Length: {}", "content-length:{}", "Content-Length: 00{} ", "CONTENT-LENGTH:\t{}"]
BAD_LENGTHS = ["Content-Length: +{}", "Content-Length: {0}, {0}", "Content-Length : {}",
               "Content-Length: {}.", "Content-Length: 0x{:x}", "Content-Length:\r\n {}",
               "Content-Length: {0}\r\nContent-Length: {0}"]
CODINGS = [CHUNKED, "transfer-encoding:CHUNKED", "Transfer-Encoding: \tchunked "]
BAD_CODINGS = [f"{CHUNKED}, identity", f"{CHUNKED},", f"{CHUNKED}\r\n{CHUNKED}", f"{CHUNKED}\x0b",
               "Transfer-Encoding: gzip, chunked", 'Transfer-Encoding: "chunked"']
SIZES = ["{:x}", "{:X}", "000{:x}", "{:x};a", "{:x};a=b;c", '{:x};a="b\\";"']
BAD_SIZES = ["0x{:x}", "+{:x}", " {:x}", "{:x} ", "{:x};a\nb", '{:x};a="', "1{:016x}", "{:x}\r", "{:x}_0"]
TRAILERS = ["A: b", "B:", "Content-Length: 3", CHUNKED, "Host: b"]
# h11 takes no target beyond ASCII, which Headrace passes on.
NOISE = ["", "\r", "\n", "\r\n", " ", "\t", "\0", ":", ";", ",", "0", "1", "f", "-", "\x0c", "\x7f"]

HTTP2_FIELDS = [("a", "b"), ("a", ""), ("a", "\xe9"), ("cookie", "a=b"), ("cookie", ""), ("te", "trailers"),
                ("content_length", "3"), ("transfer_encoding", "chunked")]
BAD_HTTP2_FIELDS = [
    ("a", "b\r\nContent-Length: 3"), ("a", "b\r\n\r\n" + DECOY), ("a", "b\n"), ("a", "\0"), ("a", " b"),
    ("a: b\r\nc", "d"), ("a b", "c"), ("a:", "b"), ("A", "b"), ("", "b"), ("cookie", "a\r\nb: c"),
    ("transfer-encoding", "chunked"), ("connection", "close"), ("te", "gzip"), ("upgrade", "websocket"),
    ("host", "b"), (":path", "/decoy"), (":a", "b"), ("content-length", "+3"), ("content-length", "999"),
]
BAD_PSEUDO_ENDINGS = [" ", " /decoy", " HTTP/1.1\r\nHost: a\r\n\r\nGET /decoy", "\r\nA: b", "\t", "\0", "\n"]


def cut(random, data, most):
    places = sorted(random.sample(range(1, len(data)), min(most, len(data) - 1))) if data else []
    return [data[start:end] for start, end in zip([0, *places], [*places, len(data)]) if start < end]


class Draft:
    """One message. While `is_sound`, it must be accepted, and with `body`."""

    def __init__(self, random):
        self.random = random
        self.is_sound = True
        self.body = random.choice(BODIES)

    def errs(self, chance):
        errs = self.random.random() < chance
        self.is_sound &= not errs
        return errs

    def pick(self, good, bad, chance=0.04):
        return self.random.choice(bad if self.errs(chance) else good)

    def some(self, good, bad, most):
        return [self.pick(good, bad) for _ in range(self.random.randint(0, most))]

    def lines(self, *lines):
        return "".join(line + self.pick(["\r\n"], ["\n", "\r", "\r\r\n"], 0.005) for line in lines)

    def chunks(self):
        text = "".join(self.lines(self.pick(SIZES, BAD_SIZES).format(len(piece)), piece)
                       for piece in cut(self.random, self.body, self.random.randint(0, 3)))
        last = self.pick(SIZES, BAD_SIZES).format(0)
        return text + self.lines(last, *self.some(TRAILERS, BAD_FIELDS, 2), "")

    def compose(self, start, fields, framing):
        fields, rest = [*fields, *self.some(FIELDS, BAD_FIELDS, 4)], self.body
        if framing == "length":
            fields.append(self.pick(LENGTHS, BAD_LENGTHS, 0.1).format(len(self.body)))
        elif framing == "chunks":
            fields.append(self.pick(CODINGS, BAD_CODINGS, 0.1))
            rest = self.chunks()
        self.random.shuffle(fields)
        text = self.lines(start, *fields, "") + rest
        while self.errs(0.15):
            place = self.random.randrange(len(text))
            text = text[:place] + self.random.choice(NOISE) + text[place + self.random.randint(0, 1):]
        self.sent = as_bytes(text)


class Request(Draft):
    def __init__(self, random, target):
        super().__init__(random)
        self.target = target
        framing = random.choice(["none", "length", "chunks", "chunks"])
        self.body *= framing != "none"
        version = self.pick(["HTTP/1.1"], ["HTTP/1.0", "HTTP/2.0", "HTTP/1.1 ", "http/1.1", ""])
        method = random.choice(["GET", "POST", "PUT", "DELETE", "M-SEARCH", "\r\nPOST"])
        self.compose(f"{method} {target} {version}", ["Host: example.test"], framing)


class Response(Draft):
    def __init__(self, random):
        super().__init__(random)
        framing = random.choice(["close", "length", "chunks", "chunks"])
        start = self.pick(["HTTP/1.1 200 OK", "HTTP/1.1 200", "HTTP/1.1 404 ", "HTTP/1.1 599 \xe9"],
                          ["HTTP/1.0 200 OK", "HTTP/1.1 204 OK", "HTTP/1.1 304 OK", "HTTP/1.1 101 OK",
                           "HTTP/1.1 100 OK", "HTTP/1.1  200 OK", "HTTP/1.1 20 OK"], 0.15)
        interim = random.choice(["", "", "HTTP/1.1 103 Early Hints\r\nContent-Length: 3\r\n\r\n"])
        self.compose(interim + start, [], framing)


class Http2Request(Draft):
    """If it `errs_late`, its declared body is whole before the fault arrives, and may have been answered."""

    def __init__(self, random, target, number):
        super().__init__(random)
        self.target, self.number = target, number
        start = [(name, value + self.pick([""], BAD_PSEUDO_ENDINGS, 0.03))
                 for name, value in request_fields(f"POST {target}")]
        length = [("content-length", random.choice(["%d", "0%d"]) % len(self.body))] * random.randint(0, 1)
        host = [("host", "example.test")] * random.randint(0, 1)
        frames = self.block(start + host + self.some(HTTP2_FIELDS, BAD_HTTP2_FIELDS, 6) + length)
        last, was_sound = frames[0], self.is_sound
        excess = self.pick([""], [DECOY]) if length else ""
        for piece in cut(random, as_bytes(self.body + excess), 2):
            frames.append(last := DataFrame(number, piece, flags=["PADDED"], pad_length=random.randint(0, 3)))
        if trailers := self.some([("a", "b"), ("b", "")], BAD_HTTP2_FIELDS, 2):
            block = self.block(trailers)
            frames, last = frames + block, block[0]
        last.flags.add("END_STREAM")
        self.errs_late = bool(length) and was_sound and not self.is_sound
        self.sent = b"".join(frame.serialize() for frame in frames)

    def block(self, fields):
        encoded = Encoder().encode([(*field, True) for field in encode(fields)], self.random.random() < 0.5)
        first, *rest = cut(self.random, encoded, self.random.randint(0, 2))
        frames = [HeadersFrame(self.number, first), *(ContinuationFrame(self.number, one) for one in rest)]
        frames[-1].flags.add("END_HEADERS")
        return frames

"""Messages that grow. Each case does its work once, at the size that it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from meter import Meter
from talk import Client, head

CHUNKED = "Transfer-Encoding: chunked"


@dataclass
class Message:
    title: str
    usual: int
    work: Callable[[Meter, Client, int], None]
    repeats: int = 1
    most_instructions: float = math.inf  # for a unit, where a slower way would be linear too


def sent(make: Callable[[int], bytes]) -> Callable[[Meter, Client, int], None]:
    return lambda meter, client, size: client.ask(make(size))


def answered(make: Callable[[int], bytes]) -> Callable[[Meter, Client, int], None]:
    def work(meter: Meter, client: Client, size: int) -> None:
        meter.origin.answer = b"HTTP/1.1 200 OK\r\n" + make(size)
        client.ask(head("GET /"))
    return work


def names(count: int) -> list[str]:
    return [f"x-field-{number:04}" for number in range(count)]


def fields(count: int) -> list[str]:
    return [f"{name}: value" for name in names(count)]


def block(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode()


def chunks(count: int) -> bytes:
    return b"1\r\na\r\n" * count + b"0\r\n\r\n"


def with_fields(title: str, usual: int, make: Callable[[int], list[str]]) -> Message:
    return Message(title, usual, sent(lambda size: head("GET /", *make(size))), repeats=50)


MESSAGES = [
    with_fields("Request fields", 25, fields),
    with_fields("Fields, a quarter named in Connection", 24,
                lambda size: [*fields(size), "Connection: " + ",".join(names(size // 4))]),
    with_fields("Repeats of a field that is removed", 25, lambda size: ["Cookie: a=b"] * size),
    with_fields("Repeats of X-Forwarded-For", 25, lambda size: ["X-Forwarded-For: 10.0.0.1"] * size),
    Message("Response fields", 25, answered(lambda size: block([*fields(size), "Content-Length: 0"])), 50),
    Message("Trailers", 25, sent(lambda size: head("POST /", CHUNKED) + b"0\r\n" + block(fields(size))), 50),
    Message("HTTP/2 fields", 25,
            lambda meter, client, size: client.ask_http2([(name, "value") for name in names(size)]), 50),
    Message("HTTP/2 fields of a browser", 12,
            lambda meter, client, size: client.ask_http2([("user-agent", "a" * 120)] * size), 50, 3600),
    Message("HTTP/2 cookies", 100,
            lambda meter, client, size: client.ask_http2([("cookie", "a=b")] * size), 20),
    Message("Dot segments of a path", 500, sent(lambda size: head("GET /" + "a/" * size + "../" * size)), 10),
    Message("One-byte chunks of a request", 5000, sent(lambda size: head("POST /", CHUNKED) + chunks(size))),
    Message("One-byte chunks of a response", 5000, answered(lambda size: block([CHUNKED]) + chunks(size))),
    Message("One-byte HTTP/2 frames", 2000, lambda meter, client, size: client.ask_http2([], size)),
    Message("Bytes of a head, sent one by one", 1500,
            lambda meter, client, size: client.send_slowly(head("GET /", "A: " + "a" * size))),
    Message("Pipelined requests", 200,
            lambda meter, client, size: client.ask(head("GET /") * (size + 1), size + 1)),
]

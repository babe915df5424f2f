"""The rows of the table, as data."""

from dataclasses import dataclass
from enum import Enum, auto

HOST = "app.example.com"

BROWSER_HEADERS = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/120.0.0.0 Safari/537.36",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    "Accept-Language: en-US,en;q=0.9",
    "Accept-Encoding: gzip, deflate, br",
    f"Referer: https://{HOST}/dashboard",
    "Cookie: session=7d1f0c9be2a84f6c9a35d8e4b1c07f62; theme=dark; consent=essential",
    "Sec-Fetch-Dest: document",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-Site: same-origin",
    "Upgrade-Insecure-Requests: 1",
)


class Figure(Enum):
    CPU_PER_REQUEST = auto()
    MEMORY_PER_IDLE_CONNECTION = auto()
    UPSTREAM_CONNECTIONS = auto()
    RELOAD_TIME = auto()
    TOKEN_COST = auto()
    CPU_AMONG_ROUTES = auto()


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    figure: Figure = Figure.CPU_PER_REQUEST
    connections: int = 128
    response_bytes: int = 128
    headers: tuple[str, ...] = BROWSER_HEADERS
    body: bytes = b""
    must_stream: bool = False  # whether a proxy is barred from holding a response until it is whole
    tls: bool = False
    full_handshakes: bool = False  # whether each request has a connection and a session of its own
    streams: int = 1  # on each connection; more than one means HTTP/2

    @property
    def http2(self) -> bool:
        return self.streams > 1

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    @property
    def requests_in_flight(self) -> int:
        return 1 if self.figure is Figure.MEMORY_PER_IDLE_CONNECTION else self.connections * self.streams

    def request(self, path: str | None = None, host: str = HOST) -> bytes:
        """The bytes that a client sends: a POST where there is a body, or else a GET."""
        method = "POST" if self.body else "GET"
        path = path or f"/bytes/{self.response_bytes}"
        lines = [f"{method} {path} HTTP/1.1", f"Host: {host}", *self.headers]
        if self.body:
            lines.append(f"Content-Length: {len(self.body)}")
        return "\r\n".join([*lines, "", ""]).encode() + self.body


WORKLOADS = (
    Workload("small", "128 B responses, 128 keep-alive connections, browser-like headers"),
    Workload("tls", "128 B responses, 128 keep-alive connections over TLS", tls=True),
    Workload("handshake", "a full TLS handshake for each request, 16 at a time",
             tls=True, full_handshakes=True, connections=16),
    Workload("http2", "HTTP/2 over TLS, 16 connections of 8 streams", tls=True, connections=16, streams=8),
    Workload("jwt", "128 B responses behind a check of one repeated RS256 token", figure=Figure.TOKEN_COST),
    Workload("idle", "memory per idle client connection, at 9,000",
             figure=Figure.MEMORY_PER_IDLE_CONNECTION, connections=9000),
    Workload("leave", "upstream connections opened per 10,000 requests, when a fifth of the clients leave"
             " halfway through 100 KB sent over 50 ms",
             figure=Figure.UPSTREAM_CONNECTIONS, response_bytes=100_000),
    Workload("leave-streaming", "the same, where the response must be passed on as it comes",
             figure=Figure.UPSTREAM_CONNECTIONS, response_bytes=100_000, must_stream=True),
    Workload("routes", "128 B responses, spread over 10,000 routes on 1,000 hosts",
             figure=Figure.CPU_AMONG_ROUTES),
    Workload("reload", "reloading 10,000 routes, under the load of 128 connections",
             figure=Figure.RELOAD_TIME),
)

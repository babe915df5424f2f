"""The rows of the table, as data."""

import json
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

# With Host, these make 50.
MANY_HEADERS = (*BROWSER_HEADERS, *(f"X-Context-{number}: 4bf92f3577b34da6a3ce929d0e0e47{number:02}"
                                    for number in range(49 - len(BROWSER_HEADERS))))

ANONYMOUS_HEADERS = tuple(header for header in BROWSER_HEADERS if not header.startswith("Cookie:"))

CACHES = ("nginx", "haproxy", "varnish")
MIB = 1 << 20

JSON_BODY = json.dumps({"text": "x" * (1024 - len('{"text": ""}'))}).encode()


class Figure(Enum):
    CPU_PER_REQUEST = auto()
    MEMORY_PER_IDLE_CONNECTION = auto()
    MEMORY_PER_WAITING_REQUEST = auto()
    UPSTREAM_CONNECTIONS = auto()
    CPU_OVER_HTTP3 = auto()
    MEMORY_PER_QUIC_CONNECTION = auto()
    RELOAD_TIME = auto()
    TOKEN_COST = auto()
    CPU_AMONG_ROUTES = auto()
    CPU_PER_HIT = auto()
    CPU_PER_MISS = auto()
    MEMORY_PER_ENTRY = auto()
    MISS_RATIO = auto()
    TRACE_COST = auto()
    SHARED_LIMIT_COST = auto()
    CPU_PAST_REGEXES = auto()
    LATENCY_BESIDE_GZIP = auto()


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
    streams: int = 1  # on each connection; more than one means HTTP/2, unless the figure is HTTP/3's
    logged: bool = False  # whether each request is written to a file, in the combined format
    reconnects: bool = False  # whether each request asks for its connection to be closed
    defers_accept: bool = False  # whether Headrace is told to, as the peers are for short connections
    downloads: int = 0  # that are being compressed meanwhile, on connections of their own
    static: bool = False  # whether the response is a file, and the origin has no part
    php: bool = False  # whether php-fpm answers in the origin's place
    relayed: bool = False  # whether the proxy relays TCP, and reads no HTTP
    cache_bytes: int = 0  # the room for responses, if there is a cache
    urls: int = 1  # that a cache is asked for; those of a scan or a run of misses come on top
    sample: int = 0  # the percentage of requests that are traced
    workers: int = 1
    server_delays_ms: tuple[int, ...] = (0,)  # an origin for each; several are balanced by least connections
    peers: tuple[str, ...] = ("nginx", "haproxy", "h2o")  # those that race
    target_ratio: float | None = None  # the most that Headrace may cost, against the cheapest peer
    target_bytes: int | None = None  # or the most that it may take, whatever the peers do
    target_of_plain: float | None = None  # or the most against its own route without the feature
    target_of_floor: float | None = None  # or against the relay that parses nothing, which then races too
    target_ms: int | None = None  # or the longest that it may take

    @property
    def http2(self) -> bool:
        return self.streams > 1 and not self.http3

    @property
    def http3(self) -> bool:
        return self.figure in (Figure.CPU_OVER_HTTP3, Figure.MEMORY_PER_QUIC_CONNECTION)

    @property
    def has_origin(self) -> bool:
        return not self.static and not self.php and self.figure is not Figure.CPU_PER_HIT

    @property
    def has_unique_urls(self) -> bool:
        return self.figure in (Figure.CPU_PER_MISS, Figure.MEMORY_PER_ENTRY)

    def cached_path(self, series: str, number: int | None) -> str:
        """Of a response that may be stored. Without a number, load.lua counts."""
        return f"/cached/{self.response_bytes}/{series}/{'NUMBER' if number is None else f'{number:08}'}"

    @property
    def servers(self) -> int:
        return len(self.server_delays_ms)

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
        if self.reconnects:
            lines.append("Connection: close")
        if self.body:
            lines.append(f"Content-Length: {len(self.body)}")
        return "\r\n".join([*lines, "", ""]).encode() + self.body


WORKLOADS = (
    Workload("small", "128 B responses, 128 keep-alive connections, browser-like headers",
             target_of_floor=1.05),
    Workload("logged", "the same with the access log on, to a file", logged=True, target_ratio=0.80),
    Workload("post", "1 KB JSON POST", headers=(*BROWSER_HEADERS, "Content-Type: application/json"),
             body=JSON_BODY, target_ratio=0.80),
    Workload("headers", "50 request headers", headers=MANY_HEADERS, target_ratio=0.80),
    Workload("10k", "10 KB responses", response_bytes=10_000, target_ratio=0.85),
    Workload("1m", "1 MiB responses, 32 connections", response_bytes=1 << 20, connections=32,
             target_ratio=0.95),
    Workload("busy", "2,000 busy connections", connections=2000, target_ratio=0.85),
    Workload("connect", "a new client connection per request", reconnects=True, defers_accept=True,
             target_ratio=0.95),
    Workload("connect-workers", "the same with two workers, and Headrace's default settings", reconnects=True,
             workers=2, target_ratio=0.85),
    Workload("tls", "128 B responses, 128 keep-alive connections over TLS", tls=True, target_ratio=0.60),
    Workload("tls-1m", "1 MiB responses over TLS, 32 connections", tls=True, response_bytes=MIB,
             connections=32, target_ratio=0.80),
    Workload("handshake", "a full TLS handshake for each request, 16 at a time",
             tls=True, full_handshakes=True, defers_accept=True, connections=16, target_ratio=1.00),
    Workload("http2", "HTTP/2 over TLS, 16 connections of 8 streams", tls=True, connections=16, streams=8,
             target_ratio=0.65),
    Workload("http3", "HTTP/3, 128 B responses, 4 connections of 100 streams", figure=Figure.CPU_OVER_HTTP3,
             tls=True, headers=(), connections=4, streams=100, peers=("nginx", "haproxy"), target_ratio=0.90),
    Workload("http3-1m", "HTTP/3, 1 MiB responses, 4 connections of 50 streams", figure=Figure.CPU_OVER_HTTP3,
             tls=True, headers=(), connections=4, streams=50, response_bytes=MIB, peers=("nginx", "haproxy"),
             target_ratio=0.90),
    Workload("static", "a 10 KB static file", response_bytes=10_000, static=True, target_ratio=1.00),
    Workload("php", "128 B from PHP over FastCGI, 32 connections", connections=32, php=True,
             peers=("nginx",), target_ratio=0.85),
    Workload("tcp", "TCP: small messages on 128 connections", relayed=True, headers=(), peers=("haproxy",),
             target_ratio=0.90),
    Workload("tcp-bulk", "TCP: 1 MiB at a time on 32 connections", relayed=True, headers=(),
             response_bytes=MIB, connections=32, peers=("haproxy",), target_ratio=1.00),
    Workload("balanced", "128 B responses, least_conn over 4 servers, 4 workers", workers=4,
             server_delays_ms=(0, 0, 0, 0), peers=("nginx", "haproxy")),
    Workload("jwt", "128 B responses behind a check of one repeated RS256 token", figure=Figure.TOKEN_COST),
    Workload("shared", "128 B responses under a shared rate limit", figure=Figure.SHARED_LIMIT_COST,
             target_of_plain=1.05),
    Workload("trace", "128 B responses, with 1% of them traced", figure=Figure.TRACE_COST, sample=1,
             target_of_plain=1.02),
    Workload("trace-all", "the same with all of them traced", figure=Figure.TRACE_COST, sample=100,
             target_of_plain=1.20),
    Workload("idle", "memory per idle client connection, at 9,000",
             figure=Figure.MEMORY_PER_IDLE_CONNECTION, connections=9000, target_bytes=320),
    Workload("idle-tls", "memory per idle client connection over TLS, at 1,000",
             figure=Figure.MEMORY_PER_IDLE_CONNECTION, connections=1000, tls=True, target_ratio=0.10),
    Workload("idle-http2", "memory per idle HTTP/2 client over TLS, at 1,000",
             figure=Figure.MEMORY_PER_IDLE_CONNECTION, connections=1000, tls=True, streams=8,
             target_ratio=0.50),
    Workload("idle-quic", "memory per idle QUIC connection, at 500", figure=Figure.MEMORY_PER_QUIC_CONNECTION,
             connections=500, tls=True, headers=(), peers=("nginx", "haproxy")),
    Workload("polls", "memory per waiting long poll, at 5,000",
             figure=Figure.MEMORY_PER_WAITING_REQUEST, connections=5000, target_ratio=0.50),
    Workload("leave", "upstream connections opened per 10,000 requests, when a fifth of the clients leave"
             " halfway through 100 KB sent over 50 ms",
             figure=Figure.UPSTREAM_CONNECTIONS, response_bytes=100_000),
    Workload("leave-streaming", "the same, where the response must be passed on as it comes",
             figure=Figure.UPSTREAM_CONNECTIONS, response_bytes=100_000, must_stream=True),
    Workload("routes", "128 B responses, spread over 10,000 routes on 1,000 hosts",
             figure=Figure.CPU_AMONG_ROUTES),
    Workload("regex", "128 B responses, for requests that miss 2,000 regex routes",
             figure=Figure.CPU_PAST_REGEXES, target_of_plain=2.00),
    Workload("beside-gzip", "p99 of a small request beside 100 gzip downloads on its worker",
             figure=Figure.LATENCY_BESIDE_GZIP, connections=64, downloads=100, peers=(), target_ms=10),
    Workload("reload", "reloading 10,000 routes, under the load of 128 connections",
             figure=Figure.RELOAD_TIME),
    Workload("hit", "a 10 KB hit in the cache, among 1,000 URLs", figure=Figure.CPU_PER_HIT,
             response_bytes=10_000, headers=ANONYMOUS_HEADERS, cache_bytes=256 * MIB, urls=1000, peers=CACHES,
             target_ratio=0.75),
    Workload("miss", "a 10 KB miss that is stored in a full cache", figure=Figure.CPU_PER_MISS,
             response_bytes=10_000, headers=ANONYMOUS_HEADERS, cache_bytes=256 * MIB, peers=CACHES,
             target_of_plain=1.25),
    Workload("entries", "memory per entry beyond its key, head and body, at a million",
             figure=Figure.MEMORY_PER_ENTRY, headers=ANONYMOUS_HEADERS, cache_bytes=2048 * MIB,
             urls=1_000_000, peers=("varnish",), target_bytes=200),
    Workload("zipf", "hits of a Zipf load beside a scan, with room for a tenth of 20,000 URLs",
             figure=Figure.MISS_RATIO, response_bytes=10_000, headers=ANONYMOUS_HEADERS, cache_bytes=20 * MIB,
             urls=20_000, peers=CACHES),
)

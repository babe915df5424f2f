"""Checks, before any measuring, that a contender does the same work as the others."""

import os
import re
import socket
from dataclasses import replace
from http.client import HTTPException, HTTPResponse

import h2load
import tls
from processes import Void, family_threads
from rig import LOOPBACK, Proxy, Rig
from workloads import HOST

FORWARDING_HEADERS = (
    f"Host: {HOST}",
    f"X-Forwarded-For: {LOOPBACK}",
    f"X-Forwarded-Host: {HOST}",
    f"X-Real-IP: {LOOPBACK}",
)

# More than the 1,000 after which nginx closes a connection by default.
REQUESTS_ON_ONE_CONNECTION = 1100
LARGE_REQUESTS_ON_ONE_CONNECTION = 20

COMBINED_LINE = re.compile(rb'127\.0\.0\.1 - - \[[^]]+\] "GET /bytes/\d+ HTTP/1\.1" 200 \d+'
                           rb' "https://[^"]+" "Mozilla/[^"]+"')


def fetch(proxy: Proxy, connection: socket.socket, path: str | None = None) -> bytes:
    """Sends the workload's request, and returns the body of a 200."""
    try:
        connection.sendall(proxy.setup.workload.request(path))
        with HTTPResponse(connection) as response:
            response.begin()
            if response.status != 200:
                raise Void(f"{proxy.name} answered {response.status}")
            return response.read()
    except (OSError, HTTPException) as error:
        raise Void(f"{proxy.name} failed a request: {error!r}") from error


def echo(proxy: Proxy) -> str:
    """The head that the origin gets, when the client speaks the workload's protocol."""
    if proxy.setup.workload.http2:
        return tls.output_of("nghttp", *h2load.header_options(proxy.setup.workload),
                             f"--header=:authority: {HOST}", f"https://{proxy.address}/echo")
    with proxy.connect() as connection:
        return fetch(proxy, connection, "/echo").decode()


def check_arrived(proxy: Proxy, head: str) -> None:
    workload = proxy.setup.workload
    arrived = head.lower().splitlines()
    # FastCGI has variables for these.
    forwarding = () if workload.php else (*FORWARDING_HEADERS, f"X-Forwarded-Proto: {workload.scheme}")
    for header in (*forwarding, *workload.headers):
        if arrived.count(header.lower()) != 1:
            raise Void(f"{proxy.name} must send '{header}' once, but the origin got {arrived}")


def check_reuse(rig: Rig, proxy: Proxy) -> None:
    before = [origin.counters() for origin in rig.origins]
    count = LARGE_REQUESTS_ON_ONE_CONNECTION if proxy.setup.large_responses else REQUESTS_ON_ONE_CONNECTION
    with proxy.connect() as connection:
        for _ in range(count):
            if fetch(proxy, connection) != b"x" * proxy.setup.workload.response_bytes:
                raise Void(f"{proxy.name} changed the body of a response")
    for origin, start in zip(rig.origins, before):
        end = origin.counters()
        if (opened := end.connections - start.connections) > 1:
            raise Void(f"{proxy.name} opened {opened} connections to a server for one client")
        if len(rig.origins) > 1 and end.requests == start.requests:
            raise Void(f"{proxy.name} leaves a server out")


def check_closing(proxy: Proxy) -> None:
    with proxy.connect() as connection:
        fetch(proxy, connection)
        if connection.recv(1):
            raise Void(f"{proxy.name} does not close a connection when asked to")


def check_and_empty_log(proxy: Proxy, requests: int) -> None:
    """After a slice, whose warm-up makes up for the lines that are still in a buffer."""
    text = proxy.setup.output.read_bytes()
    os.truncate(proxy.setup.output, 0)
    lines = text.count(b"\n")
    if lines < requests or not COMBINED_LINE.match(text, text.find(b"\n", len(text) // 2) + 1):
        raise Void(f"{proxy.name} logged {lines} lines for {requests} requests, as in {text[-300:]!r}")


def check_pinning(rig: Rig, proxy: Proxy) -> None:
    cores = rig.proxy_cores(proxy.setup.workload)
    for thread in family_threads(proxy.pid):
        if not os.sched_getaffinity(int(thread.name)) <= cores:  # Headrace gives each worker one of them.
            raise Void(f"a thread of {proxy.name} is not pinned to the cores {cores}")


def check_tls(proxy: Proxy) -> None:
    """This client would prefer another cipher, so the choice is the proxy's."""
    said = tls.output_of("openssl", "s_client", "-brief", "-connect", proxy.address, "-servername", HOST,
                         "-CAfile", str(proxy.setup.certificate), "-verify_return_error")
    for term in (f"Protocol version: {tls.VERSION}", f"Ciphersuite: {tls.CIPHER}", f"Temp Key: {tls.GROUP}"):
        if term not in said:
            raise Void(f"{proxy.name} must choose '{term}', but: {said}")


def check(rig: Rig, proxy: Proxy) -> None:
    if proxy.setup.workload.tls:
        check_tls(proxy)
    if proxy.setup.workload.reconnects:
        check_closing(proxy)
        staying = replace(proxy.setup.workload, reconnects=False)
        proxy = replace(proxy, setup=replace(proxy.setup, workload=staying))
    if proxy.setup.workload.relayed:
        echo(proxy)  # By its answer the origin has counted the connection that found the proxy listening.
    elif not proxy.setup.workload.static and not proxy.is_floor:
        check_arrived(proxy, echo(proxy))
    check_reuse(rig, proxy)
    check_pinning(rig, proxy)

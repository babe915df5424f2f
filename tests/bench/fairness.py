"""Checks, before any measuring, that a contender does the same work as the others."""

import os
import socket
from http.client import HTTPException, HTTPResponse

from processes import Void, family_threads
from rig import LOOPBACK, Proxy, Rig
from workloads import HOST

FORWARDING_HEADERS = (
    f"Host: {HOST}",
    f"X-Forwarded-For: {LOOPBACK}",
    "X-Forwarded-Proto: http",
    f"X-Forwarded-Host: {HOST}",
    f"X-Real-IP: {LOOPBACK}",
)

# More than the 1,000 after which nginx closes a connection by default.
REQUESTS_ON_ONE_CONNECTION = 1100


def fetch(proxy: Proxy, connection: socket.socket, path: str | None = None) -> bytes:
    """Sends the workload's request, and returns the body of a 200."""
    try:
        connection.sendall(proxy.site.workload.request(path))
        with HTTPResponse(connection) as response:
            response.begin()
            if response.status != 200:
                raise Void(f"{proxy.name} answered {response.status}")
            return response.read()
    except (OSError, HTTPException) as error:
        raise Void(f"{proxy.name} failed a request: {error!r}") from error


def check_headers(proxy: Proxy) -> None:
    with proxy.connect() as connection:
        arrived = fetch(proxy, connection, "/echo").decode().lower().splitlines()
    for header in (*FORWARDING_HEADERS, *proxy.site.workload.headers):
        if arrived.count(header.lower()) != 1:
            raise Void(f"{proxy.name} must send '{header}' once, but the origin got {arrived}")


def check_reuse(rig: Rig, proxy: Proxy) -> None:
    before = rig.origin_counters()
    with proxy.connect() as connection:
        for _ in range(REQUESTS_ON_ONE_CONNECTION):
            if fetch(proxy, connection) != b"x" * proxy.site.workload.response_bytes:
                raise Void(f"{proxy.name} changed the body of a response")
    opened = rig.origin_counters().connections - before.connections
    if opened > 1:
        raise Void(f"{proxy.name} opened {opened} upstream connections for one client")


def check_pinning(rig: Rig, proxy: Proxy) -> None:
    for thread in family_threads(proxy.pid):
        if os.sched_getaffinity(int(thread.name)) != {rig.proxy_core}:
            raise Void(f"a thread of {proxy.name} has left core {rig.proxy_core}")


def check(rig: Rig, proxy: Proxy) -> None:
    check_headers(proxy)
    check_reuse(rig, proxy)
    check_pinning(rig, proxy)

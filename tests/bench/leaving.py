"""A load in which every fifth client hangs up in the middle of a slow response."""

import itertools
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from processes import Void
from rig import Proxy, Rig

WARM_UP_REQUESTS = 2500
COUNTED_REQUESTS = 10_000
ONE_LEAVES_IN = 5
RESPONSE_SECONDS = 0.05  # of /slow in origin.c


@dataclass(frozen=True)
class Outcome:
    opened: int
    first_byte_ms: float


def leave(connection: socket.socket, room: memoryview) -> None:
    """Goes by the clock, or a proxy that holds the response back would never see a client leave."""
    time.sleep(RESPONSE_SECONDS / 2)
    if select.select([connection], [], [], 0)[0]:
        connection.recv_into(room)
    connection.close()


def stay(proxy: Proxy, connection: socket.socket, room: memoryview) -> float:
    """Reads a whole response, and returns the seconds until its body began."""
    start, wanted = time.monotonic(), proxy.setup.workload.response_bytes
    head = body = b""
    while not body and (more := connection.recv(4096)):
        head += more
        body = head.partition(b"\r\n\r\n")[2]
    waited, arrived = time.monotonic() - start, len(body)
    while arrived < wanted and (count := connection.recv_into(room)):
        arrived += count
    if not head.startswith(b"HTTP/1.1 200 ") or arrived != wanted:
        raise Void(f"{proxy.name} sent {arrived} of {wanted} bytes after {head[:40]!r}")
    return waited


def run(rig: Rig, proxy: Proxy) -> Outcome:
    workload = proxy.setup.workload
    request = workload.request(f"/slow/{workload.response_bytes}")
    first, last = WARM_UP_REQUESTS, WARM_UP_REQUESTS + COUNTED_REQUESTS
    numbers = itertools.count()
    opened_before: dict[int, int] = {}
    waits: list[float] = []

    def visit(index: int) -> None:
        room = memoryview(bytearray(2 * workload.response_bytes))
        time.sleep(RESPONSE_SECONDS * index / workload.connections)
        connection = proxy.connect()
        while (number := next(numbers)) <= last:
            if number in (first, last):
                opened_before[number] = rig.origin_counters().connections
            connection.sendall(request)
            if number % ONE_LEAVES_IN == 0:
                leave(connection, room)
                connection = proxy.connect()
            else:
                waits.append(stay(proxy, connection, room))
        connection.close()

    with ThreadPoolExecutor(workload.connections) as clients:
        list(clients.map(visit, range(workload.connections)))
    return Outcome(opened_before[last] - opened_before[first], median(waits) * 1000)

"""Takes the figures. Lower is better for all of them."""

import select
import socket
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median

import bearer
import fairness
import http2_client
import leaving
import reloading
import routing
from contenders import Contender
from processes import Void, cpu_ns, family_threads, resident_bytes
from rig import PATIENCE_SECONDS, Proxy, Rig
from workloads import Figure, Workload

SLICE_SECONDS = 0.5
SETTLING_SECONDS = 0.1
WARM_UP_SECONDS = 0.05
TIMED_LOAD_SPARE_SECONDS = 0.4
WARM_UP_REQUESTS_PER_CONNECTION = 4
MAX_POOL_GROWTH = 128
MAX_RETAKES = 3
POLLS_AT_A_TIME = 10
MAX_UPSTREAM_CONNECTIONS_PER_REQUEST = 0.005


@dataclass(frozen=True)
class Score:
    samples: list[float]  # one for each round
    text: str
    of_plain: float | None = None  # its ratio to the same contender without the row's feature


Scores = dict[Contender, Score]


@dataclass(frozen=True)
class Slice:
    cpu_us_per_request: float
    requests_per_second: float


class PoolGrew(Void):
    """The slice includes the cost of opening upstream connections."""


def await_origin(rig: Rig, proxy: Proxy, goal: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while rig.origin_counters().requests < goal:
        if time.monotonic() > deadline:
            raise Void(f"the load does not get through {proxy.name} to the origin")
        time.sleep(0.002)


def warm_up(rig: Rig, proxy: Proxy) -> None:
    """Lets the load open its connections, and the proxy fill its pool."""
    requests = WARM_UP_REQUESTS_PER_CONNECTION * proxy.setup.workload.connections
    await_origin(rig, proxy, rig.origin_counters().requests + requests)
    time.sleep(WARM_UP_SECONDS)


def run_whole_slice(rig: Rig, proxy: Proxy, seconds: float) -> Slice:
    """Only the load can count these requests, so it is measured whole, with its connecting and closing."""
    threads = family_threads(proxy.pid)
    start_ns, start_time = cpu_ns(threads), time.monotonic()
    with rig.load(proxy, seconds):
        time.sleep(seconds)
    spent_ns, elapsed = cpu_ns(threads) - start_ns, time.monotonic() - start_time
    requests = rig.answered_in_last_load()
    if requests == 0:
        raise Void(f"{proxy.name} answered nothing")
    return Slice(spent_ns / 1000 / requests, requests / elapsed)


def run_slice(rig: Rig, proxy: Proxy, seconds: float = SLICE_SECONDS) -> Slice:
    """Measures a window in the middle of a steady load, without its start or its end."""
    if not proxy.setup.workload.has_origin:
        return run_whole_slice(rig, proxy, seconds)
    with (rig.timed_load(proxy, seconds + TIMED_LOAD_SPARE_SECONDS) if proxy.setup.workload.http2
          else rig.load(proxy, seconds + PATIENCE_SECONDS)):
        warm_up(rig, proxy)
        threads = family_threads(proxy.pid)
        start_ns, start, start_time = cpu_ns(threads), rig.origin_counters(), time.monotonic()
        time.sleep(seconds)
        end_ns, end, end_time = cpu_ns(threads), rig.origin_counters(), time.monotonic()
        if family_threads(proxy.pid) != threads:
            raise Void(f"the threads of {proxy.name} changed while it was measured")
    requests, opened = end.requests - start.requests, end.connections - start.connections
    if requests == 0:
        raise Void(f"no request got through {proxy.name}")
    if proxy.setup.workload.logged:
        fairness.check_and_empty_log(proxy, requests)
    # A pool grows whenever more requests than ever before are at the origin at once.
    growth = min(proxy.setup.workload.requests_in_flight, MAX_POOL_GROWTH)
    if opened > growth + requests * MAX_UPSTREAM_CONNECTIONS_PER_REQUEST:
        raise PoolGrew(f"{proxy.name} opened {opened} upstream connections for {requests} requests")
    return Slice((end_ns - start_ns) / 1000 / requests, requests / (end_time - start_time))


def run_steady_slice(rig: Rig, proxy: Proxy) -> Slice:
    """A pool that is still filling soon stops. A proxy that does not reuse connections never does."""
    for _ in range(MAX_RETAKES):
        try:
            return run_slice(rig, proxy)
        except PoolGrew as reason:
            print(f"{reason}; taking the slice again", file=sys.stderr)
    return run_slice(rig, proxy)


def score_slices(slices: Sequence[Slice]) -> Score:
    costs = [one.cpu_us_per_request for one in slices]
    rate = median(one.requests_per_second for one in slices)
    return Score(costs, f"{median(costs):.2f} µs ({rate:,.0f}/s)")


def cpu_per_request(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int,
                    prepare: Callable[[Rig, Proxy], None] = fairness.check,
                    take_slice: Callable[[Rig, Proxy], Slice] = run_steady_slice) -> Scores:
    """Contenders take short turns, so that a drift in the machine's speed touches all alike."""
    slices: dict[Contender, list[Slice]] = {contender: [] for contender in contenders}
    with ExitStack() as stack:
        proxies = {one: stack.enter_context(rig.proxy(one, workload)) for one in contenders}
        for proxy in proxies.values():
            prepare(rig, proxy)
        for number in range(rounds):
            first = number % len(contenders)
            for contender in [*contenders[first:], *contenders[:first]]:
                slices[contender].append(take_slice(rig, proxies[contender]))
            costs = ", ".join(f"{one.name} {slices[one][-1].cpu_us_per_request:.2f}" for one in contenders)
            print(f"{workload.name}, round {number + 1} of {rounds}: {costs} µs", file=sys.stderr)
    return {contender: score_slices(taken) for contender, taken in slices.items()}


def visit(proxy: Proxy, connection: socket.socket) -> None:
    if proxy.setup.workload.http2:
        http2_client.fetch(proxy.name, proxy.setup.workload, connection)
    else:
        fairness.fetch(proxy, connection)


def settled_bytes(proxy: Proxy) -> int:
    """Memory after one more request, once it stands still: H2O starts a helper process on the side."""
    with proxy.connect(proxy.setup.workload.http2) as connection:
        visit(proxy, connection)
        readings = [resident_bytes(proxy.pid)]
        while len(readings) * SETTLING_SECONDS < PATIENCE_SECONDS:
            time.sleep(SETTLING_SECONDS)
            readings.append(resident_bytes(proxy.pid))
            if readings[-1] == readings[-2]:
                return readings[-1]
    raise Void(f"the memory of {proxy.name} does not settle")


def bytes_with_clients(rig: Rig, proxy: Proxy) -> int:
    """Each client has had its answer and is idle, or waits for one that the origin holds back."""
    workload, before = proxy.setup.workload, rig.origin_counters()
    with ExitStack() as stack:
        poller = select.poll()
        for count in range(1, workload.connections + 1):
            connection = stack.enter_context(proxy.connect(workload.http2))
            # Closing with a reset leaves no port in TIME_WAIT, so the next contender finds enough.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            poller.register(connection, select.POLLIN)
            if workload.figure is Figure.MEMORY_PER_IDLE_CONNECTION:
                visit(proxy, connection)
                continue
            connection.sendall(workload.request("/hold"))
            # A burst would leave buffers behind that no waiting request needs.
            if count % POLLS_AT_A_TIME == 0 or count == workload.connections:
                await_origin(rig, proxy, before.requests + count)
        total = settled_bytes(proxy)
        if closed := poller.poll(0):
            raise Void(f"{proxy.name} closed or answered on {len(closed)} silent connections")
    return total


def score_memory(rig: Rig, workload: Workload, contender: Contender) -> Score:
    """Growth of a fresh process. What it set aside at start for that many clients is shown apart."""
    with rig.proxy(contender, replace(workload, connections=1)) as proxy:
        sized_for_one = settled_bytes(proxy)
        fairness.check(rig, proxy)
    with rig.proxy(contender, workload) as proxy:
        empty = settled_bytes(proxy)
        growth = (bytes_with_clients(rig, proxy) - empty) / workload.connections
    preallocated = round((empty - sized_for_one) / workload.connections)
    return Score([growth], f"{growth:,.0f} B ({preallocated:+,} B at start)")


def memory_per_client(rig: Rig, workload: Workload, contenders: Sequence[Contender], _rounds: int) -> Scores:
    """Memory does not drift with the machine's speed, so one round is enough."""
    return {contender: score_memory(rig, workload, contender) for contender in contenders}


def score_upstream_connections(rig: Rig, workload: Workload, contender: Contender) -> Score:
    with rig.proxy(contender, workload) as proxy:
        fairness.check(rig, proxy)
        outcome = leaving.run(rig, proxy)
    print(f"{workload.name}: {contender.name} opened {outcome.opened}", file=sys.stderr)
    return Score([outcome.opened], f"{outcome.opened:,} (first byte {outcome.first_byte_ms:.0f} ms)")


def upstream_connections(rig: Rig, workload: Workload, contenders: Sequence[Contender],
                         _rounds: int) -> Scores:
    """A count does not drift with the machine's speed, so one round is enough."""
    return {contender: score_upstream_connections(rig, workload, contender) for contender in contenders}


def score_reloads(rig: Rig, workload: Workload, contender: Contender, rounds: int) -> Score:
    large = replace(contender, configure=lambda setup: reloading.config(contender, setup, 0))
    with rig.proxy(large, workload) as proxy, rig.load(proxy, (rounds + 1) * PATIENCE_SECONDS):
        warm_up(rig, proxy)
        start = rig.origin_counters()
        times = [reloading.reload_ms(contender, proxy, edition) for edition in range(1, rounds + 1)]
        end = rig.origin_counters()
    requests, opened = end.requests - start.requests, end.connections - start.connections
    if requests == 0:
        raise Void(f"{proxy.name} served nothing while it reloaded")
    return Score(times, f"{median(times):.0f} ms (at most {max(times):.0f}; "
                        f"{requests:,} requests, {opened} new upstream connections)")


def reload_time(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Scores:
    """The peers reload on a signal, which gives no moment at which to stop the clock."""
    return {one: score_reloads(rig, workload, one, rounds) for one in contenders if not one.is_peer}


def check_guarded(rig: Rig, workload: Workload, contender: Contender) -> None:
    with rig.proxy(contender, workload) as proxy, proxy.connect() as connection:
        connection.sendall(workload.request())
        if not connection.recv(4096).startswith(b"HTTP/1.1 401 "):
            raise Void(f"{proxy.name} does not refuse a request without a token")


def against_own(score: Score, without: Score, name: str) -> Score:
    """For a build that has raced itself without some feature."""
    ratios = [cost / other for cost, other in zip(score.samples, without.samples)]
    return Score(score.samples, f"{score.text}, **{median(ratios):.2f}** of {name}"
                                f" ({min(ratios):.2f} to {max(ratios):.2f})", median(ratios))


def score_tokens(rig: Rig, workload: Workload, contender: Contender, rounds: int) -> Score:
    key = rig.folder / "issuer.pem"
    bearing = replace(workload, headers=(*workload.headers, f"Authorization: Bearer {bearer.issue(key)}"))
    guarded = replace(contender, name=f"{contender.name}+jwt",
                      configure=lambda setup: contender.configure(setup) + bearer.settings(key))
    check_guarded(rig, workload, guarded)
    scores = cpu_per_request(rig, bearing, [contender, guarded], rounds)
    return against_own(scores[guarded], scores[contender], "a plain route")


def token_cost(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Scores:
    """Each build races itself, without the check."""
    return {one: score_tokens(rig, workload, one, rounds) for one in contenders if not one.is_peer}


def score_routes(rig: Rig, workload: Workload, contender: Contender, rounds: int) -> Score:
    """The same requests go in turns to an instance with one route and to one with many."""
    large = replace(contender, name=f"{contender.name}-routes",
                    configure=lambda setup: routing.config(contender, setup))
    scores = cpu_per_request(rig, workload, [contender, large], rounds)
    ratios = [many / one for many, one in zip(scores[large].samples, scores[contender].samples)]
    return Score(scores[large].samples, f"{scores[large].text}, {median(ratios):.2f} of one route"
                                        f" ({min(ratios):.2f} to {max(ratios):.2f})")


def cpu_among_routes(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Scores:
    return {one: score_routes(rig, workload, one, rounds) for one in contenders if not one.is_peer}


Method = Callable[[Rig, Workload, Sequence[Contender], int], Scores]

METHODS: dict[Figure, Method] = {
    Figure.CPU_PER_REQUEST: cpu_per_request,
    Figure.MEMORY_PER_IDLE_CONNECTION: memory_per_client,
    Figure.MEMORY_PER_WAITING_REQUEST: memory_per_client,
    Figure.UPSTREAM_CONNECTIONS: upstream_connections,
    Figure.RELOAD_TIME: reload_time,
    Figure.TOKEN_COST: token_cost,
    Figure.CPU_AMONG_ROUTES: cpu_among_routes,
}

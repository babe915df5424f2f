"""The row of a small request's latency on a worker that is busy compressing."""

import math
import sys
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from statistics import median

import fairness
import latency
from contenders import Contender
from measure import Method, Score, Scores
from processes import Void, cpu_ns, family_threads
from rig import LOOPBACK, PATIENCE_SECONDS, Proxy, Rig
from workloads import MIB, Figure, Workload

TEXT_BYTES = 4 * MIB
# Each download starts that much further in. A processor that compresses the same bytes twice learns them.
STAGGER_BYTES = 10_007
RATE = 500
SECONDS = 2
SWEEP_SECONDS = 0.01
LAST_CHUNK = b"\r\n0\r\n\r\n"
LEAST_SHRINKING = 2
LEAST_SHARE = 0.25  # of the mean download's progress


class Download:
    """Fetches the text again and again. It decodes only afterwards, to leave the core to the generator."""

    def __init__(self, proxy: Proxy, number: int) -> None:
        self.offset = number * STAGGER_BYTES
        asking = replace(proxy.setup.workload, headers=("Accept-Encoding: gzip",))
        self.request = asking.request(f"/text/{TEXT_BYTES - self.offset}")
        self.responses = [bytearray()]
        self.received_bytes = 0
        self.connection = proxy.connect()
        self.connection.sendall(self.request)
        self.connection.setblocking(False)

    def close(self) -> None:
        self.connection.close()

    def read(self) -> None:
        with suppress(BlockingIOError):
            arrived = self.connection.recv(MIB)
            if not arrived:
                raise Void("a download was cut off")
            self.received_bytes += len(arrived)
            self.responses[-1] += arrived
            if self.responses[-1].endswith(LAST_CHUNK):
                self.responses.append(bytearray())
                self.connection.sendall(self.request)


@dataclass(frozen=True)
class Slice:
    waits_ns: list[int]
    text_bytes_per_second: float
    cpu_ns_per_text_byte: float


def chunks(body: bytes) -> Iterator[bytes]:
    """The last may be cut short."""
    start = 0
    while (line_end := body.find(b"\r\n", start)) > 0:
        end = line_end + 2 + int(body[start:line_end], 16)
        yield body[line_end + 2:end]
        start = end + 2


def decoded_bytes(proxy: Proxy, response: bytes, text: bytes) -> int:
    head, _, body = response.partition(b"\r\n\r\n")
    if not body:
        return 0
    if not head.startswith(b"HTTP/1.1 200 ") or b"\r\ncontent-encoding: gzip" not in head.lower():
        raise Void(f"{proxy.name} did not compress: {head!r}")
    decoded = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(b"".join(chunks(body)))
    if decoded != (text if body.endswith(LAST_CHUNK) else text[:len(decoded)]):
        raise Void(f"{proxy.name} changed the text")
    return len(decoded)


def check_shrinking(proxy: Proxy, downloads: Sequence[Download], text: bytes) -> float:
    """Returns the bytes of text for each that was sent."""
    sent = [one.received_bytes for one in downloads]
    decoded = [sum(decoded_bytes(proxy, bytes(response), text[one.offset:]) for response in one.responses)
               for one in downloads]
    if any(plain < LEAST_SHRINKING * packed for plain, packed in zip(decoded, sent)):
        raise Void(f"{proxy.name} hardly compressed some downloads")
    return sum(decoded) / sum(sent)


@contextmanager
def downloading(proxy: Proxy) -> Iterator[list[Download]]:
    """All have begun when the block does."""
    over, count = threading.Event(), proxy.setup.workload.downloads

    def read_all() -> None:
        while not over.wait(SWEEP_SECONDS):
            for one in downloads:
                one.read()

    with ExitStack() as stack:
        downloads = [stack.enter_context(closing(Download(proxy, number))) for number in range(count)]
        reader = stack.enter_context(ThreadPoolExecutor(1)).submit(read_all)
        stack.callback(over.set)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not all(one.received_bytes for one in downloads) and time.monotonic() < deadline:
            time.sleep(SWEEP_SECONDS)
        yield downloads
    reader.result()


def take_slice(rig: Rig, proxy: Proxy, text: bytes) -> Slice:
    threads = family_threads(proxy.pid)
    with downloading(proxy) as downloads:
        before, start_ns, start = [one.received_bytes for one in downloads], cpu_ns(threads), time.monotonic()
        waits = latency.generate(rig, rig.origin_program.with_name("pace"), proxy.setup.workload,
                                 proxy.setup.port, RATE, RATE * SECONDS)
        spent_ns, elapsed = cpu_ns(threads) - start_ns, time.monotonic() - start
        progress = [one.received_bytes - earlier for one, earlier in zip(downloads, before)]
    if latency.LOST in waits:
        raise Void(f"{proxy.name} lost {waits.count(latency.LOST)} small requests")
    if min(progress) <= LEAST_SHARE * sum(progress) / len(progress):
        raise Void(f"{proxy.name} sent one download {min(progress)} bytes, and another {max(progress)}")
    text_bytes = sum(progress) * check_shrinking(proxy, downloads, text)
    return Slice(list(waits), text_bytes / elapsed, spent_ns / text_bytes)


def percentile_ms(waits_ns: Sequence[int], percent: int) -> float:
    return sorted(waits_ns)[math.ceil(len(waits_ns) * percent / 100) - 1] / 1e6


def score_slices(slices: Sequence[Slice]) -> Score:
    tails = [percentile_ms(one.waits_ns, 99) for one in slices]
    return Score(tails, f"{median(tails):.1f} ms (at most {max(tails):.1f};"
                        f" p50 {median(percentile_ms(one.waits_ns, 50) for one in slices):.1f} ms;"
                        f" {median(one.text_bytes_per_second for one in slices) / 1e6:.0f} MB/s of text at"
                        f" {median(one.cpu_ns_per_text_byte for one in slices):.1f} ns a byte)")


def compressing(contender: Contender) -> Contender:
    return replace(contender, configure=lambda setup: contender.configure(setup) + "compress = on\n")


def latency_beside_gzip(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Scores:
    with closing(HTTPConnection(LOOPBACK, rig.origins[0].port, PATIENCE_SECONDS)) as origin:
        origin.request("GET", f"/text/{TEXT_BYTES}")
        text = origin.getresponse().read()
    slices: dict[Contender, list[Slice]] = {contender: [] for contender in contenders}
    for number in range(rounds):
        for contender in contenders:
            # A fresh one, since the last may still be finishing the downloads that were left.
            with rig.proxy(compressing(contender), workload) as proxy:
                fairness.check(rig, proxy)
                slices[contender].append(take_slice(rig, proxy, text))
        print(f"{workload.name}, round {number + 1} of {rounds}", file=sys.stderr)
    return {contender: score_slices(taken) for contender, taken in slices.items()}


METHODS: dict[Figure, Method] = {Figure.LATENCY_BESIDE_GZIP: latency_beside_gzip}

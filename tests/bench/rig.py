"""The test stand: the origin and the load on one core, and proxies on the others."""

import json
import mmap
import os
import signal
import socket
import ssl
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

import h2load
import php
import relaying
import routing
import tls
from contenders import Contender, Setup
from processes import Void, spawn
from workloads import HOST, Figure, Workload

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 10
TMPFS = "/dev/shm"
COUNTERS_LAYOUT = struct.Struct("QQ")  # struct counters in origin.c


class Counters(NamedTuple):
    requests: int
    connections: int


@dataclass(frozen=True)
class Origin:
    port: int
    memory: mmap.mmap

    def counters(self) -> Counters:
        return Counters(*COUNTERS_LAYOUT.unpack(self.memory))


@dataclass(frozen=True)
class Proxy:
    name: str
    pid: int
    setup: Setup
    is_floor: bool
    loads: list[str] = field(default_factory=list)  # the series of unique URLs that it has been sent

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.setup.port}"

    def dial(self) -> socket.socket:
        return socket.create_connection((LOOPBACK, self.setup.port), PATIENCE_SECONDS)

    def connect(self, http2: bool = False) -> socket.socket:
        """With TLS, no certificate but the rig's is accepted."""
        if not self.setup.workload.tls:
            return self.dial()
        context = ssl.create_default_context(cafile=self.setup.certificate)
        if http2:
            context.set_alpn_protocols(["h2"])
        return context.wrap_socket(self.dial(), server_hostname=HOST)


@dataclass(frozen=True)
class Rig:
    load_core: int
    other_cores: tuple[int, ...]
    folder: Path
    tmpfs: Path
    origin_program: Path
    origins: tuple[Origin, ...]

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    def origin_counters(self) -> Counters:
        return Counters(*map(sum, zip(*(origin.counters() for origin in self.origins))))

    def proxy_cores(self, workload: Workload) -> set[int]:
        """Workers that never run at once would share memory for free, so they may have the load's core."""
        if workload.workers > 1 and len(self.other_cores) == 1:
            return {self.load_core, *self.other_cores}
        return set(self.other_cores[:workload.workers])

    @contextmanager
    def with_origins(self, workload: Workload) -> Iterator["Rig"]:
        """The same stand with origins of the row's own."""
        with ExitStack() as stack:
            yield replace(self, origins=tuple(
                stack.enter_context(start_origin(self.origin_program, self.load_core, self.folder, delay_ms))
                for delay_ms in workload.server_delays_ms))

    @contextmanager
    def proxy(self, contender: Contender, workload: Workload) -> Iterator[Proxy]:
        """A fresh instance that is listening."""
        setup = Setup(workload, free_port(), tuple(origin.port for origin in self.origins),
                      Path(tempfile.mkdtemp(dir=self.folder)), Path(tempfile.mkdtemp(dir=self.tmpfs)),
                      self.certificate)
        setup.folder.chmod(0o755)
        setup.tmpfs.chmod(0o755)
        config, log = setup.folder / "config", setup.output
        if workload.static:
            setup.static_file.parent.mkdir(parents=True)
            setup.static_file.write_bytes(b"x" * workload.response_bytes)
        text = relaying.config(contender, setup) if workload.relayed else contender.configure(setup)
        config.write_text(text)
        environment = tls.environment(setup.folder, tickets=not workload.full_handshakes)
        command = [contender.program, *contender.options, str(config), *contender.arguments(setup)]
        with (php.serving(setup, self.load_core) if workload.php else nullcontext(),
              spawn(command, self.proxy_cores(workload), log, environment=environment) as process):
            proxy = Proxy(contender.name, process.pid, setup, contender.is_floor)
            try:
                await_listener(proxy, process)
                yield proxy
            except (Void, OSError) as error:
                said = log.read_text(errors="replace")[-2000:].strip()
                if said and (isinstance(error, OSError) or contender.name in str(error).split()):
                    error.add_note(f"{contender.name} logged:\n{said}")
                raise

    def load_command(self, proxy: Proxy, at_most_seconds: float) -> list[str]:
        workload, request = proxy.setup.workload, self.folder / "request"
        if workload.full_handshakes:
            request.write_bytes(replace(workload, reconnects=True).request())
            return [sys.executable, "-B", str(Path(__file__).with_name("handshakes.py")),
                    str(proxy.setup.port), str(workload.connections), str(request)]
        requests, manner = next_requests(proxy)
        request.write_bytes(b"".join(requests))
        return ["wrk", "--threads", "1", "--connections", str(workload.connections),
                "--duration", str(int(at_most_seconds) + PATIENCE_SECONDS),
                "--script", str(Path(__file__).with_name("load.lua")),
                f"{workload.scheme}://{proxy.address}", "--", str(request), manner]

    @contextmanager
    def load(self, proxy: Proxy, at_most_seconds: float) -> Iterator[None]:
        """Keeps a load on for as long as the block runs, and raises Void if any request failed."""
        command, output = self.load_command(proxy, at_most_seconds), self.folder / "load"
        before = self.origin_counters()
        with spawn(command, self.load_core, output, environment=tls.environment(self.folder)) as load:
            yield
            load.send_signal(signal.SIGINT)
            if load.wait() != 0:
                raise Void(f"the load failed against {proxy.name}: {output.read_text()}")
        summary = json.loads(output.read_text().splitlines()[-1])
        if any(summary["errors"].values()):
            raise Void(f"{proxy.name} failed requests: {summary['errors']}")
        self.check_answered(proxy, summary["requests"], before)

    def answered_in_last_load(self) -> int:
        return int(json.loads((self.folder / "load").read_text().splitlines()[-1])["requests"])

    @contextmanager
    def timed_load(self, proxy: Proxy, seconds: float) -> Iterator[None]:
        """The same with h2load, which reports only if it runs its time. The block must end sooner."""
        workload, output = proxy.setup.workload, self.folder / "h2load"
        command = h2load.command(workload, proxy.address, seconds)
        before = self.origin_counters()
        with spawn(command, self.load_core, output) as load:
            yield
            if load.poll() is not None:
                raise Void(f"the load ended while {proxy.name} was measured: {output.read_text()}")
            load.wait(seconds + PATIENCE_SECONDS)
        self.check_answered(proxy, h2load.answered(proxy.name, output.read_text()), before)

    def check_answered(self, proxy: Proxy, answered: int, before: Counters) -> None:
        # When a load stops, requests may be under way, and so may the last slice's.
        served = self.origin_counters().requests - before.requests
        expected = answered if proxy.setup.workload.has_origin else 0
        if abs(served - expected) > 2 * proxy.setup.workload.requests_in_flight:
            raise Void(f"{proxy.name} answered {answered} requests, but the origin {served}")


def next_requests(proxy: Proxy) -> tuple[list[bytes], str]:
    """What a new load sends, and load.lua's word for how."""
    workload = proxy.setup.workload
    if workload.figure is Figure.CPU_AMONG_ROUTES:
        return routing.requests(workload), "in-turn"
    if workload.figure is Figure.CPU_PAST_REGEXES:
        return routing.near_misses(workload), "in-turn"
    if workload.figure is Figure.CPU_PER_HIT:
        paths = (workload.cached_path("page", number) for number in range(workload.urls))
        return [workload.request(path) for path in paths], "in-turn"
    if workload.has_unique_urls:
        proxy.loads.append(f"load{len(proxy.loads):03}")
        return [workload.request(workload.cached_path(proxy.loads[-1], None))], "numbered"
    return [workload.request()], "same"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def await_listener(proxy: Proxy, process: "Popen[bytes]") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            proxy.dial().close()
            return
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise Void(f"{proxy.name} did not start")


@contextmanager
def start_origin(program: Path, core: int, folder: Path, delay_ms: int) -> Iterator[Origin]:
    with tempfile.TemporaryFile() as counters, socket.create_server((LOOPBACK, 0), backlog=4096) as listener:
        counters.truncate(COUNTERS_LAYOUT.size)
        listener.setblocking(False)
        fds, port = (listener.fileno(), counters.fileno()), listener.getsockname()[1]
        with (mmap.mmap(counters.fileno(), COUNTERS_LAYOUT.size) as memory,
              spawn([str(program), *map(str, fds), str(delay_ms)], core, folder / f"origin-{port}", fds)):
            yield Origin(port, memory)


@contextmanager
def assemble(origin_program: Path) -> Iterator[Rig]:
    """Starts the origin, and moves this process out of the proxies' way."""
    load_core, *other_cores = sorted(os.sched_getaffinity(0))
    if not other_cores:
        raise Void("two cores are needed: one for the proxy and one for the load")
    os.sched_setaffinity(0, {load_core})
    with (tempfile.TemporaryDirectory(prefix="headrace-bench-") as name,
          tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=TMPFS) as name_in_memory):
        folder, tmpfs = Path(name), Path(name_in_memory)
        for each in folder, tmpfs:
            each.chmod(0o755)  # Started by root, the peers switch to another user.
        with start_origin(origin_program, load_core, folder, 0) as origin:
            rig = Rig(load_core, tuple(other_cores), folder, tmpfs, origin_program, (origin,))
            tls.make_certificate(rig.certificate)
            yield rig

"""The test stand: the origin and wrk on one core, and proxies on another."""

import json
import mmap
import os
import signal
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from contenders import Contender, Site
from processes import Void, spawn
from workloads import Workload

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 10
COUNTERS_LAYOUT = struct.Struct("QQ")  # struct counters in origin.c


class Counters(NamedTuple):
    requests: int
    connections: int


@dataclass(frozen=True)
class Proxy:
    name: str
    pid: int
    site: Site

    def connect(self) -> socket.socket:
        return socket.create_connection((LOOPBACK, self.site.port), PATIENCE_SECONDS)


@dataclass(frozen=True)
class Rig:
    proxy_core: int
    load_core: int
    folder: Path
    origin_port: int
    origin_memory: mmap.mmap

    def origin_counters(self) -> Counters:
        return Counters(*COUNTERS_LAYOUT.unpack(self.origin_memory))

    @contextmanager
    def proxy(self, contender: Contender, workload: Workload) -> Iterator[Proxy]:
        """A fresh instance that is listening."""
        site = Site(workload, free_port(), self.origin_port, Path(tempfile.mkdtemp(dir=self.folder)))
        site.folder.chmod(0o755)
        config, log = site.folder / "config", site.folder / "log"
        config.write_text(contender.configure(site))
        with spawn([contender.program, *contender.options, str(config)], self.proxy_core, log) as process:
            proxy = Proxy(contender.name, process.pid, site)
            try:
                await_listener(proxy, process)
                yield proxy
            except (Void, OSError) as error:
                said = log.read_text(errors="replace")[-2000:].strip()
                if said and (isinstance(error, OSError) or contender.name in str(error).split()):
                    error.add_note(f"{contender.name} logged:\n{said}")
                raise

    @contextmanager
    def load(self, proxy: Proxy, at_most_seconds: float) -> Iterator[None]:
        """Keeps wrk running for as long as the block does, and raises Void if any request failed."""
        workload = proxy.site.workload
        request, output = self.folder / "request", self.folder / "wrk"
        request.write_bytes(workload.request())
        command = ["wrk", "--threads", "1", "--connections", str(workload.connections),
                   "--duration", str(int(at_most_seconds) + PATIENCE_SECONDS),
                   "--script", str(Path(__file__).with_name("load.lua")),
                   f"http://{LOOPBACK}:{proxy.site.port}", "--", str(request)]
        before = self.origin_counters()
        with spawn(command, self.load_core, output) as wrk:
            yield
            wrk.send_signal(signal.SIGINT)
            if wrk.wait() != 0:
                raise Void(f"wrk failed against {proxy.name}: {output.read_text()}")
        summary = json.loads(output.read_text().splitlines()[-1])
        if any(summary["errors"].values()):
            raise Void(f"{proxy.name} failed requests: {summary['errors']}")
        # When wrk stops, each connection may have a request under way, and so may the last slice's.
        served = self.origin_counters().requests - before.requests
        if abs(served - summary["requests"]) > 2 * workload.connections:
            raise Void(f"{proxy.name} answered {summary['requests']} requests, but the origin {served}")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def await_listener(proxy: Proxy, process: "Popen[bytes]") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            proxy.connect().close()
            return
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise Void(f"{proxy.name} did not start")


@contextmanager
def assemble(origin_program: Path) -> Iterator[Rig]:
    """Starts the origin, and moves this process out of the proxies' way."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise Void("two cores are needed: one for the proxy and one for the load")
    load_core, proxy_core = cores[:2]
    os.sched_setaffinity(0, {load_core})
    with (tempfile.TemporaryDirectory(prefix="headrace-bench-") as name,
          tempfile.TemporaryFile() as counters,
          socket.create_server((LOOPBACK, 0), backlog=4096) as listener):
        folder = Path(name)
        folder.chmod(0o755)  # Started by root, the peers switch to another user.
        counters.truncate(COUNTERS_LAYOUT.size)
        listener.setblocking(False)
        fds = (listener.fileno(), counters.fileno())
        with (mmap.mmap(counters.fileno(), COUNTERS_LAYOUT.size) as memory,
              spawn([str(origin_program), *map(str, fds)], load_core, folder / "origin", fds)):
            yield Rig(proxy_core, load_core, folder, listener.getsockname()[1], memory)

"""The course of one run: traffic and failures side by side, then the audit."""

import asyncio
import itertools
import json
import os
import signal
import time
from collections.abc import Callable
from random import Random
from statistics import quantiles

from .backends import LOOPBACK, Backend, Port
from .clients import KINDS, Session
from .daemon import Daemon
from .progress import PATIENCE, TICK_SECONDS, Fault, patience, pause, require
from .setup import HOST, MORTAL, ROUTES, Setup
from .streams import Http1Stream, Wire
from .specs import DECODERS, STAGES

CLIENTS = 24
VOLUME_BATCH = 200

# Each must happen once for every SECONDS_PER_EVENT of the run, so that an idle run cannot pass.
SECONDS_PER_EVENT = 60
EXPECTED = {
    "clients": [*KINDS, *(f"{kind} tls" for kind in KINDS if kind != "http1.0")],
    "volume": ["http1", "http2"],
    "routes": list(ROUTES),
    "bodies": ["length up", "chunked up", "large up", "length down", "chunked down", "close down",
               "large down"],
    "codings": list(DECODERS),
    "vanished": ["handshake", "head", *STAGES, "with streams open"],
    "errors": ["401", "502", "cut"],
    "checks": ["/health", "/auth"],
    "failures": ["deaths", "reloads", "bad reloads", "polls"],
}

# Pools and caches take about a minute to reach their working size.
WARM_UP_SECONDS = 60
GROWTH_WHEN_WARM = 1.1
GROWTH_WHEN_COLD = 1.5


async def eventually(condition: Callable[[], bool], complaint: Callable[[], str]) -> None:
    for _ in range(round(PATIENCE / TICK_SECONDS)):
        if condition():
            return
        await asyncio.sleep(TICK_SECONDS)
    raise Fault(complaint())


async def fetch(port: Port, path: str) -> str:
    async with patience(path):
        stream = Http1Stream(Wire(*await asyncio.open_connection(LOOPBACK, port.number)), client=True)
        await stream.send_head({":method": "GET", ":path": path, ":authority": HOST}, last=True)
        head = await stream.read_head()
        require(head[":status"] == "200", f"{path} got {head}")
        body = b""
        while data := await stream.read_data():
            body += data
    stream.wire.close()
    return body.decode()


class Run:
    def __init__(self, setup: Setup, daemon: Daemon, seed: int, seconds: float, cores: float) -> None:
        self.setup = setup
        self.progress = setup.progress
        self.daemon = daemon
        self.seed = seed
        self.seconds = seconds
        self.cores = cores
        self.going = True
        self.cpu_to_spare = asyncio.Event()
        self.memory_mib: list[float] = []
        self.findings: list[str] = []

    def random(self, purpose: str) -> Random:
        return Random(f"{self.seed} {purpose}")

    async def turn(self) -> bool:
        await self.cpu_to_spare.wait()
        return self.going

    async def govern(self) -> None:
        """Holds new requests back while the run is over its share, so they come in bursts."""
        start = time.monotonic()
        while self.going:
            used = sum(os.times()[:4]) + self.daemon.cpu_seconds()
            if used < self.cores * (time.monotonic() - start + 2):
                self.cpu_to_spare.set()
            else:
                self.cpu_to_spare.clear()
            self.memory_mib.append(self.daemon.memory_mib())
            await asyncio.sleep(0.05)
        self.cpu_to_spare.set()

    async def keep_connecting(self, number: int) -> None:
        for session in itertools.count():
            if not await self.turn():
                return
            await Session(self.setup, self.random(f"client {number} {session}"), self.turn).run()

    async def keep_adding_volume(self) -> None:
        """Python is too slow to make a small leak show, so h2load adds requests that loop through twice."""
        for kind, flag in itertools.cycle((("http1", "--h1"), ("http2", "-m8"))):
            if not await self.turn():
                return
            process = await asyncio.create_subprocess_exec(
                "h2load", flag, "-c4", f"-n{VOLUME_BATCH}", f"http://{self.setup.plain}/volume",
                stdout=asyncio.subprocess.PIPE)
            async with patience("h2load"):
                output = (await process.communicate())[0].decode()
            require(f" {VOLUME_BATCH} succeeded" in output and f" {VOLUME_BATCH} 2xx" in output, output)
            self.progress.count("volume", kind, VOLUME_BATCH)
            await asyncio.sleep(0.5)

    async def keep_dying(self, backend: Backend, random: Random) -> None:
        while await self.turn():
            await pause(random.uniform(0.1, 6))
            backend.die(reset=random.random() < 0.5)
            self.progress.count("failures", "deaths")
            await asyncio.sleep(random.uniform(0, 1))
            await backend.start()

    async def reload(self, generation: int, random: Random, broken: bool = False) -> None:
        before = await fetch(self.setup.plain, "/generation")
        self.setup.configure(generation, random, broken)
        taken, output = await self.daemon.command("reload")
        require(taken != broken, f"reload {generation}: {output}")
        serving = await fetch(self.setup.plain, "/generation")
        require(int(serving) == (int(before) if broken else generation),
                f"after reload {generation}, generation {serving} serves")
        self.progress.count("failures", "bad reloads" if broken else "reloads")

    async def keep_reloading(self) -> None:
        random = self.random("reloads")
        for generation in itertools.count(1):
            await asyncio.sleep(random.uniform(0, 1.5))
            if not await self.turn():
                return
            await self.reload(generation, random, broken=generation % 5 == 3)

    async def keep_polling(self) -> None:
        while await self.turn():
            require("headrace_" in await fetch(self.setup.admin, "/metrics"), "/metrics is empty")
            answered, output = await self.daemon.command("status", "--json")
            require(answered and json.loads(output), f"status: {output}")
            self.daemon.process.send_signal(signal.SIGUSR1)
            self.progress.count("failures", "polls")
            await asyncio.sleep(1)

    def scarce(self) -> list[str]:
        least = max(1, self.seconds // SECONDS_PER_EVENT)
        return [f"{group}: {kind}" for group, kinds in EXPECTED.items() for kind in kinds
                if self.progress.counts[group, kind] < least]

    async def soak(self) -> None:
        mortals = [backend for name in MORTAL for backend in self.setup.upstreams[name]]
        work = [self.govern(), self.keep_reloading(), self.keep_polling(), self.keep_adding_volume(),
                *(self.keep_connecting(number) for number in range(CLIENTS)),
                *(self.keep_dying(backend, self.random(f"deaths {number}"))
                  for number, backend in enumerate(mortals))]
        tasks = [self.progress.spawn(each) for each in work]
        await asyncio.sleep(self.seconds)
        await eventually(lambda: not self.scarce(), lambda: f"too few of {self.scarce()}")
        self.going = False
        await asyncio.wait(tasks)

    async def descriptors_at_rest(self) -> int:
        """The fewest within a second, since health checks come and go."""
        counts = []
        for _ in range(20):
            counts.append(self.daemon.descriptors())
            await asyncio.sleep(0.05)
        return min(counts)

    async def audit_descriptors(self, before: int) -> None:
        await self.reload(0, self.random("first"))
        await eventually(lambda: self.daemon.descriptors() <= before,
                         lambda: f"{self.daemon.descriptors()} descriptors stay open, from {before}")
        self.findings.append(f"descriptors: {before} before, {await self.descriptors_at_rest()} after")

    def audit_memory(self) -> None:
        """Compares the lowest tenths, because requests under way come and go, and a leak lifts the floor."""
        quarter = len(self.memory_mib) // 4
        early, late = (quantiles(samples, n=10)[0]
                       for samples in (self.memory_mib[quarter:2 * quarter], self.memory_mib[-quarter:]))
        self.findings.append(f"memory: {early:.2f} MiB in the second quarter, {late:.2f} in the last")
        allowed = GROWTH_WHEN_WARM if self.seconds / 4 >= WARM_UP_SECONDS else GROWTH_WHEN_COLD
        require(late <= early * allowed, "memory grows")

    def audit_log(self) -> None:
        logged = self.daemon.logged_ids()
        wrong = sorted(number for number in self.progress.answered if logged[number] != 1)
        require(not wrong, f"{len(wrong)} answered requests are not logged once: {wrong[:10]}")

    async def conduct(self) -> None:
        await eventually(self.daemon.is_ready, lambda: "the daemon does not start")
        descriptors = await self.descriptors_at_rest()
        await self.soak()
        await self.audit_descriptors(descriptors)
        await self.daemon.stop()
        self.audit_memory()
        self.audit_log()

    def report(self) -> str:
        lines = [f"answered whole: {len(self.progress.answered):,}"]
        for group, counts in itertools.groupby(sorted(self.progress.counts.items()), lambda item: item[0][0]):
            lines.append(f"{group}: " + "; ".join(f"{kind} {count:,}" for (_, kind), count in counts))
        return "\n".join(lines + self.findings)

"""The course of one run: two halves of traffic and failures, a rest after each, then the audit."""

import asyncio
import itertools
import json
import os
import signal
import time
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from harness.ports import LOOPBACK, Port

from .backends import Backend
from .clients import KINDS, Newcomer, Regular, Session
from .daemon import Daemon
from .progress import PATIENCE, TICK_SECONDS, Fault, patience, pause, require
from .setup import AILING, HOST, MORTAL, ROUTES, WORKERS, Setup
from .streams import Http1Stream, Wire
from .specs import DECODERS, RELAYED, STAGES
from .store import OUTAGES

CLIENTS = 24
VOLUME_BATCH = 200
MOST_LAG_SECONDS = 0.15
PURGED_SIZE = 777  # of a response that no other client asks for

# Each must happen once for every SECONDS_PER_EVENT of the run, so that an idle run cannot pass.
SECONDS_PER_EVENT = 60
EXPECTED = {
    "clients": [*KINDS, *(f"{kind} tls" for kind in KINDS if kind != "http1.0")],
    "volume": ["http1", "http2"],
    "routes": [*ROUTES, *RELAYED],
    "websockets": ["from tunnel", "from http2", "to http1", "to http2"],
    "bodies": ["length up", "chunked up", "large up", "length down", "chunked down", "close down",
               "large down"],
    "codings": list(DECODERS),
    "cache": ["hit", "fwd=miss", "purges"],
    "vanished": ["handshake", "head", *STAGES, "with streams open"],
    "errors": ["401", "502", "504", "cut"],
    "recoveries": list(AILING),
    "checks": ["/health", "/auth", "spans"],
    "store": list(OUTAGES),
    "failures": ["deaths", "reloads", "bad reloads", "polls"],
}
EXPECTED_OF_HTTP3 = {"clients": ["http3 tls"], "websockets": ["from http3"]}

ALLOWED_GROWTH = 1.1
# Free lists give a block back at the second trim after its last use, and a loop trims every two seconds.
REST_SECONDS = 6


class Usage(NamedTuple):
    descriptors: int
    memory_mib: float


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
        body = await stream.read_body()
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
        self.half = 1
        self.going = False
        self.cpu_to_spare = asyncio.Event()
        self.findings: list[str] = []
        self.set_aside_mib = 0.0

    def random(self, purpose: str) -> Random:
        return Random(f"{self.seed} {self.half} {purpose}")

    async def turn(self) -> bool:
        await self.cpu_to_spare.wait()
        return self.going

    def cpu_seconds(self) -> float:
        return sum(os.times()[:4]) + self.daemon.cpu_seconds()

    async def govern(self) -> None:
        """Holds new requests back while the run is over its share, so they come in bursts. Likewise while
        the backends lag, which on a busy machine would otherwise miss every deadline."""
        start, used_before = time.monotonic(), self.cpu_seconds()
        now = start
        while self.going:
            before, now = now, time.monotonic()
            within_share = self.cpu_seconds() - used_before < self.cores * (now - start + 2)
            if within_share and now - before < MOST_LAG_SECONDS:
                self.cpu_to_spare.set()
            else:
                self.cpu_to_spare.clear()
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

    async def keep_ailing(self, route: str) -> None:
        backend, random = self.setup.upstreams[route][0], self.random(route)
        client = Regular(self.setup, random, self.turn)
        await client.connect(self.setup.plain.number, None)
        while await self.turn():
            answers = backend.answers
            async with patience(f"the return of {route}"):
                while not await client.is_answered(route) or backend.answers == answers:
                    await pause(0.2)
            async with AILING[route](backend), patience(f"the recovery of {route}"):
                await client.outlast(route)
                self.progress.count("recoveries", route)
                await pause(random.uniform(0, 1))
            await pause(random.uniform(0.1, 2))
        client.wire.close()

    async def await_store(self) -> None:
        async with patience("the return of the store"):
            while "\nheadrace_cluster_store_up 1" not in await fetch(self.setup.admin, "/metrics"):
                await pause(0.2)

    async def keep_losing_store(self) -> None:
        """Only a long run has time for outages that outlast the daemon's wait for a reply."""
        random = self.random("store")
        for name, outage in itertools.cycle(OUTAGES.items()):
            await pause(random.uniform(0.1, 0.6))
            if not await self.turn():
                return
            async with outage(self.setup.store):
                await pause(random.uniform(0.2, min(0.3 + self.seconds / 30, 10)))
            await self.await_store()
            self.progress.count("store", name)

    async def keep_purging(self) -> None:
        """A purge holds on its own machine at once, whatever the state of the store."""
        random = self.random("purges")
        client = Regular(self.setup, random, self.turn)
        await client.connect(self.setup.plain.number, None)
        while await self.turn():
            await client.ask_cache(PURGED_SIZE)
            words = random.choice(([f"http://{HOST}/cached/{PURGED_SIZE}.txt"], ["--all"],
                                   ["--prefix", f"{HOST}/cached/7"]))
            done, output = await self.daemon.command("purge", *words)
            require(done, f"purge {words}: {output}")
            require(await client.ask_cache(PURGED_SIZE) != "hit", f"a response outlives purge {words}")
            self.progress.count("cache", "purges")
            await asyncio.sleep(random.uniform(0.5, 1.5))
        client.wire.close()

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
        least = max(1, self.seconds * self.half / 2 // SECONDS_PER_EVENT)
        expected = [*EXPECTED.items(), *(EXPECTED_OF_HTTP3.items() if self.setup.http3 else ())]
        return [f"{group}: {kind}" for group, kinds in expected for kind in kinds
                if self.progress.counts[group, kind] < least]

    async def set_datagram_buffers_aside(self, start: Usage) -> None:
        """A worker makes room for datagrams at its first. All of that would be ten times the rest of the
        heap, and hide a leak. Only a full batch makes its pages resident, so the daemon stops for one."""
        from .http3 import knock

        self.daemon.process.send_signal(signal.SIGSTOP)
        await pause(0.1)
        diallers = [knock(self.setup.secure.number, worker) for worker in range(WORKERS)]
        self.daemon.process.send_signal(signal.SIGCONT)
        async with patience("the answer to a datagram"):
            for dialler in diallers:
                with dialler:
                    await asyncio.get_running_loop().sock_recv(dialler, 1 << 16)
        await pause(0.2)
        if self.daemon.gauge.exists():
            self.set_aside_mib = self.daemon.memory_mib() - start.memory_mib
            self.findings.append(f"not counted: {self.set_aside_mib:.2f} MiB for datagrams")

    async def warm_up(self) -> None:
        """Or a short run would reach some workers late, and their caches would pass for a leak."""
        await asyncio.gather(*(Newcomer(self.setup, self.random(f"newcomer {number}"), self.turn).run()
                               for number in range(WORKERS)))

    async def soak(self, half: int) -> None:
        self.half, self.going = half, True
        mortals = [backend for name in MORTAL for backend in self.setup.upstreams[name]]
        work = [self.govern(), self.keep_reloading(), self.keep_polling(), self.keep_adding_volume(),
                self.keep_losing_store(), self.keep_purging(),
                *(self.keep_connecting(number) for number in range(CLIENTS)),
                *(self.keep_ailing(route) for route in AILING),
                *(self.keep_dying(backend, self.random(f"deaths {number}"))
                  for number, backend in enumerate([*mortals, self.setup.collector]))]
        tasks = [self.progress.spawn(each) for each in work]
        await asyncio.sleep(self.seconds / 2)
        await eventually(lambda: not self.scarce(), lambda: f"too few of {self.scarce()}")
        self.going = False
        await asyncio.wait(tasks)

    async def least_usage(self, seconds: int) -> Usage:
        """The least, since health checks come and go."""
        samples = []
        for _ in range(20 * seconds):
            samples.append((self.daemon.descriptors(), self.daemon.memory_mib() - self.set_aside_mib))
            await asyncio.sleep(0.05)
        return Usage(min(each[0] for each in samples), min(each[1] for each in samples))

    async def rest(self, start: Usage) -> Usage:
        """Goes back to the first config, and waits for every connection to close."""
        await self.reload(0, Random(self.seed))
        await eventually(lambda: self.daemon.descriptors() <= start.descriptors,
                         lambda: f"{self.daemon.descriptors()} descriptors stay open, "
                                 f"from {start.descriptors}")
        return await self.least_usage(REST_SECONDS)

    def audit_usage(self, start: Usage, halfway: Usage, end: Usage) -> None:
        """Memory counts from halfway, once pools and caches are filled. It is taken at rest, because the
        requests under way can hold more than all the rest of the heap."""
        self.findings += [f"descriptors: {start.descriptors} before, {end.descriptors} after",
                          f"memory: {halfway.memory_mib:.2f} MiB halfway, {end.memory_mib:.2f} at the end"]
        require(end.memory_mib <= halfway.memory_mib * ALLOWED_GROWTH, "memory grows")

    def audit_log(self) -> None:
        logged = self.daemon.logged_ids()
        wrong = sorted(number for number in self.progress.answered if logged[number] != 1)
        require(not wrong, f"{len(wrong)} answered requests are not logged once: {wrong[:10]}")

    async def conduct(self) -> None:
        await eventually(self.daemon.is_ready, lambda: "the daemon does not start")
        await self.await_store()
        start = await self.least_usage(1)
        if self.setup.http3:
            await self.set_datagram_buffers_aside(start)
        await self.warm_up()
        await self.soak(1)
        halfway = await self.rest(start)
        await self.soak(2)
        end = await self.rest(start)
        await self.daemon.stop()
        self.audit_usage(start, halfway, end)
        self.audit_log()

    def report(self) -> str:
        lines = [f"answered whole: {len(self.progress.answered):,}"]
        for group, counts in itertools.groupby(sorted(self.progress.counts.items()), lambda item: item[0][0]):
            lines.append(f"{group}: " + "; ".join(f"{kind} {count:,}" for (_, kind), count in counts))
        return "\n".join(lines + self.findings)

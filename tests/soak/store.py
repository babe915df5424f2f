"""The cluster's store, and the ways in which it fails."""

import asyncio
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from harness.ports import LOOPBACK, Port


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = Port()

    def start(self) -> None:
        """Empty."""
        self.process = subprocess.Popen(
            ["redis-server", "--bind", LOOPBACK, "--port", str(self.port.number), "--save", "",
             "--dir", self.folder, "--logfile", "store.log"])

    async def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(how)
        await asyncio.to_thread(self.process.wait)

    @asynccontextmanager
    async def stopped(self) -> AsyncIterator[None]:
        """It keeps its connections and its data, and answers late."""
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    @asynccontextmanager
    async def restarted(self) -> AsyncIterator[None]:
        """It is back at once, and empty."""
        await self.end(signal.SIGTERM)
        self.start()
        yield

    @asynccontextmanager
    async def killed(self) -> AsyncIterator[None]:
        await self.end()
        yield
        self.start()


OUTAGES = {"stopped": Store.stopped, "restarted": Store.restarted, "killed": Store.killed}

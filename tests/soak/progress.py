"""What a run has done, and the first thing that went wrong."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

# Seconds after which a wait is a hang. The proxy's own timeouts are longer, so none of them hides one.
PATIENCE = 40
TICK_SECONDS = 0.1


class Fault(Exception):
    """Headrace broke a promise."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Fault(complaint)


async def pause(seconds: float) -> None:
    """Sleeps in ticks, which stretch on a busy machine just as the traffic does."""
    for _ in range(round(seconds / TICK_SECONDS)):
        await asyncio.sleep(TICK_SECONDS)


@asynccontextmanager
async def patience(what: object) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(None) as limit:
            async def expire() -> None:
                await pause(PATIENCE)
                limit.reschedule(0)

            timer = asyncio.create_task(expire())
            try:
                yield
            finally:
                timer.cancel()
    except TimeoutError:
        raise Fault(f"{what} hangs") from None


class Progress:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.answered: set[int] = set()
        self.posted: set[int] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def count(self, group: str, kind: str, amount: int = 1) -> None:
        self.counts[group, kind] += amount

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task whose exception ends the run."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.collect)
        return task

    def collect(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

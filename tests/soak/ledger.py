"""What a run has done, and the first thing that went wrong."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from typing import Any

# Seconds after which a wait is a hang. The proxy's own timeouts are longer, so none of them hides one.
PATIENCE = 40


class Fault(Exception):
    """Headrace broke a promise."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Fault(complaint)


class Ledger:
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

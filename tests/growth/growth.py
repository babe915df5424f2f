"""Prints what a unit of work costs at a usual size N and at 10 N, and fails where the latter is dearer.

Usage: growth.py PROGRAM [WORDS OF A TITLE]
"""

import math
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from configs import CONFIGS, Config
from messages import MESSAGES, Message
from meter import Meter
from routes import CROWDS, MISSES, Crowd, Miss

# Leaves room for sorting, and for how full a hash table happens to be.
HIGHEST_RATIO = 1.3
# Of a request that misses this many regexes, to one that misses one.
MISSED, HIGHEST_RATIO_OF_MISS = 2000, 2


@dataclass
class Row:
    title: str
    usual: int
    cost: float
    cost_at_tenfold: float
    highest_cost: float = math.inf
    highest_ratio: float = HIGHEST_RATIO

    @property
    def is_sound(self) -> bool:
        return 0 < self.cost_at_tenfold <= min(self.highest_cost, self.cost * self.highest_ratio)

    def __str__(self) -> str:
        return (f"| {self.title} | {self.usual:,} | {self.cost:,.0f} | {self.cost_at_tenfold:,.0f} | "
                f"{self.cost_at_tenfold / self.cost:.2f}{'' if self.is_sound else ' FAILS'} |")


def per_unit(title: str, usual: int, counts: list[float]) -> Row:
    empty, small, large = counts
    return Row(title, usual, (small - empty) / usual, (large - empty) / usual / 10)


@contextmanager
def metered() -> Iterator[Meter]:
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        with closing(Meter(Path(sys.argv[1]).resolve(), Path(folder))) as meter:
            yield meter


def cost_of_message(meter: Meter, case: Message, size: int) -> float:
    client = meter.connect()
    case.work(meter, client, min(size, case.usual))
    meter.lap()
    for _ in range(case.repeats):
        case.work(meter, client, size)
    return meter.lap() / case.repeats


def measure_messages(cases: list[Message]) -> list[Row]:
    with metered() as meter:
        usual_answer, rows = meter.origin.answer, []
        for case in cases:
            counts = [cost_of_message(meter, case, case.usual * times) for times in (0, 1, 10)]
            row = per_unit(case.title, case.usual, counts)
            rows.append(replace(row, highest_cost=case.most_instructions))
            meter.origin.answer = usual_answer
        return rows


def cost_of_request(meter: Meter, case: Config, size: int) -> float:
    """The requests are spread over the items. The first round pays for what is set up on first use."""
    client, count = meter.connect(), 0
    for _ in range(2):
        for turn in range(case.requests):
            assert case.ask
            case.ask(meter, client, (2 * turn + 1) * size // (2 * case.requests))
        count = meter.lap()
    return count / case.requests


def cost_of_config(meter: Meter, case: Config, size: int) -> tuple[float, float]:
    """To load it, reload it and drop it; and to serve a request from it."""
    text = case.text(meter.folder, size)
    meter.lap()
    meter.reload(text)
    meter.reload(text)
    loading = meter.lap()
    choosing = cost_of_request(meter, case, size) if size and case.ask else 0
    meter.reload("")
    return loading + meter.lap(), choosing


def measure_config(case: Config) -> list[Row]:
    with metered() as meter:
        meter.reload(case.text(meter.folder, 1))
        meter.reload("")
        costs = [cost_of_config(meter, case, case.usual * times) for times in (0, 1, 10)]
    rows = [per_unit(f"{case.title}: load and reload", case.usual, [loading for loading, _ in costs])]
    choosing = [cost for _, cost in costs]
    if case.ask:
        rows.append(Row(f"{case.title}: a whole request", case.usual, *choosing[1:]))
    return rows


def cost_of_crowd(meter: Meter, case: Crowd, size: int) -> float:
    meter.reload("")
    meter.lap()
    meter.reload(case.text(size))
    return meter.lap()


def measure_crowds(cases: list[Crowd]) -> list[Row]:
    with metered() as meter:
        cost_of_crowd(meter, CROWDS[0], 1)  # pays for what is set up on first use
        return [per_unit(f"{case.title}: load", case.usual,
                         [cost_of_crowd(meter, case, case.usual * times) for times in (0, 1, 10)])
                for case in cases]


def cost_of_miss(meter: Meter, case: Miss, size: int) -> float:
    meter.reload(case.text(size))
    client, count = meter.connect(), 0
    for _ in range(2):
        client.ask(case.request * case.repeats, case.repeats)
        count = meter.lap()
    return count / case.repeats


def measure_misses(cases: list[Miss]) -> list[Row]:
    with metered() as meter:
        return [Row(f"{case.title}: a request that misses one, and {MISSED:,}", 1,
                    cost_of_miss(meter, case, 1), cost_of_miss(meter, case, MISSED),
                    highest_ratio=HIGHEST_RATIO_OF_MISS)
                for case in cases]


def main() -> int:
    wanted = " ".join(sys.argv[2:]).lower()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        jobs = [threads.submit(measure_messages, [one for one in MESSAGES if wanted in one.title.lower()]),
                threads.submit(measure_crowds, [one for one in CROWDS if wanted in one.title.lower()]),
                threads.submit(measure_misses, [one for one in MISSES if wanted in one.title.lower()]),
                *(threads.submit(measure_config, one) for one in CONFIGS if wanted in one.title.lower())]
        rows = [row for job in jobs for row in job.result()]
    print("| Work | N | Instructions each, at N | At 10 N | Ratio |\n|---|--:|--:|--:|--:|", *rows, sep="\n")
    return 0 if rows and all(row.is_sound for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

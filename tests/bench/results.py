"""The rows that have been run: how they compare, and how they are kept between runs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from contenders import Contender, headrace
from measure import Score, Scores
from workloads import WORKLOADS, Workload

SUBJECT = "headrace"  # the contender that the targets are for


@dataclass(frozen=True)
class Comparison:
    rival: Contender
    ratios: list[float]  # one for each round

    @property
    def ratio(self) -> float:
        return median(self.ratios)


@dataclass(frozen=True)
class Row:
    workload: Workload
    rounds: int
    scores: Scores  # empty if the row is void

    @property
    def subject(self) -> Contender | None:
        return next((one for one in self.scores if one.name == SUBJECT), None)

    def compare(self, contender: Contender | None, rivals: Sequence[Contender]) -> Comparison | None:
        """With the cheapest of the rivals."""
        if contender is None or contender not in self.scores or not rivals:
            return None
        rival = min(rivals, key=lambda one: median(self.scores[one].samples))
        ours, theirs = self.scores[contender].samples, self.scores[rival].samples
        if rival == contender or min(theirs) <= 0:
            return None
        return Comparison(rival, [one / other for one, other in zip(ours, theirs)])

    @property
    def peers(self) -> list[Contender]:
        return [one for one in self.scores if one.is_peer]

    @property
    def against_peers(self) -> Comparison | None:
        return self.compare(self.subject, self.peers)

    @property
    def floors(self) -> list[Contender]:
        return [one for one in self.scores if one.is_floor]

    @property
    def target_as_ratio(self) -> float | None:
        comparison = self.against_peers
        if self.workload.target_bytes is not None and comparison:
            return self.workload.target_bytes / median(self.scores[comparison.rival].samples)
        if self.workload.target_of_floor is not None and self.floors:
            floor = self.compare(self.floors[0], self.peers)
            return self.workload.target_of_floor * floor.ratio if floor else None
        return self.workload.target_ratio

    @property
    def met(self) -> bool | None:
        """None if there is no target, or nothing to hold against it."""
        if self.workload.target_bytes is not None and self.subject:
            return median(self.scores[self.subject].samples) <= self.workload.target_bytes
        if self.workload.target_ms is not None and self.subject:
            return median(self.scores[self.subject].samples) <= self.workload.target_ms
        if self.workload.target_of_floor is not None:
            comparison = self.compare(self.subject, self.floors)
            return comparison.ratio <= self.workload.target_of_floor if comparison else None
        if self.workload.target_of_plain is not None and self.subject:
            ratio = self.scores[self.subject].of_plain
            return None if ratio is None else ratio <= self.workload.target_of_plain
        if self.workload.target_ratio is not None and self.against_peers:
            return self.against_peers.ratio <= self.workload.target_ratio
        return None


def in_order(rows: dict[str, Row]) -> list[Row]:
    return [rows[one.name] for one in WORKLOADS if one.name in rows]


def save(path: Path, rows: Sequence[Row]) -> None:
    saved = {row.workload.name: {"rounds": row.rounds,
                                 "scores": {one.name: {"program": one.program, **asdict(score)}
                                            for one, score in row.scores.items()}}
             for row in rows}
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(saved, indent=1) + "\n")
    draft.replace(path)


def load(path: Path, known: Sequence[Contender]) -> dict[str, Row]:
    """Raises ValueError for a file that save() did not write. An unknown name is an extra build's."""
    if not path.exists():
        return {}
    by_name = {one.name: one for one in known}
    saved = json.loads(path.read_text())
    try:
        return {one.name: Row(one, saved[one.name]["rounds"],
                              {by_name.get(name) or headrace(name, score["program"]):
                               Score(score["samples"], score["text"], score.get("of_plain"))
                               for name, score in saved[one.name]["scores"].items()})
                for one in WORKLOADS if one.name in saved}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"unexpected content: {error!r}") from error

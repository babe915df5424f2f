"""Races Headrace against other proxies on loopback. Run it as: make bench BENCH='OPTIONS'"""

import argparse
import resource
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import SubprocessError
from typing import TypeVar

import caching
import chart
import downloads
import fairness
import latency
import limiting
import measure
import quic
import regexes
import report
import results
import slow_server
import tracing
from contenders import PEERS, Contender, headrace, relay
from processes import Void, family
from results import Row
from rig import Rig, assemble
from workloads import WORKLOADS, Figure, Workload

Named = TypeVar("Named", Contender, Workload)

METHODS = (measure.METHODS | caching.METHODS | quic.METHODS | tracing.METHODS | limiting.METHODS
           | regexes.METHODS | downloads.METHODS)

# Rows that make a table of their own, and who publishes it.
TABLES = {latency.WORKLOAD: latency.publish, slow_server.WORKLOAD: slow_server.publish}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def extra_binary(text: str) -> Contender:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError("write it as NAME=PATH")
    return headrace(name, str(Path(path).expanduser().absolute()))


def option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", metavar="A,B",
                        help=f"some of: {', '.join(one.name for one in WORKLOADS)}, latency, slow")
    parser.add_argument("--contenders", metavar="A,B",
                        help=f"some of: headrace, {', '.join(one.name for one in PEERS)}, relay")
    parser.add_argument("--rounds", type=positive, default=7, metavar="N",
                        help="half-second slices for each contender (default: %(default)s)")
    parser.add_argument("--keep", action="store_true",
                        help="keep the previous results of the rows that are not run now")
    parser.add_argument("--binary", type=extra_binary, action="append", default=[], metavar="NAME=PATH",
                        help="race another build of Headrace too; may repeat")
    parser.add_argument("--profile", type=positive, metavar="SECONDS",
                        help="only keep the first contender under the first row's load, and print its pid")
    parser.add_argument("--build", type=Path, default=Path("build"), metavar="FOLDER",
                        help="where make put the programs (default: %(default)s)")
    return parser


def choose(parser: argparse.ArgumentParser, known: Sequence[Named], names: str | None) -> list[Named]:
    by_name = {one.name: one for one in known}
    if len(by_name) < len(known):
        parser.error("each binary needs a name of its own")
    wanted = dict.fromkeys(names.split(",") if names else by_name)
    for name in wanted:
        if name not in by_name:
            parser.error(f"'{name}' is not one of: {', '.join(by_name)}")
    return [by_name[name] for name in wanted]


def profile(rig: Rig, workload: Workload, contender: Contender, seconds: int) -> None:
    with rig.with_origins(workload) as rig, rig.proxy(contender, workload) as proxy:
        fairness.check(rig, proxy)
        print(f"pid {','.join(map(str, family(proxy.pid)))}", flush=True)
        print(f"{contender.name}: {measure.score_slices([measure.run_slice(rig, proxy, seconds)]).text}")


def complain(subject: str, error: Exception) -> None:
    print(f"{subject} is void: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


def run_row(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Row:
    entrants = [one for one in contenders if one.enters(workload)]
    try:
        with rig.with_origins(workload) as rig:
            scores = METHODS[workload.figure](rig, workload, entrants, rounds) if entrants else {}
    except (Void, OSError, SubprocessError) as error:
        complain(f"The row '{workload.name}'", error)
        scores = {}
    return Row(workload, rounds, scores)


def publish(folder: Path, rows: Sequence[Row]) -> None:
    results.save(folder / "results.json", rows)
    (folder / "results.md").write_text(report.markdown(rows))
    (folder / "results.svg").write_text(chart.svg(rows))


def race(rig: Rig, workloads: Sequence[Workload], contenders: Sequence[Contender], rounds: int,
         folder: Path, kept: dict[str, Row]) -> bool:
    """Returns whether every row that it ran has its figures."""
    rows = dict(kept)
    for workload in workloads:
        rows[workload.name] = run_row(rig, workload, contenders, rounds)
        publish(folder, results.in_order(rows))
    print(report.markdown(results.in_order(rows)), end="")
    return all(rows[one.name].scores for one in workloads)


def main() -> int:
    parser = option_parser()
    options = parser.parse_args()
    build = options.build.absolute()
    workloads = choose(parser, [*WORKLOADS, *TABLES], options.rows)
    folder = build / "bench"
    known = [headrace(results.SUBJECT, str(build / "headrace")), *options.binary, *PEERS,
             relay(str(folder / "relay"))]
    contenders = choose(parser, known, options.contenders)
    contenders += [extra for extra in options.binary if extra not in contenders]
    if options.profile and (workloads[0].figure is not Figure.CPU_PER_REQUEST
                            or workloads[0] is slow_server.WORKLOAD):
        parser.error(f"the row '{workloads[0].name}' has no load to profile")
    try:
        kept = results.load(folder / "results.json", known) if options.keep else {}
    except (OSError, ValueError) as error:
        parser.error(f"cannot keep {folder / 'results.json'}: {error}")

    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    # The children have sessions of their own, so they stop only if this process unwinds.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _frame: sys.exit(128 + caught))

    try:
        with assemble(folder / "origin") as rig:
            if options.profile:
                profile(rig, workloads[0], contenders[0], options.profile)
                return 0
            rows = [one for one in workloads if one not in TABLES]
            complete = not rows or race(rig, rows, contenders, options.rounds, folder, kept)
            for one in workloads:
                if one in TABLES:
                    TABLES[one](rig, folder, contenders, options.rounds)
            if not complete:
                return 1
    except (Void, OSError) as error:
        complain("The run", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

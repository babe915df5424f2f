"""Turns scores into a Markdown table."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import quic
import tls
from contenders import Contender
from processes import Void, locate
from results import Comparison, Row
from workloads import Figure

LEGENDS = {
    Figure.CPU_PER_REQUEST:
        "Times are the proxy's CPU time per request, with requests a second: medians of {rounds} slices.\n"
        "Their ratio is the median of each round's ratio, with the lowest and the highest.",
    Figure.MEMORY_PER_IDLE_CONNECTION:
        "Bytes are the growth in resident memory per connection, which the ratio compares. \"At start\" is\n"
        "what the proxy had already set aside per connection, because it was configured for that many.",
    Figure.MEMORY_PER_WAITING_REQUEST:
        "A long poll has browser-like headers and is held by the origin. Its bytes are the growth in\n"
        "resident memory, for both of its connections.",
    Figure.UPSTREAM_CONNECTIONS:
        "Connections are counted at the origin in the steady state, after a warm-up under the same load.\n"
        "\"First byte\" is the median wait for the body to begin: near 50 ms, the proxy held it back.",
    Figure.CPU_OVER_HTTP3:
        "Over HTTP/3 the peers are Debian 13's, the load is gtlsclient, and the MTU is 1,500. Times are\n"
        "medians of {rounds} slices, each a fixed number of requests and their handshakes.",
    Figure.MEMORY_PER_QUIC_CONNECTION:
        "An idle QUIC connection has had one response. The peers are Debian 13's.",
    Figure.TOKEN_COST:
        "The token's row compares with a plain route that is sent the same token, in {rounds} rounds.",
    Figure.SHARED_LIMIT_COST:
        "The shared limit's row counts the whole process, with Redis on the load's core, and compares with\n"
        "an instance that has the same limit and no [cluster]: the median of {rounds} rounds' ratios.",
    Figure.TRACE_COST:
        "A traced row counts the whole process, with its export to a collector that shares the load's core,\n"
        "and compares with an instance without [trace]: the median of {rounds} rounds' ratios.",
    Figure.CPU_AMONG_ROUTES:
        "\"Of one route\" compares CPU time per request with an instance whose one route takes the same\n"
        "requests: the median of {rounds} rounds' ratios, with the lowest and the highest.",
    Figure.CPU_PAST_REGEXES:
        "The regex row compares with an instance that has only the plain route which takes its requests in\n"
        "the end: the median of {rounds} rounds' ratios.",
    Figure.LATENCY_BESIDE_GZIP:
        "Beside gzip, small requests are evenly spaced, and timed from when they were due. Figures are\n"
        "medians of {rounds} slices. Text is counted before compression, and its cost is CPU time.",
    Figure.RELOAD_TIME:
        "A reload's time is the wall time of `headrace reload`: the median of {rounds}. No request failed.",
    Figure.CPU_PER_HIT:
        "A hit's time is the median of {rounds} slices, in which the origin stayed idle.",
    Figure.CPU_PER_MISS:
        "Each miss has a new URL, and evicts another. \"Of no cache\" compares with an instance whose\n"
        "route has none and takes the same requests: the median of {rounds} rounds' ratios.",
    Figure.MEMORY_PER_ENTRY:
        "An entry's bytes are the growth in resident memory, less the host, the target and the response as\n"
        "the origin sent it.",
    Figure.MISS_RATIO:
        "Hits are a share of the Zipf load's requests, counted at the origin. The ratio compares misses.",
}


@cache
def version(program: str, *arguments: str) -> str:
    try:
        said = subprocess.run([locate(program), *arguments], stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, check=False).stdout
    except Void:
        said = ""  # A kept row may name a build that is gone.
    number = re.search(r"\d+(\.\d+)+", said)
    return number[0] if number else "(unknown version)"


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {platform.release()}"


def describe(comparison: Comparison | None) -> str:
    if comparison is None:
        return "-"
    ratios = comparison.ratios
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{comparison.ratio:.2f}** of {comparison.rival.name}{spread}"


def target(row: Row) -> str:
    if row.workload.target_bytes is not None:
        figure = f"{row.workload.target_bytes} B"
    elif row.workload.target_ms is not None:
        figure = f"{row.workload.target_ms} ms"
    elif row.workload.target_of_floor is not None:
        figure = f"{row.workload.target_of_floor:.2f} of the relay"
    elif row.workload.target_of_plain is not None:
        plain = {Figure.CPU_PER_MISS: "no cache", Figure.CPU_PAST_REGEXES: "one route",
                 Figure.SHARED_LIMIT_COST: "a local limit"}.get(row.workload.figure, "a plain route")
        figure = f"{row.workload.target_of_plain:.2f} of {plain}"
    elif row.workload.target_ratio is not None:
        figure = f"{row.workload.target_ratio:.2f}"
    else:
        return "-"
    return figure + {True: ", met", False: ", **missed**", None: ""}[row.met]


def table(contenders: Sequence[Contender], rows: Sequence[Row]) -> str:
    """Ratios are against the cheapest peer or, in a race without peers, the first contender."""
    ours = [one for one in contenders if not one.is_peer]
    heading = ["work", *(one.name for one in contenders), *(f"{one.name}'s ratio" for one in ours), "target"]
    lines = [heading, ["---"] * len(heading)]
    for row in rows:
        absent, rivals = "-" if row.scores else "void", row.peers or list(row.scores)[:1]
        lines.append([row.workload.title,
                      *(row.scores[one].text if one in row.scores else absent for one in contenders),
                      *(describe(row.compare(one, rivals)) for one in ours), target(row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def distance(row: Row, floor: Contender) -> str:
    facts = [f"On the row \"{row.workload.title}\",\n"
             f"a relay that parses nothing, and is no peer, takes {row.scores[floor].text}."]
    if row.peers:
        facts.append(f"That is {describe(row.compare(floor, row.peers))}.")
    if row.subject:
        facts.append(f"Headrace takes {describe(row.compare(row.subject, [floor]))}.")
    return "\n".join(facts)


def legend(figure: Figure, rows: Sequence[Row]) -> str:
    counts = sorted({row.rounds for row in rows if row.workload.figure is figure})
    return LEGENDS[figure].format(rounds=" or ".join(map(str, counts)))


def markdown(rows: Sequence[Row]) -> str:
    contenders = list(dict.fromkeys(one for row in rows for one in row.scores if not one.is_floor))
    notes = [distance(row, one) for row in rows for one in row.scores if one.is_floor]
    notes += [legend(figure, rows) for figure in dict.fromkeys(row.workload.figure for row in rows)]
    versions = ", ".join(f"{one.name} {version(one.program, one.version_option)}" for one in contenders)
    loads = ", ".join(f"{program} {version(program, '--version')}" for program in ("wrk", "h2load"))
    if any(row.workload.tls for row in rows):
        notes.append(f"TLS is {tls.VERSION} with {tls.CIPHER}, {tls.GROUP} and an ECDSA P-256 certificate.")
    if newer := dict.fromkeys(one for row in rows if row.workload.http3 for one in row.peers):
        versions += "; over HTTP/3, " + ", ".join(
            f"{one.name} {version(quic.DEBIAN_13, one.program, one.version_option)}" for one in newer)
    setting = f"{versions}; {loads}.\n{hardware()}."
    return "\n\n".join([table(contenders, rows), *notes, setting]) + "\n"

"""Turns scores into a Markdown table."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import tls
from contenders import Contender
from measure import Scores
from processes import locate
from workloads import Figure, Workload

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
    Figure.TOKEN_COST:
        "The token's row compares with a plain route that is sent the same token, in {rounds} rounds.",
    Figure.CPU_AMONG_ROUTES:
        "\"Of one route\" compares CPU time per request with an instance whose one route takes the same\n"
        "requests: the median of {rounds} rounds' ratios, with the lowest and the highest.",
    Figure.RELOAD_TIME:
        "A reload's time is the wall time of `headrace reload`: the median of {rounds}. No request failed.",
}


def version(program: str, option: str) -> str:
    said = subprocess.run([locate(program), option], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, check=False).stdout
    number = re.search(r"\d+(\.\d+)+", said)
    return number[0] if number else "(unknown version)"


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {platform.release()}"


def ratio(contender: Contender, scores: Scores) -> str:
    """Against the cheapest peer or, in a race without peers, the first contender."""
    rivals = [one for one in scores if one.is_peer] or list(scores)[:1]
    rival = min(rivals, key=lambda one: median(scores[one].samples))
    if rival is contender or min(scores[rival].samples) <= 0:
        return "-"
    ratios = [ours / theirs for ours, theirs in zip(scores[contender].samples, scores[rival].samples)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{median(ratios):.2f}** of {rival.name}{spread}"


def table(contenders: Sequence[Contender], results: dict[Workload, Scores]) -> str:
    ours = [one for one in contenders if not one.is_peer]
    heading = ["work", *(one.name for one in contenders), *(f"{one.name}'s ratio" for one in ours)]
    rows = [heading, ["---"] * len(heading)]
    for workload, scores in results.items():
        rows.append([workload.title, *(scores[one].text if one in scores else "-" for one in contenders),
                     *(ratio(one, scores) for one in ours)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(contenders: Sequence[Contender], results: dict[Workload, Scores], rounds: int) -> str:
    figures = dict.fromkeys(workload.figure for workload in results)
    legends = [LEGENDS[figure].format(rounds=rounds) for figure in figures]
    versions = ", ".join(f"{one.name} {version(one.program, one.version_option)}" for one in contenders)
    loads = ", ".join(f"{program} {version(program, '--version')}" for program in ("wrk", "h2load"))
    if any(workload.tls for workload in results):
        legends.append(f"TLS is {tls.VERSION} with {tls.CIPHER}, {tls.GROUP} and an ECDSA P-256 certificate.")
    setting = f"{versions}; {loads}.\n{hardware()}."
    return "\n\n".join([table(contenders, results), *legends, setting]) + "\n"

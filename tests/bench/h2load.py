"""The load for HTTP/2, which wrk does not speak."""

import re

import tls
from processes import Void
from workloads import HOST, Workload


def header_options(workload: Workload) -> list[str]:
    """For h2load and nghttp."""
    return [f"--header={header}" for header in workload.headers]


def command(workload: Workload, address: str, seconds: float) -> list[str]:
    return ["h2load", f"--duration={int(seconds * 1000)}ms", f"--clients={workload.connections}",
            f"--max-concurrent-streams={workload.streams}", *header_options(workload),
            f"--tls13-ciphers={tls.CIPHER}", f"--groups={tls.GROUP}", f"--connect-to={address}",
            f"https://{HOST}/bytes/{workload.response_bytes}"]


def answered(name: str, output: str) -> int:
    """The number of responses. Raises Void if one failed, or if other terms were agreed."""
    for term in (f"TLS Protocol: {tls.VERSION}", f"Cipher: {tls.CIPHER}", f"Server Temp Key: {tls.GROUP}",
                 "Application protocol: h2"):
        if term not in output:
            raise Void(f"{name} and h2load did not agree on '{term}': {output}")
    summary = re.search(r"(\d+) succeeded, 0 failed, 0 errored, 0 timeout\n.* 0 3xx, 0 4xx, 0 5xx", output)
    if not summary:
        raise Void(f"{name} failed requests: {output}")
    return int(summary[1])

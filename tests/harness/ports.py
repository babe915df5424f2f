"""Ports that stay a test's own while its server is not there: before it starts, and between restarts."""

import errno
import random
import socket
from collections.abc import Sequence

LOOPBACK = "127.0.0.1"
# Linux chooses from 32768 upwards for a socket that names no port, as clients and resolvers do all the time.
BELOW_EPHEMERAL = range(16384, 32768)
ATTEMPTS = 100


class Port:
    """A number for TCP and UDP at every address. Connections are refused until something listens on it.

    A bound socket would keep it for one protocol at one address, so an abstract unix socket named after it
    keeps it from other tests. Like the port, that name belongs to the network namespace.
    """

    def __init__(self, among: Sequence[int] = BELOW_EPHEMERAL) -> None:
        for self.number in random.SystemRandom().sample(among, min(len(among), ATTEMPTS)):
            self.claim = socket.socket(socket.AF_UNIX)
            try:
                self.claim.bind(f"\0headrace-test-port-{self.number}")
                for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                    with socket.socket(type=kind) as probe:
                        probe.bind(("", self.number))
                return
            except OSError as error:
                self.close()
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError(errno.EADDRINUSE, f"no free port among {among}")

    def __str__(self) -> str:
        return f"{LOOPBACK}:{self.number}"

    def close(self) -> None:
        self.claim.close()

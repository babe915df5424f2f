"""The processes of a run: backends that die, and a daemon that is reloaded and upgraded."""

import ctypes
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from harness.certificates import Certificate
from harness.ports import LOOPBACK, Port

from .ledger import Ledger

PROGRAMS = Path(__file__).resolve().parents[2] / "build/once"
PATIENCE = 90  # Longer than a client's, which says more.
PR_SET_CHILD_SUBREAPER = 36

# A polite backend never dies, and its faults are those that a proxy can hide, so an error there is needless.
KINDS = "http1", "http2", "http1-tls", "http2-tls", "http1-polite", "http2-polite"
# Each route has an upstream of its own, on the two backends of this kind.
ROUTES = {kind: kind for kind in KINDS} | {"queued-http1": "http1-tls", "queued-http2": "http2",
                                           "queued-http1-polite": "http1-polite",
                                           "queued-http2-polite": "http2-polite", "buffered": "http2-tls"}

CONFIG = """\
[global]
workers = {workers}
pin_workers = off
control_socket = control.sock
pid_file = pid
[log]
access = access.log
format = {{route}} {{status}} {{tries}}
[listener plain]
bind = {rig.plain}
max_requests = {max_requests}
[listener secure]
bind = {rig.secure}
{rig.leaf.settings}
[upstream_defaults]
retry_status = 503
fail_timeout = 20ms
queue_timeout = 1h
[route_defaults]
response_timeout = 1h
"""


class Fault(Exception):
    pass


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Fault(f"waited in vain for {what}")
        time.sleep(0.005)


class Backend:
    def __init__(self, kind: str, ledger: Ledger, leaf: Certificate) -> None:
        self.port = Port()
        self.url = f"{'https' if 'tls' in kind else 'http'}://{self.port}"
        self.command = [PROGRAMS / "backend", ledger.path, Path(kind), leaf.path, leaf.key_path]
        self.is_mortal = "polite" not in kind
        self.start()

    def start(self) -> None:
        with socket.create_server((LOOPBACK, self.port.number), backlog=1024) as listener:
            self.process = subprocess.Popen(self.command, stdin=listener.fileno())

    def doom(self) -> None:
        self.process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        """SIGUSR1 ends one that was doomed before it had started."""
        self.process.kill()
        if (status := self.process.wait()) not in (-signal.SIGKILL, -signal.SIGUSR1):
            raise Fault(f"the backend {self.url} ended with status {status}")


class Daemon:
    """Followed from process to process. Each successor becomes our child, so that its exit status is seen."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.error_log = folder / "error.log"
        self.pids: list[int] = []

    def start(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        with self.error_log.open("a") as log:
            pid = os.posix_spawn(self.binary, (self.binary, "-c", self.folder / "proxy.ini"), os.environ,
                                 file_actions=[(os.POSIX_SPAWN_DUP2, log.fileno(), 2)])
        self.pids.append(pid)
        wait_until(lambda: self.reap() or re.search(r"\bready\b", self.error_log.read_text()), "the start")

    def command(self, word: str) -> None:
        result = subprocess.run([self.binary, word, "-s", self.folder / "control.sock"], capture_output=True,
                                text=True, timeout=PATIENCE)
        if (pid := int((self.folder / "pid").read_text())) not in self.pids:
            self.pids.append(pid)
        if result.returncode:
            raise Fault(f"{word}: {result.stderr}")

    def reap(self) -> bool:
        """Returns whether all have ended. Until its predecessor has, a process is that one's child."""
        while self.pids and (ended := os.waitpid(self.pids[0], os.WNOHANG))[0]:
            self.pids.pop(0)
            if ended[1]:
                raise Fault(f"the daemon ended with status {os.waitstatus_to_exitcode(ended[1])}")
        return not self.pids

    def stop(self) -> None:
        os.kill(self.pids[-1], signal.SIGTERM)
        wait_until(self.reap, "the stop")

    def kill(self) -> None:
        for pid in self.pids:
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except (ProcessLookupError, ChildProcessError):
                pass


class Rig:
    def __init__(self, binary: Path, folder: Path, ledger: Ledger, seed: int) -> None:
        self.folder = folder
        self.ledger = ledger
        self.random = Random(seed)
        self.plain, self.secure = Port(), Port()
        self.authority = Certificate(folder)
        self.leaf = self.authority.issue(LOOPBACK)
        self.backends = {kind: [Backend(kind, ledger, self.leaf) for _ in range(2)] for kind in KINDS}
        self.daemon = Daemon(binary, folder)

    def all_backends(self) -> list[Backend]:
        return [backend for row in zip(*self.backends.values()) for backend in row]

    def route_lines(self, route: str, kind: str) -> list[str]:
        choice = self.random.choice
        return [f"[route {route}]", f"path = /{route}", f"upstream = {route}",
                *["buffer_request = 1m"] * (route == "buffered"),
                f"[upstream {route}]", *(f"server = {backend.url}" for backend in self.backends[kind]),
                f"protocol = {kind.partition('-')[0]}",
                *[f"tls_ca = {self.authority.path}"] * ("tls" in kind),
                f"balance = {choice(('least_conn', 'round_robin'))}",
                f"idle_timeout = {choice(('20ms', '60s', '60s'))}",
                f"restart_grace = {choice(('off', '100ms'))}",
                f"max_connections = {choice((1, 2, 3)) if route.startswith('queued') else 'off'}"]

    def configure(self, workers: int) -> None:
        lines = [CONFIG.format(rig=self, workers=workers, max_requests=self.random.choice((100, 1000)))]
        for route, kind in ROUTES.items():
            lines += self.route_lines(route, kind)
        (self.folder / "proxy.ini").write_text("\n".join(lines))

    def start_clients(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen([str(PROGRAMS / "clients"), str(self.ledger.path), str(self.plain.number),
                                 str(self.secure.number), *(f"/{route}" for route in ROUTES)])

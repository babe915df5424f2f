"""Walks: a scenario is played again and again, and each time one more of the daemon's calls fails."""

import itertools
import os
import select
import signal
import socket
import ssl
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import BINARY, CHUNKED, PATIENCE, Certificate, Cut, Proxy, Wire, request
from harness.checked_traffic import Shapes, TokenOrigin, decoded, in_chunks, payload
from harness.daemon import SANITIZER_REPORT
from harness.injector import Fault, Plan

# No other build can be made to fail.
collect_ignore_glob = [] if BINARY.name == "headrace-faults" else ["test_*.py"]

ASK_AGAIN = b"2 "
ENDINGS = (Cut, ConnectionError, ssl.SSLError)


class Rig:
    """A daemon with a plan, a TokenOrigin behind it, and clients that check all that they get."""

    def __init__(self, folder):
        self.folder = folder
        self.plan = Plan.create(folder / "plan")
        self.proxy = Proxy(folder, None)
        self.origin = TokenOrigin(self.proxy.reserve()).start()
        self.proxy.server = self.origin.address
        self.authority = Certificate(folder)
        self.environment = os.environ | dict(HEADRACE_FAULTS=str(folder / "plan"), TMPDIR=str(folder))
        self.tokens = (f"t{number:07}" for number in itertools.count())
        self.shapes = Shapes()
        self.clients = []
        self.cleanups = []
        self.points = 0

    def configure(self, process="", log="access = off", **parts):
        self.proxy.configure(process=f"control_socket = control\n{process}", log=log, **parts)

    def launch(self):
        """Whether it became ready. A fault might take the log's line, but never the word to systemd."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            path = self.folder / f"notices-{next(self.tokens)}"
            notices.bind(str(path))
            self.proxy.launch("-c", self.proxy.config, ready=None, start_new_session=True,
                              env=self.environment | dict(NOTIFY_SOCKET=str(path)))
            with open(os.pidfd_open(self.proxy.process.pid)) as ended:
                ready = select.select([notices, ended], [], [], PATIENCE)[0]
            assert ready, "the start hangs"
            return notices in ready

    def start(self):
        assert self.launch()
        # Once this is answered, nothing of the start is left to do.
        self.command("status", "table")
        self.close_clients()
        self.idle_descriptors = self.descriptors()

    def stop(self):
        """LeakSanitizer looks at the memory, and plan.c counts the descriptors."""
        self.close_clients()
        assert self.proxy.stop() == 0
        self.assert_no_report()
        # The standard three, the signals and both logs.
        assert self.plan.descriptors_at_exit == 6

    def assert_no_report(self):
        assert not SANITIZER_REPORT.search(str(self.proxy.error_log))

    def open_files(self):
        for number in self.proxy.entries("fd"):
            with suppress(FileNotFoundError):
                yield os.readlink(f"/proc/{self.proxy.process.pid}/fd/{number}")

    def descriptors(self):
        """Pipes and served files are left out, because they are kept for a while."""
        return sum(name.startswith("socket:") or name.endswith("(deleted)") for name in self.open_files())

    def has_temporary_file(self):
        return any(name.endswith("(deleted)") for name in self.open_files())

    def close_clients(self):
        while self.clients:
            self.clients.pop().close()

    def settle(self):
        """Ends all connections, and waits until the daemon has let go of them."""
        self.close_clients()
        deadline = time.monotonic() + PATIENCE
        while self.origin.hang_up() or self.descriptors() > self.idle_descriptors:
            assert time.monotonic() < deadline, "a descriptor stays open"
            time.sleep(0.0005)
        assert self.origin.complaints == []

    def is_harmed(self):
        return self.plan.strikes and self.plan.fault not in (Fault.NONE, Fault.STUTTER)

    @contextmanager
    def may_be_cut(self):
        try:
            yield
        except ENDINGS:
            if not self.is_harmed():
                raise

    def connect(self, address=None):
        self.clients.append(Wire.connect(address or self.proxy.address))
        return self.clients[-1]

    def fields(self, reply="20 length", upload=0):
        """A new token, and the fields that go with it."""
        token = next(self.tokens)
        return token, (f"X-Token: {token}", f"X-Reply: {reply}", f"X-Upload: {upload}")

    def check_response(self, got, kind, token, status=200, body=None):
        """It is the right answer, or after a fault an error of the proxy's own. Returns which."""
        if got.status >= 500 and got.error and self.is_harmed():
            return False
        assert got.status == status, got
        assert body is None or decoded(got) == body, "a wrong body looked whole"
        self.shapes.compare(kind, got, token)
        return True

    def ask(self, line="GET /", *more, reply="20 length", upload=0, chunked=False, status=200, body=None,
            over=None, **options):
        """One request on a new connection, or `over` this one. Returns the answer if it is the right one."""
        token, fields = self.fields(reply, upload)
        sent = payload(token, upload)
        if body is None and status == 200:
            body = payload(token, int(reply.split()[0]))
        with self.may_be_cut():
            client = over or self.connect()
            with suppress(ConnectionError):
                if chunked:
                    client.send(request(line, *fields, *more, CHUNKED, **options), in_chunks(sent))
                else:
                    client.send(request(line, *fields, *more, body=sent or None, **options))
            while (got := client.read_response()).status == 100:
                pass
            if self.check_response(got, (line, status), token, status, None if body is ... else body):
                return got
        return None

    def is_refused(self, line, status, *more, **options):
        return self.ask(line, "X-Forbidden: yes", *more, status=status, **options)

    def command(self, *words):
        """Whether the daemon did it, and its text; or None for both where a fault took the result."""
        with self.may_be_cut():
            caller = self.connect(str(self.folder / "control"))
            with suppress(ConnectionError):
                caller.send("\0".join((*words, "", "")))
            line, found, text = caller.read_to_end().partition(b"\n")
            if not found or len(text) < int(line.split()[1]):
                raise Cut("within the result")
            if line.startswith(ASK_AGAIN):
                return self.command(*words)
            assert line == b"0 %d" % len(text) or self.is_harmed(), text
            return line.startswith(b"0 "), text.decode()
        return None, None

    @contextmanager
    def armed(self, fault, burst):
        self.plan.arm(fault, burst, most_passes=1 if fault == Fault.LIBRARY else 3)
        try:
            yield
        finally:
            self.plan.disarm()
        self.points += bool(self.plan.strikes)

    @contextmanager
    def unarmed(self):
        fault, self.plan.fault = self.plan.fault, Fault.NONE
        yield
        self.plan.fault = fault

    def round(self, play, fault, burst):
        """Plays with a fault, and then without. False if no point was left to fail."""
        with self.armed(fault, burst):
            play()
            if not self.plan.strikes:
                self.settle()
        if self.plan.strikes:
            play()
            self.settle()
        return bool(self.plan.strikes)

    def walk(self, play, fault, burst):
        """What happens only once in a process is reached by starting anew, until that brings nothing more."""
        for before in iter(lambda: self.points, None):
            self.start()
            if fault == Fault.LIBRARY:
                # OpenSSL never repeats an initialisation that failed.
                play()
                self.settle()
            while self.round(play, fault, burst):
                pass
            self.stop()
            if self.points == before or fault == Fault.LIBRARY:
                break
        assert self.points, "the scenario makes no such call"

    def walk_processes(self, run, fault, burst):
        """For a scenario that starts and ends processes of its own."""
        for before in iter(lambda: self.points, None):
            with self.armed(fault, burst):
                run()
            if self.points == before:
                break
        assert self.points, "the scenario makes no such call"

    def close(self):
        self.close_clients()
        self.origin.close()
        for cleanup in self.cleanups:
            cleanup()
        for held in self.proxy.held:
            held.close()
        if self.proxy.process:
            # Its successors too.
            with suppress(ProcessLookupError):
                os.killpg(self.proxy.process.pid, signal.SIGKILL)
            self.proxy.wait()
        for port in self.proxy.ports:
            port.close()


@pytest.fixture
def rig(record_property):
    with tempfile.TemporaryDirectory(prefix="headrace-") as path:
        rig = Rig(Path(path))
        yield rig
        record_property("points", rig.points)
        rig.close()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (rig := getattr(item, "funcargs", {}).get("rig")):
        report.sections.append(("fault", rig.plan.last_strike(BINARY)))
        if rig.proxy.process:
            report.sections.append(("error log", "\n".join(rig.proxy.error_log.lines[-150:])))


def pytest_terminal_summary(terminalreporter):
    points = Counter()
    for report in terminalreporter.stats.get("", []):
        if report.when == "teardown":
            points.update(dict(report.user_properties))
    if points["points"]:
        terminalreporter.write_line(f"{points['points']} calls were made to fail")

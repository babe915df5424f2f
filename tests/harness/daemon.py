"""The program under test, which the variable HEADRACE names."""

import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from .isolation import daemon_environment, vet_config
from .ports import LOOPBACK, Port
from .waiting import PATIENCE, background, eventually
from .wire import Wire, format_address

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HEADRACE", ROOT / "build/headrace")).resolve()
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")

CONFIG = """\
[global]
workers = {workers}
{process}
[log]
{log}
[listener web]
bind = {bind}
{listener}
[upstream app]
server = {server}
{upstream}
[route app]
{answer}
{route}
{more}
"""


# Each Proxy that has been launched and not closed.
LAUNCHED = WeakSet()


def vet_arguments(arguments, environment, cwd):
    """Any file among them may be the config, also where a shell or another program starts the daemon."""
    for word in map(os.fsdecode, arguments):
        for path in {word, word.removeprefix("--config="), word.removeprefix("-c")}:
            if Path(path).name != BINARY.name:
                vet_config(Path(cwd or "", path), environment)


def headrace(*arguments, **options):
    """Runs a command that ends by itself."""
    if not {"check", "--check", "-t", "explain"} & set(arguments):
        options["env"] = daemon_environment(options.get("env"))
        vet_arguments(arguments, options["env"], options.get("cwd"))
    if {"reload", "upgrade"} & set(arguments):
        for proxy in list(LAUNCHED):
            proxy.vet()
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True, errors="replace",
                            timeout=PATIENCE, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Output:
    """The lines of a pipe, read as they come."""

    def __init__(self, pipe):
        self.lines = []
        self.cursor = 0
        self.ended = False
        self.changed = threading.Condition()
        self.reader = background(self.collect, pipe)

    def collect(self, pipe):
        with pipe:
            for line in pipe:
                with self.changed:
                    self.lines.append(line.decode("latin-1").rstrip("\n"))
                    self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def wait_for(self, pattern=""):
        """The first matching line after the one that the last call returned."""
        with self.changed:
            while True:
                self.changed.wait_for(lambda: self.cursor < len(self.lines) or self.ended, PATIENCE)
                assert self.cursor < len(self.lines), f"no line matches {pattern!r} in:\n{self}"
                self.cursor += 1
                if re.search(pattern, self.lines[self.cursor - 1]):
                    return self.lines[self.cursor - 1]

    def __str__(self):
        return "\n".join(self.lines)


class Proxy:
    scheme = "http"  # Of a listener to which the test gives no certificate.

    def __init__(self, folder, server):
        self.config = folder / "proxy.ini"
        self.server = server
        self.process = None
        self.arguments, self.environment, self.cwd = (), {}, None
        self.held, self.ports = [], []
        self.address = self.reserve()

    def reserve(self, host=LOOPBACK):
        """An address that no other test is given, which refuses connections until something listens on it."""
        self.ports.append(Port())
        return host, self.ports[-1].number

    def configure(self, text=None, **parts):
        """Writes proxy.ini: the text given, or CONFIG with these parts filled in."""
        usual = dict(workers=1, bind=format_address(self.address), server=self.server,
                     answer="upstream = app", process="", log="", listener="", upstream="", route="", more="")
        assert parts.keys() <= usual.keys()
        text = CONFIG.format(**usual | parts) if text is None else text
        self.config.write_bytes(text.encode() if isinstance(text, str) else text)

    def launch(self, *arguments, binary=BINARY, ready=r"\bready\b", **options):
        self.environment = options["env"] = daemon_environment(options.get("env"), self.config.parent)
        self.arguments, self.cwd = arguments, options.get("cwd")
        self.vet()
        LAUNCHED.add(self)
        self.process = subprocess.Popen([binary, *arguments], stdin=subprocess.DEVNULL,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.access_log = Output(self.process.stdout)
        self.error_log = Output(self.process.stderr)
        if ready:
            self.error_log.wait_for(ready)
        return self

    def vet(self):
        """Raises isolation.Outside if the daemon would now read of an authority beyond loopback."""
        vet_arguments(self.arguments, self.environment, self.cwd)

    def start(self, text=None, **parts):
        self.configure(text, **parts)
        return self.launch("-c", self.config)

    def check(self, text=None, **parts):
        self.configure(text, **parts)
        return headrace("check", "-c", self.config)

    def reload(self, text=None, **parts):
        """Rewrites proxy.ini from scratch, signals, and returns whether the daemon took it."""
        self.configure(text, **parts)
        return self.hang_up()

    def hang_up(self):
        self.signal(signal.SIGHUP)
        return "reload failed" not in self.error_log.wait_for("reloaded|reload failed")

    def signal(self, number):
        if number in (signal.SIGHUP, signal.SIGUSR2):
            self.vet()
        self.process.send_signal(number)

    def connect(self, address=None):
        wire = Wire.connect(address or self.address)
        self.held.append(wire)
        return wire

    def refuses(self, address=None):
        try:
            self.connect(address).close()
        except ConnectionRefusedError:
            return True
        except ConnectionResetError:
            pass
        return False

    def entries(self, name):
        """What /proc lists for the daemon: "task" or "fd"."""
        return [int(entry) for entry in os.listdir(f"/proc/{self.process.pid}/{name}")]

    def workers_of(self, clients):
        """For each of these clients, the epoll descriptor of the worker that serves it."""
        return eventually(lambda: len(loops := self.loops_watching(clients)) == len(clients) and loops)

    def loops_watching(self, clients):
        proc = Path(f"/proc/{self.process.pid}")
        ports = {(each.socket.getpeername()[1], each.socket.getsockname()[1]) for each in clients}
        rows = [line.split() for line in (proc / "net/tcp").read_text().splitlines()[1:]]
        inodes = {int(row[9]) for row in rows if (int(row[1][-4:], 16), int(row[2][-4:], 16)) in ports}
        loops = []
        for fd in self.entries("fd"):
            with suppress(FileNotFoundError):
                watched = re.findall(r"^tfd:.* ino:(\w+)", (proc / f"fdinfo/{fd}").read_text(), re.MULTILINE)
                loops += [fd for inode in watched if int(inode, 16) in inodes]
        return loops

    def memory_kib(self, name="VmRSS"):
        return self.status_number(name)

    def status_number(self, name):
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def is_sanitized(self, library="lib[at]san"):
        return bool(re.search(library, Path(f"/proc/{self.process.pid}/maps").read_text()))

    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def frozen(self):
        """Whatever is sent meanwhile reaches the daemon in one turn of its loop."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def wait(self):
        """The exit status, once the logs are complete."""
        status = self.process.wait(PATIENCE)
        self.access_log.reader.result(PATIENCE)
        self.error_log.reader.result(PATIENCE)
        return status

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def close(self):
        """Ends the daemon, and fails unless it went cleanly."""
        LAUNCHED.discard(self)
        for held in reversed(self.held):  # A connection's wrapper closes before its socket.
            held.close()
        try:
            if self.process:
                self.end_cleanly()
        finally:
            for port in self.ports:
                port.close()

    def end_cleanly(self):
        try:
            status = self.stop()
        finally:
            self.process.kill()
            print(self.error_log)
        assert not SANITIZER_REPORT.search(str(self.error_log))
        assert status == 0

"""A store on loopback, a client to look into it, and the daemons that share it."""

import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from .daemon import ROOT, Proxy
from .ports import Port
from .service import Service
from .waiting import PATIENCE, background, eventually

SECRET = "0123456789abcdef0123456789abcdef"
PREFIX = "headrace:1:"
JOINED = r"joined the cluster|the store \S+ is back"
VALKEY = shutil.which("valkey-server") or ROOT / "build/valkey/usr/bin/valkey-server"  # make deps-valkey

# The user that proxy.ini(5) recommends.
ACL = re.search(r"^ACL SETUSER .*", (ROOT / "man/proxy.ini.5.in").read_text(), re.MULTILINE)[0].split()


class StoreError(Exception):
    """An error reply."""


def encode(value):
    """In RESP2. A list of words is a command."""
    if isinstance(value, (list, tuple)):
        return b"*%d\r\n" % len(value) + b"".join(map(encode, value))
    data = value if isinstance(value, bytes) else str(value).encode()
    return b"$%d\r\n%s\r\n" % (len(data), data)


def decode(stream):
    """The next value: bytes, a number, None or a list."""
    line = stream.readline()
    if not line:
        raise ConnectionResetError
    kind, text = line[:1], line[1:-2]
    if kind == b"-":
        raise StoreError(text.decode())
    if kind == b"+":
        return text
    if kind == b":":
        return int(text)
    if int(text) < 0:
        return None
    return stream.read(int(text) + 2)[:-2] if kind == b"$" else [decode(stream) for _ in range(int(text))]


def section(url, **keys):
    """[cluster], to be given as `more`."""
    keys = dict(store=url, secret=SECRET, sync_interval="20ms") | keys
    return "[cluster]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


class Store:
    """Debian's redis-server, or another `program` like it. It keeps its port, and nothing on disk.

    store("GET", key) runs a command, through the unix socket.
    """

    def __init__(self, folder, program="redis-server"):
        self.folder, self.program = folder, program
        self.socket = folder / "store.sock"
        self.reserved = Port()
        self.port = self.reserved.number
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process = self.password = None
        self.roots = None  # for tls_ca

    def start(self, *options, password=None, certificate=None):
        """Empty. With a certificate, its port speaks TLS."""
        self.password = password
        ports = ["--port", self.port]
        if certificate:
            ports = ["--port", 0, "--tls-port", self.port, "--tls-cert-file", certificate.path,
                     "--tls-key-file", certificate.key_path, "--tls-auth-clients", "no"]
        words = [self.program, "--bind", "127.0.0.1", *ports, "--unixsocket", self.socket, "--save", "",
                 "--dir", self.folder, *(["--requirepass", password] if password else []), *options]
        self.process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
        eventually(self.answers)
        return self

    def answers(self):
        assert self.process.poll() is None, "the store has ended"
        with suppress(OSError):
            return self("PING")

    def __call__(self, *words, database=0):
        with socket.socket(socket.AF_UNIX) as peer, peer.makefile("rb") as stream:
            peer.settimeout(PATIENCE)
            peer.connect(str(self.socket))
            commands = [("AUTH", self.password)] * bool(self.password) + [("SELECT", database), words]
            peer.sendall(b"".join(map(encode, commands)))
            return [decode(stream) for _ in commands][-1]

    def keys(self, pattern="*", **options):
        return sorted(key.decode() for key in self("KEYS", pattern, **options))

    def section(self, **keys):
        return section(self.url, **({"tls_ca": self.roots} if self.roots else {}) | keys)

    def add_user(self):
        """From now on daemons log in as the manual's user."""
        self(*ACL)
        self.url = self.url.replace("://", "://headrace:PASSWORD@")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait(PATIENCE)

    def restart(self):
        """It comes back empty."""
        self.stop()
        self.start(password=self.password)

    @contextmanager
    def stopped(self):
        """It comes back with its data."""
        self("SAVE")
        self.stop()
        yield
        self.start(password=self.password)
        (self.folder / "dump.rdb").unlink()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @contextmanager
    def full(self):
        """It refuses whatever would take memory."""
        self("CONFIG", "SET", "maxmemory", 1)
        yield
        self("CONFIG", "SET", "maxmemory", 0)

    @contextmanager
    def short_of_replicas(self):
        """It refuses every write."""
        self("CONFIG", "SET", "min-replicas-to-write", 1)
        yield
        self("CONFIG", "SET", "min-replicas-to-write", 0)

    def close(self):
        self.stop()
        self.reserved.close()


class MockStore:
    """Sends what `answer(words)` returns for each command, or else OK."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}"
        self.answer = lambda words: None
        background(self.serve)

    def serve(self):
        while True:
            background(self.converse, self.listener.accept()[0])

    def converse(self, peer):
        with peer, peer.makefile("rb") as stream:
            while True:
                answer = self.answer(decode(stream))
                peer.sendall(b"+OK\r\n" if answer is None else answer)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def resumes(machine, context, session):
    wire = machine.proxy.connect().secure(context, session=session)
    reused = wire.socket.session_reused
    wire.close()
    return reused


def session_from(machine, context):
    """The machine must answer by itself."""
    wire = machine.proxy.connect().secure(context)
    assert wire.ask().status == 200
    session = wire.socket.session
    wire.close()
    return session


def share_sessions(machines, context):
    """Whether each resumes what any has begun."""
    return all(resumes(other, context, session_from(one, context)) for one in machines for other in machines)


class Fleet:
    """Daemons for one origin and one store. Each is a Service in a folder of its own, with its Proxy."""

    def __init__(self, folder, server, store):
        self.folder, self.server, self.store = folder, server, store
        self.machines = []

    def add(self):
        """One that is not yet started."""
        folder = self.folder / f"m{len(self.machines)}"
        folder.mkdir()
        self.machines.append(Service(Proxy(folder, self.server)))
        return self.machines[-1]

    def join(self, more="", cluster=None, **parts):
        """One that has reached the store. `cluster` holds keys for [cluster]; the rest is as for Proxy."""
        machine = self.add().start(more=f"{more}\n{self.store.section(**cluster or {})}", **parts)
        machine.proxy.error_log.wait_for(JOINED)
        return machine

    def start(self, count, **parts):
        return [self.join(**parts) for _ in range(count)]

    def kill(self, machine):
        """As if it had lost power."""
        self.machines.remove(machine)
        machine.proxy.signal(signal.SIGKILL)
        machine.proxy.wait()
        machine.proxy.process = None
        machine.proxy.close()

    def close(self):
        """Each must exit with 0 and no sanitizer's report."""
        if self.machines:
            machine = self.machines.pop()
            try:
                machine.stop()
                machine.proxy.close()
            finally:
                self.close()

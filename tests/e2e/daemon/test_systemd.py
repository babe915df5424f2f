"""The test plays systemd: it hears notifications, passes sockets and is the journal."""

import ctypes
import os
import socket
import struct
from pathlib import Path

import pytest

from harness import PATIENCE, format_address, needs_ipv6

OK = "respond = 200 ok"
PTRACE_ATTACH, PTRACE_DETACH, WAIT_FOR_THREADS = 16, 17, 0x40000000


class Manager:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.bind(str(path))
        self.socket.settimeout(PATIENCE)
        self.heard = []

    def hear(self, line, sender):
        for _ in range(1000):
            text, [(_, _, credentials)], _, _ = self.socket.recvmsg(4096, 64)
            lines = text.decode().split("\n")
            self.heard += lines
            if line in lines and struct.unpack("3i", credentials)[0] == sender:
                return lines
        pytest.fail(f"{line} never came")


@pytest.fixture
def manager(service, folder):
    manager = Manager(folder / "notify")
    with manager.socket:
        yield manager


def launch(service, prelude, **options):
    """The shell's `prelude` runs in the process that then becomes the daemon."""
    service.proxy.launch("-c", f'{prelude}; exec "$@"', "-", service.program, "-c", service.proxy.config,
                         binary="bash", env=os.environ | {"NOTIFY_SOCKET": str(service.folder / "notify")},
                         **options)
    return service.pid()


def activate(service, passed):
    service.proxy.held.append(passed)
    launch(service, f"exec 3<&{passed.fileno()}; export LISTEN_FDS=1 LISTEN_PID=$$",
           pass_fds=[passed.fileno()])


def test_every_reload_ends_in_ready_and_a_stop_is_announced(service, manager):
    service.configure()
    pid = launch(service, ":")
    manager.hear("READY=1", pid)
    for listener, failed in (("", False), ("backlgo = 5", True)):
        service.configure(listener=listener)
        service.command("reload")
        manager.hear("RELOADING=1", pid)
        assert ("failed" in manager.hear("READY=1", pid)[1]) == failed
    service.stop()
    manager.hear("STOPPING=1", pid)


def test_a_successor_becomes_the_main_process_and_feeds_the_watchdog(service, manager):
    service.configure()
    old = launch(service, "export WATCHDOG_USEC=8000000 WATCHDOG_PID=$$")
    manager.hear("WATCHDOG=1", old)
    assert service.has_ended(service.upgrade())
    manager.hear(f"MAINPID={service.pid()}", old)
    manager.hear("WATCHDOG=1", service.pid())
    assert "STOPPING=1" not in manager.heard


def test_the_watchdog_starves_while_one_worker_is_stuck(service, proxy, manager):
    service.configure(workers=2)
    pid = launch(service, "export WATCHDOG_USEC=800000")
    worker = next(task for task in proxy.entries("task")
                  if Path(f"/proc/{pid}/task/{task}/comm").read_text() == "worker 1\n")
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_ATTACH, worker, None, None) != 0:
        pytest.skip("this host does not let a test stop one thread")
    try:
        os.waitpid(worker, WAIT_FOR_THREADS)
        proxy.error_log.wait_for("watchdog is not fed")
    finally:
        ptrace(PTRACE_DETACH, worker, None, None)
    assert service.command("reload").returncode == 0
    manager.hear("RELOADING=1", pid)
    manager.hear("WATCHDOG=1", pid)


@pytest.mark.parametrize("accept", ["acceptor", "reuseport"])
def test_a_passed_socket_stays_available_through_reloads_and_upgrades(service, proxy, accept):
    passed = socket.create_server(("127.0.0.1", 0))
    parts = dict(workers=2, answer=OK, bind=format_address(passed.getsockname()),
                 listener=f"accept = {accept}")
    early = proxy.connect(passed.getsockname())
    service.configure(**parts)
    activate(service, passed)
    assert early.ask().body == b"ok"
    service.configure(workers=2)
    assert service.command("reload").returncode == 0
    service.upgrade()
    service.configure(**parts)
    assert service.command("reload").returncode == 0
    assert proxy.connect(passed.getsockname()).ask().body == b"ok"


@needs_ipv6
def test_a_passed_socket_for_both_families_matches_a_bare_port(service, proxy):
    passed = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    port = passed.getsockname()[1]
    service.configure(answer=OK, bind=f":{port}")
    activate(service, passed)
    assert proxy.connect(("127.0.0.1", port)).ask().body == b"ok"


def test_the_file_of_a_passed_socket_is_left_as_it_was(service, proxy, folder):
    path = folder / "web"
    passed = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o604)
    service.configure(answer=OK, bind="unix:web")
    activate(service, passed)
    assert proxy.connect(str(path)).ask().body == b"ok"
    service.stop()
    assert path.stat().st_mode & 0o777 == 0o604


@pytest.mark.parametrize("stream, journal", [("$(stat -Lc %d:%i /dev/stderr)", True), ("1:1", False)])
def test_the_journal_gets_priorities_and_no_time(service, proxy, stream, journal):
    service.configure()
    launch(service, f"export JOURNAL_STREAM={stream}")
    service.configure(listener="backlgo = 5")
    service.command("reload")
    assert proxy.error_log.wait_for("reload failed").startswith("<3>reload failed") == journal

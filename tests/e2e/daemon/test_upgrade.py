"""A new binary takes over without the loss of a request, or the old one serves on."""

import os
import pwd
import shutil
import signal
from pathlib import Path

import pytest

from harness import BINARY, background, eventually, format_address, headrace

OLD, NEW = "respond = 200 old", "respond = 200 new"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.mark.parametrize("accept", ["acceptor", "reuseport"])
def test_no_request_is_lost_while_the_worker_count_changes(service, accept):
    service.start(workers=2, answer=OLD, listener=f"accept = {accept}", log="access = off")
    with service.under_load():
        for workers in (3, 1, 2):
            service.configure(workers=workers, answer=OLD, listener=f"accept = {accept}", log="access = off")
            assert service.has_ended(service.upgrade())


def test_the_old_process_finishes_its_requests_and_closes(service, proxy, origin):
    client = service.start().proxy.connect()
    seen = origin.receives(client)
    service.configure(answer=NEW)
    service.upgrade()
    proxy.signal(signal.SIGTERM)
    assert proxy.connect().ask().body == b"new"
    seen.answer()
    got = client.read_response()
    assert got.body == b"ok" and "close" in got.all("Connection")


def test_socket_files_and_the_admin_port_move_and_unused_ones_go(service, proxy, folder):
    admin = proxy.reserve()
    parts = dict(answer=OLD, more=f"[admin]\nbind = {format_address(admin)}")
    old = service.start(listener="bind = unix:kept, unix:dropped", **parts).pid()
    service.configure(listener="bind = unix:kept", **parts)
    proxy.signal(signal.SIGUSR2)
    assert service.has_ended(old) and service.command("status").returncode == 0 and service.pid() != old
    assert proxy.connect(str(folder / "kept")).ask().body == b"old" and not (folder / "dropped").exists()
    assert proxy.connect(admin).ask("GET /healthz").status == 200
    service.stop()
    assert not any((folder / name).exists() for name in ("kept", "pid", "control.sock"))


@pytest.mark.parametrize("fault", ["config", "address", "exit", "signal", "missing", "version"])
def test_the_old_process_serves_on_if_the_new_one_fails(service, proxy, origin, folder, fault):
    pid = service.start(answer=OLD, listener="bind = unix:web").pid()
    change, reason = {
        "config": (lambda: service.configure(listener="backlgo = 5"), "backlgo"),
        "address": (lambda: service.configure(listener=f"bind = unix:web, {origin.address}"), "in use"),
        "exit": (lambda: service.install("exit 3"), "status 3"),
        "signal": (lambda: service.install("kill -9 $$"), "signal 9"),
        "missing": (lambda: service.install() or service.program.unlink(), "cannot start"),
        "version": (lambda: service.install('printf "headrace heritage 9" '
                                            '1<>/proc/self/fd/${HEADRACE_UPGRADE% *}\n'
                                            f'exec {BINARY} "$@"'), "restart instead"),
    }[fault]
    change()
    result = service.command("upgrade")
    assert result.returncode == 1 and reason in result.stderr and "upgrade failed" in result.stderr
    assert service.pid() == pid and proxy.connect(str(folder / "web")).ask().body == b"old"
    service.configure(answer=NEW)
    assert service.command("reload").returncode == 0 and proxy.connect().ask().body == b"new"


def test_while_the_new_one_is_silent_the_old_one_serves_and_commands_wait(service, proxy, origin, folder):
    os.mkfifo(folder / "go")
    pid = service.start(answer=OLD).pid()
    service.install(f'read word < {folder}/go; exec {BINARY} "$@"')
    upgrade = background(service.command, "upgrade")
    proxy.error_log.wait_for("upgrading")
    waiting = [background(service.command, "reload"),
               background(service.command, "drain", "app", origin.address)]
    assert "under way" in service.command("upgrade").stderr
    assert proxy.connect().ask().body == b"old" and service.pid() == pid
    (folder / "go").write_text("now\n")
    assert [call.result().returncode for call in (upgrade, *waiting)] == [0, 0, 0] and service.pid() != pid


def test_a_stop_ends_a_silent_successor(service, proxy):
    service.start().install("exec sleep 600")
    upgrade = background(service.command, "upgrade")
    proxy.error_log.wait_for("upgrading")
    assert proxy.stop() == 0 and "stopping" in upgrade.result().stderr


def test_an_unknown_user_is_an_error(proxy):
    result = proxy.check(process="user = no-such-user")
    assert result.returncode == 1 and 'unknown user "no-such-user"' in result.stderr


@needs_root
def test_staying_root_earns_a_warning(proxy):
    assert "running as root" in str(proxy.start().error_log)


@needs_root
def test_an_unprivileged_daemon_reloads_and_upgrades(service, proxy, folder):
    nobody = pwd.getpwnam("nobody")
    folder.chmod(0o755)
    service.program.unlink()
    shutil.copy(BINARY, service.program)
    parts = dict(process="user = nobody", answer=OLD, listener="accept = reuseport", log="access = log")
    status = Path(f"/proc/{service.start(**parts).pid()}/status").read_text()
    assert "Uid:" + f"\t{nobody.pw_uid}" * 4 in status and f"Groups:\t{nobody.pw_gid} \n" in status
    assert headrace("reload", "-c", proxy.config).returncode == 0
    service.configure(workers=2, **parts)
    with service.under_load():
        assert service.has_ended(service.upgrade())
    service.stop()
    eventually(lambda: service.pid_file.read_text() == "")


@needs_root
def test_the_start_names_a_file_that_a_reload_could_not_read(proxy):
    assert f'a reload could not read "{proxy.config}"' in str(proxy.start(process="user = nobody").error_log)

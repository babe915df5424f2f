"""Corners of the logs, the admin port and `explain`."""

import os
import socket

from harness import PATIENCE, format_address, headrace

ANSWER = "respond = 200 hello"


def admin_on(address):
    return f"[admin]\nbind = {format_address(address)}"


def test_no_log_line_is_split_over_two_writes(proxy):
    """A rotation, or the other process of an upgrade, could come between them."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        ours.settimeout(PATIENCE)
        proxy.configure(answer=ANSWER)
        client = proxy.launch("-c", proxy.config, preexec_fn=lambda: os.dup2(theirs.fileno(), 1)).connect()
        for _ in range(10):
            for _ in range(16):
                client.ask("GET /", "User-Agent: " + "a" * 7000)
            lines = 0
            while lines < 16:
                written = ours.recv(1 << 20)
                assert written[-1:] == b"\n"
                lines += written.count(b"\n")


def test_an_admin_port_that_has_moved_lets_its_clients_go(proxy):
    before, after = proxy.reserve(), proxy.reserve()
    old = proxy.start(more=admin_on(before)).connect(before)
    assert old.ask("GET /healthz").status == 200
    assert proxy.reload(more=admin_on(after))
    new = proxy.connect(after)
    assert "close" not in new.ask("GET /healthz").all("Connection")
    assert old.ends()


def test_an_upgrade_loses_no_request_to_the_admin_port(service, proxy):
    address = proxy.reserve()
    client = service.start(more=admin_on(address)).proxy.connect(address)
    assert client.ask("GET /healthz").status == 200
    client.send("GET /healthz HTTP/1.1\r\n")
    old = service.upgrade()
    assert service.command("status").returncode == 0
    client.send("Host: a\r\n\r\n")
    got = client.read_response()
    assert got.status == 200 and "close" in got.all("Connection")
    client.close()
    assert service.has_ended(old)


def test_explain_does_not_take_the_admin_port_for_a_listener(proxy):
    address = proxy.reserve()
    proxy.configure(more=admin_on(address))
    url = f"http://{format_address(address)}/"
    assert "listener  web" in headrace("explain", "-c", proxy.config, url).stdout


def test_explain_tells_listeners_on_one_port_apart_by_address(proxy):
    other = f"127.0.0.2:{proxy.address[1]}"
    proxy.configure(more=f"[listener inner]\nbind = {other}")
    assert "listener  inner" in headrace("explain", "-c", proxy.config, f"http://{other}/").stdout


def test_the_admin_port_does_not_wait_for_a_body(admin):
    admin.start()
    assert admin.connect().ask("POST /status", "Content-Length: 10").status == 405

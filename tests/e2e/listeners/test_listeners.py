"""Where the proxy listens, how many it lets in, and its workers."""

import os
import re
import resource
import socket
import stat
import struct
import subprocess

import pytest

from harness import PATIENCE, background, eventually, format_address, headrace, needs_ipv6, request

HELLO = "respond = 200 hello"


def sockets(*arguments):
    return subprocess.check_output(["ss", "-Htn", *arguments], text=True).splitlines()


def test_a_listener_may_have_several_addresses(proxy):
    addresses = [proxy.reserve() for _ in range(3)]
    proxy.start(bind="{}, {}\nbind = {}".format(*map(format_address, addresses)), answer=HELLO)
    assert [proxy.connect(address).ask().status for address in addresses] == [200] * 3


@needs_ipv6
def test_an_ipv6_client_is_named_without_brackets(proxy, origin):
    address = proxy.reserve("::1")
    client = proxy.start(bind=format_address(address)).connect(address)
    assert origin.receives(client)["X-Forwarded-For"] == "::1"


@needs_ipv6
@pytest.mark.parametrize("form", [":{}", "{}"])
def test_a_port_alone_is_both_families(proxy, form):
    _, port = proxy.reserve("::")
    proxy.start(bind=form.format(port), answer="respond = 200 {client_ip}")
    for host in "127.0.0.1", "::1":
        assert proxy.connect((host, port)).ask().body.decode() == host


@pytest.mark.parametrize("setting, mode", [("", 0o660), ("socket_mode = 0600", 0o600)])
def test_a_unix_listener_has_its_mode(proxy, origin, folder, setting, mode):
    path = f"{folder}/web.sock"
    proxy.start(bind=format_address(path), listener=setting)
    assert stat.S_IMODE(os.stat(path).st_mode) == mode
    assert origin.exchange(proxy.connect(path))[1].body == b"ok"


def test_a_stale_unix_socket_is_replaced(proxy, folder):
    path = f"{folder}/web.sock"
    socket.create_server(path, family=socket.AF_UNIX).close()
    assert proxy.start(bind=format_address(path), answer=HELLO).connect(path).ask().status == 200


def test_a_live_unix_socket_or_a_file_is_not(proxy, new_origin, folder):
    new_origin(f"{folder}/live")
    (folder / "file").write_text("precious")
    for path in folder / "live", folder / "file":
        before = path.stat().st_ino
        proxy.configure(bind=f"unix:{path}")
        result = headrace("-c", proxy.config)
        assert result.returncode == 1 and str(path) in result.stderr
        assert path.stat().st_ino == before


def test_backlog_reaches_the_kernel(proxy):
    proxy.start(listener="backlog = 77")
    assert [line.split()[2] for line in sockets("-l", "src", format_address(proxy.address))] == ["77"]


@pytest.mark.parametrize("value, timer", [("10m", r"keepalive,(9|10)min"), ("off", r"^(?!.*timer)")])
def test_tcp_keepalive_reaches_the_kernel(proxy, value, timer):
    proxy.start(listener=f"tcp_keepalive = {value}", answer=HELLO).connect().ask()
    connections = "state", "established", "src", format_address(proxy.address)
    assert eventually(lambda: re.search(timer, sockets("-o", *connections)[0]))


@pytest.mark.parametrize("accept, listening", [("acceptor", 1), ("reuseport", 3)])
def test_several_workers_serve_many_clients_at_once(proxy, accept, listening):
    proxy.start(workers=3, listener=f"accept = {accept}", answer="respond = 200 {path}")
    assert len(sockets("-l", "src", format_address(proxy.address))) == listening

    def converse(number):
        client = proxy.connect()
        return all(client.ask(f"GET /{number}/{n}").body == b"/%d/%d" % (number, n) for n in range(20))

    assert all(each.result(PATIENCE) for each in [background(converse, number) for number in range(24)])


def test_the_acceptor_spreads_clients_over_the_workers(proxy):
    proxy.start(workers=3, answer=HELLO)
    clients = [proxy.connect() for _ in range(6)]
    assert all(client.ask().status == 200 for client in clients)
    assert len(set(proxy.workers_of(clients))) == 3


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("workers, pin, pinned", [
    (2, "auto", 2), (1, "auto", 0), (1, "on", 1), (2, "off", 0),
])
def test_pinned_workers_have_a_cpu_each(proxy, workers, pin, pinned):
    allowed = sorted(os.sched_getaffinity(0))[:2]
    proxy.configure(workers=workers, process=f"pin_workers = {pin}", answer=HELLO)
    proxy.launch("-c", proxy.config, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    for _ in range(workers):
        proxy.connect().ask()
    masks = [os.sched_getaffinity(thread) for thread in proxy.entries("task")]
    assert len({min(mask) for mask in masks if len(mask) == 1}) == pinned


def test_no_worker_has_to_wait_for_the_table_of_descriptors_to_grow(proxy):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert proxy.start().status_number("FDSize") >= min(hard, 1 << 16)


def test_the_descriptor_limit_is_raised(proxy):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    proxy.configure()
    proxy.launch("-c", proxy.config,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)))
    assert resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_max_requests_closes_after_the_last(proxy, origin):
    client = proxy.start(listener="max_requests = 3").connect()
    assert [origin.exchange(client)[1]["Connection"] for _ in range(3)] == [None, None, "close"]
    assert client.ends()


def test_at_max_connections_the_oldest_idle_client_makes_room(proxy):
    proxy.start(process="max_connections = 3", answer=HELLO)
    clients = []
    for _ in range(4):
        clients.append(proxy.connect())
        assert clients[-1].ask().status == 200
    assert clients[0].ends()
    assert clients[2].ask().status == 200


@pytest.mark.parametrize("accept", ["acceptor", "reuseport"])
def test_at_max_connections_busy_clients_stay_and_a_new_one_waits(proxy, origin, accept):
    proxy.start(process="max_connections = 2", listener=f"accept = {accept}")
    first, second = proxy.connect(), proxy.connect()
    waiting = [origin.receives(first), origin.receives(second)]
    late = proxy.connect()
    late.send(request("GET /late"))
    assert late.is_quiet(0.3) and not origin.is_dialled()
    waiting[0].answer()
    assert first.read_response().status == 200
    assert origin.next_request().target == "/late"
    assert second.is_quiet()


def test_defer_accept_leaves_a_silent_client_with_the_kernel(proxy):
    def is_deferred():
        client = proxy.connect()
        ends = "sport = :%d and dport = :%d" % (proxy.address[1], client.socket.getsockname()[1])
        deferred = bool(sockets("state", "syn-recv", ends))
        assert client.ask().status == 200
        return deferred

    proxy.start(listener="defer_accept = on", answer=HELLO)
    eventually(is_deferred)
    assert proxy.reload(answer=HELLO) and not is_deferred()


def test_the_last_response_and_the_close_share_a_packet(proxy):
    client = proxy.start(answer=HELLO).connect()
    assert client.ask("GET /", "Connection: close").status == 200 and client.ends()
    tcp_info = client.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
    segments_in, = struct.unpack_from("I", tcp_info, 140)
    assert segments_in <= 3, "more than the SYN's answer, the request's acknowledgement and the response"

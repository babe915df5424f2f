"""The end of a body arrives, whatever else happens on its connection."""

import signal
import socket
import time
from pathlib import Path

import pytest

from harness import background, eventually, request, response


def test_an_urgent_byte_does_not_stall_a_long_upload(proxy, client, origin):
    piece = bytes(10_000)
    client.send(request("POST /", "Content-Length: 1000000"))
    server = origin.next_head().wire
    with proxy.frozen():
        client.send(piece)
        client.socket.send(b"!", socket.MSG_OOB)
        client.send(piece)
    assert server.read(2 * len(piece)) == piece + piece


def test_an_origin_that_says_yes_early_gets_the_end_of_the_upload(proxy, client, origin):
    client.send(request("POST /", "Content-Length: 8"), "head")
    server = origin.next_head().wire
    assert server.read(4) == b"head"
    with proxy.frozen():
        client.send("tail")
        server.send(response(body="ok"))
    assert client.read_response().body == b"ok"
    assert server.read(4) == b"tail"


def test_lingering_lasts_until_a_slow_client_has_its_response(proxy, client, origin):
    body = bytes(400_000)
    server = origin.receives(client).wire
    proxy.signal(signal.SIGTERM)
    proxy.error_log.wait_for("stopping")
    eventually(proxy.refuses)
    sending = background(server.send, response(body=body))
    time.sleep(1.3)  # A client that is slower than the second for which a stop lingers.
    client.send(request())
    assert client.read_response().body == body
    sending.result()


def bytes_in_kernel(wire):
    """How many are on their way to this end: in its peer's send queue, or in its own receive queue."""
    here, there = (":%04X" % end[1] for end in (wire.socket.getsockname(), wire.socket.getpeername()))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    queues = {(row[1][-5:], row[2][-5:]): row[4].split(":") for row in rows}
    return int(queues[there, here][0], 16) + int(queues[here, there][1], 16)


def test_a_tunnel_that_is_cut_with_its_last_bytes_unsent_does_not_end_cleanly(proxy, origin):
    client = proxy.start(process="shutdown_timeout = 200ms").connect()
    server = origin.tunnel(client)
    sent = 0
    while bytes_in_kernel(server) >= sent or (client.is_quiet(0.05) and bytes_in_kernel(server) >= sent):
        client.send(bytes(30_000))
        sent += 30_000
    client.half_close()
    assert proxy.stop() == 0
    assert len(server.read_to_end()) == sent or server.was_reset


def test_a_client_that_is_refused_and_stops_uploading_gets_the_whole_refusal(client, origin):
    client.send(request("POST /", "Content-Length: 100"), "some")
    server = origin.next_head().wire
    server.send(response("413 Too Large", "Content-Length: 7"))
    assert client.read_head().status == 413
    client.half_close()
    client.is_quiet(0.1)
    server.send("too big")
    assert client.read(7) == b"too big"


@pytest.mark.parametrize("extra, leave", [("\r\n", "close"), ("GET /next", "reset")])
def test_bytes_after_a_request_do_not_hide_that_its_client_has_left(client, origin, extra, leave):
    server = origin.receives(client, request() + extra.encode()).wire
    getattr(client, leave)()
    assert server.ends()

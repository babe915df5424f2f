import socket
from contextlib import closing
from pathlib import Path

import pytest

from harness.isolation import is_confined
from harness.ports import BELOW_EPHEMERAL, Port

ONE = [BELOW_EPHEMERAL.start - 1]  # No other test is given it.


def test_the_kernel_gives_a_reserved_port_to_no_client(proxy):
    if not is_confined():
        pytest.skip("the machine's own range of ephemeral ports may be any")
    lowest, highest = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert not any(lowest <= proxy.reserve()[1] <= highest for _ in range(200))


def test_a_port_is_given_only_while_nobody_has_it():
    def is_given():
        try:
            Port(ONE).close()
        except OSError:
            return False
        return True

    with closing(Port(ONE)):
        assert not is_given()
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        with socket.socket(type=kind) as other:
            other.bind(("127.0.0.2", *ONE))
            assert not is_given()
    assert is_given()

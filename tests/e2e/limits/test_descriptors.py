"""Running out of descriptors."""

import resource
from contextlib import contextmanager

from harness import request


@contextmanager
def no_descriptors(proxy):
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, usual)


def test_a_request_that_cannot_dial_is_a_503_and_the_server_is_not_blamed(proxy, origin):
    proxy.start(more="[route own]\npath = /own\nrespond = 200 ok")
    clients = [proxy.connect() for _ in range(5)]
    assert [client.ask("GET /own").status for client in clients] == [200] * 5
    with no_descriptors(proxy):
        assert [client.ask().status for client in clients] == [503] * 5
    assert not origin.is_dialled()
    assert origin.exchange(proxy.connect())[1].status == 200


def test_a_client_that_cannot_be_accepted_waits_and_nothing_spins(proxy, origin):
    proxy.start()
    with no_descriptors(proxy):
        client = proxy.connect()
        client.send(request())
        proxy.error_log.wait_for("cannot accept")
        before = proxy.cpu_seconds()
        assert client.is_quiet(0.5)
        assert proxy.cpu_seconds() - before < 0.15
    origin.next_request().answer()
    assert client.read_response().status == 200

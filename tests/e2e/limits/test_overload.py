"""Among thousands of slow peers, a healthy client is served, nothing spins, and nothing is left behind."""

import resource
import select
import time
from contextlib import contextmanager

import pytest

from harness import background, eventually, request, response

MANY = 2000
PATIENT = "header_timeout = 100s"
UNFINISHED_HEAD = b"GET / HTTP/1.1\r\nHost: example.test\r\nA: "
# The preface, empty SETTINGS, and HEADERS without END_HEADERS.
UNFINISHED_HTTP2_HEAD = (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"
                         + b"\0\0\1\1\0\0\0\0\1\x82")
UNFINISHED_BODY = request("PUT /", "Content-Length: 1000000") + b"a"


@pytest.fixture
def overload(proxy, peers, backends):
    """Within `with overload(**settings)`, a client of another route asks without pause."""
    healthy, = backends("h")

    def ask_on_a_new_connection():
        client = proxy.connect()
        got = client.ask("GET /healthy")
        client.reset()
        assert (got.status, got.body) == (200, b"h")

    def keep_asking(state):
        while state["asking"]:
            ask_on_a_new_connection()
            time.sleep(0.02)

    @contextmanager
    def watch(descriptors=None, **settings):
        proxy.configure(workers=2, server=peers.address, log="access = off",
                        more=f"[route healthy]\npath = /healthy\nupstream = {healthy.address}",
                        **{"listener": PATIENT} | settings)
        proxy.launch("-c", proxy.config, preexec_fn=descriptors and (
            lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))))
        open_before, kib_before = len(proxy.entries("fd")), proxy.memory_kib()
        state = dict(asking=True)
        asker = background(keep_asking, state)
        try:
            yield
            ask_on_a_new_connection()
        finally:
            state["asking"] = False
        asker.result()
        eventually(lambda: is_at_rest(proxy))
        peers.close()
        healthy.close()
        eventually(lambda: len(proxy.entries("fd")) <= open_before)
        # A sanitizer keeps what was freed, and looks for leaks at the exit.
        eventually(lambda: proxy.is_sanitized() or proxy.memory_kib() - kib_before < 2 << 10)
    return watch


def is_at_rest(proxy):
    before = proxy.cpu_seconds()
    time.sleep(0.5)
    return proxy.cpu_seconds() - before < 0.04


def test_slow_heads(overload, peers):
    with overload():
        peers.connect(MANY, UNFINISHED_HEAD + b"a" * 4000)
        for client in peers.clients * 3:
            client.send("a")


def test_slow_heads_that_would_fill_max_memory(overload, peers, proxy):
    with overload(process="max_memory = 8m"):
        peers.connect(MANY, UNFINISHED_HEAD + b"a" * 10_000)
        assert peers.first_to(select.POLLIN).read_response().status == 503
        assert proxy.is_sanitized() or proxy.memory_kib("VmHWM") < 24 << 10


def test_slow_bodies(overload, peers):
    with overload():
        peers.connect(MANY, UNFINISHED_BODY)
        peers.accept(MANY)
        for client in peers.clients * 3:
            client.send("a")


@pytest.mark.parametrize("framing", ["Content-Length: 1000000000", "Connection: close"])
def test_slow_readers(overload, peers, framing):
    answer = response("200 OK", framing) + bytes(150_000)
    with overload():
        peers.connect(MANY, request())
        peers.answer(MANY, answer)
        for client in peers.clients:
            assert client.read_head().status == 200


def test_a_backend_that_hangs(overload, peers):
    with overload(route="response_timeout = 2s", upstream="max_fails = off"):
        peers.connect(MANY, request())
        assert {client.read_response().status for client in peers.clients} == {504}


@pytest.mark.parametrize("sent", [b"", UNFINISHED_HEAD, UNFINISHED_HTTP2_HEAD, request("GET /healthy")],
                         ids=["silent", "slow heads", "slow http2 heads", "idle"])
def test_more_clients_than_descriptors(overload, peers, proxy, sent):
    with overload(descriptors=400):
        peers.connect(500, sent)
        proxy.error_log.wait_for("max_connections")

"""Resident memory follows what is in use, and not the most that ever was."""

from contextlib import ExitStack, closing

import pytest

from harness import eventually, request

CROWD = 300
HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def start(proxy, **parts):
    if proxy.start(**parts).is_sanitized():
        pytest.skip("a sanitizer keeps what was freed")


def check_that_it_returns(proxy, arrive):
    """One stays from before the crowd and one from after, so neither end of a heap is free."""
    arrive()
    before_kib = proxy.memory_kib("RssAnon")
    crowd = [arrive() for _ in range(CROWD)]
    arrive()
    taken_kib = proxy.memory_kib("RssAnon") - before_kib
    assert taken_kib > 8 * CROWD
    for each in crowd:
        each.close()
    eventually(lambda: proxy.memory_kib("RssAnon") - before_kib < taken_kib / 4)


@pytest.mark.parametrize("protocol, opening", [("http/1.1", request()), ("h2", HTTP2_OPENING)],
                         ids=["http1", "http2"])
def test_after_a_crowd_of_tls_clients(proxy, authority, protocol, opening):
    context = authority.trusting(alpn=(protocol,))

    def arrive():
        client = proxy.connect().secure(context)
        client.send(opening)
        client.read(9)
        return client

    start(proxy, workers=2, process="tls_own_records = off", listener=authority.issue("localhost").settings,
          answer="respond = 204")
    check_that_it_returns(proxy, arrive)


def test_an_idle_tls_client_keeps_nothing_of_its_handshake(proxy, authority):
    context = authority.trusting()
    start(proxy, listener=authority.issue("localhost").settings, answer="respond = 204", log="access = off")
    resident_kib = []
    for _ in range(2):
        for _ in range(CROWD):
            client = proxy.connect().secure(context)
            client.send(request())
            client.read_head()
        resident_kib.append(proxy.memory_kib("RssAnon"))
    assert resident_kib[1] - resident_kib[0] < 1.5 * CROWD


def test_after_a_crowd_of_requests_to_a_tls_server(proxy, new_origin, authority):
    origin = new_origin(tls=authority.issue("127.0.0.1").serving())

    def arrive():
        """The client leaves too, since each one that stays keeps a page resident."""
        ends = ExitStack()
        ends.enter_context(closing(proxy.connect())).send(request())
        ends.enter_context(closing(origin.accept().read_head().wire))
        return ends

    start(proxy, workers=2, server=f"https://{origin.address}",
          upstream=f"tls_ca = {authority.path}\nretries = 0")
    check_that_it_returns(proxy, arrive)


def test_idle_workers_keep_no_servers_of_old_configs(proxy, backends):
    """Each worker serves one request, under a config of its own."""
    app, = backends("a")

    def parts(number):
        spares = "".join(f"\nserver = unix:/spare/{number}/{each} backup" for each in range(300))
        return dict(workers=16, server=app.address + spares)

    def ask():
        assert proxy.connect().ask().status == 200

    start(proxy, **parts(0))
    ask()
    one_config_kib = proxy.memory_kib("RssAnon")
    for number in range(1, 16):
        assert proxy.reload(**parts(number))
        ask()
    eventually(lambda: proxy.memory_kib("RssAnon") < 3 * one_config_kib)


def test_a_trickle_of_log_lines_keeps_to_a_few_pages(proxy):
    start(proxy, answer="respond = 204", log="format = " + "{target}" * 8)
    client = proxy.connect()

    def log_56_kib():
        client.ask("GET /" + "a" * 7000)
        proxy.access_log.wait_for()

    log_56_kib()
    before_kib = proxy.memory_kib("RssAnon")
    for _ in range(20):
        log_56_kib()
    assert proxy.memory_kib("RssAnon") - before_kib < 512

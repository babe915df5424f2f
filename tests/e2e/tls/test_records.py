"""What follows a client's TLS 1.3 handshake. It is the same whether Headrace or OpenSSL makes the records."""

import os
import re
import subprocess

import pytest
from harness import PATIENCE, format_address, request, response
from harness.tls_records import ALERT, CLOSE_NOTIFY, DATA, HANDSHAKE, RecordClient, key_update

BOTH_WAYS = pytest.mark.parametrize("own", ["on", "off"])
GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
LAST = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
LONG = "z" * 3000


@pytest.fixture
def start(proxy, authority, folder):
    def start(own="on", listener="", process="", system="", answer=f"respond = 200 {LONG}"):
        (folder / "openssl.cnf").write_text(f"openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
                                            f"[c]\nMinProtocol = TLSv1.2\n{system}\n")
        proxy.configure(process=f"tls_own_records = {own}\n{process}", answer=answer,
                        listener=authority.issue("localhost").settings + listener)
        proxy.launch("-c", proxy.config, env=os.environ | {"OPENSSL_CONF": str(folder / "openssl.cnf")})
    return start


@pytest.fixture
def connect(proxy, authority):
    return lambda: RecordClient(proxy.connect(), authority.trusting())


def s_client(proxy, *options):
    """All that it says of one request, with the headers of the records."""
    command = ["openssl", "s_client", "-ign_eof", "-msg", "-connect", format_address(proxy.address), *options]
    return subprocess.run(command, input=LAST, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          timeout=PATIENCE, check=True).stdout.decode()


def received_lengths(said):
    headers = re.findall(r"<<< .*RecordHeader.*\n +17 03 03 (..) (..)", said)
    return [int(high + low, 16) for high, low in headers]


@BOTH_WAYS
@pytest.mark.parametrize("lifetime, tickets", [("1h", 1), ("off", 0)])
def test_a_whole_conversation_may_come_with_the_finished(start, connect, own, lifetime, tickets):
    start(own, process=f"tls_ticket_lifetime = {lifetime}")
    client = connect()
    client.write(DATA, GET[:9], padding=300)
    client.write(DATA, b"")
    client.write(ALERT, b"\1\x5a")
    client.update(asks=True)
    client.send(LAST[9:])
    assert client.read_response().body.decode().strip() == LONG
    assert client.ends()
    assert [kind for kind, _ in client.seen[:tickets]] == [HANDSHAKE] * tickets
    assert (client.seen[tickets], client.seen[-1]) == ((HANDSHAKE, key_update()), (ALERT, CLOSE_NOTIFY))


@BOTH_WAYS
def test_a_record_may_begin_with_the_finished_and_end_later(start, connect, own):
    start(own)
    client = connect()
    client.write(DATA, GET)
    client.write(DATA, GET)
    client.unsent, rest = client.unsent[:-20], client.unsent[-20:]
    client.flush()
    assert client.read_response().status == 200
    client.raw.send(rest)
    assert client.read_response().status == 200


@BOTH_WAYS
def test_a_forgery_is_answered_with_an_alert_and_never_served(start, connect, own):
    start(own)
    client = connect()
    client.send(GET)
    client.read_response()
    client.sending.sequence = 0
    client.send(GET)
    assert client.ends()
    assert client.seen[-1] == (ALERT, b"\2\x14")


@pytest.mark.parametrize("own, served", [("on", False), ("off", True)])
def test_only_our_own_records_bound_key_updates(start, connect, own, served):
    start(own)
    client = connect()
    for _ in range(33):
        client.update()
    client.send(GET)
    assert client.fill() == served


@BOTH_WAYS
@pytest.mark.parametrize("suite", ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256",
                                   "AES_128_CCM_SHA256"])
def test_openssl_is_served_and_resumes_with_each_suite(proxy, start, folder, own, suite):
    start(own, listener=f"tls_ciphers = TLS_{suite}")
    options = ["-ciphersuites", f"TLS_{suite}", "-record_padding", "512"]
    first = s_client(proxy, *options, "-sess_out", folder / "session")
    second = s_client(proxy, *options, "-sess_in", folder / "session")
    assert f"New, TLSv1.3, Cipher is TLS_{suite}" in first and "Reused, TLSv1.3" in second
    assert all(LONG in said and "close_notify" in said for said in (first, second))


def test_a_clients_limit_on_fragments_is_kept(proxy, start):
    start()
    said = s_client(proxy, "-maxfraglen", "512")
    assert said.count("z") >= len(LONG) and max(received_lengths(said)) == 512 + 17


def test_the_systems_padding_is_kept(proxy, start):
    start(system="RecordPadding = 256")
    said = s_client(proxy)
    assert LONG in said and {length % 256 for length in received_lengths(said)} == {16}


@BOTH_WAYS
def test_what_the_handshake_said_is_known_after_it(proxy, start, authority, own):
    start(own, listener=f"tls_client_ca = {authority.path}",
          answer="respond = 200 {tls_version} {tls_client_subject} {tls_client_cert}")
    visitor = authority.issue("visitor")
    client = proxy.connect().secure(authority.trusting(visitor, alpn=("http/1.1",)))
    for _ in range(2):
        client.send(request())
        assert re.match(rb"TLSv1.3 CN=visitor -----BEGIN%20CERT", client.read_response().body)


@BOTH_WAYS
@pytest.mark.parametrize("level, served", [(2, True), (3, False)])
def test_the_security_level_holds_after_the_servers_finished(proxy, start, authority, own, level, served):
    start(own, listener=f"tls_client_ca = {authority.path}\ntls_ciphers = DEFAULT:@SECLEVEL={level}")
    visitor = authority.issue("visitor", kind="rsa")
    command = ["openssl", "s_client", "-ign_eof", "-tls1_3", "-connect", format_address(proxy.address),
               "-cert", visitor.path, "-key", visitor.key_path]
    said = subprocess.run(command, input=LAST, capture_output=True, timeout=PATIENCE, check=False).stdout
    assert b"Server certificate" in said and (LONG.encode() in said) == served


@BOTH_WAYS
def test_the_protocol_is_known_after_a_second_hello(proxy, start, authority, own):
    """Without ALPN's verdict, this request would be served as HTTP/1."""
    start(own, listener="tls_groups = P-256")
    client = proxy.connect().secure(authority.trusting(alpn=("h2",)))
    client.send(GET)
    assert client.read(4)[3] == 4, "not a SETTINGS frame"


def test_bodies_cross_many_connections_in_turn(proxy, origin, start, authority):
    """Their keys share one context at first, and later each has its own."""
    start(answer="upstream = app")
    context = authority.trusting()
    clients = [proxy.connect().secure(context) for _ in range(3)]
    for client in clients * 4:
        body = os.urandom(100_000)
        seen, got = origin.exchange(client, request("POST /", body=body), response(body=body))
        assert seen.body == got.body == body

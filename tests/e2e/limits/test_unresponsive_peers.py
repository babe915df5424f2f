"""Peers that have stopped listening: a TLS client that only talks, and an HTTP/2 server gone silent."""

import hmac
import ssl
import struct
from contextlib import suppress

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import request

HANDSHAKE, APPLICATION_DATA = 22, 23
EMPTY_HELLO = b"\x01\0\0\0"
ALERT_BYTES = 31


class Tls12Client:
    """Shakes hands and then seals records by itself, as no library would send these."""

    def __init__(self, wire, context, folder):
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE+AES128+AESGCM")
        context.keylog_filename = folder / "secrets"
        incoming, outgoing, heard = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
        tls = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
        while True:
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                break
            if outgoing.pending:
                wire.send(outgoing.read())
            assert wire.fill()
            flight = wire.read(len(wire.unread))
            incoming.write(flight)
            heard += flight
        client_random, secret = map(bytes.fromhex, (folder / "secrets").read_text().split()[-2:])
        link = seed = b"key expansion" + heard[11:43] + client_random
        keys = b""
        for _ in range(2):
            link = hmac.digest(secret, link, "sha256")
            keys += hmac.digest(secret, link + seed, "sha256")
        self.cipher, self.salt, self.sequence = AESGCM(keys[:16]), keys[32:36], 0

    def seal(self, kind, data):
        self.sequence += 1
        number = struct.pack("!Q", self.sequence)
        header = struct.pack("!BHH", kind, 0x303, len(data))
        sealed = number + self.cipher.encrypt(self.salt + number, data, number + header)
        return struct.pack("!BHH", kind, 0x303, len(sealed)) + sealed


def test_refusals_to_renegotiate_do_not_pile_up(proxy, origin, authority, folder):
    wire = proxy.start(listener=authority.issue("localhost").settings).connect()
    client = Tls12Client(wire, authority.trusting(), folder)
    wire.send(client.seal(HANDSHAKE, EMPTY_HELLO) + client.seal(APPLICATION_DATA, request()))
    assert origin.next_request().method == "GET"

    records, hellos = 128, 4096
    with suppress(ConnectionError):
        for _ in range(records):
            wire.send(client.seal(HANDSHAKE, EMPTY_HELLO * hellos))
        while wire.fill():
            assert len(wire.unread) < records * hellos * ALERT_BYTES / 2, "it kept every refusal"


def test_a_connection_that_was_silent_for_a_whole_timeout_is_not_used_again(pairing):
    pair = pairing(1, 2)
    first = pair.exchange(pair.start(route="response_timeout = 1s"))
    first.connection.settle()
    near, far = pair.begin(pair.connect())
    assert far.connection is first.connection and near.read_message().status == 504
    assert pair.exchange(pair.connect()).connection is not first.connection


def test_a_timeout_spares_a_connection_that_shows_life(pairing):
    pair = pairing(1, 2)
    near, far = pair.begin(pair.start(route="response_timeout = 1s"))
    far.connection.settle()
    assert near.read_message().status == 504
    assert pair.exchange(pair.connect()).connection is far.connection

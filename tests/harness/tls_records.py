"""A TLS 1.3 client that leaves the handshake to OpenSSL, and then makes and reads each record itself."""

import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from .messages import as_bytes
from .wire import Cut, Wire

ALERT, HANDSHAKE, DATA = 21, 22, 23
CLOSE_NOTIFY = b"\1\0"


def key_update(asks=False):
    return bytes([24, 0, 0, 1, asks])


class Keys:
    """Of one direction, for TLS_AES_128_GCM_SHA256."""

    def __init__(self, secret):
        self.secret, self.sequence = secret, 0
        self.cipher, self.iv = AESGCM(self.expand(b"key", 16)), self.expand(b"iv", 12)

    def expand(self, label, length):
        info = bytes([0, length, 6 + len(label)]) + b"tls13 " + label + b"\0"
        return HKDFExpand(SHA256(), length, info).derive(self.secret)

    def updated(self):
        return Keys(self.expand(b"traffic upd", 32))

    def nonce(self):
        self.sequence += 1
        return (int.from_bytes(self.iv) ^ self.sequence - 1).to_bytes(12)


class RecordClient(Wire):
    """What it writes waits for `flush`, and so does its Finished. `seen` has each record that it has read."""

    def __init__(self, raw, context):
        super().__init__(raw.socket)
        self.raw, self.seen = raw, []
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        with tempfile.NamedTemporaryFile() as log:
            context.keylog_filename = log.name
            tls = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
            while True:
                with suppress(ssl.SSLWantReadError):
                    tls.do_handshake()
                    break
                raw.send(outgoing.read())
                incoming.write(b"".join(self.read_sealed()))
            secrets = {line.split()[0]: line.split()[-1] for line in Path(log.name).read_text().splitlines()}
        self.unsent = outgoing.read()
        self.sending = Keys(bytes.fromhex(secrets["CLIENT_TRAFFIC_SECRET_0"]))
        self.receiving = Keys(bytes.fromhex(secrets["SERVER_TRAFFIC_SECRET_0"]))

    def write(self, kind, content, padding=0):
        plain = content + bytes([kind]) + bytes(padding)
        header = b"\x17\3\3" + (len(plain) + 16).to_bytes(2)
        self.unsent += header + self.sending.cipher.encrypt(self.sending.nonce(), plain, header)

    def update(self, asks=False):
        self.write(HANDSHAKE, key_update(asks))
        self.sending = self.sending.updated()

    def flush(self):
        self.raw.send(self.unsent)
        self.unsent = b""

    def send(self, *pieces):
        self.write(DATA, b"".join(map(as_bytes, pieces)))
        self.flush()

    def read_sealed(self):
        header = self.raw.read(5)
        return header, self.raw.read(int.from_bytes(header[3:]))

    def fill(self):
        while True:
            try:
                header, body = self.read_sealed()
            except Cut:
                return False
            plain = self.receiving.cipher.decrypt(self.receiving.nonce(), body, header).rstrip(b"\0")
            kind, content = plain[-1], plain[:-1]
            self.seen.append((kind, content))
            if (kind, content) == (HANDSHAKE, key_update()):
                self.receiving = self.receiving.updated()
            elif kind != HANDSHAKE:
                self.unread += content * (kind == DATA)
                return kind == DATA

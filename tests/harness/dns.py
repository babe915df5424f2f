"""Name servers on a port of the test's own, and their records."""

import os
import shutil
import socket
import struct
import subprocess
import threading
import time
from typing import NamedTuple

from .daemon import Output

DNSMASQ = shutil.which("dnsmasq", path=os.environ["PATH"] + ":/usr/sbin") or "dnsmasq"
SERVICE = "_http._tcp.app.test"
A, TXT, AAAA, SRV = 1, 16, 28, 33
FORMERR, SERVFAIL, NXDOMAIN, NOTIMP, REFUSED, NOTAUTH = 1, 2, 3, 4, 5, 9


def a(name, *addresses):
    return "\n".join(f"host-record={name},{address}" for address in addresses)


def srv(target, port, priority=0, weight=1):
    return f"srv-host={SERVICE},{target},{port},{priority},{weight}"


class NameServer:
    """dnsmasq, which knows only the records given and forwards nothing."""

    def __init__(self, proxy):
        self.config = proxy.config.with_name("dnsmasq.conf")
        self.process = None
        self.address = proxy.reserve()

    def serve(self, *records, ttl=3600, zone="#"):
        """Replaces all records. Other names in the zone do not exist, and those outside it are refused."""
        self.stop()
        self.config.write_text("\n".join((f"local=/{zone}/", f"local-ttl={ttl}", *records, "")))
        self.process = subprocess.Popen(
            [DNSMASQ, f"--conf-file={self.config}", "--keep-in-foreground", "--pid-file=", "--log-facility=-",
             "--log-queries", "--no-resolv", "--no-hosts", "--bind-interfaces", "--listen-address=127.0.0.1",
             f"--port={self.address[1]}"],
            stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.log = Output(self.process.stderr)
        self.log.wait_for("started")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


class Question(NamedTuple):
    name: str
    type: int
    edns_bytes: int  # 0 without EDNS
    time: float


def record_data(record):
    """Of an address, of a TXT record's bytes, or of an SRV record's (target, port)."""
    if isinstance(record, bytes):
        return bytes([len(record)]) + record
    if isinstance(record, str):
        return socket.inet_pton(socket.AF_INET6 if ":" in record else socket.AF_INET, record)
    labels = b"".join(bytes([len(label)]) + label.encode() for label in record[0].split(".") if label)
    return struct.pack(">HHH", 0, 1, record[1]) + labels + b"\0"


class ScriptedNameServer:
    """For what dnsmasq will not do. `answer(question)` gives records, a response code, or None: silence."""

    def __init__(self):
        self.answer = lambda question: NXDOMAIN
        self.ttl = 3600
        self.asked = []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.address = self.socket.getsockname()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(4096))[0]:
            if reply := self.reply_to(received[0]):
                self.socket.sendto(reply, received[1])

    def reply_to(self, query):
        at, labels = 12, []
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        edns_bytes = int.from_bytes(query[at + 8:at + 10], "big")
        question = Question(".".join(labels), query[at + 2], edns_bytes, time.monotonic())
        answer = self.answer(question)
        self.asked.append(question)
        if answer is None:
            return None
        code, records = (answer, []) if isinstance(answer, int) else (0, list(map(record_data, answer)))
        head = query[:2] + struct.pack(">5H", 0x8580 | code, 1, len(records), 0, 0) + query[12:at + 5]
        return head + b"".join(struct.pack(">HHHIH", 0xC00C, question.type, 1, self.ttl, len(data)) + data
                               for data in records)

    def close(self):
        self.socket.sendto(b"", self.address)
        self.thread.join()
        self.socket.close()

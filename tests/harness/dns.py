"""A name server on a port of the test's own, and its records."""

import os
import shutil
import socket
import subprocess

from .daemon import Output
from .waiting import eventually

DNSMASQ = shutil.which("dnsmasq", path=os.environ["PATH"] + ":/usr/sbin") or "dnsmasq"
SERVICE = "_http._tcp.app.test"


def a(name, *addresses):
    return "\n".join(f"host-record={name},{address}" for address in addresses)


def srv(target, port, priority=0, weight=1):
    return f"srv-host={SERVICE},{target},{port},{priority},{weight}"


class NameServer:
    """dnsmasq, which knows only the records given and forwards nothing."""

    def __init__(self, proxy):
        self.config = proxy.config.with_name("dnsmasq.conf")
        self.process = None
        self.holder = socket.socket(type=socket.SOCK_DGRAM)
        self.address = eventually(lambda: self.reserve(proxy))

    def reserve(self, proxy):
        """One port for TCP and UDP. The holder is connected to itself, so it takes nobody's queries."""
        address = proxy.reserve()
        try:
            self.holder.bind(address)
        except OSError:
            return None
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.connect(address)
        return address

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

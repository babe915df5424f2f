"""A daemon under callgrind, which counts its instructions however busy the machine is."""

import re
import signal
import socket
import subprocess
from pathlib import Path

from talk import PATIENCE, Client, Origin, head

# Callgrind writes out its count whenever zlib is called, which only the route "mark" does.
CALLGRIND = ["valgrind", "--quiet", "--tool=callgrind", "--vgdb=no", "--dump-before=deflate",
             "--dump-line=no", "--callgrind-out-file=count"]
CONFIG = f"""\
[global]
workers = 1
control_socket = control
[log]
access = access.log
[listener web]
bind = unix:web
header_timeout = off
trusted_proxies = 127.0.0.1, 10.0.0.0/8
[route mark]
host = mark
compress = gzip
respond = 200 {"a" * 1100}
[route app]
host = app
upstream = unix:origin
remove_request_header = Cookie
"""


class Meter:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.folder = folder
        self.origin = Origin(folder / "origin")
        self.clients: list[Client] = []
        (folder / "proxy.ini").write_text(CONFIG)
        self.process = subprocess.Popen([*CALLGRIND, binary, "-c", "proxy.ini"], cwd=folder,
                                        stderr=subprocess.PIPE, text=True)
        self.wait_for(r"\bready\b")
        self.marker = self.connect()

    def wait_for(self, pattern: str) -> None:
        assert self.process.stderr
        lines = []
        for line in self.process.stderr:
            lines.append(line)
            if re.search(pattern, line):
                return
            if "reload failed" in line:
                break
        raise RuntimeError("".join(lines[-10:]))

    def dial(self, name: str) -> socket.socket:
        dialler = socket.socket(socket.AF_UNIX)
        dialler.settimeout(PATIENCE)
        dialler.connect(str(self.folder / name))
        return dialler

    def connect(self) -> Client:
        self.clients.append(Client(self.dial("web")))
        return self.clients[-1]

    def reload(self, more: str) -> None:
        (self.folder / "proxy.ini").write_text(CONFIG + more)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for("reloaded")

    def lap(self) -> int:
        """The instructions of all threads since the last call."""
        self.marker.ask(head("GET /", "Accept-Encoding: gzip", host="mark"))
        count = 0
        for path in self.folder.glob("count.*"):
            count += int(path.read_text().rpartition("\ntotals:")[2])
            path.unlink()
        assert count, "callgrind wrote no count"
        return count

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        for client in self.clients:
            client.socket.close()
        self.origin.close()

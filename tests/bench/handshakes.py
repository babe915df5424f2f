"""handshakes.py PORT CLIENTS FILE: sends the bytes of FILE on one new TLS connection after another.

wrk and h2load would resume sessions. SIGINT ends it, with the same line of JSON as load.lua's.
"""

import json
import signal
import socket
import ssl
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import tls
from rig import LOOPBACK, PATIENCE_SECONDS
from workloads import HOST


def visit(context: ssl.SSLContext, port: int, request: bytes) -> str:
    """Returns "ok", or what went wrong."""
    try:
        with socket.create_connection((LOOPBACK, port), PATIENCE_SECONDS) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with context.wrap_socket(plain, server_hostname=HOST) as connection:
                if connection.session_reused or (connection.cipher() or ())[:2] != (tls.CIPHER, tls.VERSION):
                    return "other terms"
                connection.sendall(request)
                response = b"".join(iter(connection.recv, b""))
    except OSError as error:
        return repr(error)
    return "ok" if response.startswith(b"HTTP/1.1 200 ") and response.endswith(b"x") else "bad response"


def main() -> None:
    port, clients, request = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]).read_bytes()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    stop = Event()

    def keep_visiting() -> Counter[str]:
        return Counter(visit(context, port, request) for _ in iter(stop.is_set, True))

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    with ThreadPoolExecutor(clients) as pool:
        jobs = [pool.submit(keep_visiting) for _ in range(clients)]
        signal.sigwait({signal.SIGINT})
        stop.set()
    outcomes = sum((outcome.result() for outcome in jobs), Counter[str]())
    print(json.dumps({"requests": outcomes.pop("ok", 0), "errors": outcomes}))


if __name__ == "__main__":
    main()

"""PROXY headers, and the settings of a listener that expects them."""

import socket
import struct

PROXY_LISTENER = "proxy_protocol = on\ntrusted_proxies = 127.0.0.1\n"
SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"


def v1(source, destination):
    return f"PROXY TCP4 {source[0]} {destination[0]} {source[1]} {destination[1]}\r\n".encode()


def v2(source=("192.0.2.1", 1234), destination=("192.0.2.2", 443), more=b""):
    addresses = socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    body = addresses + struct.pack("!HH", source[1], destination[1]) + more
    return SIGNATURE + struct.pack("!HH", 0x2111, len(body)) + body

"""A client for HTTP/2 that makes one request as a browser would, and can then stay."""

import socket

from h2.connection import H2Connection  # type: ignore[import]
from h2.events import (ConnectionTerminated, DataReceived, Event, ResponseReceived,  # type: ignore[import]
                       StreamEnded, StreamReset)
from h2.settings import SettingCodes, Settings  # type: ignore[import]

from processes import Void
from workloads import HOST, MIB, Workload

BROWSER_SETTINGS = {SettingCodes.HEADER_TABLE_SIZE: 65536, SettingCodes.ENABLE_PUSH: 0,
                    SettingCodes.INITIAL_WINDOW_SIZE: 6 * MIB, SettingCodes.MAX_HEADER_LIST_SIZE: 262144}
BROWSER_WINDOW_BYTES = 15 * MIB


def request(workload: Workload) -> list[tuple[str, ...]]:
    return [(":method", "GET"), (":authority", HOST), (":scheme", workload.scheme),
            (":path", f"/bytes/{workload.response_bytes}"),
            *(tuple(header.split(": ", 1)) for header in workload.headers)]


def fetch(name: str, workload: Workload, connection: socket.socket) -> None:
    """On a fresh connection. Raises Void unless the origin's answer arrives."""
    session = H2Connection()
    session.local_settings = Settings(initial_values=BROWSER_SETTINGS)
    session.decoder.max_allowed_table_size = BROWSER_SETTINGS[SettingCodes.HEADER_TABLE_SIZE]
    session.initiate_connection()
    session.increment_flow_control_window(BROWSER_WINDOW_BYTES)
    session.send_headers(1, request(workload), end_stream=True)
    events: list[Event] = []
    while not any(isinstance(one, (StreamEnded, StreamReset, ConnectionTerminated)) for one in events):
        connection.sendall(session.data_to_send())
        if not (arrived := connection.recv(65536)):
            break
        events += session.receive_data(arrived)
    connection.sendall(session.data_to_send())
    heads = [one.headers for one in events if isinstance(one, ResponseReceived)]
    body = b"".join(one.data for one in events if isinstance(one, DataReceived))
    if body != b"x" * workload.response_bytes or (b":status", b"200") not in heads[0]:
        raise Void(f"{name} failed a request over HTTP/2: {events}")

"""The frames that gRPC expects. interop/test_grpc.py has real clients and servers."""

from harness import format_address
from harness.http2 import Http2


def test_a_trailers_only_answer_stays_one_frame(pairing):
    pair = pairing(2, 2)
    near = pair.start().open("POST /Echo/One", "Content-Type: application/grpc", "TE: trailers")
    pair.origin.next_stream().begin(200, "Content-Type: application/grpc", "Grpc-Status: 7", end=True)
    got = near.read_message()
    assert near.is_head_only and got["Grpc-Status"] == "7"


def test_the_proxys_error_is_a_trailers_only_answer(proxy):
    proxy.start(server=format_address(proxy.reserve()))
    near = Http2.connect(proxy).open("POST /Echo/One", "Content-Type: application/grpc+proto", "TE: trailers")
    got = near.read_message()
    assert near.is_head_only and got["Content-Type"].startswith("application/grpc")
    assert (got.status, got["Grpc-Status"], got.error) == (200, "14", "connection_refused")

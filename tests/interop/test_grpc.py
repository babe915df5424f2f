"""Real gRPC on both sides of the proxy, in the clear and over TLS. Messages are plain bytes."""

import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import PATIENCE, format_address

OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


class Echo:
    def __init__(self):
        self.remaining = queue.SimpleQueue()
        self.given_up = threading.Event()

    def one(self, message, context):
        metadata = [item for item in context.invocation_metadata() if item.key.startswith("note")]
        context.send_initial_metadata(metadata)
        context.set_trailing_metadata(metadata)
        return message

    def split(self, message, context):
        return iter(message.split())

    def join(self, messages, context):
        return b" ".join(messages)

    def chat(self, messages, context):
        return (message.upper() for message in messages)

    def refuse(self, message, context):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "café: 100% no")

    def falter(self, message, context):
        yield message
        context.abort(grpc.StatusCode.DATA_LOSS, "lost")

    def hold(self, message, context):
        if not context.add_callback(self.given_up.set):
            self.given_up.set()
        self.remaining.put(context.time_remaining())
        if message:
            yield message
        self.given_up.wait(PATIENCE)

    def handler(self):
        return grpc.method_handlers_generic_handler("Echo", {
            "One": grpc.unary_unary_rpc_method_handler(self.one),
            "Split": grpc.unary_stream_rpc_method_handler(self.split),
            "Join": grpc.stream_unary_rpc_method_handler(self.join),
            "Chat": grpc.stream_stream_rpc_method_handler(self.chat),
            "Refuse": grpc.unary_unary_rpc_method_handler(self.refuse),
            "Falter": grpc.unary_stream_rpc_method_handler(self.falter),
            "Hold": grpc.unary_stream_rpc_method_handler(self.hold),
        })


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture(params=["plain", "tls"])
def dial(request, proxy, authority, echo):
    """dial(**settings) starts the proxy before a server for `echo`, and returns a channel to it."""
    server = grpc.server(ThreadPoolExecutor(4), [echo.handler()], options=[("grpc.so_reuseport", 0)])
    target = f"ipv4:{format_address(proxy.address)}"
    if request.param == "tls":
        leaf = authority.issue("127.0.0.1")
        credentials = grpc.ssl_server_credentials([(leaf.key_pem(), leaf.pem)])
        port = server.add_secure_port("127.0.0.1:0", credentials)
        usual = dict(server=f"https://127.0.0.1:{port}", listener=leaf.settings,
                     upstream=f"protocol = http2\ntls_ca = {authority.path}")
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(authority.pem), OPTIONS)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
        usual = dict(server=f"127.0.0.1:{port}", upstream="protocol = http2")
        channel = grpc.insecure_channel(target, OPTIONS)

    def start(**settings):
        proxy.start(**usual | settings)
        return channel

    server.start()
    yield start
    channel.close()
    server.stop(None).wait(PATIENCE)


def failure(call, *arguments, timeout=PATIENCE):
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*arguments, timeout=timeout))
    return caught.value


def test_all_four_kinds_of_call(dial):
    channel = dial()
    data = random.Random(1).randbytes(3_000_000)
    metadata = (("note", "a"), ("note-bin", b"\0\xff"), ("note", "b"))
    reply, call = channel.unary_unary("/Echo/One").with_call(data, PATIENCE, metadata)
    is_intact = reply == data
    assert is_intact and call.trailing_metadata() == metadata == call.initial_metadata()[:3]

    words = [b"%d" % number for number in range(300)]
    assert list(channel.unary_stream("/Echo/Split")(b" ".join(words), PATIENCE)) == words
    assert channel.stream_unary("/Echo/Join")(iter(words), PATIENCE) == b" ".join(words)

    said = queue.SimpleQueue()
    replies = channel.stream_stream("/Echo/Chat")(iter(said.get, None), PATIENCE)
    for word in b"one", b"two", b"three":
        said.put(word)
        assert next(replies) == word.upper()
    said.put(None)
    assert list(replies) == [] and replies.code() == grpc.StatusCode.OK


def test_the_servers_errors_arrive_with_or_without_messages(dial):
    channel = dial()
    error = failure(channel.unary_unary("/Echo/Refuse"), b"")
    assert (error.code(), error.details()) == (grpc.StatusCode.PERMISSION_DENIED, "café: 100% no")
    assert failure(channel.unary_unary("/Echo/Missing"), b"").code() == grpc.StatusCode.UNIMPLEMENTED
    assert failure(channel.unary_stream("/Echo/Falter"), b"a").code() == grpc.StatusCode.DATA_LOSS


def test_a_cancellation_reaches_the_server(dial, echo):
    channel = dial()
    replies = channel.unary_stream("/Echo/Hold")(b"first")
    assert next(replies) == b"first"
    replies.cancel()
    assert echo.given_up.wait(PATIENCE)
    assert channel.unary_unary("/Echo/One")(b"a", PATIENCE) == b"a"


def test_a_deadline_reaches_the_server_and_ends_the_call(dial, echo):
    hold = dial().unary_stream("/Echo/Hold")
    replies = hold(b"first", timeout=1000)
    assert 900 < echo.remaining.get(timeout=PATIENCE) < 1100
    assert failure(hold, b"", timeout=0.2).code() == grpc.StatusCode.DEADLINE_EXCEEDED
    replies.cancel()


def test_a_quiet_stream_lives_by_stream_timeout(dial, echo):
    replies = dial(route="response_timeout = 1h\nstream_timeout = 500ms").unary_stream("/Echo/Hold")(b"first")
    assert echo.given_up.wait(PATIENCE)
    with pytest.raises(grpc.RpcError):
        list(replies)


def test_the_proxys_errors_have_a_status_and_a_reason(dial, proxy):
    channel = dial(server=format_address(proxy.reserve()), route="path = /Echo")
    for method, code, reason in [("/Echo/One", grpc.StatusCode.UNAVAILABLE, "refused the connection"),
                                 ("/Other/One", grpc.StatusCode.UNIMPLEMENTED, "No route")]:
        error = failure(channel.unary_unary(method), b"")
        assert error.code() == code and reason in error.details()


def test_the_proxys_timeout_is_a_deadline_exceeded(dial):
    channel = dial(route="response_timeout = 200ms\nstream_timeout = 200ms")
    error = failure(channel.unary_stream("/Echo/Hold"), b"")
    assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and "Deadline Exceeded" not in error.details()

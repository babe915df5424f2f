"""The files of conf/examples that need gunicorn or gRPC. The rest are in e2e/config/test_examples.py."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest

from harness import PATIENCE, format_address, request
from harness.apps import APPS
from harness.examples import write


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def test_gunicorn_is_spared_static_files_and_slow_uploads(run_example, proxy, new_origin, folder, cleanup):
    style = b"p { color: teal }\n" * 200
    write(folder / "srv/shop/static/site.css", style)
    (folder / "run/shop").mkdir(parents=True)
    descriptor = new_origin(f"{folder}/run/shop/http.sock").listener.fileno()
    app = subprocess.Popen([sys.executable, "-m", "gunicorn", "-b", f"fd://{descriptor}", "flask_app:app"],
                           cwd=APPS, pass_fds=[descriptor])
    cleanup.callback(app.wait, PATIENCE)
    cleanup.callback(app.terminate)
    run_example({":80": format_address(proxy.address)})
    slow, client = proxy.connect(), proxy.connect()
    slow.send(request("POST /login", "Content-Type: application/x-www-form-urlencoded", body="name=you")[:-1])

    got = client.ask("GET /static/site.css", "Accept-Encoding: gzip")
    assert (gzip.decompress(got.body), got["Cache-Control"]) == (style, "max-age=3600")
    assert json.loads(client.ask("GET /hello/me").body) == {"name": "me", "client": "127.0.0.1"}
    slow.send("u")
    assert slow.read_response()["Location"] == "http://example.test/hello/you"


def test_grpc_calls_on_one_connection_are_balanced(run_example, proxy, backends, authority, certify, cleanup):
    def serve(name):
        method = grpc.unary_unary_rpc_method_handler(lambda message, context: name)
        handler = grpc.method_handlers_generic_handler("shop.Orders", {"Get": method})
        server = grpc.server(ThreadPoolExecutor(1), [handler], options=[("grpc.so_reuseport", 0)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        cleanup.callback(lambda: server.stop(None).wait(PATIENCE))
        return f"127.0.0.1:{port}"

    certify("127.0.0.1")
    site, = backends("s")
    run_example({":443": format_address(proxy.address), "127.0.0.1:3000": site.address,
                 "10.0.0.21:50051": serve(b"a"), "10.0.0.22:50051": serve(b"b")})
    with grpc.secure_channel(f"ipv4:{format_address(proxy.address)}",
                             grpc.ssl_channel_credentials(authority.pem),
                             [("grpc.enable_http_proxy", 0)]) as channel:
        get = channel.unary_unary("/shop.Orders/Get")
        assert {get(b"", timeout=PATIENCE) for _ in range(4)} == {b"a", b"b"}
    assert proxy.connect().secure(authority.trusting(), "127.0.0.1").ask().body == b"s"

"""Real applications behind the proxy."""

import hashlib
import json
import random
import subprocess
import sys

import pytest

from harness import CHUNKED, LAST_CHUNK, PATIENCE, chunk, format_address, request
from harness.apps import APPS, ENVIRONMENT


@pytest.mark.parametrize("worker", ["sync", "gthread"])
def test_flask_under_gunicorn_on_a_unix_socket(serve, proxy, new_origin, folder, worker):
    origin = new_origin(f"{folder}/app.sock")
    serve(origin, sys.executable, "-m", "gunicorn", "-k", worker, "-b", "fd://{fd}", "flask_app:app")
    client = proxy.start(server=origin.address).connect()

    assert json.loads(client.ask("GET /hello/caf%C3%A9").body) == {"name": "café", "client": "127.0.0.1"}

    got = client.ask("POST /login", "Content-Type: application/x-www-form-urlencoded", body="name=you")
    assert (got.status, got["Location"]) == (302, "http://example.test/hello/you")
    assert len(got.all("Set-Cookie")) == 2

    data = random.Random(1).randbytes(2_000_000)
    for sent in request("PUT /digest", body=data), request("PUT /digest", CHUNKED) + chunk(data) + LAST_CHUNK:
        client.send(sent)
        assert client.read_response().body.decode() == hashlib.sha256(data).hexdigest()

    assert list(map(int, client.ask("GET /count").body.split())) == list(range(1000))


def test_a_node_application_with_a_websocket(serve, proxy, origin):
    serve(origin, "node", "echo_server.js", "{fd}")
    assert proxy.start().connect().ask().body == b"a page"
    url = f"ws://{format_address(proxy.address)}/"
    output = subprocess.check_output(["node", "echo_client.js", url], cwd=APPS,
                                     env=ENVIRONMENT, text=True, timeout=PATIENCE)
    assert output.split() == ["true", "true", "true", "1000"]


def test_a_slow_upload_does_not_tie_up_gunicorns_one_worker(serve, proxy, origin):
    serve(origin, sys.executable, "-m", "gunicorn", "-k", "sync", "-w1", "-b", "fd://{fd}", "flask_app:app")
    data = random.Random(1).randbytes(1_000_003)
    slow = proxy.start(route="buffer_request = 64m\nbuffer_response = 64m").connect()
    slow.send(request("PUT /digest", CHUNKED), chunk(data))
    assert proxy.connect().ask("GET /hello/you").status == 200
    slow.send(LAST_CHUNK)
    assert slow.read_response().body.decode() == hashlib.sha256(data).hexdigest()

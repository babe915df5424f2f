import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import PATIENCE, Backend, Certificate, Origin, Proxy, Service  # noqa: E402
from harness.apps import APPS, ENVIRONMENT  # noqa: E402
from harness.crowd import Crowd  # noqa: E402
from harness.pairing import Pairing  # noqa: E402


def pytest_make_parametrize_id(val):
    if isinstance(val, (str, bytes)):
        return ascii(val).lstrip("b")[1:-1][:60]


@pytest.fixture
def folder():
    """A scratch folder whose path is short enough for unix sockets."""
    with tempfile.TemporaryDirectory(prefix="headrace-") as path:
        yield Path(path)


@pytest.fixture
def authority(folder):
    """A root certificate. authority.issue("localhost") makes a leaf."""
    return Certificate(folder)


@pytest.fixture
def origins():
    """Every origin in this list is closed before the proxy is stopped."""
    return []


@pytest.fixture
def new_origin(origins):
    def create(*arguments, **options):
        origins.append(Origin(*arguments, **options))
        return origins[-1]
    return create


@pytest.fixture
def origin(new_origin):
    return new_origin()


@pytest.fixture
def proxy(folder, origin, origins):
    """A proxy for `origin`, not yet started. At the end it must exit with 0 and no sanitizer's report."""
    proxy = Proxy(folder, origin.address)
    yield proxy
    for each in origins:
        each.close()
    proxy.close()


@pytest.fixture
def client(proxy):
    """A connection to a proxy with the usual settings."""
    return proxy.start().connect()


@pytest.fixture
def backends(proxy, origins):
    """backends("ab") gives two that are listening, named a and b."""
    def create(names):
        created = [Backend(name, proxy.reserve()).start() for name in names]
        origins.extend(created)
        return created
    return create


@pytest.fixture
def service(proxy):
    """`proxy` with a control socket. Its successors are stopped at the end too."""
    service = Service(proxy)
    yield service
    service.stop()


@pytest.fixture
def pairing(proxy, origins):
    """pairing(2, 1) puts `proxy` between HTTP/2 clients and an HTTP/1 origin."""
    def create(client_version, origin_version):
        pair = Pairing(proxy, client_version, origin_version)
        origins.append(pair.origin)
        return pair
    return create


@pytest.fixture
def serve():
    """Starts an application on an origin's listening socket, so that there is no start to wait for."""
    started = []

    def start(origin, *command):
        descriptor = origin.listener.fileno()
        started.append(subprocess.Popen([word.format(fd=descriptor) for word in command], cwd=APPS,
                                        env=ENVIRONMENT, pass_fds=[descriptor]))

    yield start
    for process in started:
        process.terminate()
        process.wait(PATIENCE)


@pytest.fixture
def crowd(proxy, origins):
    origins.append(Crowd(proxy))
    return origins[-1]


@pytest.fixture
def flat_memory(proxy, monkeypatch):
    """Within `with flat_memory()`, the daemon's peak memory may rise by no more than 16 MiB."""
    # AddressSanitizer would keep hundreds of megabytes that were freed.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1")

    @contextmanager
    def watch():
        before = proxy.memory_kib("VmHWM")
        yield
        assert proxy.memory_kib("VmHWM") - before < 16 << 10
    return watch

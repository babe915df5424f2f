"""The fixtures that every test may ask for. tests/conftest.py loads them."""

import ctypes
import os
import re
import select
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from . import Backend, Certificate, Origin, Proxy, Service
from .acme import Pebble, Sites, Zone
from .acme_fleet import Machine
from .admin import Admin
from .dns import NameServer
from .examples import EXAMPLES, is_test_of, localise, write
from .http2 import Http2
from .isolation import CLONE_NEWNET, is_confined
from .mock_authority import MockAuthority
from .pairing import Pairing
from .slow_peers import SlowPeers
from .store import Fleet, MockStore, Store

RTMGRP_IPV4_IFADDR = 0x10


@pytest.fixture(scope="session", autouse=True)
def steady_network():
    """Tests run side by side on one loopback, and Chromium drops its connections when any address changes."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as changes:
        changes.bind((0, RTMGRP_IPV4_IFADDR))
        yield
        changed = select.select([changes], [], [], 0)[0]
    assert not (changed and is_confined()), "a test that changes addresses must use own_network"


@pytest.fixture
def own_network():
    """Moves this thread to a namespace of its own, and so all that later fixtures and the test start."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outer:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("network namespaces are not allowed here")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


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
def proxy_kind(request, monkeypatch):
    if not request.config.getoption("over_http3"):
        return Proxy
    from .over_http3 import Http3, Http3Proxy  # Only now, since it needs aioquic.
    monkeypatch.setattr(Http2, "connect", Http3.connect)
    return Http3Proxy


@pytest.fixture
def proxy(proxy_kind, folder, origin, origins):
    """A proxy for `origin`, not yet started. At the end it must exit with 0 and no sanitizer's report."""
    proxy = proxy_kind(folder, origin.address)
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
def peers(proxy, origins):
    origins.append(SlowPeers(proxy))
    return origins[-1]


@pytest.fixture
def flat_memory(proxy, monkeypatch):
    """Within `with flat_memory()`, the daemon's peak memory may rise by no more than 16 MiB."""
    # AddressSanitizer would keep hundreds of megabytes that were freed.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1")

    @contextmanager
    def watch():
        before = proxy.memory_kib("VmHWM")
        # ThreadSanitizer shadows each byte with several of its own.
        scale = 4 if proxy.is_sanitized("libtsan") else 1
        yield
        assert proxy.memory_kib("VmHWM") - before < scale * (16 << 10)
    return watch


@pytest.fixture
def admin(proxy):
    return Admin(proxy)


@pytest.fixture
def dns(proxy):
    server = NameServer(proxy)
    yield server
    server.stop()


@pytest.fixture
def run_example(request, proxy, folder):
    """run_example({its address: the test's own}) runs the example that the test is named for."""
    def run(addresses):
        example, = (path for path in EXAMPLES.iterdir() if is_test_of(request.node.name, path))
        proxy.start(localise(example.read_text(), folder, addresses))
        assert not re.search(r"\.ini:\d+", str(proxy.error_log)), "an example earns no warning"
    return run


@pytest.fixture
def certify(folder, authority):
    """certify(*names) leaves a certificate as the deploy hook of docs/tls.md does."""
    def deploy(*names):
        leaf = authority.issue(*names)
        write(folder / f"etc/headrace/tls/{names[0]}.pem", leaf.chain + leaf.key_pem())
    return deploy


@pytest.fixture
def sites(service):
    """`service` with a plain listener and one with `acme = on`. It uses the authorities of the test."""
    return Sites(service)


@pytest.fixture
def zone(folder):
    zone = Zone(folder)
    yield zone
    zone.close()


@pytest.fixture
def new_mock(sites, zone):
    """Each is added to the directories of `sites`. At the end none may have seen a breach of the protocol."""
    created = []

    def create(**options):
        created.append(MockAuthority(sites, zone, **options))
        sites.authorities.append(created[-1].start())
        return created[-1]
    yield create
    for each in created:
        each.stop()
    assert [complaint for each in created for complaint in each.complaints] == []


@pytest.fixture
def mock(new_mock):
    return new_mock()


@pytest.fixture
def machines(fleet, sites):
    """machines(3) gives three of `fleet` that are not yet started, with the authorities of `sites`."""
    return lambda count: [Machine(fleet, sites.authorities) for _ in range(count)]


@pytest.fixture
def pebble(sites, zone):
    """Not yet started, and among the directories of `sites`."""
    pebble = Pebble(sites, zone)
    sites.authorities.append(pebble)
    yield pebble
    pebble.stop()


@pytest.fixture
def idle_store(folder):
    """A store that is not yet started."""
    store = Store(folder)
    yield store
    store.close()


@pytest.fixture
def store(idle_store):
    return idle_store.start()


@pytest.fixture
def mock_store():
    store = MockStore()
    yield store
    store.close()


@pytest.fixture
def fleet(folder, origin, origins, store):
    """fleet.start(3, route=...) gives three daemons for `origin` that share `store`."""
    fleet = Fleet(folder, origin.address, store)
    yield fleet
    for each in origins:
        each.close()
    fleet.close()

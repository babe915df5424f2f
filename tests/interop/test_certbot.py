"""certbot gets and renews a certificate from pebble, an ACME server, through acme_webroot."""

import json
import os
import ssl
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPSConnection

import pytest

from harness import BINARY, PATIENCE, eventually, format_address
from harness.certificates import Certificate

NAME = "www.example.test"


@pytest.fixture
def spawn():
    with ExitStack() as stack:
        def start(*command, **options):
            stack.callback(stack.enter_context(subprocess.Popen(command, **options)).kill)
        yield start


@pytest.fixture
def pebble(proxy, folder, spawn):
    """Its address, and the authority that vouches for that address. It validates at the proxy's port."""
    directory, management, dns, unused = (proxy.reserve() for _ in range(4))
    authority = Certificate(folder)
    own = authority.issue("127.0.0.1")
    (folder / "pebble.json").write_text(json.dumps({"pebble": {
        "listenAddress": format_address(directory), "managementListenAddress": format_address(management),
        "certificate": str(own.path), "privateKey": str(own.key_path),
        "httpPort": proxy.address[1], "tlsPort": unused[1]}}))
    spawn("pebble-challtestsrv", "-dns01", format_address(dns), "-management", format_address(unused),
          "-defaultIPv6", "", "-http01", "", "-https01", "", "-tlsalpn01", "")
    spawn("pebble", "-config", folder / "pebble.json", "-dnsserver", format_address(dns),
          env={**os.environ, "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0",
               "PEBBLE_AUTHZREUSE": "0"})
    eventually(lambda: not any(map(proxy.refuses, (directory, dns, unused))))
    return directory, authority


def certbot(folder, pebble, *arguments):
    directory, authority = pebble
    subprocess.run(["certbot", *arguments, "--non-interactive",
                    "--server", f"https://{format_address(directory)}/dir",
                    "--config", os.devnull, *(f"--{kind}-dir={folder / kind}"
                                              for kind in ("config", "work", "logs"))],
                   env={"PATH": os.defpath, "HOME": folder, "REQUESTS_CA_BUNDLE": authority.path},
                   check=True, timeout=3 * PATIENCE)


def served(address):
    """The certificate that a new client is shown, once it has had an answer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with closing(HTTPSConnection(*address, context=context, timeout=PATIENCE)) as client:
        client.request("GET", "/")
        assert client.getresponse().read() == b"routed"
        return ssl.DER_cert_to_PEM_cert(client.sock.getpeercert(binary_form=True))


def test_a_certificate_is_issued_renewed_and_served(proxy, folder, pebble):
    live, secure = folder / "config/live" / NAME, proxy.reserve()
    (folder / "webroot").mkdir()
    parts = dict(process="control_socket = control", answer="respond = 200 routed",
                 listener=f"acme_webroot = webroot\nredirect_https = {secure[1]}")
    proxy.start(**parts)

    certbot(folder, pebble, "certonly", "--webroot", "-w", folder / "webroot", "-d", NAME, "--agree-tos",
            "--register-unsafely-without-email")
    assert proxy.reload(**parts, more=f"[listener secure]\nbind = {format_address(secure)}\n"
                                      f"tls_cert = {live}/fullchain.pem\ntls_key = {live}/privkey.pem")
    first = served(secure)
    assert first == (live / "cert.pem").read_text()

    certbot(folder, pebble, "renew", "--force-renewal", "--no-random-sleep-on-renew",
            "--deploy-hook", f"{BINARY} reload -c {proxy.config}")
    assert first != served(secure) == (live / "cert.pem").read_text()

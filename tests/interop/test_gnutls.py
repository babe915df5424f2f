"""Headrace's own TLS records, as a library other than OpenSSL sees them."""

import subprocess

import pytest

from harness import PATIENCE


@pytest.mark.parametrize("cipher", ["AES-128-GCM", "AES-256-GCM", "CHACHA20-POLY1305"])
def test_gnutls_updates_its_keys_and_resumes(proxy, authority, cipher):
    proxy.start(listener=authority.issue("127.0.0.1").settings, answer=f"respond = 200 {'z' * 3000}")
    head = "GET / HTTP/1.1\r\nHost: localhost\r\n"
    said = subprocess.run(
        ["gnutls-cli", "--x509cafile", authority.path, "--priority", f"NORMAL:-CIPHER-ALL:+{cipher}",
         "--resume", "--waitresumption", "--inline-commands", "--debug", "4",
         "--port", str(proxy.address[1]), proxy.address[0]],
        input=f"{head}\r\n^rekey^\n{head}Connection: close\r\n\r\n", stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, text=True, timeout=PATIENCE, check=True)
    assert "This is a resumed session" in said.stdout and f"({cipher})" in said.stdout
    assert said.stdout.count("z" * 3000) == 2
    assert "received TLS 1.3 key update (0)" in said.stderr
    assert "Peer has closed the GnuTLS connection" in said.stdout

"""What an operator is told about certificates."""

import os

import pytest
from harness import format_address


@pytest.fixture
def files(authority, folder):
    issuer = authority.issue(authority=True)
    leaf = issuer.issue("localhost")
    for name, content in {
        "good.crt": leaf.chain, "good.key": leaf.key_pem(), "both.pem": leaf.chain + leaf.key_pem(),
        "wrong.key": issuer.issue("other").key_pem(), "locked.key": leaf.key_pem(b"secret"),
        "broken.crt": leaf.pem + authority.issue(authority=True).pem, "cut.crt": leaf.chain[:-100],
        "raw.der": leaf.der,
    }.items():
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("lines, words", [
    ("tls_cert = good.crt\ntls_key = wrong.key", ["no key matches", "good.crt", "wrong.key"]),
    ("tls_cert = good.crt", ["no key matches", "tls_key"]),
    ("tls_cert = good.crt\ntls_key = locked.key", ["locked.key", "encrypted"]),
    ("tls_cert = good.crt\ntls_key = good.crt", ["holds no private key"]),
    ("tls_cert = good.key", ["good.key", "holds no certificate"]),
    ("tls_cert = absent.crt", ["absent.crt", "No such file"]),
    ("tls_cert = .", ["is not a file"]),
    ("tls_cert = broken.crt\ntls_key = good.key", ["broken.crt", "chain"]),
    ("tls_cert = cut.crt\ntls_key = good.key", ["cut.crt", "cut short"]),
    ("tls_cert = raw.der\ntls_key = good.key", ["raw.der", "PEM"]),
    ("tls_cert = live/*/fullchain.pem", ["live/*/fullchain.pem", "matches no file"]),
    ("tls_cert = both.pem\ntls_client_ca = good.key", ["good.key", "no sound certificate"]),
    ("tls_cert = both.pem\ntls_ciphers = ROT13", ["tls_ciphers", "ROT13"]),
    ("tls_cert = both.pem\ntls_ciphers = TLS_ROT13", ["tls_ciphers", "TLS_ROT13"]),
    ("tls_cert = both.pem\ntls_groups = P-1", ["tls_groups", "P-1"]),
    ("tls_cert = both.pem\ntls_client_auth = require", ["without tls_client_ca"]),
    ("tls_client_ca = good.crt", ["without tls_cert"]),
    ("bind = https://127.0.0.1:1", ["add tls_cert"]),
])
def test_check_names_the_fault(proxy, files, lines, words):
    result = proxy.check(listener=lines)
    assert result.returncode == 1 and "proxy.ini:" in result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize("days, warning", [((-1, 3), "expires on"), ((-9, -1), "expired on"),
                                           ((2, 90), "not valid before"), ((-1, 90), None)])
def test_check_warns_of_dates(proxy, authority, days, warning):
    result = proxy.check(listener=authority.issue("localhost", days=days).settings)
    assert result.returncode == 0
    assert warning in result.stderr if warning else "certificate" not in result.stderr


@pytest.mark.parametrize("identifiers", [True, False])
def test_an_issuer_is_known_by_its_key_and_not_its_name(proxy, authority, identifiers):
    real, namesake = (authority.issue(authority=True, subject="CN=issuer") for _ in range(2))
    leaf = real.issue("localhost", identifiers=identifiers)
    assert proxy.check(listener=leaf.settings).returncode == 0
    leaf.path.write_bytes(leaf.pem + namesake.pem)
    assert "is broken" in proxy.check(listener=leaf.settings).stderr


def test_the_earliest_expiry_of_a_chain_is_a_metric(proxy, authority):
    issuer, admin = authority.issue(authority=True, days=(-1, 30)), proxy.reserve()
    leaf = issuer.issue("localhost")
    proxy.start(listener=leaf.settings * 2, more=f"[admin]\nbind = {format_address(admin)}")
    lines = proxy.connect(admin).ask("GET /metrics").body.decode().splitlines()
    assert [line for line in lines if line.startswith("headrace_certificate")] == [
        f'headrace_certificate_expiry_time_seconds{{listener="web",file="{leaf.path}"}} {issuer.expiry}']


def test_a_bad_renewal_leaves_the_old_certificate(proxy, authority):
    leaf = authority.issue("localhost")
    proxy.start(listener=leaf.settings)
    authority.issue("localhost").path.replace(leaf.path)
    assert not proxy.hang_up()
    assert proxy.connect().secure(authority.trusting()).socket.getpeercert(True) == leaf.der


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_start_warns_of_a_key_that_a_reload_could_not_read(proxy, authority, folder):
    leaf = authority.issue("localhost")
    folder.chmod(0o755)
    hidden = leaf.key_path.rename(folder / "a.secret")
    hidden.chmod(0o600)
    proxy.start(process="user = nobody", listener=f"tls_cert = {leaf.path}\ntls_key = *.secret")
    assert f'a reload could not read "{hidden}"' in str(proxy.error_log)

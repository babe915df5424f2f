"""Answering challenges, without harm to the traffic around them, and the DNS hook."""

import os
import ssl
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Cut, eventually, request
from harness.acme import NAME, names_of, site
from harness.mock_authority import Gate, validator_context

CHALLENGES = "/.well-known/acme-challenge/"
RECORD = f"_acme-challenge.{NAME}"


def held_challenge(sites, mock, *arguments, **parts):
    """Starts the daemon, and returns the gate once the proof is in place."""
    gate = mock.script("challenge", Gate())
    sites.start(*arguments, **parts)
    gate.wait()
    return gate


def kinds(mock):
    return [f"{kind} {status}" for _, kind, status in mock.validations]


@pytest.mark.parametrize("plain, more", [
    ("redirect_https = 443", ""), ("", "allow = 192.0.2.1"), ("acme_webroot = .", ""),
], ids=["redirect", "access", "webroot"])
def test_our_own_token_comes_before_all_else(sites, mock, plain, more):
    sites.start(site(NAME, more=more), plain=plain).obtained()
    assert kinds(mock) == ["http-01 valid"]


def test_other_tokens_go_on_to_acme_webroot(sites, mock, folder):
    (tokens := folder / f"webroot{CHALLENGES}").mkdir(parents=True)
    (tokens / "foreign").write_text("certbot's")
    gate = held_challenge(sites, mock, plain="acme_webroot = webroot\nredirect_https = 443")
    assert sites.proxy.connect().ask(f"GET {CHALLENGES}foreign", host=NAME).body == b"certbot's"
    gate.open()
    sites.obtained()


def test_other_tokens_and_spent_ones_go_on_to_the_routes(sites, mock):
    gate = held_challenge(sites, mock)
    token, client = mock.authorizations[0].tokens["http-01"], sites.proxy.connect()
    assert client.ask(f"GET {CHALLENGES}{token}", host=NAME).body.startswith(f"{token}.".encode())
    for other in "foreign", "", token[:-1], token + "a", token + ".", token + "/":
        assert client.ask(f"GET {CHALLENGES}{other}", host=NAME).body == b"ok"
    gate.open()
    sites.obtained()
    assert client.ask(f"GET {CHALLENGES}{token}", host=NAME).body == b"ok"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
@pytest.mark.parametrize("wants_clients", [False, True], ids=["open", "client_ca"])
def test_a_validator_gets_no_http_and_no_session(sites, mock, authority, version, wants_clients):
    gate = held_challenge(sites, mock, plain=None, secure=f"tls_client_ca = {authority.path}" * wants_clients)
    context = validator_context()
    context.maximum_version = version
    wire = sites.proxy.connect(sites.secure).secure(context, NAME)
    assert wire.socket.selected_alpn_protocol() == "acme-tls/1"
    with suppress(ssl.SSLError, ConnectionError):
        wire.send(request(host=NAME))
        assert wire.ends()
    assert not wire.unread and not wire.socket.session.has_ticket
    gate.open()
    sites.obtained()

    context.set_alpn_protocols(["http/1.1"])
    own = authority.issue("ann")
    context.load_cert_chain(own.path, own.key_path)
    again = sites.proxy.connect(sites.secure).secure(context, NAME, wire.socket.session)
    assert again.ask(host=NAME).status == 200 and not again.socket.session_reused


def test_acme_tls_is_refused_without_a_challenge_for_that_name(sites, mock):
    def is_refused(name):
        with pytest.raises((ssl.SSLError, ConnectionError, Cut)):
            sites.proxy.connect(sites.secure).secure(validator_context(), name)

    gate = held_challenge(sites, mock, plain=None)
    is_refused("b.test")
    is_refused(None)
    gate.open()
    sites.obtained()
    is_refused(NAME)


def test_other_clients_keep_the_real_certificate_during_a_challenge(sites, new_mock):
    mock = new_mock(age_s=80 * 86400)
    gate = mock.script("challenge", None, Gate())
    first = sites.start(plain=None).served()
    gate.wait()
    assert sites.served() == first
    gate.open()


def test_the_kinds_are_tried_in_order_and_the_one_that_worked_comes_first(sites, mock, zone):
    zone.before_each_call("exit 0")
    mock.http = sites.proxy.reserve()
    sites.start(acme=zone.setting).obtained()
    assert kinds(mock) == ["dns-01 invalid", "http-01 invalid", "tls-alpn-01 valid"]
    assert sites.restart().renew() and kinds(mock)[3:] == ["tls-alpn-01 valid"]


def test_tls_alpn_is_answered_on_a_listener_that_passes_other_names_through(sites, mock, origin):
    rest = f"[route rest]\ntls_passthrough = on\nupstream = {origin.address}\n"
    sites.start(site(NAME) + rest, plain=None).obtained()
    assert kinds(mock) == ["tls-alpn-01 valid"] and not origin.is_dialled()


def test_an_authority_with_no_kind_that_we_can_answer_is_explained(sites, new_mock):
    mock = new_mock(kinds=["dns-01"])
    assert "dns_hook" in sites.start().failed()
    assert sites.facts()["cause"] == "challenge" and mock.count("challenge") == 0


def test_the_hook_sets_and_clears_one_record(sites, mock, zone):
    sites.start(site(f"*.{NAME}"), acme=zone.setting)
    assert names_of(sites.served(f"www.{NAME}")) == [f"*.{NAME}"]
    value = zone.calls()[0][2]
    assert zone.calls() == [("set", RECORD, value), ("clear", RECORD, value)] and zone.records() == []
    assert sites.refuses(NAME) and sites.refuses(f"deep.www.{NAME}")


def test_the_hook_gets_the_environment_and_no_descriptor(sites, mock, zone):
    zone.before_each_call('echo "$DNS_TOKEN" > token; ls -l /proc/$$/fd/ > descriptors')
    sites.configure(acme=zone.setting)
    sites.launch(env=os.environ | {"DNS_TOKEN": "secret"}).obtained()
    descriptors = (zone.folder / "descriptors").read_text()
    assert (zone.folder / "token").read_text() == "secret\n"
    assert "/dev/null" in descriptors and "socket:" not in descriptors and "/state/" not in descriptors


@pytest.mark.parametrize("script, words", [
    ("echo no such zone >&2; exit 3", 'exited with 3 after writing "no such zone"'),
    ("kill -KILL $$", "died of signal 9"),
    ("seq 100000; printf 'the \\033[2Jend\\n'; exit 1", 'the  [2Jend"'),
], ids=["status", "signal", "flood"])
def test_a_hook_that_fails_is_quoted_and_costs_no_validation(sites, mock, zone, script, words):
    zone.before_each_call(script)
    line = sites.start(site(f"*.{NAME}"), acme=zone.setting).failed(f"*.{NAME}")
    facts = sites.facts(f"*.{NAME}")
    assert words in line and str(zone.hook) in line and mock.count("challenge") == 0
    assert (facts["cause"], facts["challenge"]) == ("dns_hook", "dns-01")
    assert all(each.isprintable() for each in sites.log.lines)


def test_a_hook_that_cannot_be_run_is_explained(sites, mock, zone):
    zone.hook.chmod(0o644)
    line = sites.start(site(f"*.{NAME}"), acme=zone.setting).failed(f"*.{NAME}")
    assert "could not be started: Permission denied" in line


def test_after_a_hook_that_fails_the_same_order_goes_on_with_http(sites, mock, zone):
    zone.before_each_call("exit 1")
    sites.start(acme=zone.setting).obtained()
    assert kinds(mock) == ["http-01 valid"] and len(mock.orders) == 1


def test_a_record_that_cannot_be_cleared_costs_only_a_warning(sites, mock, zone):
    zone.before_each_call('[ "$1" = set ] || exit 1')
    sites.start(acme=zone.setting).log.wait_for(f"remove the TXT record of {RECORD}")
    sites.obtained()


def test_a_stop_ends_a_hook_that_hangs_and_the_next_start_tidies_up(sites, mock, zone):
    zone.before_each_call(': > "records/$2 $3"; echo $$ > pid.new; mv pid.new pid; exec sleep 600')
    sites.start(acme=zone.setting)
    eventually((zone.folder / "pid").exists)
    sites.stop()
    assert not Path("/proc", (zone.folder / "pid").read_text().strip()).exists()
    zone.before_each_call("")
    sites.launch().obtained()
    assert kinds(mock) == ["dns-01 valid"] and len(mock.orders) == 1 and zone.records() == []

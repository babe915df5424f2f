"""Accounts, orders and the choice among authorities."""

import json
import os
import ssl

import pytest

from harness import background, eventually, headrace
from harness.acme import NAME, expiry_of, names_of, site
from harness.jose import encode
from harness.mock_authority import DAY, Gate, changed, problem

EAB_KEY = bytes(range(224, 256))


def test_a_site_gets_a_certificate_and_says_so(sites, mock):
    sites.start(acme="email = ann@a.test")
    sites.log.wait_for(f"acme {mock.url}: made an account, which accepts the terms at {mock.terms}")
    assert f"obtained from {mock.url}, valid until " in sites.obtained()
    assert [sites.served()] == mock.issued and mock.issued[0].public_key().curve.name == "secp256r1"
    assert [account.contact for account in mock.accounts] == [["mailto:ann@a.test"]]
    facts = sites.facts()
    assert (facts["source"], facts["state"], facts["authority"]) == ("acme", "valid", mock.url)
    assert facts["expires"] == expiry_of(mock.issued[0])


def test_the_first_handshake_waits_for_the_order(sites, mock):
    gate = mock.script("finalize", Gate())
    sites.start()
    gate.wait()
    waiting = background(sites.served)
    assert sites.listing()[NAME]["state"] == "pending" and not waiting.done()
    gate.open()
    assert [waiting.result()] == mock.issued


def test_a_handshake_of_quic_waits_for_the_order_too(sites, mock):
    from harness.http3 import Http3  # Here, since it skips its importer in a build without HTTP/3.
    gate = mock.script("finalize", Gate())
    sites.start(secure="http3 = on")
    gate.wait()
    leaving, client = [Http3.attempt(sites.proxy, sites.secure, name=NAME) for _ in range(2)]
    assert all(each.wait_for(lambda: each.received) for each in (leaving, client)) and not client.handshake
    leaving.leave()
    gate.open()
    assert client.wait_for(lambda: client.handshake) and client.ask(host=NAME).status == 200


def test_a_handshake_waits_no_longer_than_header_timeout(sites, mock):
    gate = mock.script("finalize", Gate())
    sites.start(secure="header_timeout = 200ms")
    assert sites.refuses() and not mock.issued
    gate.open()
    sites.obtained()


def test_many_names_share_one_account_and_each_has_its_own_key(sites, mock):
    names = [f"n{number}.test" for number in range(12)]
    sites.start(site(*names))
    leaves = [sites.served(name) for name in names]
    assert [names_of(leaf) for leaf in leaves] == [[name] for name in names]
    assert len({leaf.public_key().public_numbers() for leaf in leaves}) == len(mock.orders) == 12
    assert mock.count("account") == 1


def test_only_four_orders_run_while_nobody_waits(sites, mock):
    gates = [mock.script("order", Gate()) for _ in range(5)]
    sites.start(site(*(f"n{number}.test" for number in range(9))))
    for gate in gates[:4]:
        gate.wait()
    assert len(sites.listing()) == 9 and mock.count("order") == 4
    urgent = background(sites.served, "n8.test")
    gates[4].wait()
    gates[4].open()
    assert names_of(urgent.result()) == ["n8.test"]
    for gate in gates:
        gate.open()
    eventually(lambda: len(mock.issued) == 9)


def test_aliases_and_redirected_hosts_get_certificates_too(sites, mock):
    sites.start(site(NAME, more="aliases = B.test\nredirect_from = c.test"))
    assert names_of(sites.served("B.TEST")) == ["b.test"]
    redirected = sites.proxy.connect(sites.secure).secure(sites.trusting(), "c.test")
    assert redirected.ask(host="c.test").status == 308


def test_an_unknown_name_is_refused_and_orders_nothing(sites, mock):
    sites.start().served()
    assert sites.refuses("b.test") and len(mock.orders) == 1


def test_a_client_without_a_name_gets_the_first(sites, mock):
    sites.start(site("b.test", NAME)).served()
    context = mock.root.trusting()
    context.check_hostname = False
    wire = sites.proxy.connect(sites.secure).secure(context, None)
    assert wire.socket.getpeercert()["subjectAltName"] == (("DNS", "b.test"),)


def test_a_name_that_tls_cert_covers_is_not_ordered(sites, mock, authority):
    own = authority.issue("*.own.test")
    sites.more_roots.append(authority.pem.decode())
    sites.start(site("www.own.test", NAME), secure=own.settings)
    assert [sites.served()] == mock.issued and names_of(sites.served("www.own.test")) == ["*.own.test"]
    assert len(mock.orders) == 1 and sites.listing()["*.own.test"]["source"] == "file"


def test_tls_cert_is_not_offered_beside_an_ordered_certificate(sites, mock, authority):
    sites.start(secure=authority.issue("other.test", kind="rsa").settings)
    assert [sites.served()] == mock.issued
    only_rsa = authority.trusting()
    only_rsa.check_hostname, only_rsa.maximum_version = False, ssl.TLSVersion.TLSv1_2
    only_rsa.set_ciphers("aRSA")
    with pytest.raises(ssl.SSLError, match="(?i)handshake.failure"):
        sites.served(context=only_rsa)


def test_after_a_failure_tls_cert_stands_in(sites, mock, authority):
    mock.always("order", problem("rejectedIdentifier"))
    own = authority.issue("other.test")
    sites.start(secure=own.settings).failed()
    context = authority.trusting()
    context.check_hostname = False
    assert names_of(sites.served(context=context)) == ["other.test"]


@pytest.mark.parametrize("command", [["check"], ["explain", f"https://{NAME}/"]], ids=lambda words: words[0])
def test_a_look_at_the_config_contacts_nobody_and_writes_nothing(sites, mock, zone, folder, command):
    sites.configure(site(NAME, "*.b.test", "c.localhost"), acme=zone.setting, process="state_folder = state")
    before = sorted(folder.rglob("*"))
    result = headrace(*command, "-c", sites.proxy.config)
    assert result.returncode == 0, result.stderr
    assert sorted(folder.rglob("*")) == before and mock.wires == zone.calls() == []


def test_the_environment_names_the_default_authority(sites, mock):
    sites.authorities.clear()
    sites.configure()
    sites.launch(env=os.environ | {"HEADRACE_ACME_DIRECTORY": mock.url})
    assert [sites.served(context=mock.root.trusting())] == mock.issued


def test_the_system_s_roots_vouch_for_an_authority(sites, new_mock):
    mock = new_mock(tls=True)
    mock.url_ca = None
    sites.configure()
    sites.launch(env=os.environ | {"SSL_CERT_FILE": str(mock.root.path)})
    assert [sites.served()] == mock.issued


def test_a_bad_nonce_is_followed_by_the_one_that_came_with_it(sites, mock):
    for step in "account", "order", "authorization", "challenge", "finalize", "certificate":
        mock.script(step, *[problem("badNonce")] * 3)
    sites.start().obtained()
    assert mock.count("nonce") == len(mock.orders) == 1


def test_an_order_that_takes_its_time_is_polled(sites, mock):
    slow = changed(status="processing", certificate=None)
    mock.script("authorization", None, changed(status="pending"))
    mock.script("finalize", slow)
    mock.script("poll", None, slow)
    sites.start().obtained()
    assert (mock.count("challenge"), mock.count("finalize"), mock.count("poll")) == (1, 1, 3)


def test_a_day_s_retry_after_on_an_order_under_way_is_not_waited_for(sites, mock):
    later = {"Retry-After": DAY}
    mock.script("challenge", changed(later))
    mock.script("authorization", None, changed(later, status="pending"))
    mock.script("finalize", changed(later, status="processing", certificate=None))
    sites.start().obtained()
    assert len(mock.orders) == 1


def test_an_authorization_that_is_valid_needs_no_challenge(sites, new_mock):
    mock = new_mock(reuses_authorizations=True)
    first = sites.start().served()
    assert sites.renew()
    assert sites.served().public_key().public_numbers() != first.public_key().public_numbers()
    assert (len(mock.issued), mock.count("challenge")) == (2, 1)


def test_an_account_that_the_authority_forgot_is_made_again(sites, mock):
    sites.start().served()
    mock.accounts.clear()
    assert sites.renew() and len(mock.accounts) == 1


def test_a_new_email_reaches_the_same_account(sites, mock):
    sites.start(acme="email = ann@a.test").served()
    sites.reload(acme="email = bob@a.test")
    assert sites.renew() and [account.contact for account in mock.accounts] == [["mailto:bob@a.test"]]


def test_only_the_authority_that_requires_a_binding_gets_it(sites, new_mock):
    first, second = new_mock(), new_mock(eab={"ann": EAB_KEY})
    first.always("order", problem("rejectedIdentifier"))
    sites.start(acme=f"eab_id = ann\neab_key = {encode(EAB_KEY)}")
    assert [sites.served()] == second.issued and len(first.accounts) == 1


@pytest.mark.parametrize("lines", ["", f"eab_id = ann\neab_key = {encode(bytes(32))}"], ids=["none", "wrong"])
def test_a_missing_or_wrong_binding_is_explained(sites, new_mock, lines):
    new_mock(eab={"ann": EAB_KEY})
    assert "eab_id and eab_key" in sites.start(acme=lines).failed()
    assert sites.facts()["cause"] == "account"


def test_a_profile_is_ordered(sites, new_mock):
    mock = new_mock(profiles={"classic": 90 * DAY, "shortlived": 6 * DAY})
    sites.start(acme="profile = shortlived").served()
    assert [order.profile for order in mock.orders] == ["shortlived"]


def test_an_authority_without_profiles_is_not_told_of_one(sites, mock):
    sites.start(acme="profile = shortlived").log.wait_for("it has no profiles")
    assert [sites.served()] == mock.issued


def test_an_unknown_profile_is_explained(sites, new_mock):
    new_mock(profiles={"classic": DAY})
    assert "correct profile" in sites.start(acme="profile = other").failed()


def test_the_second_authority_is_left_alone_while_the_first_works(sites, new_mock):
    first, second = new_mock(), new_mock()
    assert [sites.start().served()] == first.issued and second.wires == []


@pytest.mark.parametrize("step, answer", [
    ("directory", b""), ("account", problem("serverInternal", status=500)),
    ("order", problem("rateLimited", status=429)), ("finalize", problem("caa", status=403)),
], ids=["down", "error", "limit", "refusal"])
def test_the_next_authority_takes_over_with_an_account_of_its_own(sites, new_mock, step, answer):
    first, second, third = new_mock(), new_mock(), new_mock()
    first.always(step, answer)
    sites.start(site(NAME, "b.test"))
    assert {sites.served(), sites.served("b.test")} == set(second.issued) and third.wires == []
    assert sites.facts()["authority"] == second.url
    first.always(step, None)
    assert sites.renew() and [sites.served()] == first.issued
    assert len(first.accounts) == len(second.accounts) == 1
    assert first.accounts[0].jwk != second.accounts[0].jwk
    records = [json.loads(path.read_text()) for path in sites.state.glob("accounts/*/account.json")]
    assert {record["directory"] for record in records} == {first.url, second.url}


def test_a_certificate_of_an_authority_that_was_dropped_serves_until_it_is_replaced(sites, new_mock):
    first, second = new_mock(), new_mock()
    old = sites.start().served()
    gate = second.script("finalize", Gate())
    sites.more_roots.append(sites.authorities.pop(0).root_pem)
    sites.reload()
    gate.wait()
    assert [sites.served()] == [old] == first.issued
    gate.open()
    sites.log.wait_for(f"obtained from {second.url}")
    assert [sites.served()] == second.issued


def test_a_reload_adds_and_drops_names_and_keeps_their_files(sites, mock):
    first = sites.start().served()
    sites.reload(site("b.test"))
    assert sites.served("b.test") and sites.refuses() and list(sites.listing()) == ["b.test"]
    sites.reload(site(NAME))
    assert sites.served() == first and len(mock.orders) == 2

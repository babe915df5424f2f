"""The calendar jumps. Dates and tokens' lifetimes follow it, and nothing that is a duration does."""

import json
import time
from email.utils import parsedate_to_datetime

import pytest

from harness import eventually, format_address, request, response, takes_at_least
from harness.jose import JWT, bearer, key_set, new_key

DAY = 86400
pytestmark = pytest.mark.parametrize("shift", [30 * DAY, -30 * DAY], ids=["forward", "back"])


def jump(rig, shift):
    """Returns once the daemon shows the new date."""
    def is_shown():
        date = rig.connect().ask("GET /", "Bad Name: 1")["Date"]
        return abs(parsedate_to_datetime(date).timestamp() - time.time() - shift) < 3600

    rig.plan.calendar_shift_s = shift
    eventually(is_shown)


def held_request(rig):
    """A client whose request the origin has read, and will leave to the test."""
    held = []
    rig.origin.pages["/held"] = lambda seen: held.append(seen) or b""
    client = rig.connect()
    client.send(request("GET /held"))
    return client, eventually(lambda: held)[0]


def test_no_timeout_comes_early_and_durations_stay_true(rig, shift):
    rig.configure(log="format = {path} {duration_ms}", route="deadline = 1h")
    rig.start()
    idle = rig.ask().wire
    client, seen = held_request(rig)
    jump(rig, shift)
    seen.answer()
    assert client.read_response().status == 200
    rig.ask(over=idle)
    assert 0 <= float(rig.proxy.access_log.wait_for("^/held").split()[1]) < 3600_000
    assert json.loads(rig.command("status", "json")[1])["uptime_seconds"] < 3600
    rig.stop()


def test_no_timeout_comes_late(rig, shift):
    rig.configure(route="response_timeout = 500ms")
    rig.start()
    with takes_at_least(0.45):
        client, _ = held_request(rig)
        jump(rig, shift)
        assert client.read_response().status == 504
    rig.stop()


def test_a_rate_limit_neither_refills_nor_lengthens(rig, shift):
    rig.configure(route="rate_limit = 1/h")
    rig.start()
    rig.ask()
    jump(rig, shift)
    assert 0 < int(rig.is_refused("GET /", 429)["Retry-After"]) <= 3600
    rig.stop()


def test_a_remembered_token_is_judged_by_the_new_date(rig, shift):
    key = new_key()
    (rig.folder / "keys").write_text(key_set(key))
    rig.configure(route=JWT + "jwt_keys = keys")
    rig.start()
    token = bearer(key, nbf=time.time() - DAY, exp=time.time() + DAY)
    rig.ask("GET /", token)
    jump(rig, shift)
    rig.is_refused("GET /", 401, token)
    jump(rig, 0)
    rig.ask("GET /", token)
    rig.stop()


def test_health_checks_and_counts_of_repeated_messages_go_on(rig, shift):
    checks = []
    rig.origin.pages["/health"] = lambda seen: checks.append(seen) or response(body="")
    rig.configure(upstream="health_check = /health\nhealth_interval = 20ms",
                  more=f"[route down]\npath = /down\nupstream = {format_address(rig.proxy.reserve())}")
    rig.start()
    jump(rig, shift)
    for _ in range(2):
        rig.ask("GET /down", status=502)
    checks.clear()
    eventually(lambda: len(checks) > 2)
    rig.proxy.error_log.wait_for("repeated")
    rig.stop()


def test_tls_clients_are_still_served(rig, shift):
    rig.configure(listener=rig.authority.issue("localhost").settings)
    rig.start()
    context = rig.authority.trusting()
    before = rig.ask(over=rig.connect().secure(context)).wire
    rig.plan.calendar_shift_s = shift
    rig.ask(over=before)
    rig.ask(over=rig.connect().secure(context, session=before.socket.session))
    rig.stop()

"""rate_limit. Rates are by the hour, so that no token comes back during a test."""

import pytest

from harness import request
from harness.waiting import eventually

OK = "respond = 200"


def statuses(client, count, line="GET /", *fields):
    return [client.ask(line, *fields).status for _ in range(count)]


def test_a_client_past_its_burst_is_told_when_to_return(proxy):
    client = proxy.start(answer=OK, route="rate_limit = 1/h burst=2").connect()
    answers = [client.ask() for _ in range(3)]
    assert [(got.status, len(got.all("Retry-After"))) for got in answers] == [(200, 0), (200, 0), (429, 1)]
    assert 3000 < int(answers[2]["Retry-After"]) <= 3600


def test_tokens_come_back(proxy):
    client = proxy.start(answer=OK, route="rate_limit = 5/s burst=1").connect()
    eventually(lambda: statuses(client, 2) == [200, 429])
    eventually(lambda: client.ask().status == 200)


def test_the_count_is_exact_across_workers(proxy):
    proxy.start(workers=4, answer=OK, route="rate_limit = 1/h burst=50")
    clients = [proxy.connect() for _ in range(8)]
    for client in clients:
        client.send(request() * 10)
    got = [client.read_response().status for client in clients for _ in range(10)]
    assert (got.count(200), got.count(429)) == (50, 30)


def test_routes_share_a_line_that_they_inherit_and_no_other(proxy):
    client = proxy.start(answer=OK, more=f"""
        [route_defaults]
        rate_limit = 2/h
        [route heir]
        path = /heir
        {OK}
        [route own]
        path = /own
        rate_limit = 2/h
        {OK}
        [route free]
        path = /free
        rate_limit = off
        {OK}""").connect()
    assert statuses(client, 1) + statuses(client, 2, "GET /heir") == [200, 200, 429]
    assert statuses(client, 3, "GET /own") == [200, 200, 429]
    assert statuses(client, 3, "GET /free") == [200] * 3


def test_a_reload_refills_only_a_limit_that_it_changes(proxy):
    client = proxy.start(answer=OK, route="rate_limit = 1/h").connect()
    assert statuses(client, 2) == [200, 429]
    assert proxy.reload(answer="respond = 204", route="\n\nrate_limit = 1/h  burst=1")
    assert statuses(client, 1) == [429]
    assert proxy.reload(answer=OK, route="rate_limit = 2/h")
    assert statuses(client, 3) == [200, 200, 429]


def test_each_key_has_a_budget_and_an_empty_one_has_the_address_s(proxy):
    client = proxy.start(answer=OK, route="rate_limit = 1/h key={header.X-Key}").connect()
    for fields in (["X-Key: a"], ["X-Key: b"], ["X-Key: 127.0.0.1"], []):
        assert statuses(client, 2, "GET /", *fields) == [200, 429]
    assert int(client.ask("GET /", "X-Key: a")["Retry-After"]) > 3000
    assert client.ask("GET /", "X-Key:").status == 429


@pytest.mark.parametrize("value, complaint", [
    ("10", "N/s"), ("0/s", "N/s"), ("10/d", "N/s"), ("-1/s", "N/s"), ("1/s burst=0", "bad burst"),
    ("1/h burst=1000000000", "bad burst"), ("1/s nodelay", "unknown"), ("1/s key=", "empty"),
    ("1/s burst=1 burst=2", "repeated"), ("1/s key={jwt.sub}", "before tokens"), ("1/s key={nope}", "nope"),
])
def test_a_bad_limit_is_explained(proxy, value, complaint):
    checked = proxy.check(route=f"rate_limit = {value}")
    assert checked.returncode == 1 and complaint in checked.stderr

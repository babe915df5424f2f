"""`headrace explain`, which needs no daemon."""

import pytest

from harness.daemon import headrace

ORDERS = "[route orders]\nhost = *.shop.test\npath = /api\nupstream = 127.0.0.1:3001\nrequest_id = on"


def explain(proxy, *arguments, **parts):
    proxy.configure(**parts)
    return headrace("explain", "-c", proxy.config, *arguments)


def test_it_names_the_route_why_and_what_the_backend_gets(proxy):
    url = f"http://a.shop.test:{proxy.address[1]}/x/../api/1?q#top"
    result = explain(proxy, "-X", "PUT", "-H", "X-A: 1", "-H", "X-Forwarded-For: forged", url, more=ORDERS)
    assert result.returncode == 0 and "forged" not in result.stdout
    for part in ("listener  web, on", "route     orders", "*.shop.test", "server 127.0.0.1:3001",
                 "PUT /api/1?q HTTP/1.1", "X-A: 1", "X-Forwarded-For: 127.0.0.1", "X-Request-Id: "):
        assert part in result.stdout


def test_it_shows_a_fixed_answer(proxy):
    assert "hello a.test" in explain(proxy, "a.test/", answer="respond = 200 hello {host}").stdout


def test_a_request_that_an_edit_refuses_is_not_shown_as_sent(proxy):
    route = "rewrite = /files/{header.A}"
    assert "GET /files/a HTTP/1.1" in explain(proxy, "-H", "A: a", "/", route=route).stdout
    result = explain(proxy, "-H", "A: ..", "/", route=route)
    assert result.returncode == 1 and "answer    400" in result.stdout and "sends" not in result.stdout


def test_a_body_over_the_limit_is_shown_as_refused(proxy):
    result = explain(proxy, "-X", "PUT", "-H", "Content-Length: 11", "/", route="max_body_size = 10")
    assert result.returncode == 1 and "answer    413" in result.stdout


def test_no_route_is_a_failure(proxy):
    result = explain(proxy, "/other", route="path = /api")
    assert result.returncode == 1 and "404" in result.stdout


@pytest.mark.parametrize("arguments", [["ftp://a/"], ["-H", "no colon", "/"], ["http://a/a b"], []])
def test_a_malformed_question_is_a_wrong_call(proxy, arguments):
    assert explain(proxy, *arguments).returncode == 2

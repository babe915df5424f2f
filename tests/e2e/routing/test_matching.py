"""Parameters, regexes and conditions, and the variants of a guarded path."""

import pytest

from harness.daemon import headrace

GUARD = "allow = 192.0.2.1"


def routes(**keys):
    return "".join(f"[route {name}]\n{text}\nrespond = 200 {name}\n" for name, text in keys.items())


@pytest.mark.parametrize("keys, target, body", [
    ("path = /u/{a}/{host}", "/u/x%2Fy//%41/more", "x%2Fy,%41"),
    ("path_exact = /u/{a:[0-9]{2}}/{host:*}", "/u/%342/b%20/c/?q", "%342,b%20/c/"),
    ("path_exact = /u/{a}/{host?}", "/u/1", "1,"),
    ("path_exact = /v/{host}\npath_exact = /u/{a}", "/u/1", "1,"),
    (r"path_regex = ^/ab/(?<a>[^/]+)/(?<host>.+)\.txt$", "//%61b//x%2F%20/%C3%A9/z%2etxt",
     "x%2F%20,%C3%A9/z"),
])
def test_parameters_keep_their_encoding_and_shadow_built_in_names(proxy, keys, target, body):
    client = proxy.start(route=keys, answer="respond = 200 {a},{host}").connect()
    assert client.ask(f"GET {target}").body.decode() == body


def test_parameters_reach_the_backend(proxy, origin):
    client = proxy.start(route="path = /u/{id}\nstrip_prefix = on\nset_request_header = X-Id: {id}").connect()
    got = origin.receives(client, b"GET /u//a%20b/c HTTP/1.1\r\nHost: a\r\n\r\n")
    assert (got.target, got["X-Id"]) == ("/c", "a%20b")


def test_a_parameter_belongs_to_its_route(proxy):
    result = proxy.check(answer="respond = 200 {id}", more=routes(other="path = /{id}"))
    assert result.returncode == 1 and "{id}" in result.stderr


def test_405_lists_the_methods_that_would_do(proxy):
    client = proxy.start(route="path = /a\nmethod = get", more=routes(
        b="path_exact = /a/b\nmethod = PUT, GET", c="path = /a\nmethod = POST\nmatch_header = X-C")).connect()
    got = client.ask("DELETE /a/b")
    assert (got.status, got["Allow"]) == (405, "GET, HEAD, PUT")
    assert client.ask("DELETE /b").status == 404


def test_a_regex_that_gives_up_lets_nothing_through(proxy):
    client = proxy.start(answer="respond = 200", more=routes(slow="path_regex = ^/(a|aa)+$")).connect()
    statuses = [client.ask(f"GET /{path}").status for path in ("a" * 80 + "b", "b" * 9000, "aab")]
    assert statuses == [400, 400, 200]


@pytest.mark.parametrize("keys", ["path = /admin/x", "path_exact = /admin/x", "path_regex = ^/admin/x$",
                                  "path_exact = /admin/{name:[a-z]}"])
def test_a_guarded_path_has_no_unguarded_variant(proxy, keys):
    client = proxy.start(answer="respond = 200", more=routes(admin=f"{keys}\n{GUARD}")).connect()
    for path in ("/admin/x", "//admin//x", "/%61dmin/x", "/open/../admin/x"):
        assert client.ask(f"GET {path}").status == 403, path
    for path in ("/admin%2fx", "/admin\\x", "/admin%5Cx", "/admin;a/x", "/admin/x;a", "/;a/admin/x",
                 "/ADMIN/X", "/%41dmin/x", "/Admin;a%2FX/", "/admin;a%2Fb/x", "/admin%3Ba/x", "/admin/x%2F",
                 "/open/..%2Fadmin/x", "/open/..;/admin/x", "/open\\%2e%2e\\admin/x"):
        assert client.ask(f"GET {path}").status == 400, path
    assert client.ask("GET /admin/x/").status == (403 if keys == "path = /admin/x" else 400)
    for path in ("/Open/a%2Fb;c\\d/", "/admins/x", "/open/...%2Fa..;b"):
        assert client.ask(f"GET {path}").status == 200, path


def test_open_and_guarded_paths_may_lie_inside_each_other(proxy):
    client = proxy.start(answer="respond = 200", route=GUARD, more=routes(
        health="path_exact = /health\npublic = on", docs="path = /docs\npublic = on",
        draft=f"path_exact = /docs/Draft\n{GUARD}")).connect()
    expected = {"/health": 200, "/health/": 403, "/docs/a": 200, "/docs/Draft": 403, "/docs/draft": 400}
    assert {path: client.ask(f"GET {path}").status for path in expected} == expected


def test_variants_are_free_where_nothing_is_guarded(proxy):
    client = proxy.start(answer="respond = 200 rest", more=routes(admin="path = /admin")).connect()
    assert {client.ask(f"GET {path}").body for path in ("/ADMIN", "/admin%2Fx", "/admin;x")} == {b"rest"}


@pytest.mark.parametrize("keys, warns", [
    ("path = /admin/open", True), ("path = /admin/open\npublic = on", False), ("path = /other", False),
    ("host = a.test", True), ("priority = 1", True), ("method = GET", False), ("path_exact = /{any}", True),
    ("path_exact = /{id:[0-9]+}", False), (r"path_regex = \.css$", True), ("path_regex = ^/adm", True),
    (r"path_regex = ^/robots\.txt$", False), ("path_regex = ^/robots|x", True),
])
def test_check_warns_of_a_route_that_takes_guarded_requests(proxy, keys, warns):
    result = proxy.check(route=f"path = /admin\n{GUARD}", more=routes(other=keys))
    assert result.returncode == 0 and ("public = on" in result.stderr) == warns


@pytest.mark.parametrize("arguments, status, parts", [
    (["-H", "X-A: 1", "/u/7"], 0, ["route     user", "path_exact = /u/{id}", "{id} is 7", "X-A: 1 holds",
                                   "route put, at", "needs method PUT", "route all, at", "ranks lower"]),
    (["/u/7"], 0, ["route     all", "needs match_header X-A: 1"]),
    (["/p"], 1, ["405", "needs method PUT"]),
    (["/u/Admin"], 1, ["400", "in any letter case", "route admin has access rules"]),
])
def test_explain_says_why_each_rival_lost(proxy, arguments, status, parts):
    proxy.configure(route="path = /elsewhere", more=routes(
        user="path_exact = /u/{id}\nmatch_header = X-A: 1", all="path = /u",
        put="path_exact = /u/7\npath = /p\nmethod = PUT", admin=f"path = /u/admin\n{GUARD}"))
    result = headrace("explain", "-c", proxy.config, *arguments)
    assert result.returncode == status and not [part for part in parts if part not in result.stdout]

"""How proxy.ini is read, as an operator meets it."""

import os

import pytest

from harness import format_address, headrace

CLEAN = "[listener web]\nbind = ADDRESS\nmax_requests = 1\n[route app]\nrespond = 200 a b\n"


@pytest.mark.parametrize("text", [
    CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", " \t\n\t  "), CLEAN.rstrip(),
    CLEAN.replace(" = ", ": "), CLEAN.replace("max_requests", "Max-Requests").replace("route", "ROUTE"),
    CLEAN.replace("route app", "route:app").replace("web", '"web"'), CLEAN.replace("200 a b", '"200 a b"'),
    "# " + "long " * 2000 + "\n; more\n" + CLEAN.replace("= 1", "= 1 # one"),
    CLEAN.replace("a b", "a \\\nb"), CLEAN.replace("app", "a" * 60),
])
def test_a_file_reads_the_same_however_it_was_saved(proxy, text):
    got = proxy.start(text.replace("ADDRESS", format_address(proxy.address))).connect().ask()
    assert (got.body, got["Connection"]) == (b"a b", "close")


def test_a_long_line_is_not_split(proxy):
    assert proxy.start(answer="respond = 200 " + "a" * 60000).connect().ask().body == b"a" * 60000


def test_values_may_come_from_the_environment(proxy):
    proxy.configure(answer="respond = 200 ${GREETING} ${HEADRACE_UNSET:-there}")
    proxy.launch("-c", proxy.config, env=os.environ | {"GREETING": "hello"})
    assert proxy.connect().ask().body == b"hello there"


def test_includes_are_relative_and_found_again_by_a_reload(proxy, folder):
    (folder / "sites").mkdir()
    client = proxy.start(process="include = sites/*.ini", answer="respond = 200 main").connect()
    assert client.ask("GET /site").body == b"main"
    (folder / "sites/a.ini").write_text("[route site]\npath = /site\nrespond = 200 site\n")
    assert proxy.hang_up()
    assert client.ask("GET /site").body == b"site"


MISTAKES = [
    (dict(listener="backlgo = 5"), ["proxy.ini:8:", "backlgo", "backlog"]),
    (dict(more="[rout x]"), ["proxy.ini:15:", "route"]),
    (dict(answer="upstream = apq"), ["proxy.ini:13:", "apq", "app"]),
    (dict(route="listener = wbe"), ["wbe", "web"]),
    (dict(listener="idle_timeout = soon"), ["proxy.ini:8:", "soon"]),
    (dict(listener="idle_timeout = 0"), ["off"]),
    (dict(listener="accept = sometimes"), ["sometimes", "reuseport"]),
    (dict(listener="backlog = 1\nbacklog = 2"), ["proxy.ini:9:", "8"]),
    (dict(more="[listener empty]"), ["bind"]),
    (dict(more="[route twin]\nrespond = 200"), ["twin", "app"]),
    (dict(route="respond = 200"), ["respond", "upstream"]),
    (dict(answer=""), ["app", "upstream"]),
    (dict(answer="respond = 200 a # b"), ["quote"]),
    (dict(answer="respond = 200 {pth}"), ["pth"]),
    (dict(answer="respond = 200 ${HEADRACE_UNSET}"), ["HEADRACE_UNSET"]),
    (dict(bind="127.0.0.1:70000"), ["70000"]),
    (dict(server="http://127.0.0.1:1/base"), ["rewrite"]),
    (dict(process="include = absent.ini"), ["absent.ini"]),
    (dict(process="include = proxy.ini"), ["include"]),
    (dict(text=CLEAN.encode("utf-16")), ["UTF-16"]),
    (dict(text=""), ["listener"]),
    (dict(workers="many", listener="backlog = deep", upstream="max_idle = few"), ["many", "deep", "few"]),
]


@pytest.mark.parametrize("parts, words", MISTAKES, ids=[" ".join(words) for _, words in MISTAKES])
def test_a_mistake_is_named(proxy, parts, words):
    result = proxy.check(**parts)
    assert result.returncode == 1
    assert [word for word in words if word not in result.stderr] == [], result.stderr


@pytest.mark.parametrize("name, cause", [("absent.ini", "no such file"), (".", "directory")])
def test_an_unreadable_file_is_named(folder, name, cause):
    result = headrace("check", "-c", folder / name)
    assert result.returncode == 1
    assert str(folder) in result.stderr and cause in result.stderr.lower().replace("folder", "directory")

"""Each call that a request makes fails in turn.

A scenario writes its config and returns a function that plays it. rig.ask does the judging.
"""

import json
import subprocess
import time
from contextlib import suppress

import pytest
from h2.exceptions import ProtocolError

from harness import UPGRADE, Cut, eventually, format_address, request, response
from harness.checked_traffic import payload
from harness.http2 import Http2
from harness.injector import ALL, MEMORY, Fault, Scenarios
from harness.jose import JWT, bearer, key_set, new_key
from harness.passwords import basic
from harness.php import EchoingPhp
from harness.tls_records import RecordClient

LARGE = 200_000
walked = Scenarios()


@walked(ALL)
def keep_alive(rig):
    rig.configure(workers=2)

    def play():
        if got := rig.ask():
            rig.ask("GET /again", "Connection: close", over=got.wire)
    return play


@walked(ALL)
def pipelined(rig):
    rig.configure()

    def play():
        tokens = dict(rig.fields() for _ in range(2))
        with rig.may_be_cut():
            client = rig.connect()
            client.send(*(request("GET /", *fields) for fields in tokens.values()))
            for token in tokens:
                rig.check_response(client.read_response(), "pipelined", token, body=payload(token, 20))
    return play


@walked(ALL)
def spliced(rig):
    rig.configure()
    return lambda: rig.ask("POST /", "Expect: 100-continue", upload=LARGE, reply=f"{LARGE} length")


@walked(ALL)
def chunked(rig):
    rig.configure()
    return lambda: rig.ask("POST /", upload=LARGE, chunked=True, reply=f"{LARGE} chunked")


@walked(ALL)
def ended_by_closing(rig):
    """Only a reset tells this client that the body was cut."""
    rig.configure()
    return lambda: rig.ask(reply=f"{LARGE} close", version="1.0")


@walked(ALL)
def tunnel(rig):
    rig.configure()

    def play():
        if got := rig.ask("GET /", *UPGRADE, status=101):
            with rig.may_be_cut():
                for size in (10, 40_000):
                    sent = payload(got["X-Token"], size)
                    got.wire.send(sent)
                    assert got.wire.read(size) == sent
    return play


@walked("memory shortage breakage")
def retried(rig):
    rig.configure(upstream="retry_status = 503\nmax_fails = off", more=(
        f"[upstream pair]\nserver = {format_address(rig.proxy.reserve())}\n"
        f"server = {rig.origin.address} backup\nmax_fails = off\n"
        "[route pair]\npath = /pair\nupstream = pair"))

    def play():
        # Retries have a budget, which other requests fill.
        with rig.unarmed():
            client = rig.connect()
            for _ in range(8):
                rig.ask(over=client)
        rig.ask("PUT /pair", upload=3000)
        rig.ask("PUT /", upload=3000, reply="20 length nothing")
        rig.ask("GET /status", reply="20 length 503")
    return play


@walked(MEMORY)
def refused(rig):
    rig.configure(server=format_address(rig.proxy.reserve()), route="error_page = 502 page.html")
    (rig.folder / "page.html").write_text("sorry")

    def play():
        rig.ask(status=502, body=b"sorry")
        rig.ask("GET /", "Bad Name: 1", status=400)
    return play


@walked(f"{MEMORY} shortage breakage")
def queued(rig):
    rig.configure(workers=2, upstream="max_connections = 1")

    def play():
        waiting = {}
        for token, fields in (rig.fields() for _ in range(3)):
            with rig.may_be_cut():
                client = rig.connect()
                client.send(request("GET /", *fields))
                waiting[token] = client
        for token, client in waiting.items():
            with rig.may_be_cut():
                rig.check_response(client.read_response(), "queued", token, body=payload(token, 20))
    return play


def through_itself(rig, server, upstream="", listener="", **parts):
    """The daemon is its own server, so one request passes both sides of a protocol."""
    inner = format_address(rig.proxy.reserve())
    rig.configure(server=server + inner, upstream=f"max_idle = 0\n{upstream}", route="listener = web",
                  more=f"[listener inner]\nbind = {inner}\n{listener}\n"
                       f"[route inner]\nlistener = inner\nupstream = {rig.origin.address}", **parts)


@walked(f"{ALL} library")
def tls_on_both_sides(rig):
    leaf = rig.authority.issue("127.0.0.1")
    through_itself(rig, "https://", f"tls_ca = {rig.authority.path}\n{leaf.settings}",
                   f"tls_client_ca = {rig.authority.path}\n{leaf.settings}")
    return lambda: rig.ask("POST /", upload=40_000, reply="40000 close")


@walked("memory library")
def tls_keys_updated_both_ways(rig):
    """The client raises at a record with a wrong key or number, whatever has failed before it."""
    rig.configure(listener=rig.authority.issue("localhost").settings)

    def play():
        with rig.may_be_cut():
            client = RecordClient(rig.connect(), rig.authority.trusting())
            client.update(asks=True)
            rig.ask(over=client)
    return play


@walked("memory library")
def client_without_certificate(rig):
    leaf = rig.authority.issue("localhost")
    rig.configure(listener=f"tls_client_ca = {rig.authority.path}\n{leaf.settings}")
    context = rig.authority.trusting()

    def play():
        with pytest.raises((OSError, Cut)):
            rig.connect().secure(context).ask("GET /", "X-Forbidden: yes")
    return play


@walked(ALL)
def http2_on_both_sides(rig):
    through_itself(rig, "", "protocol = http2")
    return lambda: rig.ask("POST /", upload=40_000, chunked=True, reply="40000 chunked")


@walked(MEMORY)
def http2_session_that_sleeps(rig):
    rig.configure(answer="respond = 204")

    def play():
        with rig.may_be_cut(), suppress(ProtocolError):
            with rig.unarmed():
                client = Http2(rig.connect())
                rig.clients.append(client)
                client.request().read_message()
            time.sleep(0.12)  # Nothing shows that it has gone to sleep.
            assert client.request().read_message().status == 204 or rig.is_harmed()
    return play


@walked(ALL)
def http2_streams(rig):
    rig.configure()

    def play():
        with rig.may_be_cut():
            client = Http2(rig.connect())
            rig.clients.append(client)
            streams = {}
            for framing in ("length", "chunked"):
                token, fields = rig.fields(f"20000 {framing}", 100)
                # python-h2 refuses to open a stream on a connection that has ended.
                with suppress(ProtocolError):
                    streams[token] = client.request(f"POST /{framing}", *fields, "Cookie: a=1", "Cookie: b=2",
                                                    body=payload(token, 100))
            assert len(streams) == 2 or rig.is_harmed()
            for token, stream in streams.items():
                with rig.may_be_cut():
                    rig.check_response(stream.read_message(), "stream", token, body=payload(token, 20000))
    return play


@walked(f"{MEMORY} shortage breakage")
def proxy_protocol(rig):
    """No stutter, because a new connection always has room for the header."""
    through_itself(rig, "", "proxy_protocol = v2",
                   "proxy_protocol = on\ntrusted_proxies = 127.0.0.1\nmax_connections_per_ip = 100")
    return rig.ask


@walked(ALL)
def files(rig):
    site = rig.folder / "site"
    site.mkdir()
    small, large = payload("small", 3000), payload("large", LARGE)
    (site / "index.html").write_bytes(small)
    (site / "large.txt").write_bytes(large)
    rig.configure(answer="files = site")

    def play():
        rig.ask(body=small)
        rig.ask("GET /large.txt", body=large)
        rig.ask("GET /large.txt", "Range: bytes=5-9", status=206, body=large[5:10])
        rig.ask("GET /missing", status=404)
    return play


@walked(ALL)
def php(rig):
    site, server = rig.folder / "site", EchoingPhp()
    rig.cleanups.append(server.close)
    (site / "up").mkdir(parents=True)
    for name in "index.php", "remote.php", "up/x.php", "page.html":
        (site / name).write_text(name)
    rig.configure(answer=f"files = site\nphp = {server.address}",
                  route="try_files = {path} {path}.html\nphp_scripts = not up/*")

    def play():
        rig.ask("GET /page", body=b"page.html")
        for path, script in [("/pretty", "/index.php"), ("/remote.php/.a", "/remote.php"),
                             ("/up/x.php", "/index.php")]:
            got = rig.ask(f"GET {path}", body=...)
            assert not got or json.loads(got.body)["SCRIPT_NAME"] == script
    return play


@walked(MEMORY)
def compressed(rig):
    rig.configure(route="compress = on")

    def play():
        for coding in ("gzip", "br", "zstd"):
            got = rig.ask(f"GET /{coding}", f"Accept-Encoding: {coding}", reply="5000 chunked")
            assert rig.is_harmed() or got["Content-Encoding"] == coding
    return play


@walked(f"{ALL} disk no_disk")
def buffered_request(rig):
    rig.configure(route="buffer_request = 1m")
    return lambda: rig.ask("POST /", upload=LARGE, chunked=True)


@walked("memory shortage disk no_disk")
def buffered_response(rig):
    """The client's window stays shut until the daemon has begun to write the response to a file."""
    rig.configure(route="buffer_response = 1m")

    def play():
        token, fields = rig.fields(f"{3 * LARGE} length")
        with rig.may_be_cut(), suppress(ProtocolError):
            client = Http2(rig.connect())
            rig.clients.append(client)
            stream = client.request("GET /", *fields)
            eventually(lambda: rig.is_harmed() or rig.has_temporary_file())
            for _ in range(5):
                with client:
                    before = client.pongs
                    client.machine.ping(bytes(8))
                client.wait_for(lambda: client.pongs > before)
            rig.check_response(stream.read_message(), "stream", token, body=payload(token, 3 * LARGE))
    return play


@walked(ALL)
def mirrored(rig):
    """The origin is its own mirror, so it checks the copies too."""
    rig.configure(route=f"mirror = {rig.origin.address}",
                  more=f"[route own]\npath = /own\nrespond = 200 ok\nmirror = {rig.origin.address}")

    def play():
        rig.ask()
        rig.ask("POST /", upload=40_000, chunked=True)
        rig.ask("POST /own", upload=LARGE, body=b"ok")
    return play


@walked(MEMORY)
def cross_origin(rig):
    rig.configure(route="method = PUT\ncors_origins = https://*.a.test\ncors_credentials = on\n"
                        "accel_redirect = on\n"
                        f"cors_expose = X-Token\nset_response_header = 2xx Vary: {'X' * 3000}")
    asking = "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-token"

    def play():
        rig.is_refused("OPTIONS /", 204, "Origin: https://x.a.test", *asking)
        rig.is_refused("OPTIONS /", 403, "Origin: https://b.test", *asking)
        rig.ask("PUT /", "Origin: https://x.a.test")
    return play


@walked(MEMORY)
def paced(rig):
    rig.configure(route="limit_rate = 100m after=1k")
    return lambda: rig.ask(reply="40000 chunked")


@walked(MEMORY)
def edited(rig):
    rig.configure(listener="trusted_proxies = 127.0.0.1", upstream="sticky_cookie = server",
                  route="path = /api/{id}\nstrip_prefix = on\nrequest_id = on\nhost_header = {id}.test\n"
                        f"set_request_header = X-Long: {'x' * 3000}{{id}}\nremove_request_header = X-Secret\n"
                        f"set_response_header = X-Long: {'y' * 3000}{{id}}\nrewrite_location = /old /new",
                  more="[route rewritten]\npath_regex = ^/r/(?<rest>.*)\nrewrite = /to/{rest}\n"
                       "upstream = app\n"
                       "[route moved]\npath = /moved\nredirect = 301 https://example.test{target}\n"
                       "[route fixed]\npath = /fixed\nrespond = 200 hello {path}")

    def play():
        rig.ask("GET /api/7/a%20b?c=d", "X-Secret: 1", "X-Forwarded-For: 192.0.2.1", "Forwarded: for=a")
        rig.ask("GET /r/./x?y")
        rig.ask("GET /moved?z", status=301)
        rig.ask("GET /fixed", body=b"hello /fixed")
    return play


@walked(MEMORY)
def guarded_by_route(rig):
    """A request that missed its own route would fall to the open one."""
    guard = "upstream = app\ndeny = 127.0.0.1\n"
    rig.configure(route="public = on\nmax_body_size = 1k",
                  more=f"[route a]\npath = /secret\n{guard}"
                       f"[route b]\npath_regex = ^/x+y$\n{guard}[route c]\nmatch_query = k: v w\n{guard}"
                       f"[route d]\npriority = 1\nmatch_cookie = k: v\n{guard}")

    def play():
        for target in ("/%73ecret/x", "/open/../secret", "/x%78y", "/?k=v%20w"):
            rig.is_refused(f"GET {target}", 403)
        rig.is_refused("GET /", 403, "Cookie: k=v")
        rig.is_refused("POST /", 413, upload=2000)
    return play


@walked(MEMORY)
def guarded_by_condition(rig):
    """A regex that could not be tried neither holds nor fails."""
    guard = "upstream = app\ndeny = 127.0.0.1\n"
    rig.configure(route="public = on",
                  more=f"[route a]\npath = /a\nmatch_client = 127.0.0.1\nmatch_query = k ~ ^v w\n{guard}"
                       f"[route b]\npath = /b\nmatch_query = not k ~ ^x\n{guard}"
                       "[route c]\npath_regex = ^/c/(.*)\nrespond = 200 {1}")

    def play():
        rig.is_refused("GET /a?k=v%20w", 403)
        rig.is_refused("GET /b?k=v%20w", 403)
        rig.ask("GET /c/%61", body=b"%61")
    return play


@walked(MEMORY)
def guarded_among_many_regexes(rig):
    """An index that could not be asked passes over no route."""
    places = ("path_regex = ^/x{}y$", "path = /p/{{name:x{}y}}", "path = /q\nmatch_query = k ~ ^v w{}")
    rig.configure(route="public = on",
                  more="".join(f"[route r{kind}{number}]\n{keys.format(number)}\n"
                               "upstream = app\ndeny = 127.0.0.1\n"
                               for kind, keys in enumerate(places) for number in range(9)))

    def play():
        for target in ("/%787y", "/p/%787y", "/q?k=v%20w7"):
            rig.is_refused(f"GET {target}", 403)
    return play


@walked(MEMORY)
def rate_limited(rig):
    rig.configure(route="rate_limit = 1/h key={header.X-Key}\nset_request_header = X-Key: hidden")
    keys = (f"X-Key: {number:0300}" for number in range(10**6))

    def play():
        key = next(keys)
        if rig.ask("GET /", key) or rig.plan.fault == Fault.NONE:
            rig.is_refused("GET /", 429, key)
    return play


@walked(f"{MEMORY} shortage library")
def basic_auth(rig):
    """Each round has a user of its own, whose password is not yet remembered."""
    def entry(option):
        return subprocess.check_output(["htpasswd", "-nb", *option.split(), "", "right"], text=True).strip()

    hashes = entry("-B -C 4"), entry("-m")
    (rig.folder / "users").write_text("".join(f"{kind}-{number}{hashed}\n" for number in range(300)
                                              for kind, hashed in enumerate(hashes)))
    rig.configure(route="basic_auth = users\nset_request_header = Authorization: hidden")

    def play():
        for kind in range(len(hashes)):
            rig.is_refused("GET /", 401, basic(f"{kind}-{rig.plan.round}:wrong"))
            rig.ask("GET /", basic(f"{kind}-{rig.plan.round}:right"))
    return play


@walked(f"{MEMORY} library")
def jwt_from_file(rig):
    key, other = new_key(), new_key()
    (rig.folder / "keys").write_text(key_set(key))
    rig.configure(route=JWT + "jwt_keys = keys")
    tokens = {}

    def play():
        good, *bad = tokens.setdefault(rig.plan.round, (
            bearer(key), bearer(other), bearer(key, exp=1), bearer(key, aud="them")))
        rig.ask("GET /", good)
        for each in bad:
            rig.is_refused("GET /", 401, each)
    return play


@walked(ALL)
def forward_auth(rig):
    no, yes = response("403 Forbidden", body="no"), response("200 OK", "X-User: ann", body="")
    rig.origin.pages["/auth"] = lambda seen: no if seen["X-Forbidden"] else yes
    rig.configure(route=f"forward_auth = http://{rig.origin.address}/auth\nforward_auth_headers = X-User")

    def play():
        rig.ask("POST /", "X-User: root", upload=100)
        rig.is_refused("GET /", 403, body=b"no")
    return play


@walked(MEMORY)
def login_redirect(rig):
    cookie = f"state={'s' * 3000}"
    rig.origin.pages["/auth"] = lambda seen: response("401 No", f"Set-Cookie: {cookie}", body="who?")
    rig.configure(route=f"forward_auth = http://{rig.origin.address}/auth\n"
                        "forward_auth_login = /start?rd={url_encoded}")

    def play():
        got = rig.is_refused(f"GET /{'a' * 3000}", 302, "Accept: text/html")
        assert not got or (got["Location"][-3003:], got["Set-Cookie"]) == ("%2F" + "a" * 3000, cookie)
    return play


@walked(ALL)
def handed_over(rig):
    """The fields are long, so that each copy of one needs memory of its own."""
    kept = f"Set-Cookie: a={'a' * 3000}", f"Content-Disposition: {'d' * 3000}"
    (rig.folder / "www").mkdir()
    (rig.folder / "www/a b").write_text("download")
    rig.origin.pages["/file"] = lambda seen: response("200 OK", "X-Accel-Redirect: /in/a b", *kept, body="no")
    rig.origin.pages["/app"] = lambda seen: response("200 OK", "X-Accel-Redirect: /on", *kept, body="no")
    rig.configure(route="accel_redirect = on\ncors_origins = *\nrate_limit = 1000000/s",
                  more="[route in]\npath = /in\ninternal = on\nfiles = www\nstrip_prefix = on\n"
                       "add_response_header = Set-Cookie: b=1")

    def play():
        rig.ask("POST /file", upload=100, body=b"download")
        rig.ask("GET /app")
        rig.is_refused("GET /in/a%20b", 404)
    return play


@walked(MEMORY)
def intercepted(rig):
    kept = f"Set-Cookie: a={'a' * 3000}", f"WWW-Authenticate: {'w' * 3000}"
    (rig.folder / "page.html").write_text("page")
    for status in 401, 403, 404:
        answer = response(f"{status} No", *kept, body="trace")
        rig.origin.pages[f"/{status}"] = lambda seen, answer=answer: answer
    rig.configure(route="intercept = 401\nerror_page = 401 page.html\nintercept = 403 /in\n"
                        "intercept = 404 /gone",
                  more="[route in]\npath = /in\ninternal = on\nrespond = 200 target\n"
                       "[route gone]\npath = /gone\nrespond = 410")

    def play():
        rig.ask("GET /401", status=401, body=b"page")
        rig.ask("GET /404", status=404, body=b"404 Not Found\n")
        # A fault in the page leaves a line of text, under a head of its own.
        if got := rig.ask("GET /403", status=403, body=...):
            del rig.shapes["GET /403", 403]
            assert got.body == b"target" or (rig.is_harmed() and got.body == b"403 Forbidden\n")
            assert {f"{name}: {value}" for name, value in got.fields} >= set(kept)
    return play


@pytest.mark.parametrize("scenario, fault, burst", walked.cases)
def test_a_fault_harms_only_its_own_request(rig, scenario, fault, burst):
    rig.walk(scenario(rig), fault, burst)

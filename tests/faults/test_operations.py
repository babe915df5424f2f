"""Each call fails in turn that the daemon makes apart from requests: in the background, or on command."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import eventually, format_address, headrace, response
from harness.checked_traffic import payload
from harness.dns import SERVICE, NameServer, a, srv
from harness.injector import ALL, MEMORY, Scenarios
from harness.jose import JWT, bearer, key_set, new_key

walked = Scenarios()
walked_anew = Scenarios()


def counted(rig, path, body):
    """Has the origin serve a page, and returns a function that waits until it has been fetched twice more."""
    fetches = []
    rig.origin.pages[path] = lambda seen: fetches.append(seen) or response(body=body)

    def wait():
        fetches.clear()
        eventually(lambda: len(fetches) >= 2)
    return wait


@walked(ALL)
def health_checks(rig):
    wait_for_checks = counted(rig, "/health", "fine")
    rig.configure(upstream="health_check = /health\nhealth_interval = 5ms\nhealth_rise = 1\nhealth_fall = 1")

    def play():
        wait_for_checks()
        with rig.unarmed():
            rig.ask()
    return play


@walked(f"{MEMORY} shortage")
def names(rig):
    dns = NameServer(rig.proxy)
    rig.cleanups.append(dns.stop)
    dns.serve(a("app.test", "127.0.0.1"), srv("app.test", rig.origin.reserved[1]))
    rig.configure(process=f"resolver = {format_address(dns.address)}", server=f"srv:{SERVICE}",
                  upstream="dns_refresh = 5ms")

    def play():
        with rig.unarmed():
            rig.ask()
        dns.log.cursor = len(dns.log.lines)
        for _ in range(2):
            dns.log.wait_for(r"query\[SRV\]")
        with rig.unarmed():
            rig.ask()
    return play


@walked(f"{MEMORY} breakage")
def fetched_keys(rig):
    """A fetch that a fault spoils must leave all the keys in place."""
    keys, unknown_key = (new_key(), new_key()), new_key()
    wait_for_fetches = counted(rig, "/keys", key_set(*keys))
    rig.configure(route=f"{JWT}jwt_keys = http://{rig.origin.address}/keys\njwt_refresh = 5ms")

    def play():
        with rig.unarmed():
            for key in keys:
                rig.ask("GET /", bearer(key))
            rig.is_refused("GET /", 401, bearer(unknown_key))
        wait_for_fetches()
    return play


@walked(f"{MEMORY} disk no_disk")
def logs(rig):
    """A line may be lost, or cut short by the disk, but it never runs into the next."""
    path = rig.folder / "access"
    rig.configure(log="access = access\nerror = errors\n"
                      f"format = <{{header.X-Token}} {{status}} {'x' * 300}>")

    def play():
        rig.command("undrain", "app", rig.origin.address)
        got = rig.ask()
        eventually(lambda: rig.is_harmed() or f"<{got['X-Token']} 200 {'x' * 300}>\n" in path.read_text())
        assert all(line.count("<") <= 1 for line in path.read_text().splitlines())
        assert all(len(re.findall(r"\d{4}-\d\d-\d\dT", line)) <= 1
                   for line in (rig.folder / "errors").read_text().splitlines())
    return play


@walked(f"{MEMORY} disk no_disk")
def route_logs(rig):
    """Likewise in a route's own file, whose line needs a copy of a response's field."""
    path = rig.folder / "own.log"
    rig.configure(route="access_log = own.log",
                  log=f"access = off\nformat = <{{response_header.X-Token}} {{status}} {'x' * 300}>")

    def play():
        got = rig.ask()
        eventually(lambda: rig.is_harmed() or f"<{got['X-Token']} 200 {'x' * 300}>\n" in path.read_text())
        assert all(line.count("<") <= 1 for line in path.read_text().splitlines())
    return play


def outline(page):
    return re.sub(rb"[0-9a-f]{32}|[\d.]+", b"", page)


@walked(ALL)
def admin_port(rig):
    admin = rig.proxy.reserve()
    rig.configure(more=f"[admin]\nbind = {format_address(admin)}")
    outlines = {}

    def play():
        for page in ("/metrics", "/status", "/"):
            with rig.may_be_cut():
                if got := rig.ask(f"GET {page}", body=..., over=rig.connect(admin),
                                  host=format_address(admin)):
                    assert outlines.setdefault(page, outline(got.body)) == outline(got.body)
    return play


@walked(ALL)
def commands(rig):
    rig.configure()

    def is_draining():
        with rig.unarmed():
            return re.search(r'"draining": ?true', rig.command("status", "json")[1]) is not None

    def play():
        for verb in ("drain", "undrain"):
            if rig.command(verb, "app", rig.origin.address)[0]:
                assert is_draining() == (verb == "drain")
        for form in ("json", "table"):
            done, text = rig.command("status", form)
            assert not done or rig.origin.address in text
    return play


class Everything:
    """A config that uses most of what there is, in generations that differ in an address and an answer."""

    def __init__(self, rig):
        self.rig = rig
        self.key = new_key()
        self.leaf = rig.authority.issue("localhost")
        self.trust = rig.authority.trusting()
        self.extras = rig.proxy.reserve(), rig.proxy.reserve()
        (rig.folder / "keys").write_text(key_set(self.key))
        (rig.folder / "users").write_bytes(subprocess.check_output(["htpasswd", "-nbm", "ann", "secret"]))
        (rig.folder / "page.html").write_bytes(payload("page", 100))
        (rig.folder / "guards.ini").write_text(
            "[policy closed]\ndeny = 127.0.0.0/8\n[route denied]\npath_regex = ^/denied\nuse = closed\n"
            f"upstream = app\n[route jwt]\npath = /jwt\nupstream = app\n{JWT}jwt_keys = keys\n"
            "[route basic]\npath = /basic\nupstream = app\nbasic_auth = users\nrate_limit = 1000/s\n")

    def write(self, generation):
        self.rig.configure(
            workers=2, process="include = guards.ini\npid_file = pid", log="access = access",
            upstream="balance = hash {client_ip}", route="compress = on\nerror_page = 502 page.html",
            more=f"[listener extra]\nbind = {format_address(self.extras[generation % 2])}\n"
                 f"{self.leaf.settings}"
                 f"[route generation]\npath = /generation\nrespond = 200 {generation}\n"
                 "[route files]\npath = /page.html\nfiles = .\n"
                 f"[upstream secure]\nserver = https://{self.rig.origin.address}\n"
                 f"tls_ca = {self.rig.authority.path}\n[route secure]\npath = /secure\nupstream = secure\n")

    def generation_served(self):
        rig = self.rig
        with rig.unarmed():
            for path, status in (("denied", 403), ("jwt", 401), ("basic", 401)):
                rig.is_refused(f"GET /{path}", status)
            rig.ask("GET /jwt", bearer(self.key))
            rig.ask("GET /page.html", body=payload("page", 100))
            generation = int(rig.ask("GET /generation", body=...).body)
            secure = rig.connect(self.extras[generation % 2]).secure(self.trust)
            rig.ask(over=secure)
            return generation


@walked("memory shortage disk")
def reload(rig):
    """The result tells which config is served, and it is served whole."""
    config = Everything(rig)
    config.write(0)

    def play():
        with rig.unarmed():
            old = int(rig.ask("GET /generation", body=...).body)
        config.write(old + 1)
        done = rig.command("reload")[0]
        if done is None:
            with rig.unarmed():
                assert rig.command("reload")[0]
        assert config.generation_served() == old + (done is not False)
    return play


@pytest.mark.parametrize("scenario, fault, burst", walked.cases)
def test_the_daemon_carries_on(rig, scenario, fault, burst):
    rig.walk(scenario(rig), fault, burst)


@walked_anew("memory shortage disk")
def start_and_stop(rig):
    """It serves all of the config, or says why not."""
    config = Everything(rig)
    config.write(0)

    def run():
        if rig.launch():
            rig.command("status", "table")
            assert config.generation_served() == 0
            rig.stop()
        else:
            assert rig.proxy.wait() == 1 and rig.is_harmed()
            rig.assert_no_report()
            assert str(rig.proxy.error_log).strip()
    return run


@walked_anew("memory shortage")
def check_and_explain(rig):
    Everything(rig).write(0)
    outputs = {}

    def run():
        for words in (["check"], ["explain", "http://example.test/jwt"]):
            if rig.plan.strikes:
                return
            result = headrace(*words, "-c", rig.proxy.config, env=rig.environment)
            if result.returncode == 0:
                assert outputs.setdefault(words[0], result.stdout) == result.stdout
            else:
                assert result.returncode == 1 and rig.is_harmed()
                assert result.stderr.strip() or "short of memory" in result.stdout
    return run


@walked_anew("memory shortage")
def remote_command(rig):
    """Only the command's own calls fail."""
    rig.configure()
    rig.proxy.launch("-c", rig.proxy.config, start_new_session=True)

    def run():
        result = headrace("status", "--json", "-s", rig.folder / "control", env=rig.environment)
        if result.returncode == 0:
            assert json.loads(result.stdout)
        else:
            assert result.returncode == 1 and rig.is_harmed() and result.stderr.strip()
    return run


@walked_anew("memory shortage disk")
def upgrade(rig):
    """Whichever process the fault strikes, exactly one is left, and it serves."""
    rig.configure(process="pid_file = pid")

    def serving_pid():
        return json.loads(rig.command("status", "json")[1])["pid"]

    def run():
        with rig.unarmed():
            rig.start()
        done = rig.command("upgrade")[0]
        with rig.unarmed():
            # A reload waits for an upgrade that is still under way.
            eventually(lambda: rig.command("reload")[0])
            pid = serving_pid()
            assert done is None or done == (pid != rig.proxy.process.pid)
            rig.ask()
            rig.close_clients()
            os.kill(pid, signal.SIGTERM)
            assert rig.proxy.wait() == 0
            rig.assert_no_report()
            assert not (rig.folder / "pid").exists()
    return run


@pytest.mark.parametrize("scenario, fault, burst", walked_anew.cases)
def test_a_process_works_or_says_why_not(rig, scenario, fault, burst):
    rig.walk_processes(scenario(rig), fault, burst)

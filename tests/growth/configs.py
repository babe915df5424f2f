"""Configs that grow, and the requests that choose among what they hold."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Certificate
from meter import Meter
from talk import Client, head

OPEN = "respond = 200"
GUARDED = "allow = 127.0.0.1\nrespond = 200"


@dataclass
class Config:
    title: str
    usual: int
    text: Callable[[Path, int], str]
    # Asks for the item of that number.
    ask: Callable[[Meter, Client, int], None] | None = None
    requests: int = 200


def routes(title: str, keys: str, line: str = "GET /", *fields: str, host: str = "site") -> Config:
    """# stands for a route's number. Every other route has access rules."""
    def text(folder: Path, size: int) -> str:
        return "".join(f"[route r#]\n{keys}\n{GUARDED if number % 2 else OPEN}\n".replace("#", f"{number:05}")
                       for number in range(size))

    def ask(meter: Meter, client: Client, number: int) -> None:
        client.ask(head(line, *fields, host=host).replace(b"#", b"%05d" % number))
    return Config(title, 200, text, ask)


def sites(folder: Path, size: int) -> str:
    """Each has an alias, a redirect, a policy and routes of both kinds. Every other one has access rules."""
    return "[policy shared]\nset_response_header = A: b\n" + "".join(
        f"[site s#]\naliases = *.s#\nredirect_from = old.s#\nuse = shared\n"
        f"{GUARDED if number % 2 else OPEN}\n"
        f"[site s#/a]\n{OPEN}\n[route r#]\nsite = s#\npath_exact = /b\n{OPEN}\n".replace("#", f"{number:05}")
        for number in range(size))


def ask_site(meter: Meter, client: Client, number: int) -> None:
    client.ask(head("GET /a", host=f"www.s{number:05}"))


def pool(lines: list[str], keys: str = "") -> str:
    """No connection is kept, so that a request dials however many servers there are."""
    return "\n".join(["[route pool]\nupstream = pool\n[upstream pool]\nmax_idle = 0\nserver = unix:origin",
                      *(f"server = {line}" for line in lines), keys, ""])


def aliases(folder: Path, count: int) -> list[str]:
    for number in range(count):
        if not (path := folder / f"s{number:05}").exists():
            path.symlink_to("origin")
    return [f"unix:s{number:05}" for number in range(count)]


def ask_pool(meter: Meter, client: Client, number: int) -> None:
    client.ask(head(f"GET /{number:05}", host="site"))


def servers(title: str, keys: str) -> Config:
    return Config(title, 100, lambda folder, size: pool(aliases(folder, size), keys), ask_pool)


def certificates(folder: Path, size: int) -> str:
    """All in one file, where each could be any other's issuer."""
    authority = Certificate(folder)
    leaves = [authority.issue(f"site{number:05}.test") for number in range(size + 1)]
    (folder / "all.pem").write_bytes(b"".join(leaf.pem + leaf.key_pem() for leaf in leaves))
    return ("[listener tls]\nbind = unix:tls\ntls_cert = all.pem\ntls_strict_sni = on\n"
            "[route tls]\nrespond = 200\n")


def shake_hands(meter: Meter, client: Client, number: int) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ecdh_curve("prime256v1")
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    with context.wrap_socket(meter.dial("tls"), server_hostname=f"site{number:05}.test") as secured:
        secured.sendall(head("GET /", host="site"))
        Client(secured).expect()


CONFIGS = [
    routes("Routes, a host each", "host = *.site#", host="www.site#"),
    routes("Routes on one host", "host = site\npath = /{tenant}/#", "GET /a/#"),
    routes("Routes on one path, by header", "match_header = Stage: live\nmatch_header = Tenant: #", "GET /",
           "Stage: live", "Tenant: #"),
    routes("Routes by regex", "path_regex = ^/#/", "GET /#/"),
    Config("Routes on one path, by client", 200, lambda folder, size: "".join(
        f"[route r{number}]\nmatch_client = 10.{number >> 8}.{number & 255}.0/24\n{OPEN}\n"
        for number in range(size))),
    routes("Routes by a header's regex", "public = on\nmatch_header = Tenant ~ ^#$", "GET /", "Tenant: #"),
    Config("Routes, an upstream each", 100, lambda folder, size: "".join(
        f"[route r{number}]\npath = /{number}\nupstream = {alias}\n"
        for number, alias in enumerate(aliases(folder, size)))),
    Config("Sites", 100, sites, ask_site),
    servers("Servers, least_conn", ""),
    servers("Servers, hash", "balance = hash {path}"),
    Config("Servers by name", 200,
           lambda folder, size: pool([f"localhost:{port + 1}" for port in range(size)])),
    Config("Certificates", 30, certificates, shake_hands, requests=5),
]

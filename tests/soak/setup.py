"""The backends, the files and each generation of proxy.ini."""

import datetime
import ssl
import subprocess
from base64 import b64encode
from pathlib import Path
from random import Random

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.ports import Port

from .backends import Backend
from .collector import Collector
from .progress import Progress
from .specs import GUARDED, LARGE, RELAYED, Spec
from .store import Store

HOST = "soak.test"
WORKERS = 32
FILE_SIZES = 1, 900, 16_384, 70_001, LARGE + 1

# Each is a route and its upstream. Those in MORTAL have backends that die. Only a mortal one may fail.
STEADY = "http1", "http2", "tls", "http2-tls", "queued", "queued-http2"
MORTAL = "mortal-http1", "mortal-http2", "mortal-tls"
# The first backend of each falls ill in that way.
AILING = {"mortal-hanging": Backend.hanging, "mortal-hanging-http2": Backend.hanging,
          "mortal-dropping": Backend.dropping, "mortal-silent-http2": Backend.silent}
FILTERED = "compressed", "buffered", "cached", "mortal-compressed", "mortal-buffered"
ROUTES = *STEADY, *MORTAL, *AILING, *FILTERED, *GUARDED, "files", "limited"

FIXED = """\
[global]
workers = {workers}
pin_workers = off
control_socket = control.sock
[log]
access = access.log
format = {{header.x-id}} {{status}} {{route}} {{server}} {{tries}} {{duration_ms}} {{error}}
[admin]
bind = {setup.admin}
[listener plain]
bind = {setup.plain}
header_timeout = 1h
body_timeout = 1h
send_timeout = 1h
idle_timeout = 1h
[listener secure]
bind = {setup.secure}
header_timeout = 1h
body_timeout = 1h
send_timeout = 1h
idle_timeout = 1h
tls_cert = setup.pem
http3 = {http3}
[cluster]
store = redis://{setup.store.port}
secret = only-for-the-soak
[trace]
endpoint = {setup.collector}
sample = {sample}%
[upstream_defaults]
connect_timeout = 1h
idle_timeout = {idle_ms}ms
health_interval = 500ms
health_timeout = 1h
health_rise = 1
fail_timeout = 200ms
queue_timeout = 1h
[route_defaults]
response_timeout = 1h
[route generation]
path = /generation
respond = 200 {generation}
[route files]
path = /files
strip_prefix = on
files = files
[route volume]
path = /volume
rewrite = /generation
upstream = {setup.plain}
[policy guarded]
allow = 127.0.0.0/8
rate_limit = {rate}/s
forward_auth = {setup.auth_server}/auth
forward_auth_headers = X-Authorized
[route basic]
path = /basic
upstream = http1
use = guarded
basic_auth = users
[route bearer]
path = /bearer
upstream = http2
use = guarded
jwt_keys = tokens.pem
[route limited]
path = /limited
upstream = http1
rate_limit = {rate}/s shared
[route passing-{generation}]
path_regex = ^/passing/(?<name>{generation})$
upstream = passing-{generation}
[upstream passing-{generation}]
server = {setup.auth_server}
health_check = tcp
"""

MISTAKES = (
    "[route broken]\npath = /broken\nupstream = nowhere\n",
    "[route broken]\npath_regex = (\nrespond = 200\n",
    "[route broken]\npath = /broken\nrespond = 200\nbasic_auth = missing\n",
    "[listener broken]\nbind = {setup.spare}\ntls_cert = users\n",
    "[listener taken]\nbind = {setup.auth_server.port}\n",
    "[global\n",
)


def write_identity(folder: Path) -> str:
    """Makes one key for TLS and for tokens, and returns a token."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    now, margin = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(30)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - margin, now + margin)
    names = [x509.DNSName(HOST), x509.DNSName(f"*.{HOST}")]
    builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "setup.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    (folder / "tokens.pem").write_bytes(public)
    return jwt.encode({"exp": now + margin}, secret.decode(), "ES256")


class Setup:
    def __init__(self, folder: Path, progress: Progress, http3: bool) -> None:
        self.folder = folder
        self.progress = progress
        self.http3 = http3
        self.plain, self.secure, self.admin, self.spare = Port(), Port(), Port(), Port()
        self.relays = {name: Port() if name.endswith("tcp") else self.secure for name in RELAYED}
        self.credentials = {"bearer": f"Bearer {write_identity(folder)}",
                            "basic": f"Basic {b64encode(b'user:secret').decode()}"}
        self.trusting = {http2: self.context(ssl.PROTOCOL_TLS_CLIENT, http2) for http2 in (False, True)}
        self.upstreams = {name: [self.backend(name), self.backend(name)]
                          for name in (*STEADY, *MORTAL, *AILING)}
        self.auth_server = self.backend("auth")
        self.collector = Collector(progress, http2=False, tls=None)
        self.store = Store(folder)
        subprocess.run(["htpasswd", "-cbB", "-C4", folder / "users", "user", "secret"], check=True,
                       capture_output=True)
        (folder / "files").mkdir()
        for size in FILE_SIZES:
            (folder / f"files/{size}.txt").write_bytes(Spec(0, "files", down=size).download())

    def context(self, side: ssl._SSLMethod, http2: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.load_cert_chain(self.folder / "setup.pem")
        context.load_verify_locations(self.folder / "setup.pem")
        context.set_alpn_protocols(["h2" if http2 else "http/1.1"])
        return context

    def backend(self, name: str) -> Backend:
        http2 = "http2" in name
        return Backend(self.progress, http2,
                       self.context(ssl.PROTOCOL_TLS_SERVER, http2) if "tls" in name else None)

    def backends(self) -> list[Backend]:
        return [self.auth_server, self.collector,
                *(backend for group in self.upstreams.values() for backend in group)]

    def upstream_lines(self, name: str, random: Random) -> list[str]:
        """Servers come and go, and most of their settings change."""
        servers = random.sample(self.upstreams[name], random.choice((1, 2, 2, 2)))
        balance = random.choice(("least_conn", "round_robin", "first", "hash {path}"))
        lines = [f"[route {name}]", f"path = /{name}", f"upstream = {name}", f"[upstream {name}]",
                 *(f"server = {backend} weight={random.randint(1, 3)}" for backend in servers),
                 f"balance = {balance}", f"max_idle = {random.choice((0, 4, 4096, 4096))}",
                 f"health_check = {random.choice(('/health', '/health', 'tcp', 'off'))}"]
        if "http2" in name:
            lines.append("protocol = http2")
        if "tls" in name:
            lines += ["tls_ca = setup.pem", f"tls_server_name = {HOST}"]
        if name.startswith("queued"):
            lines.append(f"max_connections = {random.randint(1, 2)}")
        if name in MORTAL:
            lines += [f"restart_grace = {random.choice(('off', '300ms'))}",
                      f"max_connections = {random.choice(('off', 2))}"]
        return lines

    def ailing_lines(self, name: str) -> list[str]:
        """No check or response_timeout helps, so an answer during the illness shows that
        the server was ejected, or else that its connection was replaced."""
        servers = self.upstreams[name][:1 if "silent" in name else 2]
        lines = [f"[route {name}]", f"path = /{name}", f"upstream = {name}", "deadline = 1s",
                 f"[route {name}-patient]", f"path = /{name}", "match_header = x-patient",
                 f"upstream = {name}",
                 f"[upstream {name}]", *(f"server = {backend}" for backend in servers),
                 "balance = first", "connect_timeout = 1200ms", "idle_timeout = 2s"]
        if "http2" in name:
            lines += ["protocol = http2", f"ping_interval = {'200ms' if 'silent' in name else 'off'}"]
        return lines

    def filter_lines(self, name: str, random: Random) -> list[str]:
        upstream = random.choice(MORTAL if name.startswith("mortal") else STEADY)
        lines = [f"[route {name}]", f"path = /{name}", f"upstream = {upstream}"]
        if name == "cached":
            return [*lines, "cache = on", "compress = on", "[cache]", "memory = 1m"]
        if name.endswith("compressed"):
            return [*lines, "compress = on"]
        return lines + [f"buffer_{side} = {random.choice(('16k', '1m', '4m'))}"
                        for side in ("request", "response")]

    def relay_lines(self, name: str) -> list[str]:
        """A TCP listener shares its upstream with HTTP. Passing through takes one that starts no TLS."""
        if name.endswith("tcp"):
            return [f"[listener {name}]", f"bind = {self.relays[name]}", "protocol = tcp",
                    f"[route {name}]", f"listener = {name}", f"upstream = {name.replace('tcp', 'http1')}"]
        servers = self.upstreams[name.replace("passthrough", "tls")]
        return [f"[route {name}]", f"host = {name}.{HOST}", "tls_passthrough = on", f"upstream = {name}",
                f"[upstream {name}]", *(f"server = {backend.port}" for backend in servers)]

    def configure(self, generation: int, random: Random, broken: bool = False) -> None:
        """The first sample makes all spare batches of spans. A higher one would slowly reach all of their
        pages, which passes for growth."""
        lines = [FIXED.format(setup=self, workers=WORKERS, generation=generation,
                              idle_ms=random.choice((200, 2000)), rate=random.randint(10_000, 20_000),
                              http3="on" if self.http3 else "off",
                              sample=random.choice((1, 10)) if generation else 10)]
        for name in self.upstreams:
            lines += self.ailing_lines(name) if name in AILING else self.upstream_lines(name, random)
        for name in FILTERED:
            lines += self.filter_lines(name, random)
        for name in RELAYED:
            lines += self.relay_lines(name)
        if broken:
            lines.append(random.choice(MISTAKES).format(setup=self))
        elif generation % 2:
            lines += ["[listener spare]", f"bind = {self.spare}"]
        (self.folder / "proxy.ini").write_text("\n".join(lines))

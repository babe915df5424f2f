"""The one certificate, version, cipher and group of the rows with TLS."""

import os
import subprocess
from pathlib import Path

from processes import Void, locate
from workloads import HOST

VERSION = "TLSv1.3"
CIPHER = "TLS_AES_128_GCM_SHA256"
GROUP = "X25519"

# wrk and H2O 2.2 have no options for the cipher and the group, so they are named to OpenSSL itself too.
OPENSSL_CONFIG = f"""\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
MinProtocol = {VERSION}
Ciphersuites = {CIPHER}
Groups = {GROUP}
"""


def output_of(*command: str) -> str:
    done = subprocess.run([locate(command[0]), *command[1:]], stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=10, check=False)
    if done.returncode != 0:
        raise Void(f"{command[0]} failed: {done.stdout}")
    return done.stdout


def make_certificate(path: Path) -> None:
    """Writes an ECDSA P-256 certificate and its key to one file."""
    key = path.with_suffix(".key")
    output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
              "-days", "90", "-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}",
              "-keyout", str(key), "-out", str(path))
    path.write_text(path.read_text() + key.read_text())


def environment(folder: Path, tickets: bool = True) -> dict[str, str]:
    """For the proxy and its load. Where no client resumes, a peer is at its best without tickets."""
    path = folder / "openssl.cnf"
    path.write_text(OPENSSL_CONFIG + ("" if tickets else "NumTickets = 0\n"))
    return {**os.environ, "OPENSSL_CONF": str(path)}

"""The key and the RS256 token of the row that checks tokens."""

import base64
import json
import subprocess
import time
from pathlib import Path

import tls
from processes import locate

ISSUER = "https://id.example.com/"
AUDIENCE = "app"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def issue(public_key: Path) -> str:
    """Writes a new public key, and returns a token that it verifies."""
    private_key = str(public_key.with_suffix(".key"))
    tls.output_of("openssl", "genrsa", "-out", private_key, "2048")
    tls.output_of("openssl", "rsa", "-in", private_key, "-pubout", "-out", str(public_key))
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "7d1f0c9b-e2a8-4f6c-9a35-d8e4b1c07f62", "iat": now,
              "exp": now + 24 * 3600, "scope": "openid profile email"}
    text = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    signed = subprocess.run([locate("openssl"), "dgst", "-sha256", "-sign", private_key], input=text.encode(),
                            stdout=subprocess.PIPE, check=True)
    return f"{text}.{encode(signed.stdout)}"


def settings(public_key: Path) -> str:
    """Lines for a route."""
    return f"jwt_keys = {public_key}\njwt_issuer = {ISSUER}\njwt_audience = {AUDIENCE}\n"

"""Certificates made on the spot, and the TLS contexts that use them."""

import datetime
import ipaddress
import itertools
import ssl
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

SERIALS = itertools.count(1)


def alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Certificate:
    """A certificate and its key, as files in `folder`. Without an issuer it is a root authority.

    `path` holds it and its intermediates, `key_path` the key. `days` is its validity, counted from now.
    """

    def __init__(self, folder: Path, *names: str, issuer: "Certificate | None" = None, subject: str = "",
                 kind: str = "ec", days: tuple[float, float] = (-1, 90), authority: bool = False,
                 key: Any = None, identifiers: bool = True) -> None:
        serial = next(SERIALS)
        self.folder = folder
        self.key: Any = key or (ec.generate_private_key(ec.SECP256R1()) if kind == "ec"
                                else rsa.generate_private_key(65537, 2048))
        self.subject = x509.Name.from_rfc4514_string(subject or f"CN={names[0] if names else serial}")
        start, end = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(count)
                      for count in days)
        signer = issuer or self
        builder = (x509.CertificateBuilder(signer.subject, self.subject, self.key.public_key(), serial)
                   .not_valid_before(start).not_valid_after(end)
                   .add_extension(x509.BasicConstraints(authority or not issuer, None), True))
        if identifiers:
            own = x509.SubjectKeyIdentifier.from_public_key(self.key.public_key())
            signers = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key())
            builder = builder.add_extension(own, False).add_extension(signers, False)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(alternative_name, names)), False)
        signed = builder.sign(signer.key, hashes.SHA256())
        self.expiry = int(end.timestamp())
        self.der = signed.public_bytes(serialization.Encoding.DER)
        self.pem = signed.public_bytes(serialization.Encoding.PEM)
        self.chain: bytes = self.pem + issuer.chain if issuer else b""
        self.path = folder / f"{serial}.crt"
        self.key_path = folder / f"{serial}.key"
        self.path.write_bytes(self.chain or self.pem)
        self.key_path.write_bytes(self.key_pem())

    def key_pem(self, password: bytes = b"") -> bytes:
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        return bytes(self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                            lock))

    def issue(self, *names: str, **options: Any) -> "Certificate":
        """A leaf for these host names or addresses; with authority=True, an intermediate."""
        return Certificate(self.folder, *names, issuer=self, **options)

    @property
    def settings(self) -> str:
        """The lines of proxy.ini that use it."""
        return f"tls_cert = {self.path}\ntls_key = {self.key_path}\n"

    def trusting(self, own: "Certificate | None" = None, alpn: tuple[str, ...] = ()) -> ssl.SSLContext:
        """For a client that trusts this authority, and shows `own` when asked."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.path)
        if own:
            context.load_cert_chain(own.path, own.key_path)
        if alpn:
            context.set_alpn_protocols(alpn)
        return context

    def serving(self, clients: "Certificate | None" = None, alpn: tuple[str, ...] = ()) -> ssl.SSLContext:
        """For a server that shows this certificate, and demands one issued by `clients`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key_path)
        if clients:
            context.load_verify_locations(clients.path)
            context.verify_mode = ssl.CERT_REQUIRED
        if alpn:
            context.set_alpn_protocols(alpn)
        return context

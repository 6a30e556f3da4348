"""A certificate authority for one test run."""

import datetime
import ipaddress
import secrets
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False, content_commitment=False, key_encipherment=False,
    data_encipherment=False, key_agreement=False, key_cert_sign=True, crl_sign=False,
    encipher_only=False, decipher_only=False)


@dataclass(frozen=True)
class Certificate:
    cert: Path
    key: Path

    def server_context(self, alpn: Sequence[str] = ("h2", "http/1.1"),
                       client_ca: Path | None = None) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        context.set_alpn_protocols(alpn)
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject("test authority " + secrets.token_hex(4))
        self.cert = self._sign(self._name, self._key, x509.BasicConstraints(True, None),
                               _SIGNS_CERTIFICATES)

    def issue(self, *names: str) -> Certificate:
        """A certificate for DNS names and IP addresses, good for a server or a client."""
        key = ec.generate_private_key(ec.SECP256R1())
        cert = self._sign(_subject(names[0]), key,
                          x509.SubjectAlternativeName(map(_alternative_name, names)))
        key_path = cert.with_suffix(".key")
        key_path.write_bytes(key.private_bytes(serialization.Encoding.PEM,
                                               serialization.PrivateFormat.PKCS8,
                                               serialization.NoEncryption()))
        return Certificate(cert, key_path)

    def client_context(self, *alpn: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.cert)
        if alpn:
            context.set_alpn_protocols(alpn)
        return context

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey,
              *extensions: x509.ExtensionType) -> Path:
        """With what Python 3.13's strict verification asks for."""
        now = datetime.datetime.now(datetime.timezone.utc)
        day = datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        draft = (x509.CertificateBuilder(self._name, subject, key.public_key(), serial)
                 .not_valid_before(now - day).not_valid_after(now + day))
        for extension in (
            *extensions, x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        cert = draft.sign(self._key, hashes.SHA256())
        path = self._directory / f"{serial:x}.pem"
        path.write_bytes(cert.public_bytes(serialization.Encoding.PEM))
        return path

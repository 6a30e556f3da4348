"""An identity provider that signs OpenKruise's traffic tokens."""

import base64
import functools
import json
import time
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .certificates import Authority
from .kube import Json, id_of
from .sandbox import Sandbox
from .stream import Stream

ALGORITHMS = [family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")] + [
    "EdDSA"]
ISSUER = "https://issuer.test"

_CURVES = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@functools.cache
def _rsa_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


class Key:
    def __init__(self, algorithm: str = "ES256", id: str | None = None) -> None:
        self.algorithm, self.id = algorithm, id or algorithm
        self._key: Any = (ed25519.Ed25519PrivateKey.generate() if algorithm == "EdDSA"
                          else ec.generate_private_key(_CURVES[algorithm]) if algorithm in _CURVES
                          else _rsa_key())

    @property
    def jwk(self) -> Json:
        public = self._key.public_key()
        if self.algorithm == "EdDSA":
            parts = {"kty": "OKP", "crv": "Ed25519",
                     "x": base64url(public.public_bytes(Encoding.Raw, PublicFormat.Raw))}
        elif self.algorithm in _CURVES:
            point = public.public_numbers()
            parts = {"kty": "EC", "crv": f"P-{public.key_size}",
                     "x": base64url(self._bytes(point.x)), "y": base64url(self._bytes(point.y))}
        else:
            parts = {"kty": "RSA", "n": base64url(self._bytes(public.public_numbers().n)),
                     "e": "AQAB"}
        return {"kid": self.id, "use": "sig", "alg": self.algorithm, **parts}

    def token(self, sandbox: Json, header: Json | None = None, /, **changes: Any) -> str:
        """A claim or a header field that is None is left out."""
        now = int(time.time())
        claims = {"iss": ISSUER, "sub": "user", "aud": "anyone", "iat": now, "nbf": now,
                  "exp": now + 3600, "sandbox": {"sandboxId": id_of(sandbox),
                                                 "sandboxUid": sandbox["metadata"]["uid"]}}
        parts = [{"alg": self.algorithm, "kid": self.id, **(header or {})}, claims | changes]
        message = ".".join(
            base64url(json.dumps({k: v for k, v in part.items() if v is not None}).encode())
            for part in parts)
        return f"{message}.{base64url(self._sign(message.encode()))}"

    def _bytes(self, number: int) -> bytes:
        return number.to_bytes((self._key.key_size + 7) // 8, "big")

    def _sign(self, message: bytes) -> bytes:
        if self.algorithm == "EdDSA":
            return bytes(self._key.sign(message))
        digest = getattr(hashes, f"SHA{self.algorithm[2:]}")()
        if self.algorithm in _CURVES:
            pair = utils.decode_dss_signature(self._key.sign(message, ec.ECDSA(digest)))
            return b"".join(map(self._bytes, pair))
        return bytes(self._key.sign(
            message, padding.PKCS1v15() if self.algorithm.startswith("RS")
            else padding.PSS(padding.MGF1(digest), digest.digest_size), digest))


class Provider(Sandbox):
    """Serves `discovery` and `jwks` as they are at the time, with the status `status`."""

    def __init__(self, authority: Authority, *keys: Key) -> None:
        super().__init__(handler=self._handle,
                         tls=authority.issue("127.0.0.1").server_context(["http/1.1"]))
        self.status = 200
        self.jwks = [key.jwk for key in keys]
        self.discovery = {"issuer": ISSUER, "jwks_uri": f"https://127.0.0.1:{self.port}/keys?v=1"}
        self.config_map = {"apiVersion": "v1", "kind": "ConfigMap",
                           "metadata": {"namespace": "sandbox-system",
                                        "name": "sandbox-gateway-oidc-ca"},
                           "data": {"ca.crt": authority.cert.read_text()}}
        self.variables = {
            "OIDC_DISCOVERY_URL": f"https://127.0.0.1:{self.port}/.well-known/openid-configuration",
            "OIDC_CA_CONFIGMAP_NAMESPACE": "sandbox-system",
            "OIDC_CA_CONFIGMAP_NAME": "sandbox-gateway-oidc-ca"}

    def _handle(self, request: Stream) -> None:
        body = {"/.well-known/openid-configuration": self.discovery,
                "/keys?v=1": {"keys": self.jwks}}[request.head.target]
        request.respond(self.status, {"Location": "/keys?v=1"}, json.dumps(body).encode())

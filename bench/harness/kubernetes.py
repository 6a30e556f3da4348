"""As much of a Kubernetes API server and an identity provider as the kruise profile needs to start.

Neither is asked anything while a cached route is served.
"""

import base64
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .model import LOOPBACK, PRIVATE_ID, SANDBOX_ID
from .site import Site
from .system import output_of

CA_CONFIGMAP = "provider-ca"
_ISSUER, _KEY_ID, _UID = "https://provider.bench.test", "key-1", "5b1c7e0a-92d4-4f6b-8c33"
_WATCH_SECONDS = 30


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@cache
def _signing_key(site: Site) -> Path:
    key = site.directory / "provider.key"
    output_of(["openssl", "genrsa", "-out", key, "2048"])
    return key


@cache
def traffic_jwt(site: Site) -> str:
    """For the private sandbox."""
    claims = {"iss": _ISSUER, "sub": "bench", "iat": 1, "nbf": 1, "exp": 4102444800,
              "sandbox": {"sandboxId": PRIVATE_ID, "sandboxUid": _UID}}
    text = ".".join(_base64url(json.dumps(part).encode())
                    for part in ({"alg": "RS256", "kid": _KEY_ID}, claims))
    signature = site.directory / "signature"
    output_of(["openssl", "dgst", "-sha256", "-sign", _signing_key(site), "-out", signature],
              text.encode())
    return f"{text}.{_base64url(signature.read_bytes())}"


def _sandbox(name: str, annotations: dict[str, str]) -> dict[str, object]:
    return {
        "metadata": {"namespace": "bench", "name": name, "uid": _UID, "resourceVersion": "1",
                     "labels": {"agents.kruise.io/sandbox-id": name}, "annotations": annotations},
        "status": {"phase": "Running", "podInfo": {"podIP": LOOPBACK},
                   "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _documents(site: Site, url: str) -> dict[str, object]:
    """By the last part of their path."""
    modulus = output_of(["openssl", "rsa", "-in", _signing_key(site), "-noout", "-modulus"])
    key = {"kty": "RSA", "kid": _KEY_ID, "e": "AQAB",
           "n": _base64url(bytes.fromhex(modulus.partition("=")[2]))}
    sandboxes = [_sandbox(SANDBOX_ID % 0, {}),
                 _sandbox(PRIVATE_ID, {"security.agents.kruise.io/enable-jwt-auth": "true"})]
    return {
        "sandboxes": {"metadata": {"resourceVersion": "1"}, "items": sandboxes},
        CA_CONFIGMAP: {"data": {"ca.crt": output_of(["openssl", "x509", "-in", site.pem])}},
        "discovery": {"issuer": _ISSUER, "jwks_uri": f"{url}/keys"},
        "keys": {"keys": [key]},
    }


@contextmanager
def start_kubernetes(site: Site) -> Iterator[str]:
    """Gives the URL of both."""
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            document = documents.get(path.rpartition("/")[2])
            body = json.dumps(document).encode()
            self.send_response(404 if document is None else 200)
            if "watch=true" in query:
                self.end_headers()
                ended.wait(_WATCH_SECONDS)
                return
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.pem)
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        url = f"https://{LOOPBACK}:{server.server_port}"
        documents = _documents(site, url)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield url
        finally:
            ended.set()
            server.shutdown()

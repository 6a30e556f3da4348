"""What the benchmark needs to know about a load."""

import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ..model import HEADERS, LOOPBACK
from ..nodes import Node
from ..site import Site

REPLY_SECONDS = 10
# The only one that clients offer. A system may prefer a group that costs several times more.
# X25519 would be as good, but Python cannot select it with OpenSSL 3.0.
KEY_EXCHANGE = "prime256v1"

# Loads for so many seconds, and returns the units of work done. Raises BenchError if any failed.
Run = Callable[[float], int]


@dataclass(frozen=True)
class Target:
    """A running contender, as its clients see it."""

    site: Site
    port: int
    node: Node

    def connect(self) -> socket.socket:
        client = socket.socket()
        client.settimeout(REPLY_SECONDS)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.connect((LOOPBACK, self.port))
        return client


class Load(ABC):
    tls = False
    sandboxes = 1

    @abstractmethod
    def check(self, target: Target) -> None:
        """Raises BenchError unless the replies are right in every byte."""

    @abstractmethod
    @contextmanager
    def prepared(self, target: Target) -> Iterator[Run]:
        """Does and undoes what is not part of the work measured."""

    def warm_up(self, target: Target) -> None:
        """Fills the contender's pools and caches."""
        with self.prepared(target) as run:
            run(0.2)


class SimpleLoad(Load):
    """One that needs no preparing."""

    @abstractmethod
    def run(self, target: Target, seconds: float) -> int:
        """See Run."""

    @contextmanager
    def prepared(self, target: Target) -> Iterator[Run]:
        yield partial(self.run, target)


def request_head(method: str, path: str, host: str, *more: str) -> bytes:
    return "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {host}", *HEADERS, *more, "", ""]
                       ).encode()


def tls_context(alpn: str) -> ssl.SSLContext:
    # Verifying the certificate each time would only slow the client. check_exchange() does it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_ecdh_curve(KEY_EXCHANGE)
    context.set_alpn_protocols([alpn])
    return context

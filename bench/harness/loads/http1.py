"""Cleartext HTTP/1.1 keep-alive load, from wrk."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..kubernetes import traffic_jwt
from ..model import (DOMAIN, HEADERS, LOOPBACK, PRIVATE_ID, SANDBOX_ID, BenchError, Exchange,
                     Protocol)
from ..system import Command, output_of
from .base import REPLY_SECONDS, SimpleLoad, Target
from .replies import check_exchange, check_volume

# wrk.lua puts 32 new hexadecimal digits in place of each mark, in every request.
_MARK = "<random>"
_CHANGING = (f"traceparent: 00-{_MARK}-00f067aa0ba902b7-01", f"X-Request-Id: {_MARK}",
             f"Idempotency-Key: {_MARK}")
# Stands for the header with this benchmark's JWT.
BY_JWT = ("E2b-Traffic-Access-Token: <jwt>",)


def _with_jwt(headers: tuple[str, ...], target: Target) -> tuple[str, ...]:
    return tuple(each.replace("<jwt>", traffic_jwt(target.site)) if each in BY_JWT else each
                 for each in headers)


@dataclass(frozen=True)
class Http1(SimpleLoad):
    exchange: Exchange
    connections: int
    sandboxes: int = 1
    more_headers: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # headers; with any, the load goes to the private sandbox
    changing_headers: bool = False
    at_node_port: bool = False  # the Host names the node's own port, as a pod's would

    def _host(self, target: Target, sandbox: str) -> str:
        port = target.node.ports[0] if self.at_node_port else 3000
        return f"{port}-{PRIVATE_ID if self.credentials else sandbox}.{DOMAIN}"

    def _credentials(self, target: Target) -> tuple[str, ...]:
        return _with_jwt(self.credentials, target)

    def _headers(self, target: Target) -> tuple[str, ...]:
        return _with_jwt(self.more_headers, target) + _CHANGING * self.changing_headers

    def check(self, target: Target) -> None:
        check_exchange(target, self.exchange, Protocol.HTTP1, self.tls,
                       self._host(target, SANDBOX_ID % 0), self._credentials(target),
                       self._headers(target))

    def run(self, target: Target, seconds: float) -> int:
        return self._wrk(target, seconds, "random")

    def warm_up(self, target: Target) -> None:
        """Visits every sandbox."""
        visited = 0
        while visited < self.sandboxes:
            visited += self._wrk(target, 0.2 if self.sandboxes < 1000 else 0.5, str(visited))

    def _wrk(self, target: Target, seconds: float, order: str) -> int:
        size = self.exchange.request_bytes
        headers = (*HEADERS, *self._headers(target), *self._credentials(target))
        command: Command = [
            # wrk counts in whole seconds, but also ends in good order on SIGINT.
            "timeout", "--foreground", "--preserve-status", "--signal=INT", str(seconds),
            "wrk", "-t1", f"-c{self.connections}", f"-d{math.ceil(seconds) + 1}",
            f"--timeout={REPLY_SECONDS}",
            *(f"-H{header}" for header in headers),
            "-s", Path(__file__).with_name("wrk.lua"),
            f"http://{LOOPBACK}:{target.port}{self.exchange.path}", "--",
            self._host(target, SANDBOX_ID), str(self.sandboxes), order,
            *([target.site.body_file(size)] if size else []),
        ]
        summary = json.loads(output_of(command, timeout=seconds + REPLY_SECONDS).splitlines()[-1])
        errors = {kind: count for kind, count in summary["errors"].items() if count}
        replies = int(summary["replies"])
        if errors or not replies:
            raise BenchError(f"wrk had {replies} replies, and these errors: {errors}")
        check_volume(self.exchange, replies, summary["bytes"])
        return replies


@dataclass(frozen=True)
class Http1InTurn(Http1):
    """Asks for no sandbox again until it has asked for all the others."""

    _next: Counter[int] = field(default_factory=Counter, compare=False)  # by contender's port

    def run(self, target: Target, seconds: float) -> int:
        replies = self._wrk(target, seconds, str(self._next[target.port]))
        self._next[target.port] += replies + 2 * self.connections  # some were left in flight
        return replies

    def warm_up(self, target: Target) -> None:
        self.run(target, 0.2)

"""HTTP/2 load over TLS, from h2load."""

import re
from dataclasses import dataclass

from ..model import FIRST_HOST, HEADERS, LOOPBACK, BenchError, Exchange, Protocol
from ..system import Command, output_of
from .base import KEY_EXCHANGE, REPLY_SECONDS, SimpleLoad, Target
from .replies import check_exchange, check_volume

_SUMMARY = re.compile(
    r"Application protocol: h2\n.*"
    r" (?P<replies>[1-9]\d*) succeeded, 0 failed, 0 errored, 0 timeout\n"
    r"status codes: \d+ 2xx, 0 3xx, 0 4xx, 0 5xx\n"
    r"traffic: [^\n]*\((?P<bytes>\d+)\) data\n",
    re.DOTALL,
)


@dataclass(frozen=True)
class Http2(SimpleLoad):
    exchange: Exchange
    connections: int
    streams: int
    tls = True

    def check(self, target: Target) -> None:
        check_exchange(target, self.exchange, Protocol.HTTP2, self.tls)

    def run(self, target: Target, seconds: float) -> int:
        size = self.exchange.request_bytes
        command: Command = [
            "h2load", f"-c{self.connections}", f"-m{self.streams}",
            f"--duration={round(seconds * 1000)}ms", f"--connect-to={LOOPBACK}:{target.port}",
            f"--groups={KEY_EXCHANGE}", *(f"-H{header}" for header in HEADERS),
            *([f"--data={target.site.body_file(size)}"] if size else []),
            f"https://{FIRST_HOST}{self.exchange.path}",
        ]
        output = output_of(command, timeout=seconds + REPLY_SECONDS)
        summary = _SUMMARY.search(output)
        if summary is None:
            facts = re.findall(r"^(?:Application protocol|requests|status codes):.*", output, re.M)
            raise BenchError(f"h2load met errors: {'; '.join(facts) or output[-300:]}")
        check_volume(self.exchange, int(summary["replies"]), int(summary["bytes"]))
        return int(summary["replies"])

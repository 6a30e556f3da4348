"""Small cleartext HTTP/1.1 requests from programs/pace.c, on connections opened beforehand."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..model import FIRST_HOST, SMALL, BenchError, Protocol
from ..system import DIE_WITH_US
from .base import Load, Run, Target, request_head
from .replies import check_exchange

_FLAT_OUT = 0


@dataclass(frozen=True)
class Replies:
    count: int
    p50: float  # µs
    p99: float


@dataclass(frozen=True)
class Paced(Load):
    connections: int

    def check(self, target: Target) -> None:
        check_exchange(target, SMALL, Protocol.HTTP1, self.tls)

    @contextmanager
    def connected(self, target: Target) -> Iterator[Callable[[float, float], Replies]]:
        """Gives a function of seconds and requests a second. Each connection has had a reply."""
        child = subprocess.Popen(
            [*DIE_WITH_US, target.site.compiled("pace"), str(target.port), str(self.connections),
             request_head("GET", SMALL.path, FIRST_HOST), target.site.body(SMALL.reply_bytes)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)

        def run(seconds: float, rate: float) -> Replies:
            assert child.stdin and child.stdout
            child.stdin.write(f"{seconds} {rate}\n".encode())
            line = child.stdout.readline().decode(errors="replace")
            if not line[:1].isdigit():
                raise BenchError(line.strip() or "pace ended without a word")
            count, p50, p99 = line.split()
            return Replies(int(count), float(p50), float(p99))

        with child:
            try:
                run(0.02, _FLAT_OUT)
                yield run
            finally:
                child.kill()

    @contextmanager
    def prepared(self, target: Target) -> Iterator[Run]:
        with self.connected(target) as run:
            yield lambda seconds: run(seconds, _FLAT_OUT).count

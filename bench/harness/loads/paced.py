"""Small cleartext HTTP/1.1 requests from programs/pace.c, which also answers them as the node."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..model import SMALL, LISTENER_HOST, BenchError
from ..system import DIE_WITH_US
from .base import Load, Run, Target, request_head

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
        """Every run checks every reply."""

    @contextmanager
    def connected(self, target: Target) -> Iterator[Callable[[float, float], Replies]]:
        """Gives a function of seconds and requests a second. Each connection has had a reply."""
        assert target.node.listener is not None
        listener = target.node.listener.fileno()
        child = subprocess.Popen(
            [*DIE_WITH_US, target.site.compiled("pace"), str(target.port), str(self.connections),
             request_head("GET", SMALL.path, LISTENER_HOST), target.site.body(SMALL.reply_bytes),
             str(listener), LISTENER_HOST], pass_fds=[listener],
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

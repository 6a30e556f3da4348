"""A terminal: one WebSocket that echoes keystrokes, perhaps beside another load."""

import os
import select
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

from ..model import BenchError
from .base import REPLY_SECONDS, SimpleLoad, Target
from .stream_kinds import WEBSOCKET
from .streams import Connection, Streams

KEYSTROKE_SECONDS = 0.001
# For the neighbour to get up to speed before the typing starts.
HEAD_START_SECONDS = 0.05


def _type(terminal: Connection, seconds: float) -> list[float]:
    """Types on whether or not echoes come, so that a stall counts for as long as it lasts."""
    client, (node,) = terminal.client, terminal.node_ends
    typed_at: deque[float] = deque()
    latencies: list[float] = []
    due = time.monotonic()
    end = due + seconds
    while due < end or typed_at:
        if due < end and due <= time.monotonic():
            typed_at.append(time.monotonic())
            client.wire.send(WEBSOCKET.keystroke)
            due += KEYSTROKE_SECONDS
        wait = max(due - time.monotonic(), 0) if due < end else REPLY_SECONDS
        ready, _, _ = select.select([client.wire, node.wire], [], [], wait)
        if node.wire in ready:
            node.echo()
        if client.wire in ready:
            latencies += [time.monotonic() - typed_at.popleft() for _ in client.messages()]
        if not ready and due >= end:
            raise BenchError(f"{len(typed_at)} keystrokes got no echo")
    return latencies


def _give_way(pid: int) -> None:
    """The typist shares a core with the neighbour and its node, and must not wait for them."""
    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


@dataclass(frozen=True)
class Terminal(SimpleLoad):
    tls: bool
    neighbour: SimpleLoad | None = None

    def check(self, target: Target) -> None:
        if self.neighbour is not None:
            self.neighbour.check(target)

    def echoes(self, target: Target, seconds: float) -> tuple[list[float], int]:
        """The seconds that each echo took, and the neighbour's units of work."""
        with Streams(WEBSOCKET, 1, self.tls).opened(target) as (terminal,):
            if self.neighbour is None:
                return _type(terminal, seconds), 0
            assert target.node.process is not None
            _give_way(target.node.process.pid)
            portable = replace(target, node=replace(target.node, process=None, listener=None))
            # A thread would hold up the typist's Python.
            with ProcessPoolExecutor(1, initializer=_give_way, initargs=(0,)) as pool:
                units = pool.submit(self.neighbour.run, portable, HEAD_START_SECONDS + seconds)
                time.sleep(HEAD_START_SECONDS)
                return _type(terminal, seconds), units.result()

    def run(self, target: Target, seconds: float) -> int:
        return len(self.echoes(target, seconds)[0])

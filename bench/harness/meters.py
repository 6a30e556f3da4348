"""The ways to put a figure on a contender under a load."""

import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .loads.base import Load, Target
from .loads.websockets import echo_once, open_websockets
from .model import BenchError, NodeKind, Protocol, Sample
from .system import Command, Process, as_root, running

# sandgate's `auto` sends the first requests of a load over HTTP/1.1.
MIN_PROTOCOL_SHARE = 0.9


@dataclass(frozen=True)
class Subject:
    """A running contender and its load."""

    process: Process
    target: Target
    load: Load
    upstream: Protocol  # what the node must see


class Meter(ABC):
    unit: str
    needs_fresh_process = False  # otherwise one process, warmed up, serves all runs
    repeats = True  # False if one run says all

    @abstractmethod
    def measure(self, subject: Subject, seconds: float) -> Sample:
        """Makes one run."""


@contextmanager
def _checking_upstream(subject: Subject) -> Iterator[None]:
    node = subject.target.node
    if node.kind is not NodeKind.H2C:
        yield
        return
    before = node.request_counts()
    yield
    total, over_h2c = (now - then for now, then in zip(node.request_counts(), before))
    claimed = over_h2c if subject.upstream is Protocol.HTTP2 else total - over_h2c
    if claimed == 0 or claimed < MIN_PROTOCOL_SHARE * total:
        raise BenchError(
            f"only {claimed} of {total} requests reached the node over {subject.upstream.value}"
        )


@dataclass(frozen=True)
class CpuTime(Meter):
    # Shares the contender's core with a busy loop. That makes it the bottleneck, where a
    # half-idle proxy would pay for extra wake-ups.
    busy_loop: bool
    unit = "µs"

    def measure(self, subject: Subject, seconds: float) -> Sample:
        site = subject.target.site
        with _checking_upstream(subject), ExitStack() as stack:
            if self.busy_loop:
                stack.enter_context(running(site.cores.busy_loop(), site.directory / "loop.log"))
            started, cpu_before = time.monotonic(), subject.process.cpu_seconds()
            units = subject.load.run(subject.target, seconds)
            cpu = subject.process.cpu_seconds() - cpu_before
            elapsed = time.monotonic() - started
        return Sample(cpu / units * 1e6, rate=units / elapsed, core_share=cpu / elapsed)


@contextmanager
def _attached(tool: Command, log: Path, seconds: float) -> Iterator[Process]:
    """Runs a tracer. It may be root's, which we cannot signal, so it stops by itself."""
    with running(as_root(["timeout", "--signal=INT", str(seconds), *tool]), log) as tracer:
        yield tracer
        tracer.child.wait()


def _count_calls(subject: Subject, seconds: float) -> tuple[Counter[str], int]:
    """The system calls of one run, by name, and its units of work."""
    log = subject.target.site.directory / "strace.log"
    strace = ["strace", "-c", "-f", "-U", "calls,name", "-p", str(subject.process.pid)]
    with _attached(strace, log, seconds + 1) as tracer:
        tracer.wait_until(lambda: "attached" in log.read_text())
        units = subject.load.run(subject.target, seconds)
        if "detached" in log.read_text():
            raise BenchError("strace stopped before the load did")
    table = re.findall(r"^ *(\d+) (\w+)$", log.read_text(), re.M)
    if not table:
        raise BenchError(f"strace counted nothing: {tracer.last_words()}")
    return Counter({name: int(count) for count, name in table}), units


class SystemCalls(Meter):
    """Takes a short run from a longer one, which cancels the opening and closing of connections."""

    unit = "calls"
    repeats = False

    def measure(self, subject: Subject, seconds: float) -> Sample:
        short_calls, short_units = _count_calls(subject, 0.5)
        long_calls, long_units = _count_calls(subject, 0.5 + max(seconds, 1))
        units = long_units - short_units
        if units <= 0:
            raise BenchError("the longer run under strace did no more work than the short one")
        calls = {name: (count - short_calls[name]) / units for name, count in long_calls.items()}
        return Sample(calls.pop("total"), details=calls)


@dataclass(frozen=True)
class IdleWebSocketMemory(Meter):
    count: int
    unit = "bytes"
    needs_fresh_process = True

    def measure(self, subject: Subject, seconds: float) -> Sample:
        before = subject.process.memory_bytes()
        with open_websockets(subject.target, self.count) as clients:
            grown = subject.process.memory_bytes() - before
            for client in clients:  # a contender that dropped them would look frugal
                echo_once(client)
        return Sample(grown / self.count)


class RouteMemory(Meter):
    unit = "bytes"
    needs_fresh_process = True
    repeats = False

    def measure(self, subject: Subject, seconds: float) -> Sample:
        before = subject.process.memory_bytes()
        subject.load.warm_up(subject.target)
        return Sample((subject.process.memory_bytes() - before) / subject.load.sandboxes)


def record_profile(meter: Meter, subject: Subject, seconds: float, output: Path) -> None:
    """Makes one more run, which does not count, under perf."""
    output.unlink(missing_ok=True)
    perf: Command = ["perf", "record", "-g", "-p", str(subject.process.pid), "-o", output]
    with _attached(perf, subject.target.site.directory / "perf.log", seconds + 1) as tracer:
        tracer.wait_until(output.exists)
        meter.measure(subject, seconds)
    if "Captured and wrote" not in tracer.last_words():
        raise BenchError(f"perf recorded nothing: {tracer.last_words()}")

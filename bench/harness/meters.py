"""The ways to put a figure on a contender under a load."""

import re
import statistics
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .contenders.base import Launch
from .loads.base import Load, Target
from .loads.paced import Paced
from .loads.streams import Streams
from .loads.terminal import Terminal
from .model import BenchError, NodeKind, Protocol, Sample
from .system import Command, Process, as_root, running
from .tallies import Tally

# sandgate's `auto` sends the first requests of a load over HTTP/1.1.
MIN_PROTOCOL_SHARE = 0.9
# Of an even share of the CPU time.
MIN_WORKER_SHARE = 0.5
LATENCY_WINDOW_SECONDS = 0.1


@dataclass(frozen=True)
class Subject:
    """A running contender and its load."""

    process: Process
    launch: Launch
    target: Target
    load: Load
    tally: Tally | None = None
    workers: int = 1


class Meter(ABC):
    unit: str
    needs_fresh_process = False  # otherwise one process, warmed up, serves all runs
    repeats = True  # False if one run says all

    def calibrated(self, peers: Sequence[Subject], seconds: float) -> "Meter":
        """The meter to use, if that depends on what the peers can do."""
        return self

    @abstractmethod
    def measure(self, subject: Subject, seconds: float) -> Sample:
        """Makes one run."""


@contextmanager
def _checking_upstream(subject: Subject) -> Iterator[None]:
    node, upstream = subject.target.node, subject.launch.tuning.upstream
    if node.kind is not NodeKind.H2C:
        yield
        return
    before = node.request_counts()
    yield
    total, over_h2c = (now - then for now, then in zip(node.request_counts(), before))
    claimed = over_h2c if upstream is Protocol.HTTP2 else total - over_h2c
    if claimed == 0 or claimed < MIN_PROTOCOL_SHARE * total:
        raise BenchError(f"the node got only {claimed} of {total} requests over {upstream.value}")


def _await_tally(subject: Subject, tally: Tally, before: int, units: int) -> None:
    deadline = time.monotonic() + 2
    while (counted := tally.read(subject.launch) - before) < units:
        if time.monotonic() > deadline:
            raise BenchError(f"{units} requests made only {counted} {tally.what}")
        time.sleep(0.01)


@dataclass(frozen=True)
class CpuTime(Meter):
    # Shares the contender's core with a busy loop. That makes it the bottleneck, where a
    # half-idle proxy would pay for extra wake-ups.
    busy_loop: bool
    unit = "µs"

    def measure(self, subject: Subject, seconds: float) -> Sample:
        site, tally = subject.target.site, subject.tally
        tally_before = tally.read(subject.launch) if tally else 0
        with _checking_upstream(subject), subject.load.prepared(subject.target) as run:
            with ExitStack() as stack:
                if self.busy_loop:
                    stack.enter_context(running(site.cores.busy_loop(), site.directory / "loop"))
                started, before = time.monotonic(), subject.process.thread_seconds()
                units = run(seconds)
                elapsed = time.monotonic() - started
            if tally:
                _await_tally(subject, tally, tally_before, units)
            used = [spent - before.get(thread, 0)
                    for thread, spent in subject.process.thread_seconds().items()]
        cpu = sum(used)
        busy = sum(each >= MIN_WORKER_SHARE * cpu / subject.workers for each in used)
        if subject.workers > 1 and busy < subject.workers:
            raise BenchError(f"only {busy} of {subject.workers} workers had a share of the load")
        return Sample(cpu / units * 1e6, rate=units / elapsed, core_share=cpu / elapsed)


@dataclass(frozen=True)
class LatencyAtHalfRate(Meter):
    """The top rate is a whole core divided by the cost, which is more than our load can reach.

    A run gives the median over short windows of their 99th percentiles. A virtual machine may stop
    for 10 ms each second, and a whole run's percentile would then be the machine's.
    """

    rate: float = 0
    unit = "µs"

    def calibrated(self, peers: Sequence[Subject], seconds: float) -> Meter:
        cost = min(CpuTime(busy_loop=True).measure(peer, seconds / 2).value for peer in peers)
        return replace(self, rate=1e6 / cost / 2)

    def measure(self, subject: Subject, seconds: float) -> Sample:
        assert isinstance(subject.load, Paced)
        with subject.load.connected(subject.target) as run:
            windows = [run(LATENCY_WINDOW_SECONDS, self.rate)
                       for _ in range(round(seconds / LATENCY_WINDOW_SECONDS))]
        return Sample(statistics.median(each.p99 for each in windows), rate=self.rate, details={
            "p50": statistics.median(each.p50 for each in windows),
            "worst p99": max(each.p99 for each in windows),
        })


class EchoLatency(Meter):
    """The 99th percentile. The rate is the neighbour's."""

    unit = "µs"

    def measure(self, subject: Subject, seconds: float) -> Sample:
        assert isinstance(subject.load, Terminal)
        latencies, units = subject.load.echoes(subject.target, seconds)
        cuts = statistics.quantiles(latencies, n=100, method="inclusive")
        return Sample(cuts[98] * 1e6, rate=units / seconds or None, details={"p50": cuts[49] * 1e6})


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
        with subject.load.prepared(subject.target) as run:
            units = run(seconds)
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


class _Memory(Meter):
    unit = "bytes"
    needs_fresh_process = True
    repeats = False


class IdleStreamMemory(_Memory):
    def measure(self, subject: Subject, seconds: float) -> Sample:
        load = subject.load
        assert isinstance(load, Streams)
        replace(load, connections=1).warm_up(subject.target)  # what is set up once does not count
        before = subject.process.memory_bytes()
        with load.prepared(subject.target) as run:
            grown = subject.process.memory_bytes() - before
            run(0)  # a contender that dropped them would look frugal
        return Sample(grown / load.count)


class RouteMemory(_Memory):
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

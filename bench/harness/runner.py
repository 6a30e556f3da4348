"""Runs one row: starts its node and contenders, checks them, and alternates the runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .contenders.base import Build, Launch
from .loads.base import Load, Target
from .meters import CpuTime, Meter, Subject, record_profile
from .model import BenchError, NodeKind, Protocol, Role, Tuning
from .nodes import Node, start_node
from .profiles import Settings
from .results import Result, RowResult
from .routes import write_routes
from .rows import Row, Score
from .site import Site
from .system import free_ports, running

# After so many runs the leading peer goes on, and so does the second, unless its better run is
# this many times the leader's worse one. The others still count, with the runs that they made.
QUALIFYING_RUNS, OUT_OF_THE_RACE = 2, 1.1


@dataclass(frozen=True)
class Plan:
    builds: Sequence[Build]
    runs: int
    seconds: float
    all_tunings: bool
    profile_directory: Path | None


@dataclass
class _Entrant:
    build: Build
    tuning: Tuning
    load: Load
    result: Result
    subject: Subject | None = None  # while a process that serves all runs is up

    @classmethod
    def of(cls, build: Build, tuning: Tuning, load: Load, role: Role) -> "_Entrant":
        return cls(build, tuning, load, Result(build.label, tuning.name, role))


def _entrants(plan: Plan, row: Row, profile: Settings) -> Iterator[_Entrant]:
    for build in plan.builds:
        role = build.contender.role
        if role is Role.SANDGATE:
            upstream = Protocol.HTTP2 if row.node is NodeKind.H2C else Protocol.HTTP1
            name = ", ".join(row.settings + profile[:1]) or "defaults"
            tuning = Tuning(name, upstream, row.settings + profile)
            yield _Entrant.of(build, tuning, row.load, role)
            if row.baseline is not None:
                yield _Entrant.of(build, Tuning("baseline", upstream), row.baseline, Role.BASELINE)
        elif row.score is Score.AGAINST_PEERS and (role is Role.PEER or row.with_floor):
            tunings = build.contender.tunings.get(row.work, ())
            if not plan.all_tunings:
                tunings = () if row.name in build.contender.hopeless else tunings[:1]
            yield from (_Entrant.of(build, tuning, row.load, role) for tuning in tunings)


@contextmanager
def _started(site: Site, node: Node, row: Row, entrant: _Entrant) -> Iterator[Subject]:
    contender, load = entrant.build.contender, entrant.load
    directory = site.new_directory(contender.name)
    launch = Launch(site, entrant.build, entrant.tuning, directory, load.tls, node.upstreams,
                    *free_ports(3))
    command = site.cores.as_contender(contender.command(launch))
    with running(command, directory / f"{contender.name}.log") as process:
        process.wait_until(lambda: contender.ready(launch))
        target = Target(site, launch.port, node)
        load.check(target)
        if entrant.result.role is Role.BASELINE:
            yield Subject(process, launch, target, load)
        else:
            yield Subject(process, launch, target, load, row.tally, row.workers)


@contextmanager
def _noting_failure(entrant: _Entrant) -> Iterator[None]:
    """A contender that fails loses its figures, and the others go on."""
    try:
        yield
    except (BenchError, OSError) as error:
        entrant.result.samples.clear()
        entrant.result.error = str(error)
        if entrant.subject is not None and entrant.subject.process.child.poll() is not None:
            entrant.result.error += f"; it died: {entrant.subject.process.last_words()}"
        entrant.subject = None


def _finalists(entrants: list[_Entrant]) -> list[_Entrant]:
    measured = [each for each in entrants if each.result.samples]
    peers = sorted((each for each in measured if each.result.role is Role.PEER),
                   key=lambda each: min(each.result.values))
    leaders = [each for each in peers[:2]
               if min(each.result.values) <= OUT_OF_THE_RACE * max(peers[0].result.values)]
    return [each for each in measured if each in leaders or each.result.role is not Role.PEER]


def _calibrated(meter: Meter, entrants: list[_Entrant], seconds: float) -> Meter:
    """With no peer in the row, sandgate stands in for one."""
    for role in Role.PEER, Role.SANDGATE:
        peers = [each.subject for each in entrants if each.subject and each.result.role is role]
        if peers:
            return meter.calibrated(peers, seconds)
    return meter


def run_row(site: Site, plan: Plan, row: Row) -> RowResult:
    with ExitStack() as stack:
        node = stack.enter_context(start_node(site, row.node, row.node_ports))
        write_routes(site, row.routing, node, row.load.sandboxes)
        entrants = list(_entrants(plan, row, stack.enter_context(row.profile(site, node))))
        for entrant in [] if row.meter.needs_fresh_process else entrants:
            with _noting_failure(entrant):
                entrant.subject = stack.enter_context(_started(site, node, row, entrant))
                entrant.load.warm_up(entrant.subject.target)
        meter, racing = _calibrated(row.meter, entrants, plan.seconds), entrants

        @contextmanager
        def subject_of(entrant: _Entrant) -> Iterator[Subject]:
            with ExitStack() as fresh:
                yield entrant.subject or fresh.enter_context(_started(site, node, row, entrant))

        for run in range(plan.runs if meter.repeats else 1):
            if run == QUALIFYING_RUNS:
                racing = _finalists(entrants)
            for entrant in [each for each in racing if each.result.error is None]:
                with _noting_failure(entrant), subject_of(entrant) as subject:
                    entrant.result.samples.append(meter.measure(subject, plan.seconds))

        if plan.profile_directory is not None and isinstance(meter, CpuTime):
            output = plan.profile_directory / f"{row.name}.data"
            for entrant in entrants:
                if entrant.result.role is Role.SANDGATE and entrant.result.error is None:
                    with _noting_failure(entrant), subject_of(entrant) as subject:
                        record_profile(meter, subject, plan.seconds, output)
    return RowResult(row, [entrant.result for entrant in entrants])

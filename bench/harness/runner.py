"""Runs one row: starts its node and contenders, checks them, and alternates the runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .contenders import sandgate
from .contenders.base import Contender, Launch
from .loads.base import Load, Target
from .meters import CpuTime, Subject, record_profile
from .model import BenchError, Tuning
from .nodes import Node, start_node
from .results import Result, Role, RowResult
from .rows import Row, Score
from .site import Site
from .system import free_ports, running


@dataclass(frozen=True)
class Plan:
    programs: Sequence[tuple[Contender, str]]
    runs: int
    seconds: float
    all_tunings: bool
    profile_directory: Path | None


@dataclass
class _Entrant:
    contender: Contender
    program: str
    tuning: Tuning
    load: Load
    result: Result
    subject: Subject | None = None  # while a process that serves all runs is up


def _entrants(plan: Plan, row: Row) -> Iterator[_Entrant]:
    for contender, program in plan.programs:
        role = Role.SANDGATE if contender is sandgate.CONTENDER else Role.PEER
        if role is Role.PEER and row.score is not Score.AGAINST_PEERS:
            continue
        for tuning in contender.tunings[row.work][:None if plan.all_tunings else 1]:
            result = Result(contender.name, tuning.name, role)
            yield _Entrant(contender, program, tuning, row.load, result)
            if row.baseline is not None:
                result = Result(contender.name, "baseline", Role.BASELINE)
                yield _Entrant(contender, program, tuning, row.baseline, result)


@contextmanager
def _started(site: Site, node: Node, entrant: _Entrant) -> Iterator[Subject]:
    contender, load = entrant.contender, entrant.load
    directory = site.new_directory(contender.name)
    launch = Launch(
        site, entrant.program, entrant.tuning, directory, load.tls, node.port, *free_ports(3)
    )
    command = site.cores.as_contender(contender.command(launch))
    with running(command, directory / f"{contender.name}.log") as process:
        process.wait_until(lambda: contender.ready(launch))
        target = Target(site, launch.port, node)
        load.check(target)
        yield Subject(process, target, load, entrant.tuning.upstream)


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


def run_row(site: Site, plan: Plan, row: Row) -> RowResult:
    entrants = list(_entrants(plan, row))
    with ExitStack() as stack:
        node = stack.enter_context(start_node(site, row.node))
        site.set_routes(row.load.sandboxes, node.port, row.route_protocol)

        def measure(entrant: _Entrant) -> None:
            if row.meter.needs_fresh_process:
                with _started(site, node, entrant) as subject:
                    entrant.result.samples.append(row.meter.measure(subject, plan.seconds))
                return
            if entrant.subject is None:
                entrant.subject = stack.enter_context(_started(site, node, entrant))
                entrant.load.warm_up(entrant.subject.target)
            entrant.result.samples.append(row.meter.measure(entrant.subject, plan.seconds))

        for _ in range(plan.runs if row.meter.repeats else 1):
            for entrant in entrants:
                if entrant.result.error is None:
                    with _noting_failure(entrant):
                        measure(entrant)

        if plan.profile_directory is not None and isinstance(row.meter, CpuTime):
            output = plan.profile_directory / f"{row.name}.data"
            for each in entrants:
                if each.result.role is Role.SANDGATE and each.subject and not each.result.error:
                    with _noting_failure(each):
                        record_profile(row.meter, each.subject, plan.seconds, output)
    return RowResult(row, [entrant.result for entrant in entrants])

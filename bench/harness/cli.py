"""The command line of bench/run."""

import argparse
import os
import platform
import re
import resource
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from . import entry, packages, report
from .contenders import CONTENDERS, nginx_lua
from .contenders.base import Build
from .model import BenchError, Role
from .rows import ROWS, SECTIONS
from .runner import Plan, run_row
from .site import open_site

# Those of which a user may name more builds.
PEER_PROGRAMS = ("nginx", "haproxy", "nghttpx")
ROW_GROUPS = {
    "milestone": [name for name, row in ROWS.items() if row.milestone is not None],
    "all": list(ROWS),
}
CONTENDER_GROUPS = {
    "peers": [name for name, each in CONTENDERS.items() if each.role is Role.PEER],
    "all": list(CONTENDERS),
}
# nginx and HAProxy are also the nodes.
TOOLS = ("nginx", "haproxy", "wrk", "h2load", "redis-server", "redis-cli", "strace", "curl",
         "openssl", "gcc")
DESCRIPTORS = 12_000


def _names(groups: Mapping[str, Sequence[str]]) -> Callable[[str], set[str]]:
    def parse(text: str) -> set[str]:
        chosen: set[str] = set()
        for word in text.lower().replace(",", " ").split() or [""]:
            if word not in groups and word not in groups["all"]:
                valid = ", ".join([*groups["all"], *groups])
                raise argparse.ArgumentTypeError(f"{word!r} is not one of: {valid}")
            chosen.update(groups.get(word, [word]))
        return chosen
    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures sandgate beside other proxies, on loopback.",
        epilog="rows (* has a milestone):" + "".join(
            f"\n {section}" + "".join(
                f"\n  {' ' if row.milestone is None else '*'} {row.name:15} {row.title}"
                for row in rows)
            for section, rows in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=_names(ROW_GROUPS), default="milestone", metavar="A,B",
        help="rows by name, 'milestone' (default) or 'all'")
    add("--contenders", type=_names(CONTENDER_GROUPS), default="all", metavar="A,B",
        help=f"{', '.join(CONTENDERS)}, 'peers' or 'all' (default)")
    add("--seconds", type=float, default=2, metavar="S", help="length of a run (default: 2)")
    add("--runs", type=int, default=3, metavar="N", help="runs of each contender (default: 3)")
    entry.add_sandgate_flag(parser)
    for peer in PEER_PROGRAMS:
        add(f"--{peer}", metavar="PATH", action="append", default=[],
            help=f"also run this build of {peer}; repeatable")
    add("--all-tunings", action="store_true",
        help="run each peer in every row and every configuration that was tried")
    add("--json", type=Path, metavar="FILE", help="also write all figures, for bench/report")
    add("--perf", type=Path, metavar="DIR",
        help="record sandgate in one more run of each timed row, as DIR/ROW.data")
    return parser


def _check(arguments: argparse.Namespace) -> None:
    if not 0.2 <= arguments.seconds <= 600 or arguments.runs < 1:
        raise BenchError("--seconds must be from 0.2 to 600, and --runs at least 1")
    if arguments.perf and "sandgate" not in arguments.contenders:
        raise BenchError("--perf records sandgate, which is not among --contenders")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        raise BenchError(f"--json: cannot write a file at {arguments.json}")


def _located(name: str, program: str) -> str:
    if (path := shutil.which(program)) is None:
        hint = "; run ./bootstrap build, or use --contenders peers" * (name == "sandgate")
        raise BenchError(f"no {name} program at {program}{hint}")
    return os.path.abspath(path)


def _builds(arguments: argparse.Namespace) -> Iterator[Build]:
    for name, contender in CONTENDERS.items():
        if name == "sandgate" and name in arguments.contenders:
            yield Build.of(contender, _located(name, arguments.sandgate))
        elif name in arguments.contenders:
            packages.provide([contender.program] if contender.program else [])
            yield Build.of(contender, contender.program)
            for program in getattr(arguments, name) if name in PEER_PROGRAMS else ():
                yield Build.of(contender, _located(name, program))


def _prepare(arguments: argparse.Namespace) -> Plan:
    _check(arguments)
    packages.provide([*TOOLS, *(["perf"] if arguments.perf else [])])
    if "nginx-lua" in arguments.contenders and "miss" in arguments.rows:
        packages.install(nginx_lua.PACKAGES)
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit < DESCRIPTORS:
        raise BenchError(f"{DESCRIPTORS} descriptors are needed, and `ulimit -Hn` is {limit}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    if arguments.perf:
        arguments.perf.mkdir(parents=True, exist_ok=True)
    return Plan(list(_builds(arguments)), arguments.runs, arguments.seconds, arguments.all_tunings,
                arguments.perf)


def _conditions(plan: Plan) -> dict[str, str]:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    cpu = models[0] if models else platform.machine()
    return {
        "command": " ".join(["bench/run", *sys.argv[1:]]),
        "machine": f"{os.cpu_count()} CPUs, {cpu}, Linux {platform.release()}",
        "runs": f"median of {plan.runs} alternating runs of {plan.seconds:g} s",
        "builds": ", ".join(f"{build.contender.name} {build.version}"
                            for build in plan.builds if build.version),
    }


def _benchmark(arguments: argparse.Namespace) -> None:
    plan = _prepare(arguments)
    conditions = _conditions(plan)
    print("".join(f"{name + ':':10}{value}\n" for name, value in conditions.items()), flush=True)
    rows = []
    with open_site() as site:
        for row in [row for name, row in ROWS.items() if name in arguments.rows]:
            started, foreign = time.monotonic(), site.foreign_cpu_seconds()
            if not (measured := run_row(site, plan, row)).results:
                continue
            rows.append(measured)
            seconds = time.monotonic() - started
            foreign_share = (site.foreign_cpu_seconds() - foreign) / seconds
            print(report.row_text(measured, seconds, foreign_share), flush=True)
            if arguments.json:  # each time, so that a run that is cut short leaves its figures
                arguments.json.write_text(report.to_json(conditions, rows))
    if not rows:
        raise BenchError("none of --contenders runs in these rows")
    print(report.summary_text(rows), flush=True)
    if failed := [row.row.name for row in rows if any(result.error for result in row.results)]:
        raise BenchError(f"a contender failed in {', '.join(failed)}")


def main() -> int:
    return entry.exit_status(_parser(), _benchmark)

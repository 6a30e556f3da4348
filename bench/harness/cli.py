"""The command line of bench/run."""

import argparse
import json
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import packages, report
from .contenders import haproxy, nghttpx, nginx, sandgate
from .model import BenchError
from .rows import ROWS
from .runner import Plan, run_row
from .site import open_site
from .system import REPOSITORY

CONTENDERS = {module.CONTENDER.name: module.CONTENDER
              for module in (sandgate, nginx, haproxy, nghttpx)}
ROW_GROUPS = {
    "milestone": [row.name for row in ROWS if row.milestone is not None],
    "all": [row.name for row in ROWS],
}
CONTENDER_GROUPS = {
    "peers": [name for name in CONTENDERS if name != "sandgate"],
    "all": list(CONTENDERS),
}
# nginx and HAProxy are also the nodes.
TOOLS = ("nginx", "haproxy", "wrk", "h2load", "redis-server", "redis-cli", "strace", "curl",
         "openssl")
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


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures sandgate beside other proxies, on loopback.",
        epilog="rows (* has a milestone):\n" + "\n".join(
            f"  {' ' if row.milestone is None else '*'} {row.name:13} {row.title}" for row in ROWS
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=_names(ROW_GROUPS), default="milestone", metavar="A,B",
        help="rows by name, 'milestone' (default) or 'all'")
    add("--contenders", type=_names(CONTENDER_GROUPS), default="all", metavar="A,B",
        help=f"{', '.join(CONTENDERS)}, 'peers' or 'all' (default)")
    add("--seconds", type=float, default=2, metavar="S", help="length of a run (default: 2)")
    add("--runs", type=int, default=3, metavar="N", help="runs of each contender (default: 3)")
    add("--sandgate", metavar="PATH", help="default: build/sandgate",
        default=str(REPOSITORY / "build" / "sandgate"))
    for peer in CONTENDER_GROUPS["peers"]:
        add(f"--{peer}", metavar="PATH", default=peer, help=f"another build of {peer}")
    add("--all-tunings", action="store_true",
        help="run each peer in every configuration that was tried, not only its fastest")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures to FILE")
    add("--perf", type=Path, metavar="DIR",
        help="record sandgate in one more run of each timed row, as DIR/ROW.data")
    arguments = parser.parse_args()
    if not 0.2 <= arguments.seconds <= 600 or arguments.runs < 1:
        parser.error("--seconds must be from 0.2 to 600, and --runs at least 1")
    if arguments.perf and "sandgate" not in arguments.contenders:
        parser.error("--perf records sandgate, which is not among --contenders")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error(f"--json: cannot write a file at {arguments.json}")
    return arguments


def _prepare(arguments: argparse.Namespace) -> Plan:
    programs = {name: getattr(arguments, name) for name in CONTENDERS
                if name in arguments.contenders}
    for name, program in programs.items():
        if program not in packages.PACKAGE_OF and shutil.which(program) is None:
            hint = "; run ./bootstrap build, or use --contenders peers" * (name == "sandgate")
            raise BenchError(f"no {name} program at {program}{hint}")
    packages.provide([
        *TOOLS, *(packages.PACKAGE_OF.keys() & programs.values()),
        *(["perf"] if arguments.perf else []),
    ])
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit < DESCRIPTORS:
        raise BenchError(f"{DESCRIPTORS} descriptors are needed, and `ulimit -Hn` is {limit}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    if arguments.perf:
        arguments.perf.mkdir(parents=True, exist_ok=True)
    return Plan(
        [(CONTENDERS[name], program) for name, program in programs.items()],
        arguments.runs, arguments.seconds, arguments.all_tunings, arguments.perf,
    )


def _conditions(plan: Plan) -> dict[str, str]:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    cpu = models[0] if models else platform.machine()
    conditions = {
        "command": " ".join(["bench/run", *sys.argv[1:]]),
        "machine": f"{os.cpu_count()} CPUs, {cpu}, Linux {platform.release()}",
        "runs": f"median of {plan.runs} alternating runs of {plan.seconds:g} s",
    }
    for contender, program in plan.programs:
        said = subprocess.run([program, contender.version_flag], capture_output=True, text=True)
        version = re.search(r"\d+\.\d[\w.+-]*", said.stdout + said.stderr)
        conditions[contender.name] = version[0] if version else "unknown version"
    return conditions


def _benchmark(arguments: argparse.Namespace) -> int:
    plan = _prepare(arguments)
    conditions = _conditions(plan)
    print("".join(f"{name + ':':10}{value}\n" for name, value in conditions.items()), flush=True)
    rows = []
    with open_site() as site:
        for row in ROWS:
            if row.name in arguments.rows and (measured := run_row(site, plan, row)).results:
                rows.append(measured)
                print(report.row_text(measured), flush=True)
    if not rows:
        raise BenchError("these rows measure only sandgate, which is not among --contenders")
    print(report.summary_text(rows))
    if arguments.json:
        document = {"conditions": conditions, "rows": [report.row_json(row) for row in rows]}
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(any(result.error for row in rows for result in row.results))


def main() -> int:
    """1 if anything could not be measured. A missed goal is a result, and no failure."""
    arguments = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _benchmark(arguments)
    except (BenchError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

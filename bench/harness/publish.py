"""bench/report: the Markdown tables and the chart for docs/performance.md, from a results file."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import chart, entry
from .contenders import CONTENDERS
from .model import BenchError, Role
from .report import figure, from_json, goal_text, median_text, ratio_text
from .results import RowResult, by_section
from .rows import Score

_HEADINGS = {
    Score.AGAINST_PEERS: ("sandgate", "Best peer", "Floor", "Ratio", "Spread", "Target", ""),
    Score.AGAINST_BASELINE: ("sandgate", "Baseline", "Ratio", "Spread", "Target", ""),
    Score.ABSOLUTE: ("sandgate", "Target", ""),
}


def _cells(row: RowResult) -> dict[str, str]:
    peer, floor = row.best(Role.PEER), row.best(Role.FLOOR) or row.best(Role.BASELINE)
    verdict = {True: "met", False: "**missed**", None: "not measured"}[row.meets(row.row.target)]
    return {
        "sandgate": median_text(row.best(Role.SANDGATE)),
        "Best peer": f"{figure(peer.median)} ({peer.contender})" if peer else "",
        "Floor": median_text(floor),
        "Baseline": median_text(floor),
        "Ratio": ratio_text(row),
        "Spread": "{:.2f} to {:.2f}".format(*row.spread) if row.spread else "",
        "Target": goal_text(row, row.row.target),
        "": verdict,
    }


def _table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """A line that is short of cells is padded."""
    head, *body = ("| " + " | ".join([*line, *[""] * (len(headings) - len(line))]) + " |"
                   for line in (headings, *lines))
    return "\n".join([head, "|" + "---|" * len(headings), *body])


def _score_table(rows: Sequence[RowResult], headings: Sequence[str]) -> str:
    lines = []
    for section, members in by_section(rows):
        lines.append([f"**{section}**"])
        lines += [[row.row.title, *map(_cells(row).__getitem__, headings)] for row in members]
    return _table(["Work", *headings], lines)


def _peer_table(rows: Sequence[RowResult]) -> str:
    names = sorted({each.contender for row in rows for each in row.results
                    if each.role is Role.PEER})

    def cell(row: RowResult, name: str) -> str:
        own = [each for each in row.results if each.contender == name]
        medians = [each.median for each in own if not each.error]
        return figure(min(medians)) if medians else "failed" if own else ""

    lines = []
    for section, members in by_section(rows):
        lines.append([f"**{section}**"])
        lines += [[row.row.title, *(cell(row, name) for name in names)] for row in members]
    return _table(["Every peer", *names], lines)


def _absences(rows: Sequence[RowResult]) -> Iterator[str]:
    for contender in CONTENDERS.values():
        for why in dict.fromkeys(contender.hopeless.values()):
            names = [f"`{row.row.name}`" for row in rows
                     if contender.hopeless.get(row.row.name) == why
                     and all(each.contender.split()[0] != contender.name for each in row.results)]
            if names:
                yield f"- {contender.name} sits out {', '.join(names)}: {why}."


def _markdown(conditions: dict[str, str], rows: Sequence[RowResult]) -> Iterator[str]:
    yield "\n".join(f"- {name.capitalize()}: {f'`{value}`' if name == 'command' else value}"
                    for name, value in conditions.items())
    for score, headings in _HEADINGS.items():
        if scored := [row for row in rows if row.row.score is score]:
            yield _score_table(scored, headings)
    if against_peers := [row for row in rows if row.row.score is Score.AGAINST_PEERS]:
        yield _peer_table(against_peers)
        yield "\n".join(_absences(against_peers))


def _publish(arguments: argparse.Namespace) -> None:
    try:
        conditions, rows = from_json(arguments.results.read_bytes())
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{arguments.results} is not from this bench/run --json: {error!r}")
    print("\n\n".join(_markdown(conditions, rows)).rstrip())
    if arguments.chart:
        arguments.chart.write_text(chart.draw(conditions, rows), encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/report", description=__doc__)
    parser.add_argument("results", type=Path, help="a file from bench/run --json")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the ratios, as SVG")
    return entry.exit_status(parser, _publish)

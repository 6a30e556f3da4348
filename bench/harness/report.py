"""Turns results into text, and into JSON and back."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from .model import Role, Sample
from .results import Result, RowResult
from .rows import ROWS, Score

DISTURBING_SHARE = 0.15


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _columns(lines: Sequence[Sequence[str]], left: int) -> list[str]:
    """The first `left` columns are flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    return [
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths))
        ).rstrip()
        for line in lines
    ]


def _result_cells(row: RowResult, result: Result) -> list[str]:
    if result.error:
        return [result.contender, result.tuning, "failed", "", "", "", "", ""]
    typical, ratio = result.typical, row.ratio_to_best_peer(result)
    return [
        result.contender,
        result.tuning,
        figure(result.median),
        f"{figure(min(result.values))}–{figure(max(result.values))}",
        "" if ratio is None else f"{ratio:.2f}x",
        "" if typical.rate is None else f"{typical.rate:,.0f}",
        "" if typical.core_share is None else f"{typical.core_share:.0%}",
        ", ".join(f"{name} {figure(n)}" for name, n in typical.details.items() if n >= 0.01),
    ]


def row_text(row: RowResult, seconds: float, foreign_share: float) -> str:
    heading = ["", "tuning", row.row.meter.unit, "spread", "to best peer", "a second", "of a core",
               ""]
    lines = _columns([heading, *(_result_cells(row, result) for result in row.results)], left=2)
    for result in row.results:
        if result.error:
            lines.append(f"{result.contender} failed: {result.error}")
    if foreign_share > DISTURBING_SHARE:
        lines.append(f"DISTURBED: other programs used {foreign_share:.0%} of a core")
    return "\n  ".join([f"{row.row.name}: {row.row.title} ({seconds:.0f} s)", *lines]) + "\n"


def goal_text(row: RowResult, goal: float | None) -> str:
    if goal is None:
        return ""
    bound = "≥" if row.row.score is Score.AGAINST_PEERS else "≤"
    times = "" if row.row.score is Score.ABSOLUTE else "x"
    floor = f", or ≤ {row.row.or_over_floor:g}x the relay" if row.row.or_over_floor else ""
    return f"{bound} {goal:g}{times}{floor}"


def ratio_text(row: RowResult) -> str:
    return "" if row.score is None or row.row.score is Score.ABSOLUTE else f"{row.score:.2f}x"


def median_text(result: Result | None) -> str:
    return "" if result is None else figure(result.median)


def summary_text(rows: Sequence[RowResult]) -> str:
    def goal(row: RowResult, value: float | None) -> str:
        return goal_text(row, value) + {True: " met", False: " MISSED", None: ""}[row.meets(value)]

    lines = [["row", "unit", "best peer", "", "floor", "baseline", "sandgate", "ratio", "milestone",
              "target"]]
    for row in rows:
        peer = row.best(Role.PEER)
        lines.append([
            row.row.name, row.row.meter.unit, peer.contender if peer else "",
            *(median_text(row.best(role))
              for role in (Role.PEER, Role.FLOOR, Role.BASELINE, Role.SANDGATE)),
            ratio_text(row), goal(row, row.row.milestone), goal(row, row.row.target),
        ])
    return "\n".join(_columns(lines, left=3))


def _row_json(row: RowResult) -> dict[str, object]:
    return {
        "name": row.row.name,
        "title": row.row.title,
        "unit": row.row.meter.unit,
        "score": row.score,
        "score_is": row.row.score.value,
        "milestone": row.row.milestone,
        "milestone_met": row.meets(row.row.milestone),
        "target": row.row.target,
        "target_met": row.meets(row.row.target),
        "results": [
            {
                **asdict(result),
                "role": result.role.value,
                "median": None if result.error else result.median,
            }
            for result in row.results
        ],
    }


def to_json(conditions: dict[str, str], rows: Sequence[RowResult]) -> str:
    document = {"conditions": conditions, "rows": [_row_json(row) for row in rows]}
    return json.dumps(document, indent=1) + "\n"


def from_json(text: bytes) -> tuple[dict[str, str], list[RowResult]]:
    """Raises ValueError, KeyError or TypeError unless to_json() wrote it."""
    document = json.loads(text)
    return dict(document["conditions"]), [
        RowResult(ROWS[row["name"]], [
            Result(each["contender"], each["tuning"], Role(each["role"]),
                   [Sample(**sample) for sample in each["samples"]], each["error"])
            for each in row["results"]])
        for row in document["rows"]]

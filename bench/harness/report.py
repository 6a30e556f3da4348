"""Turns results into text and JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from .results import Result, Role, RowResult
from .rows import Score


def _figure(value: float) -> str:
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
        return [result.contender, result.tuning, "failed", "", "", "", ""]
    values = [sample.value for sample in result.samples]
    typical, ratio = result.typical, row.ratio_to_best_peer(result)
    return [
        result.contender,
        result.tuning,
        _figure(result.median),
        f"{_figure(min(values))}–{_figure(max(values))}",
        "" if ratio is None else f"{ratio:.2f}x",
        "" if typical.rate is None else f"{typical.rate:,.0f}",
        "" if typical.core_share is None else f"{typical.core_share:.0%}",
    ]


def row_text(row: RowResult) -> str:
    heading = ["", "tuning", row.row.meter.unit, "spread", "to best peer", "a second", "of a core"]
    lines = _columns([heading, *(_result_cells(row, result) for result in row.results)], left=2)
    for result in row.results:
        if result.error:
            lines.append(f"{result.contender} failed: {result.error}")
        elif result.typical.details:
            parts = [f"{name} {n:.2f}" for name, n in result.typical.details.items() if n >= 0.01]
            lines.append(f"{result.contender}: {', '.join(parts)}")
    return "\n  ".join([f"{row.row.name}: {row.row.title}", *lines]) + "\n"


def _goal_text(row: RowResult, goal: float | None) -> str:
    if goal is None:
        return ""
    bound = "≥" if row.row.score is Score.AGAINST_PEERS else "≤"
    times = "" if row.row.score is Score.ABSOLUTE else "x"
    verdict = {True: " met", False: " MISSED", None: ""}[row.meets(goal)]
    return f"{bound} {goal:g}{times}{verdict}"


def summary_text(rows: Sequence[RowResult]) -> str:
    """All contenders side by side, each at its best tuning."""
    names = list(dict.fromkeys(result.contender for row in rows for result in row.results))

    def cell(row: RowResult, name: str) -> str:
        own = [r for r in row.results if r.contender == name and r.role is not Role.BASELINE]
        medians = [result.median for result in own if not result.error]
        return _figure(min(medians)) if medians else "failed" if own else ""

    lines = [["row", "unit", *names, "ratio", "milestone", "target"]]
    for row in rows:
        has_ratio = row.score is not None and row.row.score is not Score.ABSOLUTE
        lines.append([
            row.row.name, row.row.meter.unit, *(cell(row, name) for name in names),
            f"{row.score:.2f}x" if has_ratio else "",
            _goal_text(row, row.row.milestone), _goal_text(row, row.row.target),
        ])
    return "\n".join(_columns(lines, left=2))


def row_json(row: RowResult) -> dict[str, object]:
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

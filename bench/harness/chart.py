"""Draws each row's ratio to the best peer, as SVG."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from .model import BenchError, Role
from .results import RowResult, by_section
from .rows import Score

WIDTH, LINE = 880, 21
MARGIN, PLOT_LEFT, PLOT_RIGHT, RATIO_RIGHT, PEER_LEFT, PLOT_TOP = 16, 344, 690, 748, 760, 112
# Of the axis, as powers of two. A ratio beyond it is drawn at its end.
LOWEST, HIGHEST = -3, 4

# It brings its own background, so it stays readable where the page's theme is not the system's.
_STYLE = """
svg { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif }
.page { fill: #ffffff } text { fill: #1f2328 } .faint { fill: #59636e; font-size: 12px }
.grid { stroke: #d8dee4 } .ink { stroke: #1f2328; fill: none } .strong { font-weight: 600 }
.met { fill: #4493f8 } .missed { fill: #e8a33d } .target { fill: #ffffff; stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  .page { fill: #0d1117 } text { fill: #e6edf3 } .faint { fill: #9198a1 }
  .grid { stroke: #30363d } .ink { stroke: #e6edf3 }
  .met { fill: #316dca } .missed { fill: #b87a1e } .target { fill: #0d1117; stroke: #e6edf3 }
}
"""


def _text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return (f'<text x="{x:.0f}" y="{y + 4:.0f}" class="{style}" text-anchor="{anchor}">'
            f"{escape(words)}</text>")


def _bar(start: float, end: float, y: float, style: str) -> str:
    return (f'<rect x="{min(start, end):.1f}" y="{y - 7}" width="{max(abs(end - start), 2):.1f}" '
            f'height="14" class="{style}"/>')


def _whisker(start: float, end: float, y: float) -> str:
    return f'<path d="M{start:.1f} {y - 3}v6m0-3H{end:.1f}m0-3v6" class="ink"/>'


def _diamond(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 5}l5 5-5 5-5-5z" class="target"/>'


class _Axis:
    """Logarithmic, so that half as good is as far from 1 as twice as good."""

    def __init__(self, ratios: Sequence[float]) -> None:
        self.low = max(min(math.floor(math.log2(min(ratios))), -1), LOWEST)
        self.high = min(max(math.ceil(math.log2(max(ratios))), 1), HIGHEST)

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.low) / (self.high - self.low)
        return PLOT_LEFT + min(max(share, 0), 1) * (PLOT_RIGHT - PLOT_LEFT)

    def grid(self, bottom: float) -> Iterator[str]:
        for ratio in (2.0 ** power for power in range(self.low, self.high + 1)):
            x, style = self.x(ratio), "ink" if ratio == 1 else "grid"
            yield f'<path d="M{x:.1f} {PLOT_TOP - 8}V{bottom}" class="{style}"/>'
            for y in PLOT_TOP - 18, bottom + 10:
                yield _text(x, y, f"{ratio:g}x", "faint", "middle")


def _row(row: RowResult, axis: _Axis, y: float) -> Iterator[str]:
    peer, target = row.best(Role.PEER), row.row.target
    assert row.score and peer and target
    yield _text(MARGIN + 12, y, row.row.title)
    yield _bar(axis.x(1), axis.x(row.score), y, "met" if row.meets(target) else "missed")
    if row.spread:
        yield _whisker(axis.x(row.spread[0]), axis.x(row.spread[1]), y)
    yield _diamond(axis.x(target), y)
    by_floor = row.meets(target) and row.score < target
    yield _text(RATIO_RIGHT, y, f"{'*' * bool(by_floor)}{row.score:.2f}x", "strong", "end")
    yield _text(PEER_LEFT, y, peer.contender, "faint")


def _heading() -> Iterator[str]:
    yield _text(MARGIN, 22, "The best peer's figure divided by sandgate's: right of 1x, "
                "sandgate is ahead", "strong")
    y = 54
    for x, mark, words in [
        (16, _bar(16, 36, y, "met"), "target met"),
        (126, _bar(126, 146, y, "missed"), "target missed"),
        (256, _diamond(268, y), "target"),
        (346, _whisker(346, 366, y), "lowest to highest round"),
        (520, "", "* met by being within 10 % of a bare relay"),
    ]:
        yield mark + _text(x + 26, y, words, "faint")
    yield _text(PEER_LEFT, PLOT_TOP - 18, "best peer", "faint")


def draw(conditions: dict[str, str], results: Sequence[RowResult]) -> str:
    rows = [row for row in results if row.row.score is Score.AGAINST_PEERS and row.score]
    if not rows:
        raise BenchError("no row has a ratio to a peer, so there is nothing to draw")
    axis = _Axis([ratio for row in rows for ratio in (row.score, row.row.target) if ratio])
    marks, y = [], PLOT_TOP
    for section, members in by_section(rows):
        marks.append(_text(MARGIN, y, section.split(",")[0], "strong"))
        for row in members:
            y += LINE
            marks += _row(row, axis, y)
        y += LINE + 6
    height = y + 44
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        "<title>sandgate against the best peer in each kind of work</title>",
        f"<style>{_STYLE}</style>",
        f'<rect width="{WIDTH}" height="{height}" rx="6" class="page"/>',
        *_heading(), *axis.grid(y - 12), *marks,
        _text(MARGIN, y + 26, f"{conditions['machine']}; {conditions['runs']}", "faint"),
        "</svg>\n",
    ])

"""Figures, and the sums over them."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .model import Role, Sample
from .rows import SECTIONS, Row, Score


@dataclass
class Result:
    """One line of the table. A line with an error has no figures."""

    contender: str
    tuning: str
    role: Role
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None

    @property
    def values(self) -> list[float]:
        return [sample.value for sample in self.samples]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def typical(self) -> Sample:
        return min(self.samples, key=lambda sample: abs(sample.value - self.median))

    def ratios_to(self, other: "Result") -> list[float]:
        """Round by round: a machine's speed drifts, so only neighbouring runs can be compared."""
        if any(value <= 0 for value in other.values):
            return []
        return [own / theirs for own, theirs in zip(self.values, other.values)]

    def ratio_to(self, other: "Result") -> float | None:
        ratios = self.ratios_to(other)
        return statistics.median(ratios) if ratios else None


@dataclass(frozen=True)
class RowResult:
    row: Row
    results: list[Result]

    def best(self, role: Role) -> Result | None:
        """None unless all in this role were measured: the one that failed may be the best."""
        results = [result for result in self.results if result.role is role]
        if not results or any(result.error for result in results):
            return None
        ours = None if role is Role.SANDGATE else self.best(Role.SANDGATE)
        if ours is None or min(ours.values) <= 0:
            return min(results, key=lambda result: result.median)
        return min(results, key=lambda result: result.ratio_to(ours))

    def ratio_to_best_peer(self, result: Result) -> float | None:
        peer = self.best(Role.PEER)
        return peer.ratio_to(result) if peer else None

    @property
    def _ratios(self) -> list[float]:
        """One for each round. Their median is the score."""
        ours = self.best(Role.SANDGATE)
        above, below = ((self.best(Role.PEER), ours) if self.row.score is Score.AGAINST_PEERS
                        else (ours, self.best(Role.BASELINE)))
        return above.ratios_to(below) if above and below else []

    @property
    def score(self) -> float | None:
        if self.row.score is Score.ABSOLUTE:
            ours = self.best(Role.SANDGATE)
            return None if ours is None else ours.median
        ratios = self._ratios
        return statistics.median(ratios) if ratios else None

    @property
    def spread(self) -> tuple[float, float] | None:
        """The lowest and the highest ratio of two runs from the same round, given two rounds."""
        ratios = self._ratios
        return (min(ratios), max(ratios)) if len(ratios) > 1 else None

    @property
    def over_floor(self) -> float | None:
        ours, floor = self.best(Role.SANDGATE), self.best(Role.FLOOR)
        return ours.ratio_to(floor) if ours and floor else None

    def meets(self, goal: float | None) -> bool | None:
        if goal is None or self.score is None:
            return None
        if self.row.score is not Score.AGAINST_PEERS:
            return self.score <= goal
        near_floor = self.over_floor is not None and self.over_floor <= self.row.or_over_floor
        return self.score >= goal or near_floor


def by_section(rows: Sequence[RowResult]) -> Iterator[tuple[str, list[RowResult]]]:
    for section, defined in SECTIONS.items():
        if members := [row for row in rows if row.row in defined]:
            yield section, members

"""Figures, and the sums over them."""

import statistics
from dataclasses import dataclass, field
from enum import Enum

from .model import Sample
from .rows import Row, Score


class Role(Enum):
    SANDGATE = "sandgate"
    BASELINE = "baseline"  # sandgate under the row's baseline load
    PEER = "peer"


@dataclass
class Result:
    """One line of the table. A line with an error has no figures."""

    contender: str
    tuning: str
    role: Role
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(sample.value for sample in self.samples)

    @property
    def typical(self) -> Sample:
        return min(self.samples, key=lambda sample: abs(sample.value - self.median))


@dataclass(frozen=True)
class RowResult:
    row: Row
    results: list[Result]

    def best(self, role: Role) -> Result | None:
        """None unless all in this role were measured: the one that failed may be the best."""
        results = [result for result in self.results if result.role is role]
        if not results or any(result.error for result in results):
            return None
        return min(results, key=lambda result: result.median)

    def ratio_to_best_peer(self, result: Result) -> float | None:
        peer = self.best(Role.PEER)
        if peer is None or result.error or result.median <= 0:
            return None
        return peer.median / result.median

    @property
    def score(self) -> float | None:
        ours = self.best(Role.SANDGATE)
        if ours is None:
            return None
        if self.row.score is Score.AGAINST_PEERS:
            return self.ratio_to_best_peer(ours)
        if self.row.score is Score.AGAINST_BASELINE:
            baseline = self.best(Role.BASELINE)
            return None if baseline is None else ours.median / baseline.median
        return ours.median

    def meets(self, goal: float | None) -> bool | None:
        if goal is None or self.score is None:
            return None
        return self.score >= goal if self.row.score is Score.AGAINST_PEERS else self.score <= goal

"""Counts that must rise by one with each request, which proves that a row's work was done."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .contenders import sandgate
from .contenders.base import Launch


@dataclass(frozen=True)
class Tally:
    what: str
    read: Callable[[Launch], int]


def _lookups(launch: Launch) -> int:
    if launch.build.contender is sandgate.CONTENDER:  # it reads a key more than once
        return sandgate.metric(launch, 'store_reads_total{result="found"}')
    return int(re.findall(r"^keyspace_hits:(\d+)", launch.site.redis("info", "stats"), re.M)[0])


def _log_lines(launch: Launch) -> int:
    with (launch.directory / sandgate.ACCESS_LOG).open("rb") as log:
        return sum(block.count(b"\n") for block in iter(lambda: log.read(1 << 20), b""))


LOOKUPS = Tally("reads of a route", _lookups)
LOG_LINES = Tally("lines in the access log", _log_lines)

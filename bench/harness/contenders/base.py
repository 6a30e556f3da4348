"""What the benchmark needs to know about a contender."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..model import Tuning
from ..site import Site
from ..system import Command, accepts


@dataclass(frozen=True)
class Launch:
    """All that a contender is told."""

    site: Site
    program: str
    tuning: Tuning
    directory: Path
    tls: bool  # with h2 and HTTP/1.1 by ALPN; otherwise cleartext HTTP/1.1
    node_port: int
    port: int
    admin_port: int
    spare_port: int


@dataclass(frozen=True)
class Contender:
    name: str
    version_flag: str
    command: Callable[[Launch], Command]
    # By kind of work (see rows.py). The first was the fastest; the others were tried, and
    # --all-tunings tries them again.
    tunings: Mapping[str, tuple[Tuning, ...]]
    ready: Callable[[Launch], bool] = lambda launch: accepts(launch.port)

"""What the benchmark needs to know about a contender."""

import re
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..model import Role, Tuning
from ..site import Site
from ..system import Command, accepts


@dataclass(frozen=True)
class Launch:
    """All that a contender is told."""

    site: Site
    build: "Build"
    tuning: Tuning
    directory: Path
    tls: bool  # with h2 and HTTP/1.1 by ALPN; otherwise cleartext HTTP/1.1
    upstreams: Mapping[str, int]  # the port for each Host; a lone one takes every Host
    port: int
    admin_port: int
    spare_port: int


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    program: str | None  # None if the benchmark compiles its own
    version_flag: str
    command: Callable[[Launch], Command]
    # By kind of work (see rows.py); it sits out any other kind. The first was the fastest;
    # the others were tried, and --all-tunings tries them again.
    tunings: Mapping[str, tuple[Tuning, ...]]
    # The rows in which it is too far behind to be worth the time, and why.
    hopeless: Mapping[str, str] = field(default_factory=dict)
    ready: Callable[[Launch], bool] = lambda launch: accepts(launch.port)


@dataclass(frozen=True)
class Build:
    contender: Contender
    program: str
    version: str

    @classmethod
    def of(cls, contender: Contender, program: str | None) -> "Build":
        if program is None:
            return cls(contender, "", "")
        said = subprocess.run([program, contender.version_flag], capture_output=True, text=True)
        version = re.search(r"\d+(\.\d+)+", said.stdout + said.stderr)
        return cls(contender, program, version[0] if version else "")

    @property
    def label(self) -> str:
        is_peer = self.contender.role is Role.PEER
        return f"{self.contender.name} {self.version * is_peer}".rstrip()

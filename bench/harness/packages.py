"""Finds the programs that the benchmark runs, and installs those that are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from .model import BenchError
from .system import REPOSITORY

PACKAGE_OF = {
    "curl": "curl",
    "gcc": "gcc",
    "h2load": "nghttp2-client",
    "haproxy": "haproxy",
    "nghttpx": "nghttp2-proxy",
    "nginx": "nginx",
    "openssl": "openssl",
    "perf": "linux-perf",
    "redis-cli": "redis-tools",
    "redis-server": "redis-server",
    "strace": "strace",
    "wrk": "wrk",
}


def install(names: Sequence[str]) -> None:
    """Installs those of the Debian packages that are missing."""
    subprocess.run([REPOSITORY / "bootstrap", "install", *names], stdout=sys.stderr)


def provide(programs: Sequence[str]) -> None:
    """Makes each of the programs runnable by its name."""
    os.environ["PATH"] += ":/usr/sbin"  # where Debian puts servers
    if missing := sorted({PACKAGE_OF[name] for name in programs if shutil.which(name) is None}):
        install(missing)
    if absent := [name for name in programs if shutil.which(name) is None]:
        raise BenchError(f"these programs could not be installed: {', '.join(absent)}")

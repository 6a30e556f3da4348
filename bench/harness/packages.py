"""Finds the programs that the benchmark runs, and installs those that are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable

from .model import BenchError
from .system import as_root

PACKAGE_OF = {
    "curl": "curl",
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


def provide(programs: Iterable[str]) -> None:
    """Makes each of the programs runnable by its name."""
    os.environ["PATH"] += ":/usr/sbin"  # where Debian puts servers
    missing = sorted({PACKAGE_OF[name] for name in programs if shutil.which(name) is None})
    if not missing:
        return
    names = " ".join(missing)
    if shutil.which("apt-get") is None or shutil.which(as_root(["apt-get"])[0]) is None:
        raise BenchError(f"install these packages (Debian's names), then run again: {names}")
    print(f"Installing with apt-get: {names}", file=sys.stderr)
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    for step in (["update"], ["install", "-y", "--no-install-recommends", *missing]):
        if subprocess.run(as_root(apt + step), stdout=sys.stderr).returncode != 0:
            raise BenchError(f"apt-get {step[0]} failed; these packages are needed: {names}")

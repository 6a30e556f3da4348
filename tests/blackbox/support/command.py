"""The sandgate commands that end by themselves."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .environment import BINARY
from .gateway import clean_environment
from .wait import PATIENCE


def run_sandgate(directory: Path, *arguments: object,
                 env: Mapping[str, str] | None = None) -> "subprocess.CompletedProcess[str]":
    done = subprocess.run([BINARY, *map(str, arguments)], cwd=directory, capture_output=True,
                          text=True, errors="replace", env=clean_environment(directory, env),
                          timeout=2 * PATIENCE)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def settings_shown(done: "subprocess.CompletedProcess[str]") -> set[str]:
    """Each `name = value` that a successful `sandgate check` lists."""
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"^(\S+ = .*?)  #", done.stdout, re.MULTILINE))

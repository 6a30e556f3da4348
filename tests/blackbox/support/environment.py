"""What the caller of the suite chose through the environment."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SANDGATE") or ROOT / "build" / "sandgate").resolve()
SANITIZER = os.environ.get("SANITIZER", "")
SOAK = os.environ.get("SOAK") == "1"

KIB = 1024
MIB = 1024 * KIB


def scaled(quick: int, full: int) -> int:
    """A size or count: the full one only under SOAK=1."""
    return full if SOAK else quick

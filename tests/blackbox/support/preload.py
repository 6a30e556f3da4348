"""Libraries that make the C library fail under the gateway."""

import os
from pathlib import Path

from .process import run_tool


def preloading(name: str, directory: Path) -> dict[str, str]:
    """Builds support/NAME.c in the directory, and gives the environment that preloads it."""
    library = directory / f"{name}.so"
    run_tool("cc", "-shared", "-fPIC", "-o", library, Path(__file__).parent / f"{name}.c")
    return {"LD_PRELOAD": str(library),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

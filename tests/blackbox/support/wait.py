"""Waiting on conditions."""

import select
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 15.0


def wait_for(condition: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return result


def becomes_readable(descriptor: int, timeout: float = PATIENCE) -> bool:
    """Not by select(), which fails from descriptor 1024 on: each claimed port holds one."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(1000 * timeout))


def holds_for(condition: Callable[[], object], what: str, seconds: float) -> None:
    """Fails if the condition turns false within the time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"expected for {seconds} s: {what}"
        time.sleep(0.01)

"""Child processes, the cores that they run on, and what /proc says about them."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .model import LOOPBACK, BenchError

REPOSITORY = Path(__file__).resolve().parents[2]
START_SECONDS = 15
# No server or busy loop outlives the benchmark, even if that is killed.
DIE_WITH_US = ("setpriv", "--pdeathsig", "KILL")

Command = Sequence[str | Path]


def as_root(command: Command) -> Command:
    return command if os.geteuid() == 0 else ["sudo", *command]


def output_of(command: Command, stdin: bytes = b"", timeout: float = 30) -> str:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise BenchError(f"{command[0]} did not finish in {timeout:g} s") from None
    text = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode != 0:
        raise BenchError(f"{command[0]} failed: {text.strip()[-500:]}")
    return text


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@dataclass(frozen=True)
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    @property
    def pid(self) -> int:
        return self.child.pid

    def last_words(self) -> str:
        return self.log.read_text(errors="replace").strip()[-800:] or "it logged nothing"

    def check_alive(self) -> None:
        status = self.child.poll()
        if status is not None:
            raise BenchError(f"{self.log.stem} ended with status {status}: {self.last_words()}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BenchError(f"{self.log.stem} did not become ready: {self.last_words()}")
            time.sleep(0.005)

    def thread_seconds(self) -> dict[str, float]:
        """User and kernel time of each thread."""
        self.check_alive()
        tasks = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return {task.parent.name: int(task.read_text().split()[0]) / 1e9 for task in tasks}

    def memory_bytes(self) -> int:
        """Resident memory that no file backs. The kernel's socket buffers are not in it."""
        self.check_alive()
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(re.findall(r"^Anonymous: +(\d+) kB", rollup, re.M)[0]) * 1024


@contextmanager
def running(command: Command, log: Path) -> Iterator[Process]:
    """Runs a server that stays in the foreground, as one process."""
    with log.open("wb") as output:
        child = subprocess.Popen(
            [*DIE_WITH_US, *command], stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield Process(child, log)
    finally:
        child.kill()
        child.wait()


@dataclass(frozen=True)
class Cores:
    """The contender has one core. All else shares the other, and inherits it from us."""

    contender: int
    load: int

    @classmethod
    def claim(cls) -> "Cores":
        usable = sorted(os.sched_getaffinity(0))
        if len(usable) < 2:
            raise BenchError("the benchmark needs two cores, and may use only one")
        cores = cls(contender=usable[-1], load=usable[0])
        os.sched_setaffinity(0, {cores.load})
        return cores

    def as_contender(self, command: Command) -> Command:
        # Three steps below the busy loop leave the contender a third of the core. Lowering the
        # contender, unlike raising the loop, needs no privilege.
        return ["taskset", "-c", str(self.contender), "nice", "-n", "3", *command]

    def busy_loop(self) -> Command:
        return ["taskset", "-c", str(self.contender), "sh", "-c", "while :; do :; done"]

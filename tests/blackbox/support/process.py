"""Child processes whose output goes to a file."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from .wait import PATIENCE, becomes_readable, wait_for


def tool(name: str) -> str:
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    assert path, f"{name} is not installed"
    return path


def run_tool(name: str, *arguments: object) -> bytes:
    """Runs a client program, which must succeed, and returns its output."""
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    done = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, env=env,
                          timeout=4 * PATIENCE)
    assert done.returncode == 0, f"{name} exited with {done.returncode}: {done.stderr!r}"
    return done.stdout


def wait_exit(handle: int) -> None:
    assert becomes_readable(handle), "the process did not exit"


@contextlib.contextmanager
def adopted(pid: int) -> Iterator[int]:
    """A pidfd for an upgrade's successor, which is not our child. It is ended with the block."""
    handle = os.pidfd_open(pid)
    try:
        yield handle
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGINT)
        wait_exit(handle)
        os.close(handle)


class Process:
    def __init__(self, command: Sequence[object], log_path: Path,
                 env: Mapping[str, str] | None = None) -> None:
        self.log_path = log_path
        with log_path.open("ab") as log:
            self.popen = subprocess.Popen([str(word) for word in command], env=env,
                                          stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                          cwd=log_path.parent)
        self.pid = self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Like wait_for, but fails at once if the process exits."""
        def met() -> object:
            assert self.running, f"exited with {self.popen.returncode}:\n{self.log}"
            return condition()
        wait_for(met, what, 2 * PATIENCE)

    def send_signal(self, number: int) -> None:
        self.popen.send_signal(number)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What is sent to it meanwhile is all there at once when it goes on."""
        self.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def end(self, number: int = signal.SIGTERM) -> int:
        """Returns the exit status; a process that ignores the signal is killed."""
        self.send_signal(number)
        try:
            return self.popen.wait(2 * PATIENCE)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()

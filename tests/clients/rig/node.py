"""A Node.js process that evaluates expressions, so that one test can play both ends."""

import json
import os
import queue
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from support.process import tool
from support.wait import PATIENCE

from . import HERE


@dataclass
class Thrown:
    name: str
    message: str
    cause: str


class Call:
    """An expression under way. Each method takes its next event, which must be of that kind."""

    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.events: queue.Queue[dict[str, Any]] = queue.Queue()

    def emitted(self) -> Any:
        return self._next("emitted")

    def value(self) -> Any:
        return self._next("value")

    def error(self) -> Thrown:
        return Thrown(**self._next("error"))

    def _next(self, kind: str) -> Any:
        try:
            event = self.events.get(timeout=2 * PATIENCE)
        except queue.Empty:
            raise AssertionError(f"nothing came of {self.expression}") from None
        assert kind in event, f"{self.expression} gave {event}"
        return event[kind]


class Node:
    """Expressions see the exports of `module`."""

    def __init__(self, module: str, env: Mapping[str, str] | None = None) -> None:
        inherited = {name: value for name, value in os.environ.items()
                     if not name.startswith(("E2B_", "NODE_"))
                     and not name.lower().endswith("_proxy")}
        self._popen = subprocess.Popen([tool("node"), HERE / "evaluate.js", module], text=True,
                                       env={**inherited, **(env or {})}, bufsize=1,
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._calls: list[Call] = []
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def start(self, expression: str) -> Call:
        self._calls.append(Call(expression))
        print(json.dumps({"id": len(self._calls) - 1, "expression": expression}),
              file=self._popen.stdin)
        return self._calls[-1]

    def evaluate(self, expression: str) -> Any:
        return self.start(expression).value()

    def do(self, expression: str) -> None:
        """For an expression whose value is not JSON."""
        self.evaluate(f"void await ({expression})")

    def define(self, name: str, expression: str) -> None:
        self.do(f"globalThis.{name} = await ({expression})")

    def close(self) -> None:
        try:
            assert self._popen.stdin
            self._popen.stdin.close()
            self._popen.wait(PATIENCE)
        finally:
            self._popen.kill()

    def _read(self) -> None:
        for line in self._popen.stdout or ():
            event = json.loads(line)
            self._calls[event.pop("id")].events.put(event)
        for call in self._calls:
            call.events.put({"exit": self._popen.wait()})

"""HTTP messages, in a form that is the same for every version."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Fields = Mapping[str, str] | Iterable[tuple[str, str]]


class Headers(list[tuple[str, str]]):
    """Fields in wire order and wire case, looked up without regard to case."""

    def __init__(self, fields: Fields = ()) -> None:
        super().__init__(fields.items() if isinstance(fields, Mapping) else fields)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self if key.lower() == name.lower()]

    def get(self, name: str) -> str | None:
        """The field's only value: a repeated field fails the test."""
        values = self.all(name)
        assert len(values) <= 1, f"{name} is repeated: {values}"
        return values[0] if values else None

    def lowered(self) -> list[tuple[str, str]]:
        return [(name.lower(), value) for name, value in self]


@dataclass
class Head:
    """A request has a method, a reply has a status. `host` is Host or :authority."""
    headers: Headers
    status: int = 0
    method: str = ""
    target: str = ""
    host: str = ""
    upgrade: str = ""  # to send: Upgrade on HTTP/1.1, extended CONNECT on HTTP/2


@dataclass
class Reply:
    status: int
    headers: Headers
    body: bytes
    trailers: Headers = field(default_factory=Headers)

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def error(self) -> tuple[int, str | None]:
        """The status, with the `reason` if this is one of the gateway's JSON errors."""
        ours = (self.headers.get("content-type") or "").startswith("application/json")
        return self.status, self.json().get("reason") if ours else None


class Cut(Exception):
    """A stream broke. `how` is "fin", "tcp-reset", or an HTTP/2 error such as "CANCEL"."""

    def __init__(self, how: str) -> None:
        super().__init__(how)
        self.how = how

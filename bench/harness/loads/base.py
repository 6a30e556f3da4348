"""What the benchmark needs to know about a load."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..nodes import Node
from ..site import Site

REPLY_SECONDS = 10
# The only one that clients offer. A system may prefer a group that costs several times more.
# X25519 would be as good, but Python cannot select it with OpenSSL 3.0.
KEY_EXCHANGE = "prime256v1"


@dataclass(frozen=True)
class Target:
    """A running contender, as its clients see it."""

    site: Site
    port: int
    node: Node


class Load(ABC):
    tls = False
    sandboxes = 1

    @abstractmethod
    def check(self, target: Target) -> None:
        """Raises BenchError unless the replies are right in every byte."""

    @abstractmethod
    def run(self, target: Target, seconds: float) -> int:
        """Returns the units of work done. Raises BenchError if any of them failed."""

    def warm_up(self, target: Target) -> None:
        """Fills the contender's pools and caches."""
        self.run(target, 0.2)

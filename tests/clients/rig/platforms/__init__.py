"""The control plane's side of each profile: one module per profile, with a class `Adapter`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from support.certificates import Authority
from support.gateway import Gateway
from support.redis_server import RedisServer

from ..e2b import Guest

PROFILES = sorted(module.name for module in pkgutil.iter_modules(__path__))


class Platform(ABC):
    """Lives for the whole run. What it starts, it leaves to `cleanup`."""

    # Set before each test.
    gateway: Gateway

    def __init__(self, redis: RedisServer, authority: Authority, directory: Path,
                 cleanup: ExitStack) -> None:
        self.redis = redis

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The gateway's, beyond its listeners, domains and the shared Redis."""

    @abstractmethod
    def new_guest(self, route_kind: str) -> Guest:
        """Only the native profile has more than one kind."""

    @abstractmethod
    def publish(self, guest: Guest) -> None:
        """Makes the sandbox known: private, with `guest.traffic_token`."""

    @abstractmethod
    def withdraw(self, guest: Guest) -> None:
        """Undoes that, as killing the sandbox does."""


def adapter_of(profile: str) -> type[Platform]:
    adapter: type[Platform] = importlib.import_module(f".{profile}", __name__).Adapter
    return adapter

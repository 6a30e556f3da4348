"""Fixtures for the kruise profile. `kube` is shared; `own_kube` is for faults."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from .certificates import Authority
from .kube import FakeKube
from .sandbox import Sandbox, answer


@pytest.fixture(scope="session")
def kube(authority: Authority, tmp_path_factory: pytest.TempPathFactory) -> Iterator[FakeKube]:
    """Lasts as long as shared gateways, which would go on dialling a port that others may get."""
    with contextlib.closing(FakeKube(authority, tmp_path_factory.mktemp("kube"))) as server:
        yield server


@pytest.fixture
def own_kube(authority: Authority, tmp_path: Path) -> Iterator[FakeKube]:
    with contextlib.closing(FakeKube(authority, tmp_path)) as server:
        yield server


@pytest.fixture
def pod(start_sandbox: Callable[..., Sandbox]) -> Sandbox:
    return start_sandbox(handler=answer(b"pod"))

"""Random exchanges, cuts and route changes give no wrong byte, and leave nothing behind.

SOAK_SEED chooses another run.
"""

import contextlib
import mmap
import os
import resource
import time

import pytest

from support.client import CLIENT_KINDS
from support.environment import KIB, MIB, SANITIZER, scaled
from support.metrics import scrape
from support.preload import preloading
from support.soak.driver import Soak
from support.wait import wait_for

SEED = int(os.environ.get("SOAK_SEED", "1"))
WORKERS = 2
# Each worker keeps up to 16 pipes for splicing.
SPARE_DESCRIPTORS = WORKERS * 16 * 2


@pytest.fixture
def start_soak(start_gateway, start_redis, authority, cleanup):
    def start(**settings):
        redis = start_redis()
        gateway = start_gateway(redis=redis.url, workers=WORKERS, upstream_ca=authority.cert,
                                upstream_idle_timeout="500ms", lookup_timeout="10s", **settings)
        wait_for(lambda: redis.client.client_list("pubsub"), "the gateway to ask for notices")
        return gateway, cleanup.enter_context(contextlib.closing(Soak(gateway, redis, SEED)))
    return start


def gauge_values(gateway, name):
    return {value for series, value in scrape(gateway).items() if series.split("{")[0] == name}


def settle(gateway, soak, sockets):
    """The sandboxes keep their connections open: closing those is up to the gateway."""
    soak.hang_up_clients()
    wait_for(lambda: soak.turn() or gateway.sockets() <= sockets, "every socket to be closed")
    for gauge in ("open_streams", "upstream_connections", "buffered_bytes"):
        wait_for(lambda: gauge_values(gateway, gauge) == {0}, f"sandgate_{gauge} to be 0")


def test_soak(start_soak):
    gateway, soak = start_soak()
    count, began = scaled(20_000, 1_000_000), time.monotonic()
    sockets, descriptors, cold = gateway.sockets(), gateway.descriptors(), gateway.memory()
    soak.run(count // 10)
    settle(gateway, soak, sockets)
    warm = gateway.memory()
    soak.run(count - count // 10)
    settle(gateway, soak, sockets)
    print(f"seed {SEED}: {count} exchanges in {time.monotonic() - began:.0f} s, "
          f"{soak.bytes / MIB:.0f} MiB of replies, {soak.moves} route changes\n"
          f"outcomes: {dict(soak.outcomes)}\ncomplete: {dict(soak.completed)}\n"
          f"upstream: {dict(soak.arrivals)}\n"
          f"sockets: {sockets} -> {gateway.sockets()}, "
          f"descriptors: {descriptors} -> {gateway.descriptors()}\n"
          f"resident MiB: {cold / MIB:.1f} cold, {warm / MIB:.1f} after a tenth, "
          f"{gateway.memory() / MIB:.1f} at the end, {gateway.memory('VmHWM') / MIB:.1f} at most")

    assert soak.outcomes["complete"] > 0.9 * count
    assert all(soak.outcomes[each] for each in ("cut", "cancelled", "upstream_broke",
                                                "sandbox_not_found"))
    assert set(soak.completed) == {*CLIENT_KINDS, "tunnel"} and len(soak.arrivals) == 4
    assert gateway.descriptors() <= descriptors + SPARE_DESCRIPTORS
    assert SANITIZER or gateway.memory() - warm < 12 * MIB


def assert_recovers(gateway, soak, sockets):
    def runs_clean():
        before = soak.unexplained
        soak.run(300)
        return soak.unexplained == before

    assert soak.unexplained > 0
    wait_for(runs_clean, "exchanges to stop failing")
    soak.failures_allowed = False
    soak.run(1000)
    settle(gateway, soak, sockets)


def test_allocations_that_fail_at_random(start_soak, tmp_path):
    control = tmp_path / "control"
    control.write_bytes(bytes(8))
    gateway, soak = start_soak(env={**preloading("failing_malloc", tmp_path),
                                    "FAILING_MALLOC": str(control)})
    sockets, soak.failures_allowed = gateway.sockets(), True
    with control.open("r+b") as file:
        shared = memoryview(mmap.mmap(file.fileno(), 8)).cast("I")
    for one_in in [10, 100, 1000, 1] * scaled(1, 20):
        shared[0] = 0
        soak.run(200)
        shared[0] = one_in
        soak.run(600)
    shared[0] = 0
    assert shared[1] > 100
    assert_recovers(gateway, soak, sockets)


@pytest.mark.skipif(SANITIZER != "", reason="a sanitizer aborts when it cannot map memory")
def test_the_kernel_gives_no_more_memory(start_soak):
    gateway, soak = start_soak()
    sockets, soak.failures_allowed = gateway.sockets(), True
    usual = resource.prlimit(gateway.pid, resource.RLIMIT_DATA)
    for _ in range(4):
        resource.prlimit(gateway.pid, resource.RLIMIT_DATA,
                         (gateway.memory("VmData") + 256 * KIB, usual[1]))
        soak.run(500)
    resource.prlimit(gateway.pid, resource.RLIMIT_DATA, usual)
    assert_recovers(gateway, soak, sockets)

"""Three replicas behind HAProxy, under load and with open streams, while things happen to them.

Reloads, upgrades and restarts fail no request and cut no stream. Trouble with Redis fails no
request for a known node route. No request reaches the wrong sandbox, and a live one is never
"not found". CHAOS_SEED chooses another order of events and other traffic.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import time

import pytest
from redis.crc import key_slot

from support.chaos.load import Load, write_route
from support.chaos.site import Balancer, Replica
from support.chaos.world import World
from support.environment import SOAK, scaled
from support.metrics import scrape
from support.process import run_tool, tool, wait_exit
from support.redis_groups import NAME, QUICK_SYNC, Cluster, Sentinel, wait_replicated
from support.redis_server import Route
from support.wait import PATIENCE, wait_for

SEED = os.environ.get("CHAOS_SEED", "1")
OUTAGE_SECONDS = scaled(4, 30)
MOVED_SLOTS = scaled(300, 1000)


class Chaos:
    """One worker in each replica, so that asking a replica for a route makes it known there."""

    def __init__(self, start_gateway, authority, directory, cleanup, seed, url, choose_id):
        self.rng = random.Random(seed)
        self.world = cleanup.enter_context(contextlib.closing(World(self.rng, choose_id)))
        self.replicas = [Replica(start_gateway, directory / f"access-{index}.log", cleanup,
                                 redis=url, drain_delay="1s", lookup_timeout="3s",
                                 upstream_ca=authority.cert)
                         for index in range(3)]
        self.balancer = Balancer(directory, self.replicas)
        cleanup.callback(lambda: print(self.balancer.log))
        cleanup.callback(self.balancer.end)
        for route in self.world.known + self.world.direct:
            assert write_route(self.replicas[0], "PUT", route)
        self.load = cleanup.enter_context(contextlib.closing(
            Load(self.world, self.replicas, self.balancer, authority, seed)))

    def run(self, fault, *restarts):
        """The full form has every kind of restart beside each fault."""
        events = [fault, *([self.reload, self.upgrade, self.restart] if SOAK else restarts)]
        self.rng.shuffle(events)
        began = time.monotonic()
        with contextlib.closing(self.load):
            self.load.wait_progress()
            for event in events:
                print(f"{time.monotonic() - began:.1f} s: {event.__name__}")
                event()
                self.load.wait_progress()
        print(f"seed {SEED}, {time.monotonic() - began:.0f} s: {dict(self.load.counts)}")
        assert not self.world.faults
        for replica in self.replicas:
            lines = [json.loads(line) for line in replica.access_log.read_text().split("\n")[:-1]]
            assert {"/echo", "/socket"} & {line.get("path") for line in lines}, "it held no stream"
            # Only a restart takes a replica out of the balancer.
            assert self.balancer.states(replica) == ["DOWN", "UP"] * events.count(self.restart)

    def in_turn(self):
        return self.rng.sample(self.replicas, len(self.replicas))

    def reload(self):
        with self.load.streams_held(self.rng):
            for replica in self.in_turn() * scaled(1, 3):
                replica.reload()

    def upgrade(self):
        with self.load.streams_held(self.rng):
            old = [replica.upgrade() for replica in self.in_turn()]
            self.load.wait_progress()
        for process in old:
            wait_exit(process)

    def restart(self):
        for replica in self.in_turn():
            with self.load.streams_held(self.rng):
                process = replica.drain()
                self.load.wait_progress()
            wait_exit(process)
            replica.start()
            wait_for(lambda: self.balancer.states(replica)[-1:] == ["UP"], "HAProxy to use it")

    @contextlib.contextmanager
    def store_down(self):
        """The block ends the trouble that it makes; then every replica must recover."""
        for replica in self.replicas:
            with replica.client() as client:
                assert all(client.get(route.host).status == 200 for route in self.world.known)
        with self.load.streams_held(self.rng), self.world.store_down():
            yield
            for replica in self.replicas:
                with replica.client() as client:
                    wait_for(lambda: client.get(Route("inever", {}).host).status == 502
                             and scrape(replica.gateway)["store_up"], "the replica to recover")
        assert not self.world.faults


@pytest.fixture
def start_chaos(start_gateway, authority, tmp_path, cleanup, request):
    return lambda url, choose_id=bool: Chaos(start_gateway, authority, tmp_path, cleanup,
                                             f"{SEED} {request.node.name}", url, choose_id)


def test_restarts_and_a_redis_outage(start_chaos, start_redis):
    redis = start_redis("--appendonly", "yes", "--appendfsync", "no")
    chaos = start_chaos(redis.url)

    def outage():
        with chaos.store_down():
            redis.stop()
            # A direct route may be served for route-max-age-unwatched, which is 1 s.
            time.sleep(2.5)
            with chaos.world.addresses_reused():
                time.sleep(OUTAGE_SECONDS - 2.5)
            redis.start()
        assert chaos.load.counts["excused"] > 0, "the load did not meet the outage"

    chaos.run(outage, chaos.reload, chaos.upgrade, chaos.restart)


def test_a_sentinel_failover(start_chaos, start_redis, tmp_path, cleanup):
    primary = start_redis(*QUICK_SYNC)
    standby = start_redis("--replicaof", "127.0.0.1", primary.port, *QUICK_SYNC)
    wait_replicated(primary, standby)
    sentinel = Sentinel(tmp_path, primary.port, down_after_ms=2000)
    cleanup.callback(sentinel.stop)
    sentinel.wait_knows_replica()
    chaos = start_chaos(f"redis+sentinel://{sentinel.endpoint}/{NAME}")

    def failover():
        with chaos.store_down():
            # Redis itself loses the writes that it has not replicated.
            with chaos.load.writing:
                wait_replicated(primary, standby)
                primary.process.send_signal(number := chaos.rng.choice([signal.SIGKILL,
                                                                        signal.SIGSTOP]))
            print(f"the primary got {number.name}")
            sentinel.wait_names(standby)

    chaos.run(failover)


def test_a_cluster_reshard(start_chaos, start_redis):
    """Every route moves to a new primary, and no request at all may fail."""
    cluster = Cluster(start_redis)
    source, target = cluster.primaries[0], cluster.add_node()
    chaos = start_chaos(cluster.url, lambda id: key_slot(Route(id, {}).key.encode()) < MOVED_SLOTS)
    seed_node = f"127.0.0.1:{source.port}"

    def reshard():
        wait_for(lambda: subprocess.run([tool("redis-cli"), "--cluster", "check", seed_node],
                                        capture_output=True, timeout=PATIENCE).returncode == 0,
                 "the nodes to agree")
        with chaos.load.streams_held(chaos.rng):
            run_tool("redis-cli", "--cluster", "reshard", seed_node, "--cluster-yes",
                     "--cluster-from", cluster.command(source, "MYID").decode(),
                     "--cluster-to", cluster.command(target, "MYID").decode(),
                     "--cluster-slots", MOVED_SLOTS)
            chaos.load.wait_progress()
        assert source.client.dbsize() == 0 and target.client.dbsize() >= len(chaos.world.known)

    chaos.run(reshard)

"""Real Redis under Sentinel and as a cluster."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis

from .ports import free_port, is_listening
from .process import Process, tool
from .redis_server import RedisServer, Route, new_id
from .wait import wait_for

NAME = "routes"
SLOTS = 16384
QUICK_SYNC = ("--repl-diskless-sync-delay", 0)

StartRedis = Callable[..., RedisServer]


def is_primary(server: RedisServer) -> bool:
    return bool(server.client.info("replication")["role"] == "master")


def wait_replicated(primary: RedisServer, replica: RedisServer) -> None:
    """Until the replica has all that was written so far."""
    offset = primary.client.info("replication")["master_repl_offset"]

    def caught_up() -> bool:
        info = replica.client.info("replication")
        return info.get("master_link_status") == "up" and info["slave_repl_offset"] >= offset
    wait_for(caught_up, "the replica to catch up")


class Sentinel(Process):
    """Has a quorum by itself."""

    def __init__(self, directory: Path, primary_port: int, *lines: str,
                 password: str | None = None, down_after_ms: int = 60000) -> None:
        self.port = free_port()
        self.endpoint = f"127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password, decode_responses=True)
        config = directory / f"sentinel-{self.port}.conf"
        config.write_text("\n".join([
            "bind 127.0.0.1", f"port {self.port}",
            f"sentinel monitor {NAME} 127.0.0.1 {primary_port} 1",
            f"sentinel down-after-milliseconds {NAME} {down_after_ms}",
            f"sentinel failover-timeout {NAME} 2000",
            *([f"requirepass {password}"] if password else []), *lines, ""]))
        super().__init__([tool("redis-server"), config, "--sentinel"], config.with_suffix(".log"))
        self.wait_until(lambda: is_listening(self.port), "the Sentinel to listen")

    def wait_knows_replica(self) -> None:
        wait_for(lambda: any(replica["master-link-status"] == "ok" and replica["flags"] == "slave"
                             for replica in self.client.sentinel_slaves(NAME)), "a sound replica")

    def wait_names(self, server: RedisServer) -> None:
        wait_for(lambda: self.client.sentinel_get_master_addr_by_name(NAME)[1] == server.port,
                 "the failover", 60)

    def switch_to(self, server: RedisServer) -> None:
        """Names another primary at once, and tells neither server."""
        commands = self.client.pipeline(transaction=False)
        commands.execute_command("SENTINEL", "REMOVE", NAME)
        commands.execute_command("SENTINEL", "MONITOR", NAME, "127.0.0.1", server.port, 1)
        commands.execute()

    def stop(self) -> None:
        self.client.connection_pool.disconnect()
        self.end(signal.SIGKILL)


class Cluster:
    """Two primaries with half of the slots each."""

    def __init__(self, start_redis: StartRedis) -> None:
        self._start_redis = start_redis
        self._bus_ports: dict[RedisServer, int] = {}
        self.primaries = [self._start_node(), self._start_node()]
        for index, node in enumerate(self.primaries):
            self.command(node, "SET-CONFIG-EPOCH", index + 1)
            self.command(node, "ADDSLOTSRANGE", index * SLOTS // 2, (index + 1) * SLOTS // 2 - 1)
        self._join(self.primaries[1])
        self.url = f"redis+cluster://127.0.0.1:{self.primaries[0].port}"

    @staticmethod
    def command(node: RedisServer, *words: object) -> Any:
        return node.client.execute_command("CLUSTER", *words)

    def add_node(self) -> RedisServer:
        node = self._start_node()
        self._join(node)
        return node

    def add_replica(self, primary: RedisServer) -> RedisServer:
        replica = self.add_node()
        self.command(replica, "REPLICATE", self.command(primary, "MYID"))
        wait_for(lambda: all(b"slave" in self.command(node, "NODES") for node in self.primaries),
                 "the primaries to know the replica")
        return replica

    def slot_of(self, route: Route) -> int:
        return int(self.command(self.primaries[0], "KEYSLOT", route.key))

    def id_on(self, index: int) -> str:
        """A new sandbox ID that belongs to this one of the first primaries."""
        while self.slot_of(route := Route(new_id(), {})) * 2 // SLOTS != index:
            continue
        return route.id

    def begin_move(self, route: Route, source: RedisServer, target: RedisServer) -> None:
        """Moves the key, and leaves its slot open."""
        slot = self.slot_of(route)
        self.command(target, "SETSLOT", slot, "IMPORTING", self.command(source, "MYID"))
        self.command(source, "SETSLOT", slot, "MIGRATING", self.command(target, "MYID"))
        source.client.migrate("127.0.0.1", target.port, [route.key], 0, 15000)

    def end_move(self, route: Route, source: RedisServer, target: RedisServer) -> None:
        for node in target, source:
            self.command(node, "SETSLOT", self.slot_of(route), "NODE", self.command(target, "MYID"))

    def _start_node(self) -> RedisServer:
        bus_port = free_port()
        node = self._start_redis("--cluster-enabled", "yes", "--cluster-port", bus_port,
                                 *QUICK_SYNC)
        self._bus_ports[node] = bus_port
        return node

    def _join(self, node: RedisServer) -> None:
        for other, bus_port in self._bus_ports.items():
            if other is not node:
                self.command(node, "MEET", "127.0.0.1", other.port, bus_port)

        def is_settled(member: RedisServer) -> bool:
            nodes = self.command(member, "NODES")
            return (b"cluster_state:ok" in self.command(member, "INFO")
                    and b"handshake" not in nodes and nodes.count(b"\n") == len(self._bus_ports))
        wait_for(lambda: all(map(is_settled, self._bus_ports)), "the cluster to form")

"""bench/placement: real replicas and a real Redis, loaded through the admin API by h2load."""

import argparse
import http.client
import json
import re
import secrets
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from . import entry, packages
from .model import LOOPBACK, BenchError
from .site import Site, open_site
from .system import accepts, free_ports, output_of, running

NODES = 1_000
BURST = 10_000
IN_FLIGHT = 120
TARGET_PER_SECOND = 5_000
TOKEN = secrets.token_hex(16)
SANDBOX: dict[str, Any] = {"cpus": 1, "memory_mib": 512}
NODE: dict[str, Any] = {"address": "10.0.0.1", "cpus": 128, "memory_mib": 262_144}


@dataclass(frozen=True)
class Replica:
    site: Site
    port: int

    def calls(self, requests: Sequence[tuple[str, str, object]]) -> list[Any]:
        replies = []
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=30)) as admin:
            for method, path, body in requests:
                admin.request(method, path, json.dumps(body).encode() if body else None,
                              {"Authorization": f"Bearer {TOKEN}"})
                reply = admin.getresponse()
                if reply.status != 200:
                    raise BenchError(f"{method} {path}: {reply.read().decode()}")
                replies.append(json.load(reply))
        return replies

    def report_nodes(self, running_on_each: int) -> None:
        runs = [{"id": f"old{n}", "execution": "e", **SANDBOX} for n in range(running_on_each)]
        self.calls([("PUT", f"/v1/nodes/n{n}", {**NODE, "sandboxes": runs}) for n in range(NODES)])

    def sandboxes_per_node(self) -> list[int]:
        page, = self.calls([("GET", f"/v1/nodes?limit={NODES}", None)])
        return [node["allocated"]["cpus"] for node in page["nodes"]]

    def load(self, method: str, paths: Sequence[str], in_flight: int) -> None:
        directory = self.site.new_directory("load")
        (directory / "urls").write_text(
            "".join(f"http://{LOOPBACK}:{self.port}/v1/placements/{path}\n" for path in paths))
        (directory / "body").write_text(json.dumps(SANDBOX))
        said = output_of([
            "h2load", "-c1", f"-m{in_flight}", f"-n{len(paths)}", "-i", directory / "urls",
            "-H", f":method: {method}", "-H", f"authorization: Bearer {TOKEN}",
            *([f"--data={directory / 'body'}"] if method == "PUT" else []),
        ], timeout=60)
        if f"status codes: {len(paths)} 2xx" not in said:
            raise BenchError(f"not every {method} succeeded: {re.findall('status codes.*', said)}")


@contextmanager
def _replicas(site: Site, program: str, databases: Sequence[int],
              *flags: str) -> Iterator[list[Replica]]:
    """One for each of the Redis databases named, which start empty."""
    site.redis("flushall")
    with ExitStack() as stack:
        replicas = []
        for database in databases:
            port, admin_port = free_ports(2)
            process = stack.enter_context(running([
                "taskset", "-c", str(site.cores.contender),
                program, "serve", "--listen", f"{LOOPBACK}:{port}", "--workers", "1",
                "--redis", f"redis://{LOOPBACK}:{site.redis_port}/{database}",
                "--admin", f"{LOOPBACK}:{admin_port}", "--admin-token", TOKEN, *flags,
            ], site.new_directory("replica") / "sandgate.log"))
            process.wait_until(lambda: accepts(admin_port))
            replicas.append(Replica(site, admin_port))
        yield replicas


def _rates(site: Site, program: str, running_on_each: int) -> list[float]:
    """Placements, commits and releases a second. The counters are checked after each."""
    rates, count = [], 2 * BURST
    with _replicas(site, program, [0]) as (replica,):
        replica.report_nodes(running_on_each)
        for method, suffix, placed in [("PUT", "", count), ("POST", "/commit", count),
                                       ("DELETE", "", 0)]:
            began = time.monotonic()
            replica.load(method, [f"s{n}{suffix}" for n in range(count)], IN_FLIGHT)
            rates.append(count / (time.monotonic() - began))
            if sum(replica.sandboxes_per_node()) != placed + NODES * running_on_each:
                raise BenchError(f"the counters are wrong after {method}")
    return rates


def _burst(site: Site, program: str, databases: Sequence[int], *flags: str) -> list[int]:
    """How many sandboxes each node got. No node reports during the burst."""
    with _replicas(site, program, databases, *flags) as replicas:
        one_per_database = dict(zip(databases, replicas)).values()
        for replica in one_per_database:
            replica.report_nodes(0)
        count = len(replicas)
        with ThreadPoolExecutor(count) as pool:
            for load in [pool.submit(replica.load, "PUT", [f"s{n}" for n in range(i, BURST, count)],
                                     IN_FLIGHT // count) for i, replica in enumerate(replicas)]:
                load.result()
        landed = [sum(shares) for shares in
                  zip(*(replica.sandboxes_per_node() for replica in one_per_database))]
    if (len(landed), sum(landed)) != (NODES, BURST):
        raise BenchError(f"{sum(landed)} sandboxes are counted on {len(landed)} nodes")
    return landed


def _print_rates(site: Site, program: str, runs: int) -> None:
    print(f"A second, on {NODES} nodes (median, and spread, of {runs} runs)")
    for running_on_each in 0, 200:
        results = [_rates(site, program, running_on_each) for _ in range(runs)]
        for name, rates in zip(("placements", "commits", "releases"), zip(*results)):
            median = statistics.median(rates)
            missed = name == "placements" and median < TARGET_PER_SECOND
            print(f"  {running_on_each:3} sandboxes a node  {name:10} {median:7,.0f}  "
                  f"({min(rates):,.0f} to {max(rates):,.0f})"
                  + f"  MISSED {TARGET_PER_SECOND:,}" * missed, flush=True)


def _print_bursts(site: Site, program: str, runs: int, replicas: int) -> None:
    print(f"Sandboxes a node, from {BURST} through {replicas} replicas (median of {runs} runs)")
    for name, databases, flags in [
        ("shared counters", [0] * replicas, ""),
        ("counters per replica", list(range(replicas)), ""),
        ("random choice", [0] * replicas, "--placement-sample=1"),
    ]:
        results = [_burst(site, program, databases, *flags.split()) for _ in range(runs)]
        fewest = statistics.median(min(landed) for landed in results)
        most = statistics.median(max(landed) for landed in results)
        deviation = statistics.median(statistics.pstdev(landed) for landed in results)
        print(f"  {name:21} fewest {fewest:2g}  most {most:2g}  deviation {deviation:.2f}",
              flush=True)


def _benchmark(arguments: argparse.Namespace) -> None:
    packages.provide(["h2load", "redis-server", "redis-cli", "openssl"])
    with open_site() as site:
        _print_rates(site, arguments.sandgate, arguments.runs)
        _print_bursts(site, arguments.sandgate, arguments.runs, arguments.replicas)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="bench/placement", description="Measures how fast and how evenly sandgate places.")
    entry.add_sandgate_flag(parser)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N",
                        help="runs of each measurement (default: 3)")
    parser.add_argument("--replicas", type=int, default=10, choices=range(1, 17), metavar="N",
                        help="replicas that share the burst, up to 16 (default: 10)")
    return entry.exit_status(parser, _benchmark)

"""bench/control: what the routing table costs to write, to spread and to hold."""

import argparse
import http.client
import json
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import entry, packages
from .model import FIRST_HOST, LOOPBACK, SANDBOX_ID, BenchError
from .routes import Routing
from .site import Site, open_site
from .system import Command, Process, accepts, free_ports, output_of, running

TOKEN, LIMITED_TOKEN = "operator", "tenant"
RECORD = {"address": "10.1.2.3", "node_port": 5007, "execution": "7c9e6679-7425-40de-944b",
          "node": "node-17", "owner": "acme", "token": "5f1c0e7a9b3d4c26a8e1f07b", "ttl": 3600}
WRITTEN_ROUTES, IMPORTED_ROUTES, LISTED_ROUTES = 10_000, 100_000, 1_000_000
CHANGES, REPLICAS, RUNS = 2000, 3, 3
MIB = 1 << 20


@dataclass(frozen=True)
class Gateway:
    program: str
    process: Process
    port: int
    admin_port: int

    def command(self, *words: str | Path) -> str:
        return output_of([self.program, *words, f"--admin={LOOPBACK}:{self.admin_port}",
                          f"--admin-token={TOKEN}"], timeout=120)


def _connect(port: int) -> "closing[http.client.HTTPConnection]":
    return closing(http.client.HTTPConnection(LOOPBACK, port, timeout=10))


def _status(connection: http.client.HTTPConnection, method: str, path: str, body: object = None,
            host: str = LOOPBACK) -> int:
    connection.request(method, path, None if body is None else json.dumps(body).encode(),
                       {"Host": host, "Authorization": f"Bearer {TOKEN}"})
    reply = connection.getresponse()
    reply.read()
    return reply.status


def _stores(site: Site) -> dict[str, Command]:
    return {"Redis": [f"--redis=redis://{LOOPBACK}:{site.redis_port}"], "embedded": [],
            "embedded, in a file": [f"--store-file={site.new_directory('store') / 'routes'}"]}


@contextmanager
def _gateway(site: Site, program: str, store: str = "Redis") -> Iterator[Gateway]:
    directory = site.new_directory("sandgate")
    port, admin_port = free_ports(2)
    (directory / "tokens").write_text(f"{TOKEN}\n{LIMITED_TOKEN} owner=acme networks=10.0.0.0/8\n")
    command: Command = [program, "serve", "--workers=1", f"--listen={LOOPBACK}:{port}",
                        f"--admin={LOOPBACK}:{admin_port}", *_stores(site)[store],
                        f"--admin-token-file={directory / 'tokens'}"]
    with running(site.cores.as_contender(command), directory / "sandgate.log") as process:
        process.wait_until(lambda: accepts(admin_port))
        with _connect(admin_port) as admin:
            process.wait_until(lambda: _status(admin, "GET", "/readyz") == 200)
        yield Gateway(program, process, port, admin_port)


def _write_rate(site: Site, gateway: Gateway, token: str, shape: Command) -> float:
    body, urls = site.directory / "record.json", site.directory / "urls"
    body.write_text(json.dumps(RECORD))
    urls.write_text("".join(f"http://{LOOPBACK}:{gateway.admin_port}/v1/routes/{SANDBOX_ID % n}\n"
                            for n in range(WRITTEN_ROUTES)))
    output = output_of(["h2load", *shape, "--duration=1", "-i", urls, "-d", body,
                        "-H:method: PUT", f"-HAuthorization: Bearer {token}"])
    done = re.search(r"([\d.]+) req/s.* 0 failed, 0 errored, 0 timeout\n"
                     r"status codes: [1-9]\d* 2xx, 0 3xx, 0 4xx, 0 5xx", output, re.DOTALL)
    if done is None:
        raise BenchError(f"h2load met errors: {output[-900:]}")
    return float(done[1])


def writes(site: Site, program: str) -> Iterator[str]:
    """PUT /v1/routes/{id}, 64 at a time (target: 10,000 a second)"""
    http1, h2c = ["--h1", "-c64"], ["-c1", "-m64"]
    cases = [(store, "HTTP/1.1", TOKEN, http1) for store in _stores(site)]
    cases += [("Redis", "h2c", TOKEN, h2c), ("Redis", "h2c, limited token", LIMITED_TOKEN, h2c)]
    for store, client, token, shape in cases:
        with _gateway(site, program, store) as gateway:
            rates = [_write_rate(site, gateway, token, shape) for _ in range(RUNS)]
            gateway.command("route", "get", SANDBOX_ID % 0)
        site.redis("flushall")
        yield (f"{store}; {client}: {statistics.median(rates):,.0f} a second "
               f"({min(rates):,.0f} to {max(rates):,.0f})")


def _check_export(site: Site, gateway: Gateway, count: int) -> float:
    """Returns the seconds that it took."""
    path, start = site.directory / "exported", time.perf_counter()
    gateway.command("route", "export", path)
    seconds = time.perf_counter() - start
    if (found := path.read_bytes().count(b'"address"')) != count:
        raise BenchError(f"the export has {found} routes, and not {count}")
    return seconds


def imports(site: Site, program: str) -> Iterator[str]:
    """sandgate route import, of 100,000 routes"""
    path = site.directory / "routes.json"
    path.write_text("".join(json.dumps({"id": SANDBOX_ID % n, **RECORD}) + "\n"
                            for n in range(IMPORTED_ROUTES)))
    for store in _stores(site):
        with _gateway(site, program, store) as gateway:
            start = time.perf_counter()
            gateway.command("route", "import", path)
            seconds = time.perf_counter() - start
            _check_export(site, gateway, IMPORTED_ROUTES)
        yield f"{store}: {seconds:.1f} s"


def change(site: Site, program: str) -> Iterator[str]:
    """From sending a PUT until three replicas have answered by it (target: p99 under 10 ms)"""
    # Each replica answers from the route in its cache alone: the port is unmapped, or private.
    states = [({"address": LOOPBACK, "ports": {}}, 502), ({"address": LOOPBACK, "token": "t"}, 403)]
    times = []
    with ExitStack() as stack:
        gateways = [stack.enter_context(_gateway(site, program)) for _ in range(REPLICAS)]
        admin = stack.enter_context(_connect(gateways[0].admin_port))
        clients = [stack.enter_context(_connect(gateway.port)) for gateway in gateways]
        for number in range(CHANGES):
            record, status = states[number % 2]
            start = time.perf_counter()
            if _status(admin, "PUT", f"/v1/routes/{SANDBOX_ID % 0}", record) != 200:
                raise BenchError("a write failed")
            for client in clients:
                while _status(client, "GET", "/", host=FIRST_HOST) != status:
                    if time.perf_counter() - start > 5:
                        raise BenchError("a change did not reach a replica in 5 s")
            times.append((time.perf_counter() - start) * 1000)
    cuts = statistics.quantiles(times, n=100)
    yield f"of {CHANGES}: p50 {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms, most {max(times):.2f} ms"


def million(site: Site, program: str) -> Iterator[str]:
    """With a million routes in Redis"""
    form = Routing("auto").command(SANDBOX_ID, 5007)
    site.redis_script([form % n for n in range(LISTED_ROUTES)])
    held = int(re.findall(r"^used_memory:(\d+)", site.redis("info", "memory"), re.M)[0])
    yield f"Redis holds them in {held / MIB:.0f} MiB"
    start = time.perf_counter()
    with _gateway(site, program) as gateway:
        seconds, memory = time.perf_counter() - start, gateway.process.memory_bytes()
        yield f"from start to ready: {seconds * 1000:.0f} ms, and {memory / MIB:.1f} MiB"
        with _connect(gateway.admin_port) as admin:
            start = time.perf_counter()
            if _status(admin, "GET", "/v1/routes?limit=1000") != 200:
                raise BenchError("the listing failed")
            yield f"a page of 1,000: {(time.perf_counter() - start) * 1000:.0f} ms"
        seconds = _check_export(site, gateway, LISTED_ROUTES)
        yield (f"sandgate route export: {seconds:.1f} s; "
               f"the gateway then has {gateway.process.memory_bytes() / MIB:.1f} MiB")


ROWS: dict[str, Callable[[Site, str], Iterator[str]]] = {
    "writes": writes, "import": imports, "change": change, "million": million}


def _benchmark(arguments: argparse.Namespace) -> None:
    packages.provide(["h2load", "redis-server", "redis-cli", "openssl"])
    with open_site() as site:
        for name in arguments.rows:
            print(ROWS[name].__doc__, flush=True)
            for line in ROWS[name](site, arguments.sandgate):
                print(f"  {line}", flush=True)
            site.redis("flushall")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/control", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    entry.add_sandgate_flag(parser)
    return entry.exit_status(parser, _benchmark)

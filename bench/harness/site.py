"""What every row of one benchmark shares: a scratch directory, bodies, a certificate, Redis."""

import json
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .model import (DOMAIN, DOWNLOAD, LOOPBACK, MEDIUM, PRIVATE_ID, SANDBOX_ID, SMALL, SMALL_POST,
                    TOKEN_SHA256, BenchError)
from .system import Cores, accepts, free_ports, output_of, running


@dataclass(frozen=True)
class Site:
    directory: Path
    cores: Cores
    redis_port: int

    @property
    def pem(self) -> Path:
        """The certificate, followed by its key."""
        return self.directory / "bench.pem"

    def body_file(self, size: int) -> Path:
        return self.directory / f"body-{size}"

    def body(self, size: int) -> bytes:
        return self.body_file(size).read_bytes() if size else b""

    def new_directory(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.directory))

    def set_routes(self, count: int, node_port: int, protocol: str) -> None:
        """Routes the first `count` sandboxes, and the private one, to the node."""
        record: dict[str, str | int] = {"address": LOOPBACK, "node_port": node_port}
        if protocol != "auto":
            record["protocol"] = protocol
        text = json.dumps(record, separators=(",", ":"))
        script = "".join(f"SET sandgate:route:{SANDBOX_ID % n} '{text}'\r\n" for n in range(count))
        private = json.dumps({**record, "token_sha256": TOKEN_SHA256})
        script += f"SET sandgate:route:{PRIVATE_ID} '{private}'\r\n"
        client = ["redis-cli", "-h", LOOPBACK, "-p", str(self.redis_port), "--pipe"]
        answer = output_of(client, script.encode())
        if f"errors: 0, replies: {count + 1}" not in answer:
            raise BenchError(f"Redis refused the routes: {answer.strip()[-300:]}")


def _write_files(site: Site) -> None:
    for size in (SMALL.reply_bytes, SMALL_POST.request_bytes, MEDIUM.reply_bytes,
                 DOWNLOAD.reply_bytes):
        # Hex digits, so that a body can stand in a configuration file.
        site.body_file(size).write_text(random.Random(size).randbytes(size // 2).hex())
    key = site.directory / "bench.key"
    output_of([
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-nodes", "-days", "2", "-subj", f"/CN={DOMAIN}",
        "-addext", f"subjectAltName=DNS:*.{DOMAIN}", "-keyout", key, "-out", site.pem,
    ])
    site.pem.write_text(site.pem.read_text() + key.read_text())


@contextmanager
def open_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="sandgate-bench-") as directory:
        site = Site(Path(directory), Cores.claim(), *free_ports(1))
        _write_files(site)
        command = [
            "redis-server", "--bind", LOOPBACK, "--port", str(site.redis_port),
            "--save", "", "--dir", directory,
        ]
        with running(command, site.directory / "redis.log") as redis:
            redis.wait_until(lambda: accepts(site.redis_port))
            yield site

"""What every row of one benchmark shares: a scratch directory, bodies, a certificate, Redis."""

import os
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .model import DOMAIN, FROM_FILES, LOOPBACK, SMALL, SMALL_POST, BenchError
from .system import REPOSITORY, Cores, accepts, free_ports, output_of, running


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

    def compiled(self, name: str) -> Path:
        """One of bench/programs."""
        program = self.directory / name
        if not program.exists():
            output_of(["gcc", "-O2", "-Wall", "-Wextra", "-o", program,
                       REPOSITORY / "bench" / "programs" / f"{name}.c", "-lm"])
        return program

    def redis(self, *words: str, stdin: bytes = b"") -> str:
        return output_of(["redis-cli", "-h", LOOPBACK, "-p", str(self.redis_port), *words], stdin)

    def foreign_cpu_seconds(self) -> float:
        """What the machine has spent on anything but the benchmark, while no contender runs."""
        user, nice, system, _, _, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
        machine = sum(map(int, (user, nice, system, irq, softirq))) / os.sysconf("SC_CLK_TCK")
        redis = re.findall(r"^used_cpu_(?:sys|user):([\d.]+)", self.redis("info", "cpu"), re.M)
        return machine - sum(os.times()[:4]) - sum(map(float, redis))

    def redis_script(self, commands: Sequence[str]) -> None:
        answer = self.redis("--pipe", stdin="\r\n".join([*commands, ""]).encode())
        if f"errors: 0, replies: {len(commands)}" not in answer:
            raise BenchError(f"Redis refused the routes: {answer.strip()[-300:]}")


def _write_files(site: Site) -> None:
    for size in (SMALL_POST.request_bytes, *(each.reply_bytes for each in (SMALL, *FROM_FILES))):
        # Hex digits, so that a body can stand in a configuration file.
        site.body_file(size).write_text(random.Random(size).randbytes(size // 2).hex())
    key = site.directory / "bench.key"
    output_of([
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-nodes", "-days", "2", "-subj", f"/CN={DOMAIN}",
        "-addext", f"subjectAltName=DNS:*.{DOMAIN},IP:{LOOPBACK}",
        "-keyout", key, "-out", site.pem,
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

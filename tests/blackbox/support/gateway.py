"""The sandgate process under test."""

import http.client
import os
import re
import signal
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .certificates import Authority
from .client import Client
from .environment import BINARY, KIB, MIB, SANITIZER
from .ports import free_port
from .process import Process
from .redis_server import DOMAIN
from .wait import PATIENCE, wait_for
from .wire import Wire

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:")
# The beginnings of the variables that sandgate reads, also under a profile or systemd.
_VARIABLES_READ = ("SANDGATE", "XDG_", "NOTIFY_SOCKET", "LISTEN_", "E2B_", "REDIS_", "NODE_ID",
                   "NODE_IP", "PROXY_PORT", "HEALTH_PORT", "API_", "CUBE_", "KUBERNETES_", "OIDC_")


def clean_environment(home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Keeps the caller's own settings and files away from the gateway."""
    env = {name: value for name, value in os.environ.items()
           if not name.startswith(_VARIABLES_READ)}
    return {**env, "HOME": str(home), "XDG_RUNTIME_DIR": str(home), **(extra or {})}


def flags(settings: Mapping[str, Any]) -> list[str]:
    """max_hops=3 is --max-hops=3. A list repeats the flag, and None leaves it out."""
    words = []
    for name, values in settings.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                text = str(value).lower() if isinstance(value, bool) else value
                words.append(f"--{name.replace('_', '-')}={text}")
    return words


class Gateway(Process):
    """Listens on `port`, `tls_port` and `admin_port`; `settings` override any default.

    `proxy_protocol` makes both listeners expect a PROXY header. `wrapper` goes before the binary.
    """

    def __init__(self, directory: Path, authority: Authority, *, command: str = "serve",
                 arguments: Sequence[object] = (), wrapper: Sequence[object] = (),
                 env: Mapping[str, str] | None = None, proxy_protocol: bool = False,
                 **settings: Any) -> None:
        self.directory = directory
        self.authority = authority
        self.port, self.tls_port, self.admin_port = free_port(), free_port(), free_port()
        self.certificate = authority.issue(f"*.{DOMAIN}", "localhost", "127.0.0.1")
        self._expected_status = 0
        self._peers: list[Client | Wire] = []
        suffix = "+proxy" if proxy_protocol else ""
        defaults = {"listen": f"127.0.0.1:{self.port}{suffix}",
                    "listen_tls": f"127.0.0.1:{self.tls_port}{suffix}",
                    "tls_cert": self.certificate.cert, "tls_key": self.certificate.key,
                    "admin": f"127.0.0.1:{self.admin_port}", "domain": DOMAIN, "workers": 1}
        super().__init__([*wrapper, BINARY, command, *flags(defaults | settings), *arguments],
                         directory / "sandgate.log", clean_environment(directory, env))

    def probe(self, path: str) -> int | None:
        """The status of an admin path; None if nothing listens."""
        connection = http.client.HTTPConnection("127.0.0.1", self.admin_port, timeout=PATIENCE)
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except ConnectionError:
            return None
        finally:
            connection.close()

    def wait_ready(self) -> None:
        self.wait_until(lambda: self.probe("/readyz") == 200, "/readyz to give 200")

    def client(self, kind: str = "http1", **options: Any) -> Client:
        """A client that is closed when the test ends."""
        client = Client(kind, self.tls_port if kind.endswith("tls") else self.port,
                        self.authority, **options)
        self._peers.append(client)
        return client

    def admin_client(self, kind: str = "http1") -> Client:
        """The same for the admin port, already connected."""
        client = Client(kind, self.admin_port)
        self._peers.append(client)
        client.connection()
        return client

    def wire(self, port: int | None = None) -> Wire:
        """A raw connection that is closed when the test ends."""
        wire = Wire(socket.create_connection(("127.0.0.1", port or self.port), PATIENCE))
        self._peers.append(wire)
        return wire

    def close_clients(self) -> None:
        while self._peers:
            self._peers.pop().close()

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def sockets(self) -> int:
        """Unlike descriptors(), leaves out the pipes that are kept for splicing."""
        count = 0
        for entry in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                count += os.readlink(entry).startswith("socket:")
            except FileNotFoundError:
                continue
        return count

    def wait_sockets(self, at_most: int) -> None:
        wait_for(lambda: self.sockets() <= at_most, f"the gateway to hold {at_most} sockets")

    def memory(self, measure: str = "VmRSS") -> int:
        """Resident bytes now, or their peak with "VmHWM"."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{measure}:")[1].split()[0]) * KIB

    def assert_growth_under(self, limit: int, since: int) -> None:
        """Compares the peak with an earlier memory(). Sanitizers make the figure meaningless."""
        growth = self.memory("VmHWM") - since
        assert SANITIZER or growth < limit, f"the gateway grew by {growth / MIB:.1f} MiB"

    def assert_no_report(self) -> None:
        assert not _SANITIZER_REPORT.search(self.log), self.log

    def kill(self) -> None:
        self._expected_status = -signal.SIGKILL
        self.end(signal.SIGKILL)

    def stop(self) -> None:
        """Fails unless the gateway exits, or has exited, cleanly."""
        status = self.end(signal.SIGINT)
        self.close_clients()
        self.assert_no_report()
        assert status == self._expected_status, f"sandgate exited with {status}:\n{self.log}"

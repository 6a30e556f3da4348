"""Three replicas, and HAProxy with the example configuration."""

import contextlib
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..client import Client
from ..environment import ROOT
from ..gateway import Gateway
from ..ports import free_port, is_listening
from ..process import Process, adopted, tool
from ..wait import wait_for

ADMIN_TOKEN = "the-control-planes-token"


class Replica:
    """One place behind the balancer. Its ports outlast its processes."""

    def __init__(self, start_gateway: Callable[..., Gateway], access_log: Path,
                 cleanup: contextlib.ExitStack, **settings: Any) -> None:
        self.http, self.https, self.probes, self.admin = (free_port() for _ in range(4))
        self.access_log = access_log
        self._start_gateway = start_gateway
        self._cleanup = cleanup
        self._settings = settings
        self.start()

    def start(self) -> None:
        self.gateway = self._start_gateway(
            ready=False, listen=f"127.0.0.1:{self.http}+proxy",
            listen_tls=f"127.0.0.1:{self.https}+proxy", probes=f"127.0.0.1:{self.probes}",
            admin=f"127.0.0.1:{self.admin}", admin_token=ADMIN_TOKEN, access_log=self.access_log,
            **self._settings)
        self.gateway.admin_port = self.admin
        self.gateway.wait_ready()
        self._adopt(self.gateway.pid)

    def client(self) -> contextlib.closing[Client]:
        """Straight to this replica."""
        return contextlib.closing(Client(
            "http1", self.http, preamble=b"PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\n"))

    def reload(self) -> None:
        self._signal(signal.SIGHUP, "reloaded")

    def upgrade(self) -> int:
        """Returns the old process, for wait_exit(), once it accepts no more."""
        old, log = self._process, self._signal(signal.SIGUSR2, "no longer accepting")
        self._adopt(int(re.findall(r"process (\d+) serves", log)[0]))
        return old

    def drain(self) -> int:
        """Returns the process, for wait_exit(), once it accepts no more."""
        self._signal(signal.SIGTERM, "no longer accepting")
        return self._process

    def _signal(self, number: int, words: str) -> str:
        start = len(self.gateway.log)
        signal.pidfd_send_signal(self._process, number)
        wait_for(lambda: words in self.gateway.log[start:], f"the log to say {words!r}")
        return self.gateway.log[start:]

    def _adopt(self, pid: int) -> None:
        self._process = self._cleanup.enter_context(adopted(pid))


class Balancer(Process):
    def __init__(self, directory: Path, replicas: list[Replica]) -> None:
        self.http, self.https = free_port(), free_port()
        self._names = dict(zip(replicas, "abc"))
        env = {"BIND_HTTP": f"127.0.0.1:{self.http}", "BIND_HTTPS": f"127.0.0.1:{self.https}",
               "CHECK_INTERVAL": "100ms", "MAX_CONNECTIONS": "400"}
        for replica, name in zip(replicas, "ABC"):
            env |= {name: "127.0.0.1", f"{name}_HTTP": str(replica.http),
                    f"{name}_HTTPS": str(replica.https), f"{name}_PROBES": str(replica.probes)}
        super().__init__([tool("haproxy"), "-db", "-f", ROOT / "conf" / "haproxy.cfg"],
                         directory / "haproxy.log", env)
        self.wait_until(lambda: is_listening(self.https), "HAProxy to listen")

    def states(self, replica: Replica) -> list[str]:
        """Each UP and DOWN so far."""
        return re.findall(rf"Server https/{self._names[replica]} is (UP|DOWN)", self.log)

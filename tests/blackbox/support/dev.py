"""`sandgate dev` as a user starts it: on one port, with its own CA and domain."""

import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .certificates import Authority
from .command import run_sandgate
from .gateway import Gateway, clean_environment, flags
from .ports import free_port
from .process import run_tool

DEV_DOMAIN = "sbx.localhost"


def ca_directory(home: Path, domain: str = DEV_DOMAIN) -> Path:
    return home / ".local/state/sandgate/dev" / domain


class DevAuthority(Authority):
    """For clients: the CA that sandgate has made in this home."""

    def __init__(self, home: Path) -> None:
        self.cert = ca_directory(home) / "ca.pem"

    def client_context(self, *alpn: str) -> ssl.SSLContext:
        context = super().client_context(*alpn)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context


def start_dev(start_gateway: Callable[..., Gateway], **settings: Any) -> Gateway:
    port = free_port()
    gateway = start_gateway(**{
        "command": "dev", "listen": f"localhost:{port}", "listen_tls": None, "tls_cert": None,
        "tls_key": None, "domain": None, "redis": None, **settings})
    gateway.port = gateway.tls_port = port
    gateway.authority = DevAuthority(Path(settings.get("env", {}).get("HOME", gateway.directory)))
    return gateway


def dev_environment(home: Path, env: Mapping[str, str] | None = None,
                    **settings: Any) -> dict[str, str]:
    """What a shell has after it has run the output of `sandgate dev env`."""
    done = run_sandgate(home, "dev", "env", *flags(settings), env=env)
    assert done.returncode == 0, done.stderr
    before = [f"{name}={value}" for name, value in clean_environment(home, env).items()]
    after = run_tool("env", "-i", *before, "sh", "-ec", 'eval "$0"; env -0', done.stdout)
    return dict(line.split("=", 1) for line in after.decode().split("\0")[:-1])

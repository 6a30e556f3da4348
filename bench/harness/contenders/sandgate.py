"""sandgate as a contender: default settings, one worker, routes in Redis."""

import http.client
import os
import secrets
from collections import defaultdict
from contextlib import closing

from ..model import LINK_SECRET, LOOPBACK, Protocol, Tuning
from ..system import Command
from .base import Contender, Launch


def _command(launch: Launch) -> Command:
    listen: Command = ["--listen", f"{LOOPBACK}:{launch.port}"]
    if launch.tls:
        listen = [
            "--listen", f"{LOOPBACK}:{launch.spare_port}",
            "--listen-tls", f"{LOOPBACK}:{launch.port}",
            "--tls-cert", launch.site.pem, "--tls-key", launch.site.pem,
        ]
    return [
        "env", *(f"--unset={name}" for name in os.environ if name.startswith("SANDGATE_")),
        launch.program, "serve", *listen, "--workers", "1", "--access-log", "off",
        "--redis", f"redis://{LOOPBACK}:{launch.site.redis_port}",
        "--admin", f"{LOOPBACK}:{launch.admin_port}", "--admin-token", secrets.token_hex(16),
        "--link-secret", LINK_SECRET,
    ]


def _ready(launch: Launch) -> bool:
    with closing(http.client.HTTPConnection(LOOPBACK, launch.admin_port, timeout=5)) as admin:
        try:
            admin.request("GET", "/readyz")
            return admin.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


# No settings differ: these say only which protocol the node must see.
_TO_HTTP1 = (Tuning("defaults"),)
_TO_H2C = (Tuning("defaults", Protocol.HTTP2),)
_TUNINGS = defaultdict(lambda: _TO_HTTP1, {"h2-h2c": _TO_H2C, "h1-h2c": _TO_H2C})

CONTENDER = Contender("sandgate", "--version", _command, _TUNINGS, _ready)

"""sandgate as a contender: one worker, routes in Redis, and defaults but for what a row sets."""

import http.client
import re
import secrets
from contextlib import closing

from ..model import LINK_SECRET, LOOPBACK, BenchError, Role
from ..system import Command
from .base import Contender, Launch

ACCESS_LOG = "access.log"


def _command(launch: Launch) -> Command:
    settings = {
        "listen": f"{LOOPBACK}:{launch.spare_port if launch.tls else launch.port}",
        "admin": f"{LOOPBACK}:{launch.admin_port}",
        "admin-token": secrets.token_hex(16),
        "link-secret": LINK_SECRET,
        "redis": f"redis://{LOOPBACK}:{launch.site.redis_port}",
        "workers": "1",
    }
    if launch.tls:
        pem = str(launch.site.pem)
        settings |= {"listen-tls": f"{LOOPBACK}:{launch.port}", "tls-cert": pem, "tls-key": pem}
    for setting in launch.tuning.settings:
        name, value = setting.split("=", 1)
        settings[name] = value
    return ["env", f"--chdir={launch.directory}", launch.build.program, "serve",
            *(f"--{name}={value}" for name, value in settings.items() if value)]


def _get(launch: Launch, path: str) -> str | None:
    with closing(http.client.HTTPConnection(LOOPBACK, launch.admin_port, timeout=5)) as admin:
        try:
            admin.request("GET", path)
            reply = admin.getresponse()
            return reply.read().decode() if reply.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None


def metric(launch: Launch, series: str) -> int:
    line = re.search(rf"^sandgate_{re.escape(series)} (\d+)$", _get(launch, "/metrics") or "", re.M)
    if line is None:
        raise BenchError(f"sandgate's metrics have no {series}")
    return int(line[1])


# It has no tunings: it enters every row, with that row's settings.
CONTENDER = Contender("sandgate", Role.SANDGATE, "sandgate", "--version", _command, {},
                      ready=lambda launch: _get(launch, "/readyz") is not None)

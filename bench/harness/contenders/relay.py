"""The bare relay, programs/relay.c, as the floor under the cleartext HTTP/1.1 rows."""

from ..model import Role, Tuning
from ..system import Command
from .base import Contender, Launch


def _command(launch: Launch) -> Command:
    node_port, = launch.upstreams.values()
    return [launch.site.compiled("relay"), str(launch.port), str(node_port), launch.tuning.name]


_COPY, _SPLICE = (Tuning("copy"),), (Tuning("splice"),)

CONTENDER = Contender("relay", Role.FLOOR, None, "", _command, {
    "h1-h1": _COPY,
    "download": _SPLICE,
    "upload": _SPLICE,
    "websocket": _COPY,
    "stream": _COPY,
})

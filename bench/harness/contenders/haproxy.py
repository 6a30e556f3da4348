"""HAProxy as a contender."""

from ..model import LOOPBACK, Protocol, Tuning
from ..system import Command
from .base import Contender, Launch


def _command(launch: Launch) -> Command:
    settings = launch.tuning.settings
    tls = f"ssl crt {launch.site.pem} alpn h2,http/1.1" if launch.tls else ""
    h2c = "proto h2" if launch.tuning.upstream is Protocol.HTTP2 else ""
    lines = [
        "global",
        "nbthread 1",
        "maxconn 4500",
        "expose-experimental-directives",
        "ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256",
        *(line for line in settings if line.startswith("tune.")),
        "listen gateway",
        "mode http",
        "timeout connect 5s",
        "timeout client 10m",
        "timeout server 10m",
        "http-reuse always",
        *(line for line in settings if not line.startswith("tune.")),
        f"bind {LOOPBACK}:{launch.port} {tls}",
        f"server node {LOOPBACK}:{launch.node_port} pool-purge-delay 10m {h2c}",
    ]
    config = launch.directory / "haproxy.cfg"
    config.write_text("\n".join(lines) + "\n")
    return [launch.program, "-db", "-f", config]


def _buffers(kib: int, *settings: str) -> Tuning:
    return Tuning(f"{kib}k buffers", settings=(f"tune.bufsize {kib << 10}", *settings))


def _splice(kib: int) -> Tuning:
    return Tuning(f"splice, {kib}k pipes", settings=(
        "option splice-request", "option splice-response", f"tune.pipesize {kib << 10}",
    ))


_EDGE = "tune.fd.edge-triggered on"
_BATCH = ("tune.runqueue-depth 1000", "tune.maxpollevents 1000")
_WINDOW = "tune.h2.initial-window-size 1048576"

_SMALL = (
    Tuning("keep-alive"),
    Tuning("edge-triggered", settings=(_EDGE,)),
    Tuning("large batches", settings=_BATCH),
)
_SMALL_TO_H2C = (
    Tuning("h2c, large batches, edge-triggered", Protocol.HTTP2, (*_BATCH, _EDGE)),
    Tuning("h2c, large batches", Protocol.HTTP2, _BATCH),
    Tuning("h2c", Protocol.HTTP2),
    Tuning("h2c, large batches, 64k buffers", Protocol.HTTP2, (*_BATCH, "tune.bufsize 65536")),
    _SMALL[0],
)
_BULK = (_splice(1024), _splice(256), _splice(64), _buffers(256))

CONTENDER = Contender("haproxy", "-v", _command, {
    "h2-h2c": _SMALL_TO_H2C,
    "h1-h2c": _SMALL_TO_H2C,
    "h1-h1": _SMALL,
    "download": _BULK,
    "upload": _BULK,
    "h2-download": tuple(_buffers(kib) for kib in (256, 16, 64, 128)),
    "h2-upload": tuple(_buffers(kib, _WINDOW) for kib in (128, 16, 64, 256)),
    "websocket": (_buffers(4), Tuning("defaults"), _SMALL[1]),
    "handshake": (_SMALL[0], Tuning("no session cache", settings=("tune.ssl.cachesize 0",))),
})

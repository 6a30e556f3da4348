"""HAProxy as a contender."""

from ..model import LOOPBACK, Protocol, Role, Tuning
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
        # By default it closes idle connections to the node once a quarter of its sockets are used.
        "tune.pool-low-fd-ratio 99",
        "tune.pool-high-fd-ratio 100",
        *(line for line in settings if line.startswith("tune.")),
        "defaults",
        "mode http",
        "timeout connect 5s",
        "timeout client 10m",
        "timeout server 10m",
        "http-reuse always",
        *(line for line in settings if not line.startswith("tune.")),
        "frontend gateway",
        f"bind {LOOPBACK}:{launch.port} {tls}",
        f"default_backend {next(iter(launch.upstreams))}",
        *(["use_backend %[req.hdr(host)]"] if len(launch.upstreams) > 1 else []),
        *(f"backend {host}\nserver node {LOOPBACK}:{port} pool-purge-delay 10m {h2c}"
          for host, port in launch.upstreams.items()),
    ]
    config = launch.directory / "haproxy.cfg"
    config.write_text("\n".join(lines) + "\n")
    return [launch.build.program, "-db", "-f", config]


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
# Without this, it holds back a chunk in the hope of more.
_NO_DELAY = "option http-no-delay"
_STREAM = (Tuning("no delay", settings=(_NO_DELAY,)),
           Tuning("no delay, edge-triggered", settings=(_NO_DELAY, _EDGE)))
_LOW_LATENCY = Tuning("low latency", settings=("tune.sched.low-latency on",))
_SHORT_QUEUES = Tuning("low latency, short queues", settings=(
    *_LOW_LATENCY.settings, "tune.maxaccept 1", "tune.runqueue-depth 20"))
_BESIDE_BULK = (_LOW_LATENCY, Tuning("defaults"), _buffers(64))

CONTENDER = Contender("haproxy", Role.PEER, "haproxy", "-v", _command, {
    "h2c": _SMALL_TO_H2C,
    "medium": (_buffers(32), _buffers(128), _splice(1024)),
    "h1-h1": _SMALL,
    "download": _BULK,
    "upload": _BULK,
    "h2-download": tuple(_buffers(kib) for kib in (256, 16, 64, 128)),
    "h2-upload": tuple(_buffers(kib, _WINDOW) for kib in (128, 16, 64, 256)),
    "websocket": (_buffers(4), Tuning("defaults"), _SMALL[1]),
    "tls-websocket": (Tuning("defaults"),),
    "stream": (_buffers(4, _NO_DELAY), *_STREAM),
    "tls-stream": _STREAM[:1],
    "h2-stream": _STREAM,
    "echo-bulk": (*_BESIDE_BULK, _splice(64), _splice(1024)),
    "echo-h2-bulk": _BESIDE_BULK,
    "echo-burst": (_SHORT_QUEUES, _LOW_LATENCY, Tuning("defaults")),
    "handshake": (_SMALL[0], Tuning("no session cache", settings=("tune.ssl.cachesize 0",))),
}, hopeless=dict.fromkeys(("reply-64k", "h2-download"),
                          "each tuning costs over 1.4 times what nginx does"))

"""nghttpx as a contender."""

from ..model import LOOPBACK, Protocol, Role, Tuning
from ..system import Command
from .base import Contender, Launch


def _command(launch: Launch) -> Command:
    h2c = ";proto=h2" if launch.tuning.upstream is Protocol.HTTP2 else ""
    return [
        launch.build.program, "--conf=/dev/null", "--single-process", "--single-thread",
        f"--frontend={LOOPBACK},{launch.port}{'' if launch.tls else ';no-tls'}",
        # One must take every Host.
        *(f"--backend={LOOPBACK},{port};{host if n else ''}{h2c}"
          for n, (host, port) in enumerate(launch.upstreams.items())),
        "--backend-keep-alive-timeout=10m", "--log-level=ERROR",
        "--no-via", "--no-add-x-forwarded-proto", "--no-location-rewrite", "--no-server-push",
        "--no-ocsp", "--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--tls-dyn-rec-warmup-threshold=0",
        *launch.tuning.settings,
        *([launch.site.pem, launch.site.pem] if launch.tls else []),
    ]


def _buffers(size: str) -> Tuning:
    return Tuning(f"{size} buffers", settings=(
        f"--backend-request-buffer={size}", f"--backend-response-buffer={size}",
        "--frontend-http2-window-size=1M", "--frontend-http2-connection-window-size=16M",
    ))


_KEEP_ALIVE = Tuning("keep-alive")
_SMALL_TO_H2C = (Tuning("h2c", Protocol.HTTP2), _KEEP_ALIVE)
_BULK = (_buffers("1M"), _buffers("128K"), _buffers("4M"))

CONTENDER = Contender("nghttpx", Role.PEER, "nghttpx", "--version", _command, {
    "h2c": _SMALL_TO_H2C,
    "medium": _BULK,
    "h1-h1": (_KEEP_ALIVE,),
    "download": _BULK,
    "upload": _BULK,
    "h2-download": _BULK,
    "h2-upload": _BULK,
    **dict.fromkeys(("websocket", "tls-websocket", "stream", "tls-stream", "h2-stream",
                     "echo-bulk", "echo-h2-bulk", "echo-burst"), (Tuning("defaults"),)),
    "handshake": (_KEEP_ALIVE,),
}, hopeless={
    **dict.fromkeys(("download", "upload"), "it cannot splice, and costs about twice the best"),
    **dict.fromkeys(("h1-h1", "tls-full", "reply-64k", "h2-download", "h2-upload",
                     "conns-4000"), "it costs 1.3 to 1.9 times what nginx does"),
})

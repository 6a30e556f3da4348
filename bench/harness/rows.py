"""The rows of the table: what is measured, and what sandgate aims for."""

from dataclasses import dataclass, replace
from enum import Enum

from .loads.base import Load
from .loads.handshakes import Handshakes
from .loads.http1 import Http1
from .loads.http2 import Http2
from .loads.websockets import WebSockets
from .meters import CpuTime, IdleWebSocketMemory, Meter, RouteMemory, SystemCalls
from .model import (BROWSER_HEADERS, BY_COOKIE, BY_TOKEN, DOWNLOAD, MEDIUM, SMALL, SMALL_POST,
                    UPLOAD, NodeKind)


class Score(Enum):
    """What a row's milestone and target apply to."""

    AGAINST_PEERS = "the best peer's cost divided by sandgate's; at least"
    AGAINST_BASELINE = "sandgate's cost divided by its cost under the baseline load; at most"
    ABSOLUTE = "sandgate's figure; at most"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    load: Load
    node: NodeKind
    meter: Meter
    work: str  # selects each contender's tunings
    milestone: float | None = None
    target: float | None = None
    score: Score = Score.AGAINST_PEERS
    baseline: Load | None = None
    shared_h2c: bool = False

    @property
    def route_protocol(self) -> str:
        if self.node is not NodeKind.H2C:
            return "http1"
        return "h2c-shared" if self.shared_h2c else "auto"


_SMALL_HTTP1 = Http1(SMALL, connections=256)
_MANY_SANDBOXES = replace(_SMALL_HTTP1, sandboxes=100_000)
_CONTENDED = CpuTime(busy_loop=True)
_ALONE = CpuTime(busy_loop=False)

ROWS = (
    Row("h2-h2c", "HTTP/2 + TLS → h2c node, per small request",
        Http2(SMALL, connections=8, streams=32), NodeKind.H2C, _CONTENDED, "h2-h2c",
        milestone=1.3, target=2),
    Row("h1-h2c", "HTTP/1.1 → h2c node, per small request",
        _SMALL_HTTP1, NodeKind.H2C, _CONTENDED, "h1-h2c", milestone=1.3, target=2),
    Row("h1-h1", "HTTP/1.1 → HTTP/1.1, per small request",
        _SMALL_HTTP1, NodeKind.HTTP1, _CONTENDED, "h1-h1", milestone=1.1, target=1.4),
    Row("download", "Cleartext download, per MiB",
        Http1(DOWNLOAD, connections=8), NodeKind.HTTP1, _ALONE, "download",
        milestone=1, target=1.2),
    Row("upload", "Cleartext upload, per MiB",
        Http1(UPLOAD, connections=8), NodeKind.HTTP1, _ALONE, "upload", milestone=1, target=1.2),
    Row("h2-download", "HTTP/2 + TLS download, per MiB",
        Http2(DOWNLOAD, connections=4, streams=2), NodeKind.HTTP1, _ALONE, "h2-download",
        milestone=1, target=2),
    Row("h2-upload", "HTTP/2 + TLS upload, per MiB",
        Http2(UPLOAD, connections=4, streams=2), NodeKind.HTTP1, _ALONE, "h2-upload",
        milestone=1, target=2),
    # Four reads and writes, and a little for polling.
    Row("syscalls", "System calls per small keep-alive HTTP/1.1 request",
        Http1(SMALL, connections=64), NodeKind.HTTP1, SystemCalls(), "h1-h1",
        milestone=4.1, score=Score.ABSOLUTE),
    Row("browser", "HTTP/1.1 with a browser's head and 2 KiB of cookies, per request",
        replace(_SMALL_HTTP1, more_headers=BROWSER_HEADERS), NodeKind.HTTP1, _CONTENDED, "h1-h1",
        target=1),
    Row("post", "HTTP/1.1 POST of 4 KiB, per request",
        replace(_SMALL_HTTP1, exchange=SMALL_POST), NodeKind.HTTP1, _CONTENDED, "h1-h1", target=1),
    Row("medium", "HTTP/1.1 reply of 64 KiB, per request",
        Http1(MEDIUM, connections=64), NodeKind.HTTP1, _CONTENDED, "download", target=1),
    Row("ws-idle", "Process memory per idle WebSocket",
        WebSockets(connections=1), NodeKind.WEBSOCKET, IdleWebSocketMemory(count=4000),
        "websocket", target=5),
    Row("ws-messages", "Small WebSocket message and its echo",
        WebSockets(connections=64), NodeKind.WEBSOCKET, _CONTENDED, "websocket", target=1.2),
    Row("tls-full", "New TLS connection with one request, full handshake",
        Handshakes(resumed=False, clients=16), NodeKind.HTTP1, _CONTENDED, "handshake",
        target=1.2),
    Row("tls-resumed", "New TLS connection with one request, resumed",
        Handshakes(resumed=True, clients=16), NodeKind.HTTP1, _CONTENDED, "handshake",
        target=1.2),
    Row("many-http1", "100,000 sandboxes at random against one, http1, per small request",
        _MANY_SANDBOXES, NodeKind.HTTP1, _CONTENDED, "h1-h1",
        target=1.25, score=Score.AGAINST_BASELINE, baseline=_SMALL_HTTP1),
    Row("many-h2c", "100,000 sandboxes at random against one, h2c-shared, per small request",
        _MANY_SANDBOXES, NodeKind.H2C, _CONTENDED, "h1-h2c", shared_h2c=True,
        target=1.25, score=Score.AGAINST_BASELINE, baseline=_SMALL_HTTP1),
    Row("by-token", "A private route by header token against a public one, per small request",
        replace(_SMALL_HTTP1, credentials=BY_TOKEN), NodeKind.HTTP1, _CONTENDED, "h1-h1",
        target=1.1, score=Score.AGAINST_BASELINE, baseline=_SMALL_HTTP1),
    Row("by-cookie", "A private route by cookie against a public one, per small request",
        replace(_SMALL_HTTP1, credentials=BY_COOKIE), NodeKind.HTTP1, _CONTENDED, "h1-h1",
        target=1.1, score=Score.AGAINST_BASELINE, baseline=_SMALL_HTTP1),
    Row("route-memory", "Process memory per cached route",
        replace(_MANY_SANDBOXES, connections=16), NodeKind.HTTP1, RouteMemory(), "h1-h1",
        target=300, score=Score.ABSOLUTE),
)

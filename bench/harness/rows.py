"""The rows of the table: what is measured, and what sandgate aims for."""

from dataclasses import dataclass, replace
from enum import Enum

from . import profiles
from .contenders.sandgate import ACCESS_LOG
from .loads.base import Load, SimpleLoad
from .loads.handshakes import HandshakeBursts, Handshakes
from .loads.http1 import BY_JWT, Http1, Http1InTurn
from .loads.http2 import Http2
from .loads.paced import Paced
from .loads.stream_kinds import CONNECT, SSE, WEBSOCKET
from .loads.streams import Streams
from .loads.terminal import Terminal
from .meters import (CpuTime, EchoLatency, IdleStreamMemory, LatencyAtHalfRate, Meter, RouteMemory,
                     SystemCalls)
from .model import (BROWSER_HEADERS, BY_COOKIE, BY_TOKEN, DOWNLOAD, REPLY_16K, REPLY_64K, SMALL,
                    SMALL_POST, UPLOAD, NodeKind)
from .routes import Routing
from .tallies import LOG_LINES, LOOKUPS, Tally


class Score(Enum):
    """What a row's milestone and target apply to."""

    AGAINST_PEERS = "the best peer's cost divided by sandgate's; at least"
    AGAINST_BASELINE = "sandgate's cost divided by its cost in the baseline; at most"
    ABSOLUTE = "sandgate's figure; at most"


_CONTENDED = CpuTime(busy_loop=True)
_ALONE = CpuTime(busy_loop=False)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    load: Load
    work: str = ""  # selects the other contenders' tunings; with none, sandgate runs alone
    target: float | None = None
    milestone: float | None = None
    meter: Meter = _CONTENDED
    node: NodeKind = NodeKind.HTTP1
    node_ports: int = 1
    routing: Routing = Routing()
    settings: tuple[str, ...] = ()  # sandgate's, as NAME=VALUE
    profile: profiles.Profile = profiles.native
    baseline: Load | None = None  # for a second sandgate, without those settings and that profile
    with_floor: bool = False
    or_over_floor: float = 0  # the target is also met at this many times the floor's cost
    tally: Tally | None = None
    workers: int = 1  # that must each be seen to work

    @property
    def score(self) -> Score:
        if self.work:
            return Score.AGAINST_PEERS
        return Score.ABSOLUTE if self.baseline is None else Score.AGAINST_BASELINE


_SMALL = Http1(SMALL, connections=256)
_MANY = replace(_SMALL, sandboxes=100_000)
_HUNDRED = replace(_SMALL, sandboxes=100)
_DOWNLOADS = Http1(DOWNLOAD, connections=8)
_H2_DOWNLOADS = Http2(DOWNLOAD, connections=4, streams=2)
_TO_POD = replace(_SMALL, at_node_port=True)
_AUTO = Routing("auto")
_DIRECT = Routing("auto", direct=True)


def _messages(name: str, title: str, load: Streams, work: str) -> Row:
    return Row(name, title, load, work, 1.2, node=NodeKind.LISTENER,
               with_floor=not load.tls, or_over_floor=0 if load.tls else 1.1)


def _idle(name: str, title: str, load: Streams, work: str) -> Row:
    return Row(name, title, load, work, 2 if load.tls else 5, meter=IdleStreamMemory(),
               node=NodeKind.LISTENER)


def _echo(name: str, title: str, neighbour: SimpleLoad) -> Row:
    return Row(name, title, Terminal(neighbour.tls, neighbour), name, 1, meter=EchoLatency(),
               node=NodeKind.HTTP1_AND_LISTENER, baseline=Terminal(neighbour.tls))


def _against_small(name: str, title: str, load: Load, target: float) -> Row:
    return Row(name, title, load, target=target, baseline=_SMALL)


SECTIONS = {
    "Small requests, CPU µs each": (
        Row("h2-h2c", "HTTP/2 with TLS to an h2c node", Http2(SMALL, connections=8, streams=32),
            "h2c", 2, 1.3, node=NodeKind.H2C, routing=_AUTO),
        Row("h1-h2c", "HTTP/1.1 to an h2c node", _SMALL, "h2c", 2, 1.3,
            node=NodeKind.H2C, routing=_AUTO),
        Row("h1-h1", "HTTP/1.1 on both sides", _SMALL, "h1-h1", 1.4, 1.1, with_floor=True),
        Row("miss", "Every request a cache miss", Http1InTurn(SMALL, 256, sandboxes=100_000),
            "lookup", 2, settings=("max-cached-routes=1000",), tally=LOOKUPS),
        Row("tls-full", "On a new TLS connection", Handshakes(resumed=False, clients=16),
            "handshake", 1.2),
        Row("tls-resumed", "On a resumed TLS connection", Handshakes(resumed=True, clients=16),
            "handshake", 1.2),
    ),
    "Other HTTP/1.1 requests, CPU µs each": (
        Row("browser", "A browser's head with 2 KiB of cookies",
            replace(_SMALL, more_headers=BROWSER_HEADERS), "h1-h1", 1),
        Row("changing", "Headers that never repeat, to an h2c node",
            replace(_SMALL, changing_headers=True), "h2c", 1, node=NodeKind.H2C, routing=_AUTO),
        Row("post", "A POST of 4 KiB", replace(_SMALL, exchange=SMALL_POST), "h1-h1", 1),
        Row("reply-16k", "A reply of 16 KiB", Http1(REPLY_16K, connections=64), "medium", 1),
        Row("reply-64k", "A reply of 64 KiB", Http1(REPLY_64K, connections=64), "medium", 1),
        Row("conns-1", "One connection", Paced(connections=1), "h1-h1", 1, meter=_ALONE,
            node=NodeKind.LISTENER),
        Row("conns-4000", "4,000 connections", Paced(connections=4000), "h1-h1", 1,
            node=NodeKind.LISTENER),
        Row("nodes-100", "100 nodes", _HUNDRED, "h1-h1", 1, node_ports=100),
        Row("direct", "Direct routes to 100 sandboxes", _HUNDRED, "h1-h1", 1, node_ports=100,
            routing=_DIRECT),
    ),
    "Bulk, CPU µs a MiB": (
        Row("download", "Cleartext download", _DOWNLOADS, "download", 1.2, 1, _ALONE,
            with_floor=True),
        Row("upload", "Cleartext upload", Http1(UPLOAD, connections=8), "upload", 1.2, 1, _ALONE,
            with_floor=True),
        Row("h2-download", "Download, HTTP/2 with TLS", _H2_DOWNLOADS, "h2-download", 2, 1, _ALONE),
        Row("h2-upload", "Upload, HTTP/2 with TLS", Http2(UPLOAD, connections=4, streams=2),
            "h2-upload", 2, 1, _ALONE),
    ),
    "Small streamed messages, CPU µs each": (
        _messages("ws-messages", "WebSocket, with its echo", Streams(WEBSOCKET, 64), "websocket"),
        _messages("sse", "Server-sent events", Streams(SSE, 64), "stream"),
        _messages("connect", "Connect, HTTP/1.1", Streams(CONNECT, 64), "stream"),
        _messages("h2-connect", "Connect, HTTP/2 with TLS",
                  Streams(CONNECT, 8, tls=True, http2_streams=8), "h2-stream"),
    ),
    "Latency, µs at the 99th percentile": (
        Row("p99", "Small requests at half the best peer's top rate", Paced(connections=256),
            "h1-h1", 1, meter=LatencyAtHalfRate(), node=NodeKind.LISTENER, with_floor=True),
        _echo("echo-bulk", "A terminal beside cleartext downloads", _DOWNLOADS),
        _echo("echo-h2-bulk", "A terminal beside HTTP/2 downloads with TLS", _H2_DOWNLOADS),
        _echo("echo-burst", "A terminal beside bursts of TLS handshakes", HandshakeBursts(200)),
    ),
    "Process memory, bytes each": (
        _idle("ws-idle", "An idle WebSocket", Streams(WEBSOCKET, 4000), "websocket"),
        _idle("sse-idle", "A quiet HTTP/1.1 stream", Streams(SSE, 4000), "stream"),
        _idle("wss-idle", "An idle WebSocket with TLS", Streams(WEBSOCKET, 1000, tls=True),
              "tls-websocket"),
        _idle("tls-sse-idle", "A quiet HTTP/1.1 stream with TLS", Streams(SSE, 1000, tls=True),
              "tls-stream"),
        _idle("h2-idle", "A quiet HTTP/2 stream, 100 to a connection",
              Streams(SSE, 40, tls=True, http2_streams=100), "h2-stream"),
    ),
    "sandgate against itself, CPU µs a small request": (
        _against_small("many-http1", "100,000 sandboxes against one, http1", _MANY, 1.25),
        Row("many-h2c", "100,000 sandboxes against one, h2c-shared", _MANY, target=1.25,
            baseline=_SMALL, node=NodeKind.H2C, routing=Routing("h2c-shared")),
        _against_small("by-token", "A private route by token against a public one",
                       replace(_SMALL, credentials=BY_TOKEN), 1.1),
        _against_small("by-cookie", "A private route by cookie against a public one",
                       replace(_SMALL, credentials=BY_COOKIE), 1.1),
        replace(_against_small("log", "Access log on against off", _SMALL, 1.1),
                settings=(f"access-log={ACCESS_LOG}",), tally=LOG_LINES),
        replace(_against_small("workers", "Two workers against one", _SMALL, 1.1),
                settings=("workers=2",), workers=2),
    ),
    "A cached route under a profile against native, CPU µs a small request": (
        Row("e2b", "e2b", _SMALL, target=1.05, profile=profiles.e2b, baseline=_SMALL),
        Row("cube", "cube", _SMALL, target=1.05, profile=profiles.cube, baseline=_SMALL,
            routing=_DIRECT),
        Row("kruise", "kruise", _TO_POD, target=1.05, profile=profiles.kruise, baseline=_TO_POD,
            routing=_DIRECT),
        Row("kruise-jwt", "kruise with the same JWT again, against a public route",
            replace(_TO_POD, credentials=BY_JWT), target=1.05, profile=profiles.kruise,
            baseline=replace(_TO_POD, more_headers=BY_JWT), routing=_DIRECT),
    ),
    "sandgate alone": (
        # Four reads and writes, and a little for polling.
        Row("syscalls", "System calls for a small HTTP/1.1 request", Http1(SMALL, connections=64),
            target=4.1, milestone=4.1, meter=SystemCalls()),
        Row("route-memory", "Bytes of process memory for a cached route",
            replace(_MANY, connections=16), target=300, meter=RouteMemory()),
    ),
}
ROWS = {row.name: row for rows in SECTIONS.values() for row in rows}

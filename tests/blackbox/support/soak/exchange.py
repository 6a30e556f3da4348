"""One random exchange, and its two ends, each of which checks all that it gets against the plan."""

import enum
import json
import random
import time
from collections.abc import Callable

from .link import Fields, Stream
from .world import Server, Tenant

_BODY_MAX = 1 << 20
# A body is a stretch of this from a random offset, so a byte from any other body shows.
_NOISE = random.Random(0).randbytes(8 * _BODY_MAX)


class Fault(enum.Enum):
    UPLOAD_CUT = "the client cuts its request"
    CANCEL = "the client gives up"
    NO_REPLY = "the sandbox cuts before its reply"
    REPLY_CUT = "the sandbox cuts its reply"


class Body:
    def __init__(self, roll: Callable[[], float], may_be_sized: bool) -> None:
        scale = roll()
        self.size = 1 + int(roll() * (600 if scale < 0.9 else 20_000 if scale < 0.99
                                      else 200_000 if scale < 0.9995 else _BODY_MAX))
        self.start = int(roll() * (len(_NOISE) - _BODY_MAX))
        is_sized = may_be_sized and roll() < 0.6
        self.length = {b"content-length": b"%d" % self.size} if is_sized else {}

    def part(self, start: int, end: int) -> bytes:
        return _NOISE[self.start + start:self.start + end]

    def has_at(self, offset: int, data: bytes) -> bool:
        return offset + len(data) <= self.size and _NOISE.startswith(data, self.start + offset)


class Exchange:
    def __init__(self, number: int, client_kind: str, tenant: Tenant, may_fail: bool,
                 chance: random.Random) -> None:
        roll = chance.random
        self.number = number
        self.client_kind = client_kind
        self.tenant = tenant
        self.may_fail = may_fail
        self.began = time.monotonic()
        self.fault = chance.choice(list(Fault)) if roll() < 0.03 else None
        self.cut_at = roll()
        self.is_tunnel = roll() < 0.01
        has_upload = self.is_tunnel or self.fault is Fault.UPLOAD_CUT or roll() < 0.4
        self.upload = Body(roll, not self.is_tunnel) if has_upload else None
        self.download = Body(roll, not self.is_tunnel)
        # All but the last byte of the reply is sent without waiting for the request's end.
        self.is_duplex = self.is_tunnel or (has_upload and roll() < 0.03)
        self.arrivals = 0
        self.reply_was_finished = False

    def __repr__(self) -> str:
        sizes = [body and (body.size, bool(body.length)) for body in (self.upload, self.download)]
        return (f"<exchange {self.number}: {self.client_kind}, {self.tenant.route.id}, {sizes=}, "
                f"{self.fault}, tunnel={self.is_tunnel}, duplex={self.is_duplex}, "
                f"arrivals={self.arrivals}>")


class _End:
    exchange: Exchange
    stream: Stream
    received = 0
    is_over = False

    def give_up(self) -> None:
        self.stream.cut()
        self._finish("cancelled")

    def _finish(self, outcome: str) -> None:
        raise NotImplementedError

    def _check_data(self, body: Body | None, data: bytes) -> None:
        assert not data or body and body.has_at(self.received, data), (
            f"wrong bytes at {self.received} of {self.exchange}: {data[:80]!r}")
        self.received += len(data)

    def _send_and_cut(self, body: Body) -> None:
        self.stream.send_data(body.part(0, int(body.size * self.exchange.cut_at)), False)
        self._cut_soon()

    def _cut_soon(self) -> None:
        """After a random number of turns, so that the cut meets the gateway in every state."""
        loop = self.stream.link.loop
        if self.is_over:
            return
        if loop.chance.random() < 0.7:
            loop.deferred.append(self._cut_soon)
        else:
            self.give_up()


class ClientEnd(_End):
    """Calls `done` once, with "complete", "cancelled", "cut", or the gateway's `reason`."""

    def __init__(self, exchange: Exchange, done: Callable[["ClientEnd", str], None]) -> None:
        self.exchange = exchange
        self._done = done
        self._error: bytes | None = None
        self._has_head = False

    def start(self, stream: Stream) -> None:
        exchange, self.stream = self.exchange, stream
        upload = exchange.upload
        fields = {b":method": b"POST" if upload and not exchange.is_tunnel else b"GET",
                  b":scheme": b"http", b":authority": exchange.tenant.host,
                  b":path": b"/%d" % exchange.number}
        if exchange.is_tunnel:
            stream.send_head({**fields, b":protocol": b"websocket"}, False)
        elif upload:
            stream.send_head(fields | upload.length, False)
            self._send_upload(upload)
        else:
            stream.send_head(fields, True)
        if exchange.fault is Fault.CANCEL:
            self._cut_soon()

    def on_head(self, fields: Fields) -> None:
        exchange = self.exchange
        assert not self._has_head, f"a second head for {exchange}: {fields}"
        self._has_head = True
        if fields[b":status"] != b"200":
            self._error = b""
            return
        assert (fields[b"etag"], fields[b"server"]) == (b"%d" % exchange.number,
                                                        exchange.tenant.host), (exchange, fields)
        if exchange.is_tunnel and exchange.upload:
            self._send_upload(exchange.upload)

    def on_data(self, data: bytes) -> None:
        if self._error is None:
            self._check_data(self.exchange.download, data)
        else:
            self._error += data

    def on_end(self) -> None:
        exchange = self.exchange
        if self._error is None:
            assert exchange.reply_was_finished and self.received == exchange.download.size, (
                f"a cut reply looks complete after {self.received} bytes: {exchange}")
            return self._finish("complete")
        error = json.loads(self._error)
        assert error.get("sandboxId") in (exchange.tenant.route.id, "", None), (exchange, error)
        if exchange.upload:
            self.stream.cut()
        self._finish(error["reason"])

    def on_cut(self) -> None:
        self._finish("cut")

    def _send_upload(self, upload: Body) -> None:
        if self.exchange.fault is Fault.UPLOAD_CUT:
            self._send_and_cut(upload)
        else:
            self.stream.send_data(upload.part(0, upload.size), True)

    def _finish(self, outcome: str) -> None:
        if not self.is_over:
            self.is_over = True
            self._done(self, outcome)


class SandboxEnd(_End):
    """Is in `open_ends` until it has replied in full, or the exchange is cut."""

    def __init__(self, stream: Stream, server: Server, exchanges: dict[int, Exchange],
                 open_ends: set["SandboxEnd"]) -> None:
        self.stream = stream
        self._server = server
        self._exchanges = exchanges
        self._open_ends = open_ends
        self._sent = 0

    def on_head(self, fields: Fields) -> None:
        exchange = self._exchanges.get(int(fields[b":path"][1:]))
        assert exchange, f"a request arrived after its exchange was complete: {fields}"
        self.exchange, tenant, link = exchange, exchange.tenant, self.stream.link
        self._open_ends.add(self)
        exchange.arrivals += 1
        assert exchange.arrivals <= 1 + (fields[b":method"] == b"GET"), f"repeated: {exchange}"
        assert fields[b":authority"] == tenant.host, (exchange, fields)
        assert (b":protocol" in fields) == exchange.is_tunnel, (exchange, fields)
        assert tenant.may_reach(self._server, exchange.began, exchange.may_fail), (
            f"misrouted: {exchange}")
        if not self._server.is_node:
            assert link.tenant in (None, tenant), f"on another's direct connection: {exchange}"
            link.tenant = tenant
        if exchange.fault is Fault.NO_REPLY:
            self._cut_soon()
        elif exchange.is_duplex:
            self._reply(exchange.download.size - 1)

    def on_data(self, data: bytes) -> None:
        self._check_data(self.exchange.upload, data)

    def on_end(self) -> None:
        exchange = self.exchange
        assert exchange.fault is not Fault.UPLOAD_CUT and self.received == (
            exchange.upload.size if exchange.upload else 0), (
            f"a cut request looks complete after {self.received} bytes: {exchange}")
        if exchange.fault is not Fault.NO_REPLY and not exchange.is_duplex:
            self._reply(0)
        if exchange.fault not in (Fault.NO_REPLY, Fault.REPLY_CUT):
            exchange.reply_was_finished = True
            self.stream.send_data(exchange.download.part(self._sent, exchange.download.size), True)
            self._finish("complete")

    def on_cut(self) -> None:
        self._finish("cut")

    def _reply(self, size: int) -> None:
        exchange = self.exchange
        self.stream.send_head({b":status": b"200", b"etag": b"%d" % exchange.number,
                               b"server": exchange.tenant.host, **exchange.download.length}, False)
        if exchange.fault is Fault.REPLY_CUT:
            self._send_and_cut(exchange.download)
        elif size:
            self._sent = size
            self.stream.send_data(exchange.download.part(0, size), False)

    def _finish(self, outcome: str) -> None:
        self.is_over = True
        self._open_ends.discard(self)

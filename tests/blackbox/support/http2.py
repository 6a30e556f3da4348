"""HTTP/2 in both roles, on python3-h2. It sends what it is told to, and checks what it gets."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
import hpack
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from .connection import Connection
from .message import Fields, Head, Headers
from .stream import Stream

STREAM_WINDOW = 256 * 1024
CONNECTION_WINDOW = 1 << 30


class _PlainEncoder(hpack.Encoder):
    """hpack's Huffman coder takes quadratic time, which large heads cannot afford."""

    def encode(self, headers: Any, huffman: bool = False) -> Any:
        return super().encode(headers, huffman=False)


def _encode(fields: Fields) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in Headers(fields).lowered()]


def _decode(fields: list[tuple[bytes, bytes]]) -> Head:
    decoded = [(name.decode(), value.decode("latin-1")) for name, value in fields]
    pseudo = dict(decoded)
    return Head(Headers(field for field in decoded if not field[0].startswith(":")),
                int(pseudo.get(":status", 0)), pseudo.get(":method", ""),
                pseudo.get(":path", ""), pseudo.get(":authority", ""))


class Http2Stream(Stream):
    version = "h2"

    def __init__(self, codec: "Http2", id: int) -> None:
        super().__init__(codec.connection)
        self.id = id
        self._codec = codec

    def send_head(self, head: Head, end: bool) -> None:
        pseudo = {":status": str(head.status)}
        if head.method:
            pseudo = {":method": "CONNECT" if head.upgrade else head.method,
                      ":protocol": head.upgrade,
                      ":scheme": "https" if self.connection.tls else "http",
                      ":authority": head.host, ":path": head.target}
        self.send_fields([*(field for field in pseudo.items() if field[1]), *head.headers], end)

    def send_fields(self, fields: Fields, end: bool) -> None:
        """Sends a header block as it is, pseudo-fields included."""
        with self._codec.acting() as state:
            self.sent_end = end
            if not self.cut:
                state.send_headers(self.id, _encode(fields), end_stream=end)

    def end(self, trailers: Fields = ()) -> None:
        if trailers:
            return self.send_fields(trailers, end=True)
        with self._codec.acting() as state:
            self.sent_end = True
            if not self.cut:
                state.end_stream(self.id)

    def reset(self, code: str = "INTERNAL_ERROR") -> None:
        with self._codec.acting() as state, contextlib.suppress(h2.exceptions.StreamClosedError):
            self.on_cut("closed here")
            state.reset_stream(self.id, ErrorCodes[code])

    def cancel(self) -> None:
        self.reset("CANCEL")

    def _room(self) -> int:
        state = self._codec.state
        return max(0, min(state.local_flow_control_window(self.id), STREAM_WINDOW))

    def _send_data(self, data: bytes) -> None:
        with self._codec.acting() as state:
            size = state.max_outbound_frame_size
            for at in range(0, len(data), size):
                state.send_data(self.id, data[at:at + size])

    def _consumed(self, size: int) -> None:
        if not self.ended and not self.cut:
            with self._codec.acting() as state:
                state.acknowledge_received_data(size, self.id)


class Http2:
    """A server if it has `on_request`. `settings` are named as in h2's SettingCodes."""

    def __init__(self, connection: Connection, on_request: Callable[[Stream], None] | None = None,
                 settings: Mapping[str, int] | None = None) -> None:
        self.connection = connection
        self.streams: dict[int, Http2Stream] = {}
        self.goaways: list[tuple[int, str]] = []  # last stream ID, error
        self.has_peer_settings = False
        self.ping_acks = 0
        self._on_request = on_request
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=on_request is None, validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        chosen = {"INITIAL_WINDOW_SIZE": STREAM_WINDOW, "MAX_CONCURRENT_STREAMS": 1000,
                  "ENABLE_PUSH": 0, **(settings or {})}
        self.state.local_settings = h2.settings.Settings(
            on_request is None, {SettingCodes[name]: value for name, value in chosen.items()})
        self.state.encoder = _PlainEncoder()
        self.state.decoder.max_header_list_size = 1 << 20
        # h2 takes any GOAWAY for the end of the connection, but open streams outlive one.
        self.state._frame_dispatch_table[GoAwayFrame] = self._on_goaway
        with self.acting() as state:
            state.initiate_connection()
            state.increment_flow_control_window(CONNECTION_WINDOW)

    @contextlib.contextmanager
    def acting(self) -> Iterator[h2.connection.H2Connection]:
        """Lends out h2's state machine, then sends the frames that it made."""
        with self.connection.changed:
            yield self.state
            self.connection.write(self.state.data_to_send())

    def open_stream(self) -> Http2Stream:
        id = self.state.get_next_available_stream_id()
        self.streams[id] = Http2Stream(self, id)
        return self.streams[id]

    def ping(self) -> None:
        """Returns once the peer has read all that was sent before."""
        with self.acting() as state:
            before = self.ping_acks
            state.ping(b"are you?")
        self.connection.wait(lambda: self.ping_acks > before, "a PING to be answered")

    def goaway(self, last_stream_id: int, code: str = "NO_ERROR") -> None:
        self.connection.write(GoAwayFrame(0, last_stream_id, ErrorCodes[code]).serialize())

    def wants_input(self) -> bool:
        return True

    def on_bytes(self, data: bytes) -> None:
        with self.acting() as state:
            for event in state.receive_data(data):
                self._on_event(event)

    def on_close(self, how: str) -> None:
        for stream in self.streams.values():
            stream.on_cut(how)

    def _on_goaway(self, frame: GoAwayFrame) -> tuple[list[Any], list[Any]]:
        self.goaways.append((frame.last_stream_id, ErrorCodes(frame.error_code).name))
        return [], []

    def _on_event(self, event: Any) -> None:
        if isinstance(event, h2.events.RequestReceived):
            self.streams[event.stream_id] = Http2Stream(self, event.stream_id)
        stream = self.streams.get(getattr(event, "stream_id", 0))
        if isinstance(event, h2.events.RemoteSettingsChanged):
            self.has_peer_settings = True
        elif isinstance(event, h2.events.PingAckReceived):
            self.ping_acks += 1
        elif stream:
            self._on_stream_event(stream, event)

    def _on_stream_event(self, stream: Http2Stream, event: Any) -> None:
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            stream.received_head = _decode(event.headers)
            stream.ended_with_head = event.stream_ended is not None
            if self._on_request:
                self._on_request(stream)
        elif isinstance(event, h2.events.InformationalResponseReceived):
            stream.interim.append(_decode(event.headers))
        elif isinstance(event, h2.events.DataReceived):
            stream.on_data(event.data)
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers += _decode(event.headers).headers
        elif isinstance(event, h2.events.StreamEnded):
            stream.ended = True
        elif isinstance(event, h2.events.StreamReset):
            stream.on_cut(ErrorCodes(event.error_code).name)

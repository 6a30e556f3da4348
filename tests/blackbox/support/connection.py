"""A socket, optionally under TLS, that a background thread feeds to an HTTP codec."""

import contextlib
import os
import select
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from typing import Any, Protocol

from .wait import PATIENCE


def reset_on_close(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Receiver(Protocol):
    def wants_input(self) -> bool: ...
    def on_bytes(self, data: bytes) -> None: ...
    def on_close(self, how: str) -> None: ...


class Tls:
    """TLS over memory, so that two threads can share it and each direction can end alone."""

    def __init__(self, sock: socket.socket, context: ssl.SSLContext, name: str | None) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.closed = False
        self.session = context.wrap_bio(self._incoming, self._outgoing, name is None, name)
        sock.settimeout(PATIENCE)
        while True:
            try:
                return self.session.do_handshake()
            except ssl.SSLWantReadError:
                pass
            finally:
                sock.sendall(self._outgoing.read())
            if not self._incoming.write(sock.recv(65536)):
                raise ConnectionError("closed during the TLS handshake")

    def encrypt(self, data: bytes) -> bytes:
        self.session.write(data)
        return self._outgoing.read()

    def decrypt(self, data: bytes) -> bytes:
        self._incoming.write(data)
        pieces = []
        with contextlib.suppress(ssl.SSLWantReadError):
            with contextlib.suppress(ssl.SSLZeroReturnError):
                while piece := self.session.read(65536):
                    pieces.append(piece)
            self.closed = True
        return b"".join(pieces)

    def close_notify(self) -> bytes:
        with contextlib.suppress(ssl.SSLError):
            self.session.unwrap()
        return self._outgoing.read()


class Connection:
    """`changed` guards the connection, its codec and its streams."""

    def __init__(self, sock: socket.socket, tls: Tls | None = None) -> None:
        self.tls = tls
        self.changed = threading.Condition()
        self.codec: Any = None
        self.peer_closed: str | None = None  # "fin" or "tcp-reset"
        self._sock = sock
        self._output = bytearray()
        self._closed = False
        self.send_error: str | None = None
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK)
        self._thread = threading.Thread(target=self._pump, daemon=True)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)

    def start(self, codec: Receiver) -> None:
        self.codec = codec
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return not self._closed and not self.peer_closed

    @property
    def backlog(self) -> int:
        return len(self._output)

    def wait(self, condition: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
        with self.changed:
            assert self.changed.wait_for(condition, timeout), f"waited {timeout} s for {what}"

    def wait_closed(self) -> None:
        self.wait(lambda: self.peer_closed, "the peer to close the connection")

    def write(self, data: bytes) -> None:
        """Queues bytes, past the codec. Never blocks."""
        with self.changed:
            if data and not self._closed and not self.send_error:
                self._output += self.tls.encrypt(data) if self.tls else data
                self._flush()

    def wake(self) -> None:
        """Makes the thread ask the codec again whether it wants input."""
        with self.changed:
            if not self._closed:
                os.eventfd_write(self._wakeup, 1)

    def half_close(self) -> None:
        with self.changed:
            if self.tls:
                self._output += self.tls.close_notify()
                self._flush()
            self.wait(lambda: not self._output, "output to drain")
            with contextlib.suppress(OSError):
                self._sock.shutdown(socket.SHUT_WR)

    def close(self, reset: bool = False) -> None:
        with self.changed:
            if self._closed:
                return
            self.wake()
            self._closed = True
            self._output.clear()
            self.codec.on_close("closed here")
            self.changed.notify_all()
        self._thread.join()
        if reset:
            reset_on_close(self._sock)
        self._sock.close()
        os.close(self._wakeup)

    def _flush(self) -> None:
        try:
            del self._output[:self._sock.send(self._output)]
        except BlockingIOError:
            pass
        except OSError as error:
            # The kernel reports a reset only once, and reading would now look like a FIN.
            self.send_error = "tcp-reset" if isinstance(error, ConnectionResetError) else "fin"
            self._output.clear()
        if self._output:
            self.wake()

    def _receive(self) -> None:
        try:
            data = self._sock.recv(256 * 1024)
            if plain := self.tls.decrypt(data) if self.tls else data:
                self.codec.on_bytes(plain)
            if not data or (self.tls and self.tls.closed):
                self.peer_closed = self.send_error or "fin"
        except BlockingIOError:
            return
        except OSError:
            self.peer_closed = "tcp-reset"
        if self.peer_closed:
            self.codec.on_close(self.peer_closed)

    def _pump(self) -> None:
        if self.tls:
            with self.changed:
                self._receive_handshake_leftover(self.tls)
        while True:
            with self.changed:
                reading = not self.peer_closed and self.codec.wants_input()
                events = select.POLLIN * reading | select.POLLOUT * bool(self._output)
            poll = select.poll()
            poll.register(self._wakeup, select.POLLIN)
            if events:
                poll.register(self._sock, events)
            poll.poll()
            with self.changed:
                if self._closed:
                    return
                if self._output:
                    self._flush()
                with contextlib.suppress(BlockingIOError):
                    os.eventfd_read(self._wakeup)
                if reading:
                    self._receive()
                self.changed.notify_all()

    def _receive_handshake_leftover(self, tls: Tls) -> None:
        with contextlib.suppress(ssl.SSLError):
            if plain := tls.decrypt(b""):
                self.codec.on_bytes(plain)
                self.changed.notify_all()

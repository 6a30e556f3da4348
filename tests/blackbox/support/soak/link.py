"""Non-blocking sockets on one epoll, and what a codec on one of them offers and expects."""

import random
import select
import socket
from collections.abc import Callable
from typing import Any, Protocol

from ..connection import Tls, reset_on_close

# A head in HTTP/2's terms, whichever version carries it. `:protocol` asks for a tunnel.
Fields = dict[bytes, bytes]


class Stream(Protocol):
    link: "Link"

    def send_head(self, fields: Fields, end: bool) -> None: ...
    def send_data(self, data: bytes, end: bool) -> None: ...
    def cut(self) -> None: ...


class Party(Protocol):
    """One end of an exchange. Nothing follows on_cut, or its own Stream.cut()."""

    def on_head(self, fields: Fields) -> None: ...
    def on_data(self, data: bytes) -> None: ...
    def on_end(self) -> None: ...
    def on_cut(self) -> None: ...


class Loop:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.poller = select.epoll()
        self.handlers: dict[int, Callable[[int], None]] = {}
        self.links: set[Link] = set()
        self.unflushed: list[Link] = []
        self.deferred: list[Callable[[], None]] = []

    def watch(self, sock: socket.socket, handler: Callable[[int], None]) -> None:
        sock.setblocking(False)
        self.poller.register(sock, select.EPOLLIN)
        self.handlers[sock.fileno()] = handler

    def turn(self) -> None:
        due, self.deferred = self.deferred, []
        unflushed, self.unflushed = self.unflushed, []
        for link in unflushed:
            link.flush()
        patience = 0 if due or self.deferred or self.unflushed else 0.05
        ready = [(self.handlers[fd], events) for fd, events in self.poller.poll(patience)]
        for handler, events in ready:
            handler(events)
        for action in due:
            action()


class Link:
    """Gathers writes until the end of the turn, and now and then splits them at a random byte."""

    def __init__(self, loop: Loop, sock: socket.socket, tls: Tls | None) -> None:
        self.loop = loop
        self.codec: Any = None
        self.tenant: object = None
        self.is_open = True
        self._sock = sock
        self._tls = tls
        self._staged: list[bytes] = []
        self._unsent = b""
        self._ending = self._ended = self._peer_ended = self._closing = False
        self._events = select.EPOLLIN
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loop.watch(sock, self._on_event)
        loop.links.add(self)
        if tls:
            loop.deferred.append(lambda: self._receive(b"") if self.is_open else None)

    def write(self, data: bytes) -> None:
        if not self._staged:
            self.loop.unflushed.append(self)
        self._staged.append(data)

    def half_close(self) -> None:
        self._ending = True
        self.write(b"")

    def close_when_sent(self) -> None:
        self._closing = True
        self.half_close()

    def close(self, reset: bool = False) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self.loop.links.remove(self)
        del self.loop.handlers[self._sock.fileno()]
        self.loop.poller.unregister(self._sock)
        if reset:
            reset_on_close(self._sock)
        self._sock.close()

    def abort(self) -> None:
        self.close(reset=True)
        self.codec.on_close(clean=False)

    def flush(self) -> None:
        if not self.is_open or self._ended:
            return
        data, self._staged = b"".join(self._staged), []
        if self._tls and data:
            data = self._tls.encrypt(data)
        if self._tls and self._ending:
            data += self._tls.close_notify()
        data, roll = self._unsent + data, self.loop.chance.random()
        try:
            sent = self._sock.send(data[:int(len(data) * roll / 0.03)] if roll < 0.03 else data)
            self._unsent = data[sent:]
            if self._ending and not self._unsent:
                self._ended = True
                self._sock.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            self._unsent = data
        except OSError:
            return self.abort()
        if self._ended and self._closing:
            self.close()
        else:
            self._choose_events()

    def _choose_events(self) -> None:
        events = select.EPOLLIN * (not self._peer_ended) | select.EPOLLOUT * bool(self._unsent)
        if events != self._events:
            self._events = events
            self.loop.poller.modify(self._sock, events)

    def _on_event(self, events: int) -> None:
        if events & select.EPOLLOUT:
            self.flush()
        if not self.is_open or events == select.EPOLLOUT:
            return
        if self._peer_ended:
            return self.abort()
        try:
            data = self._sock.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            return self.abort()
        if data:
            self._receive(data)
        else:
            self._on_peer_end(clean=not self._tls)

    def _receive(self, data: bytes) -> None:
        if self._tls:
            try:
                data = self._tls.decrypt(data)
            except OSError:
                return self.abort()
        if data:
            self.codec.on_bytes(data)
        if self._tls and self._tls.closed and self.is_open:
            self._on_peer_end(clean=True)

    def _on_peer_end(self, clean: bool) -> None:
        self._peer_ended = True
        self._choose_events()
        self.codec.on_close(clean)

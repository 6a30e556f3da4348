"""A TCP relay in front of a real Redis, which delays, holds and loses what Redis says."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass

from .redis_server import RedisServer, Route
from .wire import Acceptor

ABSENT_SIZE = len(b"$-1\r\n:-2\r\n")


@dataclass(eq=False)
class Link:
    gateway: socket.socket
    redis: socket.socket
    held: bool = False
    crawls: bool = False

    def cut(self) -> None:
        for sock in self.gateway, self.redis:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)


class RedisRelay:
    def __init__(self, server: RedisServer) -> None:
        self.delay = 0.0
        self.silent = False
        self.links: list[Link] = []
        self.holding = False
        self._commands = bytearray()
        self._hidden: Route | None = None
        self._hold_after: Route | None = None
        self._released = threading.Event()
        self._redis_port = server.port
        self._acceptor = Acceptor(self._serve)
        self.url = f"redis://127.0.0.1:{self._acceptor.port}"

    def mentions(self, route: Route) -> int:
        """How many commands have named the route's key."""
        return self._commands.count(route.key.encode())

    def lose_notices(self, route: Route) -> None:
        """Notices name some other key instead, and the connection looks healthy."""
        self._hidden = route

    def hold_reply_to_read(self, route: Route) -> None:
        """Until release(), holds up the connection on which the route is next read."""
        self._hold_after = route

    def release(self) -> None:
        self._released.set()

    def crawl(self) -> None:
        """The connections that are open now carry one answer of "absent" a second."""
        for link in list(self.links):
            link.crawls = True

    def cut_all(self) -> None:
        for link in list(self.links):
            link.cut()

    def close(self) -> None:
        self._acceptor.close()
        self.release()
        self.cut_all()

    def _serve(self, sock: socket.socket) -> None:
        with sock, socket.create_connection(("127.0.0.1", self._redis_port)) as upstream:
            link = Link(sock, upstream)
            self.links.append(link)
            replies = threading.Thread(target=self._relay_replies, args=(link,), daemon=True)
            replies.start()
            self._relay_commands(link)
            replies.join()
            self.links.remove(link)

    def _relay_commands(self, link: Link) -> None:
        with contextlib.suppress(OSError):
            while data := link.gateway.recv(1 << 20):
                self._commands += data
                if self._hold_after and self._hold_after.key.encode() in data:
                    self._hold_after, link.held = None, True
                if not self.silent:
                    link.redis.sendall(data)
        link.cut()

    def _relay_replies(self, link: Link) -> None:
        with contextlib.suppress(OSError):
            while data := link.redis.recv(1 << 20):
                if link.held:
                    self.holding = True
                    self._released.wait()
                time.sleep(self.delay)
                if self._hidden:
                    data = data.replace(self._hidden.id.encode(), b"x" * len(self._hidden.id))
                while link.crawls and data:
                    link.gateway.sendall(data[:ABSENT_SIZE])
                    data = data[ABSENT_SIZE:]
                    self._released.wait(1)
                if not self.silent:
                    link.gateway.sendall(data)
        link.cut()

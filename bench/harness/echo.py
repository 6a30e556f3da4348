"""The WebSocket node: echoes short messages. Run as `python3 -m harness.echo PORT`."""

import base64
import hashlib
import re
import select
import socket
import sys

from .model import FIRST_HOST, LOOPBACK

_HANDSHAKE_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3

# The one message that clients send. A mask of zeros leaves it as it is.
_PAYLOAD = bytes(range(64))
CLIENT_FRAME = bytes([0x82, 0x80 | len(_PAYLOAD), 0, 0, 0, 0]) + _PAYLOAD
SERVER_FRAME = bytes([0x82, len(_PAYLOAD)]) + _PAYLOAD


def _accept_handshake(head: bytes) -> bytes | None:
    fields = {name.lower(): value for name, value in re.findall(rb"\n([\w-]+): *([^\r]*)", head)}
    if fields.get(b"host") != FIRST_HOST.encode() or fields.get(b"upgrade") != b"websocket":
        return None
    digest = hashlib.sha1(fields.get(b"sec-websocket-key", b"") + _HANDSHAKE_GUID).digest()
    return (
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Accept: " + base64.b64encode(digest) + b"\r\n\r\n"
    )


def _answer(received: bytes) -> bytes | None:
    """What to send: nothing while more is due, None to hang up."""
    if received == CLIENT_FRAME:
        return SERVER_FRAME
    if received.endswith(b"\r\n\r\n"):
        return _accept_handshake(received)
    return b"" if CLIENT_FRAME.startswith(received) or received.startswith(b"G") else None


def _serve_ready(peer: socket.socket, partial: dict[int, bytes]) -> bool:
    """False when the connection is over."""
    try:
        data = peer.recv(4096)
        received = partial.pop(peer.fileno(), b"") + data
        answer = _answer(received) if data else None
        if answer:
            peer.sendall(answer)
    except ConnectionError:
        return False
    if answer == b"":
        partial[peer.fileno()] = received
    return answer is not None


def serve(port: int) -> None:
    listener = socket.create_server((LOOPBACK, port), backlog=4096)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peers: dict[int, socket.socket] = {}
    partial: dict[int, bytes] = {}
    poller = select.epoll()
    poller.register(listener, select.EPOLLIN)
    while True:
        for fd, _ in poller.poll():
            if fd not in peers:
                peer, _ = listener.accept()
                peers[peer.fileno()] = peer
                poller.register(peer, select.EPOLLIN)
            elif not _serve_ready(peers[fd], partial):
                partial.pop(fd, None)
                peers.pop(fd).close()


if __name__ == "__main__":
    serve(int(sys.argv[1]))

"""A DNS server for the names that a test makes up."""

import ipaddress
import socketserver
import struct
import threading

from .ports import free_port

_ADDRESS_TYPES = {4: 1, 6: 28}
_ANSWERED, _NO_SUCH_NAME = 0x8180, 0x8183


class DnsServer(socketserver.UDPServer):
    """Answers from `names`. A name in `silent` gets no answer at all."""

    def __init__(self) -> None:
        port = free_port()
        super().__init__(("127.0.0.1", port), _Handler)
        self.address = f"127.0.0.1:{port}"
        self.names: dict[str, list[str]] = {}
        self.silent: set[str] = set()
        self.asked: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, query: bytes) -> bytes | None:
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode().lower())
            at += size + 1
        name, (wanted,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.asked.append(name)
        if name in self.silent:
            return None
        records = [struct.pack("!HHHIH", 0xC00C, wanted, 1, 1, len(ip.packed)) + ip.packed
                   for ip in map(ipaddress.ip_address, self.names.get(name, []))
                   if _ADDRESS_TYPES[ip.version] == wanted]
        flags = _ANSWERED if name in self.names else _NO_SUCH_NAME
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + query[12:at + 5] + b"".join(records)


class _Handler(socketserver.BaseRequestHandler):
    server: DnsServer

    def handle(self) -> None:
        query, sock = self.request
        if answer := self.server.answer(query):
            sock.sendto(answer, self.client_address)

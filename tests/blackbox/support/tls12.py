"""A TLS 1.2 client that seals its own records, and so can send what no library would."""

import hmac
import ssl
import struct
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .wire import Wire

HANDSHAKE, APPLICATION_DATA = 22, 23
_HEADER = struct.Struct("!BHH")
_VERSION = 0x0303


def _key_block(master_secret: bytes, randoms: bytes) -> bytes:
    """RFC 5246, sections 5 and 6.3."""
    seed = link = b"key expansion" + randoms
    block = b""
    for _ in range(2):
        link = hmac.digest(master_secret, link, "sha256")
        block += hmac.digest(master_secret, link + seed, "sha256")
    return block


class Sealer:
    """Shakes hands on the wire, and from then on makes the client's records."""

    def __init__(self, wire: Wire, context: ssl.SSLContext, host: str, key_log: Path) -> None:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE-ECDSA-AES128-GCM-SHA256")
        context.keylog_filename = str(key_log)
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = context.wrap_bio(incoming, outgoing, server_hostname=host)
        heard = b""
        while True:
            try:
                session.do_handshake()
                break
            except ssl.SSLWantReadError:
                wire.send(outgoing.read())
                header = wire.read_exactly(_HEADER.size)
                record = header + wire.read_exactly(_HEADER.unpack(header)[2])
                incoming.write(record)
                heard += record
        client_random, master_secret = map(bytes.fromhex, key_log.read_text().split()[-2:])
        server_random = heard[11:43]
        block = _key_block(master_secret, server_random + client_random)
        self._cipher, self._salt, self._sequence = AESGCM(block[:16]), block[32:36], 0

    def seal(self, kind: int, content: bytes) -> bytes:
        self._sequence += 1
        number = self._sequence.to_bytes(8, "big")
        sealed = number + self._cipher.encrypt(
            self._salt + number, content, number + _HEADER.pack(kind, _VERSION, len(content)))
        return _HEADER.pack(kind, _VERSION, len(sealed)) + sealed

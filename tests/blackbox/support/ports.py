"""Ports for programs that must be told where to listen."""

import functools
import random
import socket

# Below the kernel's ephemeral range, so that no outgoing connection takes one meanwhile.
_CANDIDATES = range(20000, 32000)
_claims: list[socket.socket] = []


def free_port() -> int:
    """An unused port, which no other run of the suite hands out while this process lives."""
    while True:
        port = random.SystemRandom().choice(_CANDIDATES)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0sandgate-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port


@functools.cache
def closed_port() -> int:
    """Nothing ever listens here. It stays the same, so settings that name it can be shared."""
    return free_port()


def own_address() -> str:
    """A loopback address for one server, where a platform leaves no choice of port."""
    return "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))


def is_listening(port: int, host: str = "127.0.0.1") -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except ConnectionError:
        return False
    return True


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=1024)

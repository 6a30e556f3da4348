"""The vocabulary that rows, contenders, loads and meters share."""

import hashlib
import hmac
from dataclasses import dataclass, field
from enum import Enum

LOOPBACK = "127.0.0.1"
DOMAIN = "bench.test"

# IDs are 20 characters long, like E2B's.
SANDBOX_ID = "sbx%017d"
SANDBOX_HOST = f"3000-{SANDBOX_ID}.{DOMAIN}"
FIRST_HOST = SANDBOX_HOST % 0
LISTENER_ID = "lsn" + "0" * 17
LISTENER_HOST = f"3000-{LISTENER_ID}.{DOMAIN}"

# With Host, these make the five headers of every request.
HEADERS = (
    "User-Agent: sandgate-bench/1",
    "Accept: */*",
    "Accept-Encoding: identity",
    "X-Access-Token: 5f1c0e7a9b3d4c26a8e1f07b6d2c9a43",
)

# What a browser adds to them.
BROWSER_HEADERS = (
    "Accept-Language: en-GB,en;q=0.9", "Cache-Control: no-cache", "Priority: u=1, i",
    f"Referer: https://{FIRST_HOST}/notebooks/analysis?view=split",
    'Sec-Ch-Ua: "Chromium";v="140", "Not=A?Brand";v="24"', "Sec-Ch-Ua-Mobile: ?0",
    'Sec-Ch-Ua-Platform: "Linux"', "Sec-Fetch-Dest: empty", "Sec-Fetch-Mode: cors",
    "Sec-Fetch-Site: same-origin",
    "Cookie: " + "; ".join(f"c{n}={hashlib.sha512(bytes(n)).hexdigest()}" for n in range(16)),
)

TOKEN = "9c4e1b7a" * 8
TOKEN_SHA256 = hashlib.sha256(TOKEN.encode()).hexdigest()
LINK_SECRET = "5d2f8a60" * 8
PRIVATE_ID = "prv" + "0" * 17


def _signed_pass() -> str:
    expires = 4102444800
    text = f"sandgate-pass-v1\n{PRIVATE_ID}\n3000\n{expires}\n{TOKEN_SHA256}"
    return f"{expires}.{hmac.digest(LINK_SECRET.encode(), text.encode(), 'sha256').hex()}"


BY_TOKEN = (f"E2b-Traffic-Access-Token: {TOKEN}",)
BY_COOKIE = (f"Cookie: __Host-sandgate_pass={_signed_pass()}", "Sec-Fetch-Site: same-origin")


class BenchError(Exception):
    """Something went wrong that makes a figure meaningless. The message names the cause."""


class Protocol(Enum):
    HTTP1 = "HTTP/1.1"
    HTTP2 = "HTTP/2.0"


class NodeKind(Enum):
    HTTP1 = "speaks HTTP/1.1 only"
    H2C = "speaks HTTP/1.1 and h2c on one port"
    LISTENER = "a bare socket, whose connections the load serves itself"
    HTTP1_AND_LISTENER = "one of each, for different sandboxes"


class Role(Enum):
    SANDGATE = "sandgate"
    BASELINE = "baseline"  # sandgate under the row's baseline load
    PEER = "peer"
    FLOOR = "floor"


@dataclass(frozen=True)
class Exchange:
    """One request and its reply."""

    path: str
    request_bytes: int
    reply_bytes: int


SMALL = Exchange("/small", 0, 256)
REPLY_16K = Exchange("/16k", 0, 16 << 10)
REPLY_64K = Exchange("/64k", 0, 64 << 10)
SMALL_POST = Exchange("/sink", 4 << 10, 0)
DOWNLOAD = Exchange("/large", 0, 1 << 20)
UPLOAD = Exchange("/sink", 1 << 20, 0)
FROM_FILES = (REPLY_16K, REPLY_64K, DOWNLOAD)


@dataclass(frozen=True)
class Tuning:
    """One way to configure a contender."""

    name: str
    upstream: Protocol = Protocol.HTTP1
    settings: tuple[str, ...] = ()  # directives or flags, in the contender's own syntax


@dataclass(frozen=True)
class Sample:
    """The result of one run."""

    value: float
    rate: float | None = None  # units of work a second
    core_share: float | None = None  # how much of its core the contender used, 0 to 1
    details: dict[str, float] = field(default_factory=dict)  # its parts, or other percentiles

"""Checks single HTTP exchanges byte for byte, which the load generators cannot."""

from ..model import FIRST_HOST, HEADERS, LOOPBACK, BenchError, Exchange, NodeKind, Protocol
from ..system import Command, output_of
from .base import REPLY_SECONDS, Target

_CURL_VERSION = {Protocol.HTTP1: "1.1", Protocol.HTTP2: "2"}


def check_exchange(target: Target, exchange: Exchange, protocol: Protocol, tls: bool,
                   asked_host: str = FIRST_HOST, credentials: tuple[str, ...] = (),
                   more_headers: tuple[str, ...] = ()) -> None:
    """With credentials, the same request without them must be refused."""

    def fetch(path: str, status: int, *options: str,
              shown: tuple[str, ...] = credentials) -> bytes:
        reply = target.site.directory / "reply"
        reply.write_bytes(b"")
        command: Command = [
            "curl", "--disable", "--silent", "--show-error", "--noproxy", "*",
            "--max-time", str(REPLY_SECONDS), f"--http{_CURL_VERSION[protocol]}",
            "--connect-to", f"::{LOOPBACK}:{target.port}", "--cacert", target.site.pem,
            *(f"-H{header}" for header in (*HEADERS, *more_headers, *shown, "Expect:")), *options,
            "--output", reply, "--write-out", "HTTP/%{http_version} %{http_code}",
            f"{'https' if tls else 'http'}://{asked_host}{path}",
        ]
        got, expected = output_of(command), f"HTTP/{_CURL_VERSION[protocol]} {status}"
        body = reply.read_bytes()
        if got != expected:
            raise BenchError(f"{path} gave {got}, not {expected}: {body[:200]!r}")
        return body

    if credentials:
        fetch("/seen", 403, shown=())
    seen = fetch("/seen", 200).decode(errors="replace")
    if seen.count("|") != 3:
        raise BenchError(f"/seen gave {seen[:200]!r}")
    host, upstream, trace, cookie = seen.split("|")
    for name, value in ("traceparent", trace), ("Cookie", cookie):
        if any(each.startswith(name) and each != f"{name}: {value}" for each in more_headers):
            raise BenchError(f"the node saw another {name}: {value[:200]!r}")
    if host != asked_host:
        raise BenchError(f"the node saw Host {host!r}, not {asked_host!r}")
    # Toward the h2c node a lone request may take either protocol; its counters judge the load.
    if target.node.kind is not NodeKind.H2C and upstream != Protocol.HTTP1.value:
        raise BenchError(f"the node saw {upstream}, not {Protocol.HTTP1.value}")

    post: tuple[str, ...] = ()
    if exchange.request_bytes:
        body = target.site.body_file(exchange.request_bytes)
        post = ("--data-binary", f"@{body}")
        target.node.stored_file.unlink(missing_ok=True)
        fetch("/stored", 201, "--upload-file", str(body))
        if target.node.stored_file.read_bytes() != body.read_bytes():
            raise BenchError("the body of an upload was changed on its way to the node")
    if fetch(exchange.path, 200, *post) != target.site.body(exchange.reply_bytes):
        raise BenchError(f"the body of {exchange.path} was changed on its way to the client")


def check_volume(exchange: Exchange, replies: int, received_bytes: int) -> None:
    if received_bytes < replies * exchange.reply_bytes:
        raise BenchError(f"{replies} replies under load held only {received_bytes} bytes")

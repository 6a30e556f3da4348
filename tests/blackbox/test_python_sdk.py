"""What E2B's Python SDK does on the wire, done here with httpx and h2. The SDK itself is not run.

It sends every call to one URL with routing headers, uses h2 over TLS and HTTP/1.1 in cleartext,
and keeps RPCs and files in one pool.
"""

import os

import httpx
import pytest

from support.exchanges import CONNECT, connect_error, envelope, naming, open_stream
from support.ports import free_port
from support.redis_server import new_id
from support.sandbox import echo
from support.wait import PATIENCE, wait_for

ENVD_PORT = 49983
START = "/process.Process/Start"


@pytest.fixture
def envd(start_sandbox):
    return start_sandbox("auto")


@pytest.fixture
def route(redis, envd):
    return redis.node_route(envd)


@pytest.fixture(params=["http", "https"])
def sdk(request, gateway, authority, route, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.cert))
    port = gateway.tls_port if request.param == "https" else gateway.port
    with httpx.Client(base_url=f"{request.param}://127.0.0.1:{port}", timeout=PATIENCE,
                      transport=httpx.HTTPTransport(http2=True, retries=3),
                      headers={**naming(route.id, ENVD_PORT), "X-Access-Token": "envd"}) as client:
        yield client


def test_the_protocol_and_what_envd_sees(sdk, envd, route):
    envd.handler = lambda stream: stream.start(204, end=True)
    reply = sdk.get("/health", auth=("user", ""))
    assert reply.status_code == 204
    assert reply.http_version == ("HTTP/2" if sdk.base_url.scheme == "https" else "HTTP/1.1")
    head = envd.requests[0].head
    assert head.host == route.host_at(ENVD_PORT)
    assert head.headers.get("x-access-token") == "envd"
    assert head.headers.get("authorization") == "Basic dXNlcjo="


def test_the_certificate_is_trusted_only_through_ssl_cert_file(gateway, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with httpx.Client(transport=httpx.HTTPTransport(http2=True)) as client:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            client.get(f"https://127.0.0.1:{gateway.tls_port}/")


def test_files_move_while_a_command_streams(sdk, envd, background):
    def start_command():
        exchange = envd.accept()
        exchange.start(200, {"content-type": CONNECT["content-type"]})
        return exchange

    starting = background(start_command)
    with sdk.stream("POST", START, content=envelope(b"{}"),
                    headers={**CONNECT, "Keepalive-Ping-Interval": "50"}) as command:
        exchange, output = starting.result(), command.iter_raw()
        assert exchange.head.headers.get("keepalive-ping-interval") == "50"
        envd.handler = lambda stream: stream.respond(body=stream.read_body())
        for size in 2, 3_000_000:
            content = os.urandom(size)
            assert sdk.post("/files", content=iter([content])).content == content
            exchange.send(envelope(b'{"keepalive":{}}'))
            assert next(output) == envelope(b'{"keepalive":{}}')


def test_a_truncated_download_raises(sdk, envd, background):
    envd.handler = lambda stream: (stream.start(), stream.send(b"partial"))
    with sdk.stream("GET", "/files") as download:
        pieces = download.iter_raw()
        assert next(pieces) == b"partial"
        envd.requests[0].reset()
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            next(pieces)


def test_health_says_not_running_only_when_that_is_so(sdk, redis, envd, route):
    envd.handler = echo
    assert sdk.get("/health").status_code == 200
    redis.put({"address": "127.0.0.1", "node_port": free_port()}, route.id)
    wait_for(lambda: sdk.get("/health").status_code == 503, "the unreachable node's 503")
    assert connect_error(sdk.post(START, headers=CONNECT).content)["code"] == "unavailable"
    redis.delete(route)
    wait_for(lambda: sdk.get("/health").status_code == 502, "the dead sandbox's 502")


def test_a_numeric_code_equals_the_status(sdk):
    """On RPCs the body's code overrides the status."""
    for id, status in (new_id(), 502), ("Not an ID", 400):
        reply = sdk.post("/filesystem.Filesystem/Stat", json={}, headers=naming(id, ENVD_PORT))
        assert reply.status_code == reply.json()["code"] == status


def test_a_cancel_by_rst_stream_ends_one_command_only(gateway, envd, route):
    client = gateway.client("h2-tls")
    (killed, killed_at_envd), (kept, kept_at_envd) = (
        open_stream(client, envd, "localhost", START, {**CONNECT, **naming(route.id, ENVD_PORT)})
        for _ in range(2))
    killed.cancel()
    killed_at_envd.wait_cut()
    kept_at_envd.send(b"output")
    assert kept.read() == b"output"

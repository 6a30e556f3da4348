"""A reply that comes before the upload has been read reaches the client whole."""

import contextlib

import pytest

from support.exchanges import forwarded_head
from support.message import Cut
from support.redis_server import Route, new_id

UPLOAD = 20_000_000
REFUSAL = b"disk full " * 2000


def upload_before_reading(client, host):
    """As the JS SDK does with a file in memory, where a failed write hides the reply."""
    return client.request("POST", host, "/files", (), bytes(UPLOAD))


@pytest.mark.parametrize("then", ["waits", "stops the upload"])
def test_a_sandboxs_early_reply(client, sandbox, route, background, then):
    reply = background(upload_before_reading, client, route.host)
    exchange = sandbox.accept()
    exchange.respond(507, body=REFUSAL)
    if then == "stops the upload":
        exchange.reset("NO_ERROR") if exchange.version == "h2" else exchange.connection.half_close()
    assert (reply.result().status, reply.result().body) == (507, REFUSAL)
    forwarded_head(client, sandbox, route.host)


def test_the_gateways_own_early_error(client):
    reply = upload_before_reading(client, Route(new_id(), {}).host)
    assert reply.error == (502, "sandbox_not_found")


def test_an_early_reply_to_an_upload_that_never_ends(client, sandbox, route):
    request = client.start("POST", route.host)
    request.send(b"begun")
    sandbox.accept().respond(401, body=b"who are you?")
    assert (request.reply().status, request.head.headers.get("content-length")) == (401, "12")


def test_an_early_reply_followed_by_a_close(client, redis, raw_sandbox, background):
    """The close resets the connection, so the gateway's writes fail before it has read."""
    request = client.start("POST", redis.route(raw_sandbox).host)

    def upload():
        with contextlib.suppress(Cut):
            request.send(bytes(4_000_000))

    sending = background(upload)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.read_exactly(100_000)
    upstream.send("HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\nConnection: close\r\n\r\ntoo big")
    upstream.close()
    reply = request.reply()
    assert (reply.status, reply.body) == (413, b"too big")
    sending.result()


@pytest.mark.parametrize("upstream_kind", ["http1"])
def test_a_connection_with_an_unfinished_upload_is_not_reused(client, sandbox, route):
    request = client.start("POST", route.host, "/", {"content-length": "1000"})
    first = sandbox.accept()
    first.respond(403)
    assert request.reply().status == 403
    forwarded_head(client, sandbox, route.host)
    assert sandbox.requests[-1].connection is not first.connection


def test_an_upload_goes_on_after_an_early_success(client, sandbox, route, background):
    request = client.start("POST", route.host)
    exchange = sandbox.accept()
    exchange.respond(202, body=b"go on")
    assert request.reply().body == b"go on"
    received = background(exchange.read_body)
    request.send(bytes(1_000_000))
    request.end()
    assert received.result() == bytes(1_000_000)

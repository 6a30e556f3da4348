"""Promise 2: what ended early never looks complete, and a cancel reaches the other side."""

import socket

import pytest

from support.environment import KIB
from support.exchanges import assert_flows, forwarded_head, open_stream
from support.sandbox import answer
from support.wait import holds_for

FRAMINGS = pytest.mark.parametrize("length", [{}, {"content-length": "1000000"}],
                                   ids=["unknown-length", "known-length"])


def assert_broke(stream):
    how = stream.wait_cut()
    assert not stream.ended
    # SDKs take partial data for the whole after CANCEL or NO_ERROR.
    assert stream.version == "http1" or how == "INTERNAL_ERROR"


@FRAMINGS
@pytest.mark.parametrize("fault", ["reset", "cancel", "close"])
def test_a_cut_reply_is_visible(client, sandbox, route, length, fault):
    request = client.send("GET", route.host)
    exchange = sandbox.accept()
    exchange.start(200, length)
    exchange.send(b"partial")
    assert request.read_exactly(7) == b"partial"
    {"reset": exchange.reset, "cancel": exchange.cancel,
     "close": exchange.connection.close}[fault]()
    assert_broke(request)


@pytest.mark.parametrize("upstream_kind", ["h2c"])
def test_a_reset_without_error_is_still_a_cut(client, sandbox, route):
    request, exchange = open_stream(client, sandbox, route.host)
    exchange.reset("NO_ERROR")
    assert_broke(request)


@pytest.mark.parametrize("upstream_kind", ["h2c"])
def test_a_reply_shorter_than_its_length_is_a_cut(client, sandbox, route):
    request, exchange = open_stream(client, sandbox, route.host, "/", (), {"content-length": "9"})
    exchange.send(b"short")
    exchange.end()
    assert_broke(request)


@FRAMINGS
@pytest.mark.parametrize("fault", ["reset", "cancel"])
def test_a_cut_upload_is_visible(client, sandbox, route, length, fault):
    request = client.start("POST", route.host, "/", length)
    request.send(b"partial")
    exchange = sandbox.accept()
    assert exchange.read_exactly(7) == b"partial"
    getattr(request, fault)()
    exchange.wait_cut()
    assert not exchange.ended


@pytest.mark.parametrize("moment", ["before the reply", "during the reply", "while stalled"])
def test_a_cancel_reaches_the_sandbox(client, sandbox, route, moment):
    request = client.send("GET", route.host)
    exchange = sandbox.accept()
    if moment != "before the reply":
        exchange.start()
        assert request.head.status == 200
    if moment == "while stalled":
        exchange.send_until_stalled(64 << 20, quiet=0.1)
    request.cancel()
    assert exchange.wait_cut()


def test_a_lost_client_connection_cancels_all_its_streams(client, sandbox, route):
    exchanges = [open_stream(client, sandbox, route.host)[1] for _ in range(5)]
    client.close()
    for exchange in exchanges:
        exchange.wait_cut()
        assert not exchange.ended


def test_a_break_before_the_reply_is_a_502(client, sandbox, route):
    request = client.send("POST", route.host, body=b"work")
    sandbox.accept().reset()
    assert request.reply().error == (502, "upstream_broke")
    forwarded_head(client, sandbox, route.host)


def test_a_cut_spares_sibling_streams(client, sandbox, route):
    sibling = open_stream(client, sandbox, route.host)
    request, exchange = open_stream(client, sandbox, route.host)
    exchange.reset()
    assert_broke(request)
    request, exchange = open_stream(client, sandbox, route.host)
    request.cancel()
    exchange.wait_cut()
    assert_flows(*sibling)


def test_an_http10_client_sees_a_cut_as_a_tcp_reset(gateway, sandbox, route):
    wire = gateway.wire()
    wire.send(f"GET / HTTP/1.0\r\nHost: {route.host}\r\n\r\n")
    exchange = sandbox.accept()
    exchange.start()
    exchange.send(b"partial")
    wire.read_through(b"partial")
    exchange.reset()
    assert wire.read_to_close() == (b"", "tcp-reset")


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_reply_that_only_the_close_ends(client, redis, raw_sandbox, ending):
    request = client.send("GET", redis.route(raw_sandbox).host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send("HTTP/1.0 200 OK\r\n\r\nso far")
    assert request.read_exactly(6) == b"so far"
    if ending == "close":
        upstream.close()
        assert request.read_body() == b""
    else:
        upstream.reset()
        assert_broke(request)


def test_a_client_fin_before_the_reply_is_a_cancel(gateway, sandbox, route):
    wire = gateway.wire()
    wire.send(f"GET / HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
    exchange = sandbox.accept()
    wire.half_close()
    assert exchange.wait_cut()


@pytest.mark.parametrize("framing", ["", "Content-Length: 9000000\r\n",
                                     "Transfer-Encoding: chunked\r\n\r\n900000"],
                         ids=["until-close", "known-length", "chunked"])
def test_a_cut_deep_in_a_large_reply(client, redis, raw_sandbox, background, framing):
    request = client.send("GET", redis.route(raw_sandbox).host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    sending = background(upstream.send, f"HTTP/1.1 200 OK\r\n{framing}\r\n" + "x" * 2_000_000)
    request.read_exactly(2_000_000)
    sending.result()
    upstream.reset()
    assert_broke(request)


@pytest.mark.parametrize("upstream_kind", ["http1"])
def test_a_slow_reader_gets_all_that_came_before_a_clean_close(client, sandbox, route, background):
    request = client.send("GET", route.host)
    exchange = sandbox.accept()
    exchange.start()
    size = exchange.send_until_stalled(64 << 20, quiet=0.1)
    exchange.end()
    closing = background(exchange.connection.half_close)
    assert len(request.read_body()) == size
    closing.result()


@pytest.mark.parametrize("goodbye", [True, False], ids=["close_notify", "bare FIN"])
def test_a_tls_sandbox_must_say_goodbye_where_only_the_close_ends_a_reply(
        client, redis, start_sandbox, authority, goodbye):
    sandbox = start_sandbox(tls=authority.issue("127.0.0.1").server_context())
    request = client.send("GET", redis.route(sandbox, tls=True).host)
    connection = sandbox.accept().connection
    connection.write(b"HTTP/1.0 200 OK\r\n\r\nso far")
    assert request.read_exactly(6) == b"so far"
    if goodbye:
        connection.half_close()
        assert request.read_body() == b""
    else:
        connection.close()
        assert_broke(request)


def test_a_client_that_resets_a_stalled_upload_frees_the_sandboxs_connection(start_gateway,
                                                                             client_kind, redis,
                                                                             raw_sandbox):
    gateway = start_gateway()
    before, client = gateway.sockets(), gateway.client(client_kind)
    request = client.start("POST", redis.route(raw_sandbox).host)
    request.send_until_stalled(64 << 20, quiet=0.1)
    request.connection.close(reset=True)
    gateway.wait_sockets(before)


def test_a_last_reply_waits_for_a_slow_reader_who_still_sends(start_scene, redis, start_sandbox):
    """Bytes that reach a closed socket make the kernel drop what it had yet to send."""
    body = bytes(20 * KIB)
    scene, host = start_scene(), redis.route(start_sandbox(handler=answer(body))).host
    wire = scene.narrow_wire()
    wire.send(f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
    wire.sock.recv(1, socket.MSG_PEEK)
    sockets = scene.gateway.sockets()
    holds_for(lambda: scene.gateway.sockets() >= sockets, "the connection stays open", 2.5)
    wire.send("\r\n")
    assert wire.read_reply().body == body

"""HTTP/1.0 and HTTP/1.1 clients, on the wire."""

import os

import pytest

from support.sandbox import answer, echo


def reply_with_target(stream):
    body = stream.read_body()
    stream.respond(body=stream.head.target.encode() + body)


def test_http10_gets_a_reply_that_the_close_ends(gateway, sandbox, route):
    wire = gateway.wire()
    wire.send(f"GET / HTTP/1.0\r\nHost: {route.host}\r\n\r\n")
    exchange = sandbox.accept()
    exchange.start(103)
    exchange.start()
    exchange.send(b"plain")
    exchange.end({"x-trailer": "has no place here"})
    head = wire.read_head()
    assert (head.status, head.headers.get("transfer-encoding")) == (200, None)
    assert wire.read_to_close() == (b"plain", "fin")


def test_http10_stays_open_only_when_asked(gateway, sandbox, route):
    sandbox.handler = answer(b"ok")
    wire = gateway.wire()
    for _ in range(2):
        wire.send(f"GET / HTTP/1.0\r\nHost: {route.host}\r\nConnection: Keep-Alive\r\n\r\n")
        assert wire.read_reply().headers.get("connection").lower() == "keep-alive"
    wire.send(f"GET / HTTP/1.0\r\nHost: {route.host}\r\n\r\n")
    assert wire.read_reply().body == b"ok"
    assert wire.read_to_close() == (b"", "fin")


def test_connection_close_ends_the_client_connection_only(gateway, sandbox, route):
    sandbox.handler = answer(b"ok")
    for _ in range(2):
        wire = gateway.wire()
        wire.send(f"GET / HTTP/1.1\r\nHost: {route.host}\r\nConnection: close\r\n\r\n")
        assert wire.read_reply().body == b"ok"
        assert wire.read_to_close() == (b"", "fin")
    assert len(sandbox.connections) == 1


def test_pipelined_requests_are_answered_in_order(gateway, redis, sandbox, route, start_sandbox):
    sandbox.handler = reply_with_target
    other = redis.route(start_sandbox(handler=answer(b"other")))
    wire = gateway.wire()
    wire.send(10 * (
        f"GET /1 HTTP/1.1\r\nHost: {route.host}\r\n\r\n"
        f"POST /2 HTTP/1.1\r\nHost: {route.host}\r\nContent-Length: 3\r\n\r\nabc"
        f"GET /3 HTTP/1.1\r\nHost: 3000-absent.sbx.test\r\n\r\n"
        f"GET /4 HTTP/1.1\r\nHost: {other.host}\r\n\r\n"
        f"POST /5 HTTP/1.1\r\nHost: {route.host}\r\nTransfer-Encoding: chunked\r\n\r\n"
        "2\r\nde\r\n0\r\n\r\n"))
    for _ in range(10):
        assert [wire.read_reply().body for _ in range(2)] == [b"/1", b"/2abc"]
        assert wire.read_reply().error == (502, "sandbox_not_found")
        assert [wire.read_reply().body for _ in range(2)] == [b"other", b"/5de"]


def test_a_request_that_arrives_a_byte_at_a_time(gateway, sandbox, route):
    sandbox.handler = echo
    wire = gateway.wire()
    for byte in (f"POST / HTTP/1.1\r\nHost: {route.host}\r\nTransfer-Encoding: Chunked\r\n\r\n"
                 "00A;name=\"value\"\r\n0123456789\r\n1;x\r\n!\r\n0\r\nX-Sum: 1\r\n\r\n"):
        wire.send(byte)
        gateway.probe("/healthz")  # a pause long enough for the byte to be read alone
    reply = wire.read_reply()
    assert (reply.body, reply.trailers.get("x-sum")) == (b"0123456789!", "1")


@pytest.mark.parametrize("rest, target", [("/a?b", "/a?b"), ("", "/"), ("?b", "/?b")])
def test_absolute_form_names_the_target_and_overrides_host(gateway, sandbox, route, rest, target):
    gateway.wire().send(f"GET http://{route.host}:80{rest} HTTP/1.1\r\n"
                        "Host: 3000-other.sbx.test\r\n\r\n")
    head = sandbox.accept().head
    assert (head.host, head.target) == (f"{route.host}:80", target)


def test_a_blank_line_before_a_request_is_ignored(gateway, sandbox, route):
    sandbox.handler = answer(b"ok")
    wire = gateway.wire()
    for _ in range(2):
        wire.send(f"POST / HTTP/1.1\r\nHost: {route.host}\r\nContent-Length: 1\r\n\r\nx\r\n")
        assert wire.read_reply().body == b"ok"


@pytest.mark.parametrize("line, error", [
    ("CONNECT {host}:443 HTTP/1.1", (403, "tcp_forbidden")),
    ("GET / HTTP/3.0", (505, "version_not_supported")),
    ("GET /a b HTTP/1.1", (400, "bad_request")),
    ("GET nowhere HTTP/1.1", (400, "bad_request")),
    ("G(T / HTTP/1.1", (400, "bad_request")),
])
def test_a_request_line_that_cannot_be_served(gateway, redis, raw_sandbox, line, error):
    host = redis.route(raw_sandbox).host
    wire = gateway.wire()
    wire.send(f"{line.format(host=host)}\r\nHost: {host}\r\n\r\n")
    assert wire.read_reply().error == error
    assert not raw_sandbox.wires


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_request_without_a_host(gateway, version):
    wire = gateway.wire()
    wire.send(f"GET / HTTP/{version}\r\n\r\n")
    reply = wire.read_reply()
    assert reply.status == 400
    assert "host" in reply.json()["message"].lower()


def test_a_reason_phrase_is_optional_in_a_reply(client, redis, raw_sandbox):
    request = client.send("GET", redis.route(raw_sandbox).host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send("HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok")
    assert request.reply().body == b"ok"


@pytest.mark.parametrize("chunked", [False, True], ids=["known-length", "chunked"])
def test_a_request_right_behind_a_large_body(gateway, sandbox, route, background, chunked):
    """Large bodies bypass the parser, which must take over again at the right byte."""
    sandbox.handler, content, wire = reply_with_target, os.urandom(3_000_001), gateway.wire()
    framed = (b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" if chunked
              else b"Content-Length: %d\r\n\r\n%b") % (len(content), content)
    upload = f"PUT /large HTTP/1.1\r\nHost: {route.host}\r\n".encode() + framed
    sending = background(wire.send, 2 * upload + f"GET /next HTTP/1.1\r\nHost: {route.host}\r\n\r\n"
                         .encode())
    assert [wire.read_reply().body for _ in range(3)] == [b"/large" + content] * 2 + [b"/next"]
    sending.result()


def test_nothing_is_served_after_connection_close(gateway, sandbox, route):
    sandbox.handler = reply_with_target
    wire = gateway.wire()
    wire.send(f"GET /last HTTP/1.1\r\nHost: {route.host}\r\nConnection: close\r\n\r\n"
              f"GET /ignored HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
    assert wire.read_reply().body == b"/last"
    assert wire.read_to_close() == (b"", "fin")
    assert len(sandbox.requests) == 1


@pytest.mark.parametrize("head", ["HTTP/1.1 200 OK\r\nConnection: close", "HTTP/1.0 200 OK"])
def test_a_sandboxs_close_ends_its_own_connection_only(client, redis, raw_sandbox, head):
    host = redis.route(raw_sandbox).host
    for _ in range(2):
        request = client.send("GET", host)
        upstream = raw_sandbox.accept()
        upstream.read_head()
        upstream.send(f"{head}\r\nContent-Length: 2\r\n\r\nok")
        assert request.reply().body == b"ok"
    assert len(client.connections) == 1


def test_an_error_comes_instead_of_100_continue(gateway):
    wire = gateway.wire()
    wire.send("PUT / HTTP/1.1\r\nHost: 3000-absent.sbx.test\r\n"
              "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n")
    reply = wire.read_reply()
    assert (reply.error, reply.headers.get("connection")) == ((502, "sandbox_not_found"), "close")


@pytest.mark.parametrize("upstream_kind", ["http1"])
def test_an_empty_chunked_body_stays_a_body(gateway, sandbox, route):
    """Some servers answer 411 to a POST that declares none."""
    gateway.wire().send(f"POST / HTTP/1.1\r\nHost: {route.host}\r\n"
                        "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
    exchange = sandbox.accept()
    assert exchange.head.headers.get("transfer-encoding") == "chunked"
    exchange.respond()

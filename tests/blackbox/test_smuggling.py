"""Ambiguous framing from either side is refused, and its connection closed."""

import pytest

from support.message import Cut
from support.sandbox import answer

CHUNKED = "Transfer-Encoding: chunked\r\n"

AMBIGUOUS_FIELDS = {
    "length and chunked": f"Content-Length: 5\r\n{CHUNKED}",
    "chunked and length": f"{CHUNKED}Content-Length: 5\r\n",
    "two lengths": "Content-Length: 5\r\nContent-Length: 0\r\n",
    "a list of lengths": "Content-Length: 5, 0\r\n",
    "a signed length": "Content-Length: +5\r\n",
    "a negative length": "Content-Length: -5\r\n",
    "a hex length": "Content-Length: 0x5\r\n",
    "an empty length": "Content-Length:\r\n",
    "a length that wraps": "Content-Length: 18446744073709551621\r\n",
    "chunked twice": CHUNKED * 2,
    "chunked is not last": "Transfer-Encoding: chunked, identity\r\n",
    "an unknown coding": "Transfer-Encoding: xchunked\r\n",
    "a space before the colon": "Transfer-Encoding : chunked\r\n",
    "a folded line": "Transfer-Encoding:\r\n chunked\r\n",
    "a bare CR": "X-A: b\rContent-Length: 5\r\n",
    "a NUL": "X-A: b\0c\r\n",
    "no colon": "Content-Length 5\r\n",
    "no name": ": 5\r\n",
}

BAD_CHUNKS = {
    "a size that is not hex": "zz\r\n",
    "a prefixed size": "0x5\r\nhello\r\n0\r\n\r\n",
    "a signed size": "-5\r\nhello\r\n0\r\n\r\n",
    "a size that wraps": "10000000000000005\r\nhello\r\n0\r\n\r\n",
    "more data than the size": "2\r\nhello\r\n0\r\n\r\n",
    "a bare LF after the size": "5\nhello\r\n0\r\n\r\n",
    "a bare LF in an extension": "5;a\nb\r\nhello\r\n0\r\n\r\n",
    "a bare LF after the data": "5\r\nhello\n0\r\n\r\n",
    "a malformed trailer": "0\r\nGET /smuggled HTTP/1.1\r\n\r\n",
}


def cases(table):
    return pytest.mark.parametrize("fault", table.values(), ids=table.keys())


@cases({**AMBIGUOUS_FIELDS, "two hosts": "Host: 3000-other.sbx.test\r\n",
        "a bare LF": "X-A: b\nContent-Length: 5\r\n"})
def test_an_ambiguous_request_head(gateway, redis, raw_sandbox, fault):
    host = redis.route(raw_sandbox).host
    wire = gateway.wire()
    wire.send(f"POST / HTTP/1.1\r\nHost: {host}\r\n{fault}\r\n0\r\n\r\n"
              f"GET /smuggled HTTP/1.1\r\nHost: {host}\r\n\r\n")
    assert wire.read_reply().error in [(400, "bad_request"), (501, "not_implemented")]
    assert wire.read_to_close()[0] == b""
    assert not raw_sandbox.wires


def test_chunked_is_refused_in_http10(gateway, redis, raw_sandbox):
    wire = gateway.wire()
    wire.send(f"POST / HTTP/1.0\r\nHost: {redis.route(raw_sandbox).host}\r\n{CHUNKED}\r\n0\r\n\r\n")
    assert wire.read_reply().error == (400, "bad_request")


@cases(BAD_CHUNKS)
def test_a_bad_chunk_in_a_request(gateway, sandbox, route, fault):
    wire = gateway.wire()
    wire.send(f"POST / HTTP/1.1\r\nHost: {route.host}\r\n{CHUNKED}\r\n")
    exchange = sandbox.accept()
    wire.send(f"{fault}GET /smuggled HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
    assert wire.read_reply().error == (400, "bad_request")
    assert wire.read_to_close()[0] == b""
    exchange.wait_cut()
    assert (exchange.ended, len(sandbox.requests)) == (False, 1)


@pytest.mark.parametrize("name", ["Content-Length", "Host"])
def test_connection_cannot_strip_framing_or_the_host(gateway, sandbox, route, name):
    sandbox.handler = answer(b"ok")
    inner = "GET /smuggled HTTP/1.1\r\nHost: x\r\n\r\n"
    wire = gateway.wire()
    wire.send(f"POST / HTTP/1.1\r\nHost: {route.host}\r\nConnection: {name}\r\n"
              f"Content-Length: {len(inner)}\r\n\r\n{inner}")
    expected = {200: [route.host], 400: []}[wire.read_reply().status]
    assert [request.head.host for request in sandbox.requests] == expected


def test_the_body_of_a_refused_request_is_never_read_as_a_request(gateway, redis, raw_sandbox):
    inner = f"GET /smuggled HTTP/1.1\r\nHost: {redis.route(raw_sandbox).host}\r\n\r\n"
    wire = gateway.wire()
    wire.send("POST / HTTP/1.1\r\nHost: 3000-absent.sbx.test\r\n"
              f"Content-Length: {len(inner)}\r\n\r\n")
    assert wire.read_reply().status == 502
    wire.send(f"{inner}GET / HTTP/1.1\r\nHost: elsewhere.test\r\nConnection: close\r\n\r\n")
    rest, _ = wire.read_to_close()
    assert rest == b"" or rest.startswith(b"HTTP/1.1 421")
    assert not raw_sandbox.wires


@cases({
    "transfer-encoding": {"transfer-encoding": "chunked"},
    "a line break in a value": {"x-a": "b\r\nx-smuggled: 1"},
    "a colon in a name": {"x-a: b\r\nx-smuggled": "1"},
    "a line break in the path": {":path": "/ HTTP/1.1\r\nx-smuggled: 1"},
    "a space in the path": {":path": "/a b"},
    "a space in the method": {":method": "GET /smuggled"},
    "a path that is a URL": {":path": "http://3000-other.sbx.test/"},
    "a length with no body": {"content-length": "50"},
    "a host that is not the authority": {"host": "3000-other.sbx.test"},
})
def test_http2_cannot_smuggle_into_http1(gateway, redis, start_sandbox, fault):
    sandbox = start_sandbox(handler=answer(b"ok"))
    host = redis.route(sandbox).host
    request = gateway.client("h2c").h2.open_stream()
    request.send_fields({":method": "GET", ":scheme": "http", ":authority": host, ":path": "/",
                         **fault}, end=True)
    try:
        assert request.reply().status == 400
    except Cut as cut:
        assert cut.how in ("PROTOCOL_ERROR", "fin")
    assert not [exchange for exchange in sandbox.requests if exchange.ended]


def test_http2_data_beyond_the_length_is_not_forwarded(gateway, redis, raw_sandbox):
    request = gateway.client("h2c").start("POST", redis.route(raw_sandbox).host, "/",
                                          {"content-length": "2"})
    upstream = raw_sandbox.accept()
    upstream.read_head()
    request.send(b"okGET /smuggled HTTP/1.1\r\nHost: x\r\n\r\n")
    assert upstream.read_to_close()[0] in (b"", b"ok")


@cases({**{name: f"HTTP/1.1 200 OK\r\n{fields}\r\n0\r\n\r\n"
           for name, fields in AMBIGUOUS_FIELDS.items()},
        "not HTTP": "SSH-2.0-OpenSSH_9.2\r\n\r\n",
        "a short status": "HTTP/1.1 20 OK\r\n\r\n",
        "a long status": "HTTP/1.1 2000 OK\r\n\r\n",
        "an upgrade nobody asked for": "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n"})
def test_an_ambiguous_reply_head(gateway, redis, raw_sandbox, fault):
    request = gateway.client().send("GET", redis.route(raw_sandbox).host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send(fault)
    assert request.reply().error == (502, "bad_upstream_reply")
    assert upstream.read_to_close()[0] == b""


@cases(BAD_CHUNKS)
@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
def test_a_bad_chunk_in_a_reply(client, redis, raw_sandbox, fault):
    request = client.send("GET", redis.route(raw_sandbox).host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n")
    assert request.head.status == 200
    upstream.send(fault)
    request.wait_cut()
    assert not request.ended


@pytest.mark.parametrize("method, first", [
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
    ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 44\r\n\r\n"),
    ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 44\r\n\r\n"),
], ids=["200", "304", "HEAD"])
def test_a_second_reply_never_answers_the_next_request(gateway, redis, raw_sandbox, method, first):
    client, host = gateway.client(), redis.route(raw_sandbox).host
    request = client.send(method, host)
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send(f"{first}HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged")
    assert request.reply().body == b""

    request = client.send("GET", host)
    fresh = raw_sandbox.accept()
    fresh.read_head()
    fresh.send("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nreal")
    assert request.reply().body == b"real"


@cases({"a line break in a value": {"x-a": "b\r\nset-cookie: forged=1"},
        "transfer-encoding": {"transfer-encoding": "chunked"},
        "two lengths": [("content-length", "1"), ("content-length", "2")]})
def test_an_http2_sandbox_cannot_split_an_http1_reply(gateway, redis, start_sandbox, fault):
    sandbox = start_sandbox("h2c")
    request = gateway.client().send("GET", redis.route(sandbox).host)
    sandbox.accept().start(200, fault)
    assert request.reply().error == (502, "bad_upstream_reply")

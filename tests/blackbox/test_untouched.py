"""Promise 1: messages arrive as sent, and at once, in every pairing of protocols."""

import os

import pytest

from support.exchanges import assert_flows, forwarded_head, open_stream
from support.sandbox import echo

ADDED = {"host", "x-forwarded-for", "x-forwarded-proto", "cdn-loop", "transfer-encoding"}
FIELDS = [("X-Zebra", "1"), ("x-apple", "two  words\tand a tab"), ("X-Zebra", "3"),
          ("X-Empty", ""), ("X_Under_Score", "caf\xe9"), ("Accept-Encoding", "gzip, br"),
          ("Authorization", "Basic dXNlcjo="), ("X-Access-Token", "for-envd"),
          ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; Path=/"), ("X-Long", "v" * 9000)]


def assert_same_fields(headers, sent, case_is_kept):
    fields = [field for field in headers if field[0].lower() not in ADDED]
    if not case_is_kept:
        fields, sent = ([(name.lower(), value) for name, value in side] for side in (fields, sent))
    assert fields == sent


def test_heads_keep_their_order_values_and_case(client, sandbox, route):
    host = route.host.upper() + ".:8443"
    request = client.send("GET", host, "/", FIELDS)
    exchange = sandbox.accept()
    case_is_kept = request.version == exchange.version == "http1"
    assert exchange.version == {"http1": "http1", "h2c": "h2"}[sandbox.protocol]
    assert exchange.head.host == host
    assert exchange.ended_with_head
    assert_same_fields(exchange.head.headers, FIELDS, case_is_kept)

    exchange.start(299, FIELDS)
    assert request.head.status == 299
    assert_same_fields(request.head.headers, FIELDS, case_is_kept)


def test_target_bytes_are_not_normalised(client, sandbox, route):
    for target in ["/a/../b/./c", "//double//slash", "/%2f%2F%00%zz", "/?", "/a?b=c&b=d?e;f",
                   "/[x]|{y}^`\"", "/" + "long" * 2000]:
        assert forwarded_head(client, sandbox, route.host, target).target == target


def test_any_method_passes(client, sandbox, route):
    for method in ["PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "M-SEARCH", "query", "X!_~"]:
        request = client.send(method, route.host, body=b"question")
        exchange = sandbox.accept()
        assert (exchange.head.method, exchange.read_body()) == (method, b"question")
        exchange.respond(body=b"answer")
        assert request.reply().body == b"answer"


def test_options_asterisk(client, sandbox, route):
    request = client.send("OPTIONS", route.host, "*")
    exchange = sandbox.accept()
    assert exchange.head.target == "*"
    exchange.respond()
    assert request.reply().status == 200


def test_bodies_keep_their_bytes_and_length(client, sandbox, route, background):
    for size in 1, 16383, 16385, 65536, 1_000_003:
        up, down = os.urandom(size), os.urandom(size)
        reply = background(client.request, "POST", route.host, "/", (), up)
        exchange = sandbox.accept()
        assert exchange.head.headers.get("content-length") == str(size)
        assert exchange.read_body() == up
        exchange.respond(body=down)
        assert reply.result().headers.get("content-length") == str(size)
        assert reply.result().body == down


def test_a_body_of_unknown_length_streams_both_ways_at_once(client, sandbox, route, background):
    sandbox.handler = echo
    content = os.urandom(3_000_000)
    request = client.start("POST", route.host)
    body = background(request.read_body)
    request.send(content)
    request.end()
    assert body.result() == content


@pytest.mark.parametrize("content_type", ["text/html", "application/connect+json"])
def test_each_side_sends_one_byte_and_waits_for_the_other(client, sandbox, route, content_type):
    headers = {"content-type": content_type}
    request, exchange = open_stream(client, sandbox, route.host, "/any", headers, headers)
    for byte in b"a", b"b", b"c":
        request.send(byte)
        assert exchange.read() == byte
        exchange.send(byte)
        assert request.read() == byte
    request.end()
    assert exchange.read() == b""
    exchange.send(b"last")
    exchange.end()
    assert request.read_body() == b"last"


def test_a_body_of_known_length_is_not_held_back(client, sandbox, route):
    length = {"content-length": "1000000"}
    assert_flows(*open_stream(client, sandbox, route.host, "/", length, length))


def test_server_sent_events_arrive_one_by_one(client, sandbox, route):
    request = client.send("GET", route.host, "/events", {"accept-encoding": "gzip"})
    exchange = sandbox.accept()
    exchange.start(200, {"content-type": "text/event-stream"})
    assert request.head.headers.get("content-encoding") is None
    for number in range(5):
        event = b"data: %d\n\n" % number
        exchange.send(event)
        assert request.read_exactly(len(event)) == event


@pytest.mark.parametrize("body", [b"", b"body"])
def test_trailers_pass_in_both_directions(client, sandbox, route, body):
    trailers = [("x-checksum", "abc"), ("x-unannounced", "1"), ("x-unannounced", "2")]
    request = client.start("POST", route.host, "/", {"te": "trailers", "trailer": "x-checksum"})
    request.send(body)
    request.end(trailers)
    exchange = sandbox.accept()
    assert exchange.head.headers.get("te") == "trailers"
    assert (exchange.read_body(), exchange.trailers.lowered()) == (body, trailers)
    exchange.start()
    exchange.send(body)
    exchange.end(trailers)
    assert (request.read_body(), request.trailers.lowered()) == (body, trailers)


def test_interim_replies_pass_at_once(client, sandbox, route):
    request = client.send("GET", route.host)
    exchange = sandbox.accept()
    for status, headers in (102, []), (103, [("link", "</a.css>")]), (103, [("link", "</b.js>")]):
        exchange.start(status, headers)
        interim = request.read_interim()
        assert (interim.status, interim.headers.lowered()) == (status, headers)
    exchange.respond(body=b"final")
    reply = request.reply()
    assert (reply.status, reply.body, reply.headers.get("link")) == (200, b"final", None)


def test_the_sandbox_decides_on_expect_continue(client, sandbox, route):
    headers = {"expect": "100-continue", "content-length": "4"}
    request = client.start("PUT", route.host, "/", headers)
    exchange = sandbox.accept()
    assert exchange.head.headers.get("expect") == "100-continue"
    exchange.start(100)
    assert request.read_interim().status == 100
    request.send(b"data")
    request.end()
    assert exchange.read_body() == b"data"
    exchange.respond(201)
    assert request.reply().status == 201

    refused = client.start("PUT", route.host, "/", headers)
    sandbox.accept().respond(417, body=b"no")
    assert (refused.reply().status, refused.interim) == (417, [])


@pytest.mark.parametrize("method, status, length", [
    ("HEAD", 200, "1234"), ("HEAD", 200, None), ("GET", 204, None), ("GET", 304, "1234")])
def test_replies_without_a_body_leave_both_connections_usable(client, sandbox, route, method,
                                                              status, length):
    request = client.send(method, route.host)
    sandbox.accept().start(status, {"content-length": length} if length else {}, end=True)
    reply = request.reply()
    assert (reply.status, reply.body, reply.headers.get("content-length")) == (status, b"", length)
    forwarded_head(client, sandbox, route.host)
    assert len(client.connections) == len(sandbox.connections) == 1


def test_a_sandbox_error_is_not_replaced(client, sandbox, route):
    for status in 404, 500, 502, 503:
        request = client.send("GET", route.host)
        sandbox.accept().respond(status, body=b"the app's own page")
        reply = request.reply()
        assert (reply.status, reply.body) == (status, b"the app's own page")
    assert len(sandbox.requests) == 4


@pytest.mark.parametrize("client_kind", ["http1"])
def test_hop_by_hop_fields_stop_at_the_gateway(client, sandbox, route):
    hop = {"Connection": "keep-alive, X-Private", "X-Private": "1", "Keep-Alive": "timeout=5",
           "Proxy-Connection": "keep-alive", "TE": "gzip"}
    head = forwarded_head(client, sandbox, route.host, "/", {**hop, "X-Kept": "1"})
    assert_same_fields(head.headers, [("X-Kept", "1")], False)


@pytest.mark.parametrize("upstream_kind", ["http1"])
def test_hop_by_hop_fields_of_a_reply_stop_at_the_gateway(client, sandbox, route):
    request = client.send("GET", route.host)
    sandbox.accept().start(200, {"Connection": "X-Private", "X-Private": "1",
                                 "Keep-Alive": "timeout=5", "X-Kept": "1"})
    assert_same_fields(request.head.headers, [("X-Kept", "1")], False)


@pytest.mark.parametrize("client_kind, upstream_kind", [("h2c", "http1")])
def test_split_cookies_are_joined_for_http1(client, sandbox, route):
    head = forwarded_head(client, sandbox, route.host, "/",
                          [("cookie", "a=1"), ("x-between", "1"), ("cookie", "b=2")])
    assert head.headers.get("cookie") == "a=1; b=2"

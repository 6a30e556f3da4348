"""Each limit refuses what is past it, and only that."""

import contextlib
import select
import time

import pytest

from support.environment import KIB
from support.exchanges import assert_flows, forwarded_head, open_stream, open_tunnel
from support.redis_relay import RedisRelay
from support.sandbox import answer
from support.wait import wait_for


def fields(count, size=1):
    return [(f"x-{number}", "v" * size) for number in range(count)]


NEAR_LIMIT = pytest.mark.parametrize("headers", [fields(1, 60 * KIB), fields(245)],
                                     ids=["size", "count"])
PAST_LIMIT = pytest.mark.parametrize("headers", [fields(7, 10 * KIB), fields(257)],
                                     ids=["size", "count"])


@NEAR_LIMIT
def test_a_head_near_the_limit_passes_both_ways(client, sandbox, route, headers):
    request = client.send("GET", route.host, "/", headers)
    exchange = sandbox.accept()
    assert set(headers) <= set(exchange.head.headers)
    exchange.respond(200, headers)
    assert set(headers) <= set(request.reply().headers)


@PAST_LIMIT
def test_a_request_head_past_the_limit(client, redis, start_sandbox, headers):
    sandbox = start_sandbox()
    host = redis.route(sandbox).host
    sibling = open_stream(client, sandbox, host)
    assert client.get(host, "/", headers).error == (431, "head_too_large")
    assert_flows(*sibling)


@PAST_LIMIT
def test_a_reply_head_past_the_limit(client, sandbox, route, headers):
    request = client.send("GET", route.host)
    sandbox.accept().respond(200, headers)
    assert request.reply().error == (502, "bad_upstream_reply")


def test_head_limits_are_settings(shared_gateway, client_kind, redis, start_sandbox):
    client = shared_gateway(max_head_size="4k", max_head_fields=20).client(client_kind)
    host = redis.route(start_sandbox(handler=answer(b"ok"))).host
    assert client.get(host, "/", fields(10, 300)).body == b"ok"
    assert client.get(host, "/", fields(1, 5000)).error == (431, "head_too_large")
    assert client.get(host, "/", fields(21)).error == (431, "head_too_large")
    assert client.get(host, "/" + "a" * 5000).error == (414, "target_too_long")


def test_an_endless_head_is_refused_at_the_limit(gateway):
    wire = gateway.wire()
    wire.send("GET /" + "a" * 70 * KIB)
    assert wire.read_reply().error == (414, "target_too_long")


def test_the_advertised_http2_limits(gateway, shared_gateway):
    settings = gateway.client("h2c").h2.state.remote_settings
    assert (settings.max_concurrent_streams, settings.enable_connect_protocol) == (1000, 1)
    limited = shared_gateway(h2_max_streams=7).client("h2c")
    assert limited.h2.state.remote_settings.max_concurrent_streams == 7


def test_a_thousand_streams_on_one_connection(gateway, redis, start_sandbox):
    client, sandbox = gateway.client("h2c"), start_sandbox("h2c")
    host = redis.route(sandbox).host
    requests = [client.send("GET", host, f"/{number}") for number in range(1000)]
    for exchange in [sandbox.accept() for _ in requests]:
        exchange.respond(body=exchange.head.target.encode())
    assert [request.reply().body for request in requests] == [b"/%d" % n for n in range(1000)]


def test_the_record_size_is_a_setting(start_gateway, redis, start_sandbox):
    client, app = start_gateway(max_record_size="1k").client(), start_sandbox(handler=answer(b"ok"))
    assert client.get(redis.route(app, note="x" * 800).host).body == b"ok"
    assert client.get(redis.route(app, note="x" * 1024).host).error == (503, "record_unreadable")


def test_waiting_lookups_are_bounded(start_gateway, redis, start_sandbox, cleanup):
    relay = cleanup.enter_context(contextlib.closing(RedisRelay(redis)))
    client = start_gateway(redis=relay.url, max_waiting_lookups=3,
                           lookup_timeout="10s").client("h2c")
    app = start_sandbox(handler=answer(b"ok"))
    *waiting, refused = [redis.route(app) for _ in range(4)]
    relay.hold_reply_to_read(waiting[0])
    requests = [client.send("GET", route.host) for route in waiting]
    assert client.get(refused.host).error == (503, "overloaded")
    relay.release()
    assert [request.reply().body for request in requests] == [b"ok"] * 3


class TestTimeouts:
    @pytest.fixture
    def gateway(self, shared_gateway):
        return shared_gateway(head_timeout="500ms", idle_timeout="500ms")

    def test_a_trickled_head_gets_no_extra_time(self, gateway):
        wire = gateway.wire()
        wire.send("GET / HTTP/1.1\r\nX-Slow: ")
        answered = select.poll()
        answered.register(wire.sock, select.POLLIN)
        wait_for(lambda: answered.poll(50) or wire.send("a"), "an answer")
        assert wire.read_reply().error == (408, "request_timeout")

    @pytest.mark.parametrize("listener, sent", [("port", b""), ("tls_port", b""),
                                                ("tls_port", b"\x16\x03\x01"), ("port", b"PRI * ")])
    def test_a_connection_that_never_gets_going_is_closed(self, gateway, listener, sent):
        began, wire = time.monotonic(), gateway.wire(getattr(gateway, listener))
        wire.send(sent)
        wire.read_to_close()
        assert 0.4 < time.monotonic() - began < 8

    def test_an_idle_client_is_closed_but_a_quiet_stream_is_not(self, gateway, client_kind, redis,
                                                                start_sandbox):
        sandbox = start_sandbox()
        host = redis.route(sandbox).host
        quiet = open_stream(gateway.client(client_kind), sandbox, host)
        idle = gateway.client(client_kind)
        forwarded_head(idle, sandbox, host)
        idle.connections[0].wait_closed()
        assert not idle.is_h2 or idle.h2.goaways[-1][1] == "NO_ERROR"
        assert_flows(*quiet)

    def test_only_silence_ends_a_stream(self, shared_gateway, client_kind, redis, start_sandbox):
        client = shared_gateway(stream_idle_timeout="1s").client(client_kind)
        sandbox = start_sandbox()
        host = redis.route(sandbox).host
        silent = [*open_stream(client, sandbox, host), *open_tunnel(client, sandbox, host)]
        unanswered = client.send("GET", host)
        sandbox.accept()
        upload, download = open_stream(client, sandbox, host), open_stream(client, sandbox, host)
        for _ in range(16):
            upload[0].send(b".")
            download[1].send(b".")
            time.sleep(0.1)
        assert upload[1].read_exactly(16) == download[0].read_exactly(16)
        assert_flows(*upload)
        assert_flows(*download)
        assert all(stream.wait_cut() and not stream.ended for stream in silent)
        assert unanswered.reply().error == (504, "upstream_silent")

    def test_a_node_that_never_completes_the_connection(self, start_gateway, redis, raw_sandbox):
        route = redis.node_route(raw_sandbox, tls=True)
        reply = start_gateway(connect_timeout="300ms").client().get(route.host)
        assert reply.error == (503, "node_unreachable")

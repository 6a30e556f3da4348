"""gRPC with grpcio on both sides, and gRPC and Connect streams on the wire."""

import concurrent.futures
import contextlib
import os
import queue
import threading

import grpc
import pytest

from support.exchanges import CONNECT, GRPC, assert_flows, connect_error, envelope, open_stream
from support.message import Cut
from support.redis_server import Route, new_id
from support.wait import PATIENCE


class Service:
    def __init__(self):
        self.cancelled = threading.Event()
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), handlers=[
            grpc.method_handlers_generic_handler("test.Service", {
                "Unary": grpc.unary_unary_rpc_method_handler(self.unary),
                "Fail": grpc.unary_unary_rpc_method_handler(self.fail),
                "Split": grpc.unary_stream_rpc_method_handler(
                    lambda request, context: iter(request.split())),
                "Join": grpc.stream_unary_rpc_method_handler(
                    lambda requests, context: b"+".join(requests)),
                "Chat": grpc.stream_stream_rpc_method_handler(self.chat)})])
        self.port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    def unary(self, request, context):
        context.send_initial_metadata([("first", "1")])
        context.set_trailing_metadata([("echo-bin", dict(context.invocation_metadata())["in-bin"])])
        return request[::-1]

    def fail(self, request, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: 100% ünknown")

    def chat(self, requests, context):
        context.add_callback(self.cancelled.set)
        return (request.upper() for request in requests)


@pytest.fixture
def service():
    service = Service()
    yield service
    service.server.stop(0).wait()


@pytest.fixture(params=["cleartext", "tls"])
def connect(request, gateway, authority, cleanup):
    def connect(host):
        options = [("grpc.default_authority", host), ("grpc.enable_http_proxy", 0)]
        if request.param == "cleartext":
            return cleanup.enter_context(
                grpc.insecure_channel(f"ipv4:127.0.0.1:{gateway.port}", options))
        return cleanup.enter_context(grpc.secure_channel(
            f"ipv4:127.0.0.1:{gateway.tls_port}",
            grpc.ssl_channel_credentials(authority.cert.read_bytes()),
            [*options, ("grpc.ssl_target_name_override", host)]))
    return connect


@pytest.fixture(params=["direct", "through a node"])
def channel(request, connect, service, redis, node_gateway):
    direct = {"address": "127.0.0.1", "ports": {"3000": service.port}}
    if request.param == "direct":
        return connect(redis.put(direct).host)
    route = redis.put({"address": "127.0.0.1", "node_port": node_gateway.port,
                       "node_kind": "sandgate"})
    redis.put(direct, route.id, database=1)
    return connect(route.host)


@contextlib.contextmanager
def chat(channel):
    outbox = queue.Queue()
    try:
        yield outbox, channel.stream_stream("/test.Service/Chat")(iter(outbox.get, None),
                                                                  timeout=PATIENCE)
    finally:
        outbox.put(None)


def test_unary(channel):
    message = os.urandom(1_000_000)
    reply, call = channel.unary_unary("/test.Service/Unary").with_call(
        message, PATIENCE, metadata=[("in-bin", b"\0\xff")])
    assert reply == message[::-1]
    assert ("first", "1") in call.initial_metadata()
    assert ("echo-bin", b"\0\xff") in call.trailing_metadata()


def test_server_and_client_streaming(channel):
    assert list(channel.unary_stream("/test.Service/Split")(b"a b c", PATIENCE)) == b"a b c".split()
    assert channel.stream_unary("/test.Service/Join")(iter([b"a", b"b"]), PATIENCE) == b"a+b"


def test_bidirectional_streaming(channel):
    with chat(channel) as (outbox, call):
        for word in b"one", b"two":
            outbox.put(word)
            assert next(call) == word.upper()
    assert (list(call), call.code()) == ([], grpc.StatusCode.OK)


def test_an_error_status(channel):
    call = channel.unary_unary("/test.Service/Fail").future(b"", PATIENCE)
    assert (call.code(), call.details()) == (grpc.StatusCode.NOT_FOUND,
                                             "no such thing: 100% ünknown")


def test_a_cancel_reaches_the_server(channel, service):
    with chat(channel) as (outbox, call):
        outbox.put(b"hello")
        next(call)
        call.cancel()
        assert service.cancelled.wait(PATIENCE)


def test_an_unknown_sandbox_is_unavailable(connect):
    call = connect(Route(new_id(), {}).host).unary_unary("/a.B/C").future(b"", PATIENCE)
    assert (call.code(), call.details()) == (grpc.StatusCode.UNAVAILABLE,
                                             "The sandbox was not found")


def test_a_sandbox_that_dies_between_messages_is_unavailable(connect, redis, start_sandbox):
    sandbox = start_sandbox("auto")
    with chat(connect(redis.route(sandbox).host)) as (_, call):
        exchange = sandbox.accept()
        exchange.start(200, {"content-type": "application/grpc"})
        exchange.send(envelope(b"first"))
        assert next(call) == b"first"
        exchange.connection.close(reset=True)
        with pytest.raises(grpc.RpcError):
            next(call)
        assert call.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("client_kind, upstream_kind", [("h2c", "auto"), ("h2-tls", "auto")])
class TestOnTheWire:
    def test_trailers_only_stays_one_frame(self, client, sandbox, route):
        request = client.send("POST", route.host, "/a.B/C", GRPC, envelope(b""))
        fields = [("content-type", "application/grpc"), ("grpc-status", "5")]
        sandbox.accept().start(200, fields, end=True)
        assert (request.head.headers, request.ended_with_head) == (fields, True)

    def test_a_cut_inside_a_message_is_never_a_success(self, client, sandbox, route):
        sibling = open_stream(client, sandbox, route.host, "/a.B/C", GRPC)
        request, exchange = open_stream(client, sandbox, route.host, "/a.B/C", GRPC,
                                        {"content-type": "application/grpc"})
        exchange.send(envelope(b"a message")[:8])
        request.read_exactly(8)
        exchange.reset()
        try:
            assert (request.read_body(), request.trailers.get("grpc-status")) == (b"", "14")
        except Cut as cut:
            assert cut.how == "INTERNAL_ERROR"
        assert_flows(*sibling)


def test_a_connect_stream_whose_sandbox_dies_ends_in_an_error(client, redis, sandbox, route):
    """Either ending makes the SDK probe /health, where a 502 means that the sandbox stopped."""
    request, exchange = open_stream(client, sandbox, route.host, "/a.B/C", CONNECT,
                                    {"content-type": CONNECT["content-type"]})
    exchange.send(envelope(b"{}"))
    assert request.read_exactly(7) == envelope(b"{}")
    redis.delete(route)
    sandbox.close()
    try:
        assert connect_error(request.read_body())["code"] == "unavailable"
    except Cut as cut:
        assert cut.how == "INTERNAL_ERROR" or not client.is_h2
    assert client.get(route.host, "/health").error == (502, "sandbox_not_found")

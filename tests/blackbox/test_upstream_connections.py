"""Which protocol goes upstream, and which requests may share a connection."""

import time

import pytest

from support.environment import scaled
from support.exchanges import GRPC, assert_flows, forwarded_head, open_stream, open_tunnel
from support.ports import free_port
from support.preload import preloading
from support.sandbox import answer
from support.wait import wait_for


@pytest.fixture
def client_kind():
    return "h2c"


def hold(client, sandbox, host, count=1):
    """Starts GETs, and returns each with the sandbox's end of it."""
    return [(client.send("GET", host), sandbox.accept()) for _ in range(count)]


def finish(held):
    for request, exchange in held:
        exchange.respond(body=b"done")
        assert request.reply().body == b"done"


@pytest.mark.parametrize("protocol, headers, version", [
    ("auto", {}, "http1"), ("auto", GRPC, "h2"),
    ("auto", {"content-type": "application/grpc+proto"}, "h2"),
    ("auto", {"content-type": "application/grpc-web"}, "http1"),
    ("auto", {"content-type": "application/grpc-web+proto"}, "http1"),
    ("http1", {}, "http1"), ("http1", GRPC, "http1"), ("h2c", {}, "h2"), ("h2c-shared", {}, "h2"),
])
def test_the_protocol_that_goes_upstream(client, redis, start_sandbox, protocol, headers, version):
    sandbox = start_sandbox(protocol)
    for route in redis.route(sandbox), redis.node_route(sandbox):
        client.send("POST", route.host, "/", headers, b"message")
        assert sandbox.accept().version == version


@pytest.mark.parametrize("protocol", ["auto", "h2c", "h2c-shared"])
def test_upgrades_always_go_over_http1(client, redis, start_sandbox, protocol):
    node = start_sandbox(protocol)
    assert open_tunnel(client, node, redis.node_route(node).host)[1].version == "http1"


def test_auto_moves_a_busy_sandbox_to_h2c(client, redis, start_sandbox):
    node = start_sandbox("auto")
    host = redis.node_route(node).host

    def burst_used_h2():
        held = hold(client, node, host, 64)
        finish(held)
        return any(exchange.version == "h2" for _, exchange in held)

    wait_for(burst_used_h2, "requests to move to h2c")
    assert node.requests[0].version == "http1"


def test_auto_tries_h2c_once_and_risks_no_request(client, redis, start_sandbox):
    node = start_sandbox("auto", speaks_h2=False)
    host = redis.node_route(node).host
    for _ in range(4):
        finish(hold(client, node, host, 64))
    assert node.refused_h2 == 1


def test_h2c_to_a_server_that_lacks_it_is_a_502(client, redis, start_sandbox):
    sandbox = start_sandbox("h2c", speaks_h2=False)
    assert client.get(redis.route(sandbox).host).status == 502


def test_an_idle_node_connection_passes_between_sandboxes(client, redis, sandbox):
    for _ in range(3):
        forwarded_head(client, sandbox, redis.node_route(sandbox).host)
    assert len(sandbox.connections) == 1


def test_a_direct_connection_belongs_to_one_sandbox(client, redis, sandbox):
    a, b = redis.route(sandbox), redis.route(sandbox)
    for route in a, b, a, b:
        forwarded_head(client, sandbox, route.host)
    first, second, third, fourth = (request.connection for request in sandbox.requests)
    assert first is third and second is fourth and first is not second


@pytest.mark.parametrize("protocol, connections", [("h2c", 2), ("h2c-shared", 1)])
def test_h2c_carries_one_sandbox_at_a_time_unless_shared(client, redis, start_sandbox, protocol,
                                                         connections):
    node = start_sandbox(protocol)
    held = [*hold(client, node, redis.node_route(node).host, 5),
            *hold(client, node, redis.node_route(node).host, 5)]
    assert len({exchange.connection for _, exchange in held}) == connections
    finish(held)


def test_an_open_upload_never_goes_on_a_shared_connection(client, redis, start_sandbox):
    node = start_sandbox("h2c-shared")
    [(_, small)] = hold(client, node, redis.node_route(node).host)
    _, upload = open_stream(client, node, redis.node_route(node).host)
    [(_, later)] = hold(client, node, redis.node_route(node).host)
    assert upload.connection not in (small.connection, later.connection)


def test_more_connections_open_when_the_node_allows_few_streams(client, redis, start_sandbox):
    node = start_sandbox("h2c", settings={"MAX_CONCURRENT_STREAMS": 10})
    host = redis.node_route(node).host
    forwarded_head(client, node, host)
    requests = [client.send("POST", host, body=b"held") for _ in range(400)]
    exchanges = [node.accept() for _ in requests]
    assert 40 <= len(node.connections) <= 80
    for exchange in exchanges:
        exchange.respond(body=b"done")
    assert {request.reply().body for request in requests} == {b"done"}


def test_a_nodes_goaway_lets_open_streams_finish(client, redis, start_sandbox):
    node = start_sandbox("h2c")
    host = redis.node_route(node).host
    request, exchange = open_stream(client, node, host)
    exchange.connection.codec.goaway(exchange.id)
    exchange.connection.codec.ping()
    forwarded_head(client, node, host)
    assert len(node.connections) == 2
    assert_flows(request, exchange)


def test_a_new_execution_never_gets_the_old_ones_connection(client, redis, sandbox):
    route = redis.route(sandbox, execution="first")
    forwarded_head(client, sandbox, route.host)
    redis.route(sandbox, route.id, execution="second")
    sandbox.connections[0].wait_closed()
    forwarded_head(client, sandbox, route.host)
    assert len(sandbox.connections) == 2


def test_an_idle_connection_that_the_sandbox_closed_is_not_used(gateway, client, sandbox, route):
    forwarded_head(client, sandbox, route.host)
    sandbox.connections[0].half_close()
    sandbox.connections[0].wait_closed()
    sandbox.handler = answer(b"fresh")
    assert client.request("POST", route.host, body=b"work").body == b"fresh"


def test_idle_connections_are_closed_in_time(shared_gateway, sandbox, route):
    forwarded_head(shared_gateway(upstream_idle_timeout="200ms").client(), sandbox, route.host)
    wait_for(lambda: not sandbox.open_connections, "the idle connection to close")


def test_fifty_clients_need_about_fifty_connections(gateway, redis, nginx, background):
    route = redis.put({"address": "127.0.0.1", "ports": {"3000": nginx.ports["http1"]}})

    def serial_numbers(wire):
        for _ in range(100):
            wire.send(f"GET /connection HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
            yield int(wire.read_reply().body)

    runs = [background(set, serial_numbers(gateway.wire())) for _ in range(50)]
    assert len(set().union(*(run.result() for run in runs))) <= 55


def test_a_port_that_never_opens(gateway, redis):
    route = redis.put({"address": "127.0.0.1", "ports": {"3000": free_port()}})
    began = time.monotonic()
    reply = gateway.client().request("POST", route.host, body=b"anyone?")
    assert time.monotonic() - began > 0.5
    assert reply.json() == {"sandboxId": route.id, "code": 502, "reason": "port_not_open",
                            "message": "The sandbox is running but port is not open", "port": 3000,
                            "requestId": reply.headers.get("x-request-id")}


def test_running_out_of_local_ports_is_a_503(start_gateway, redis, start_sandbox, tmp_path):
    gateway = start_gateway(env=preloading("no_local_ports", tmp_path))
    route = redis.route(start_sandbox(handler=answer(b"ok")))
    (gateway.directory / "no-local-ports").touch()
    assert gateway.client().get(route.host).error == (503, "overloaded")
    (gateway.directory / "no-local-ports").unlink()
    assert gateway.client().get(route.host).body == b"ok"


def test_constant_cancels_harm_neither_connection(client, redis, sandbox):
    """A hot-reloading page. Nodes end a connection that has seen about 1,000 resets."""
    host = redis.node_route(sandbox).host
    long_stream = open_stream(client, sandbox, host)
    for _ in range(scaled(12, 30)):
        next_batch = time.monotonic() + 1 / 3
        for request, _ in hold(client, sandbox, host, 100):
            request.cancel()
        time.sleep(max(0, next_batch - time.monotonic()))
    assert_flows(*long_stream)
    assert client.h2.goaways == []
    assert max(len(connection.codec.streams) if sandbox.protocol == "h2c" else 1
               for connection in sandbox.connections) < 1000

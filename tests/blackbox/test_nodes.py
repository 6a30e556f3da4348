"""A node parses the request again, and must find the target that the gateway authorised."""

import pytest

from support.exchanges import assert_flows, digest, forwarded_head, naming, open_stream, open_tunnel
from support.ports import free_port
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer


@pytest.fixture(params=["http1", "h2c"])
def client_kind(request):
    return request.param


@pytest.fixture
def node(sandbox):
    return sandbox


def routing_headers(head):
    return head.headers.get("e2b-sandbox-id"), head.headers.get("e2b-sandbox-port")


def test_a_host_that_names_the_target_is_kept(client, redis, node):
    host = redis.node_route(node).host + ":8443"
    head = forwarded_head(client, node, host)
    assert (head.host, head.headers.get("x-forwarded-host")) == (host, None)


@pytest.mark.parametrize("host", ["127.0.0.1:8080", "localhost", f"sandbox.{DOMAIN}"])
def test_a_shared_host_becomes_the_targets(client, redis, node, host):
    route = redis.node_route(node)
    head = forwarded_head(client, node, host, "/", naming(route.id))
    assert (head.host, head.headers.get("x-forwarded-host")) == (route.host, host)
    assert routing_headers(head) == (route.id, "3000")


@pytest.mark.parametrize("mask", [{}, {"host_mask": "localhost:${PORT}"}], ids=["plain", "masked"])
def test_headers_that_name_another_sandbox_never_reach_the_node(client, redis, node, mask):
    route = redis.node_route(node, **mask)
    head = forwarded_head(client, node, route.host, "/", naming("private", 22))
    assert head.host == route.host
    assert routing_headers(head) in [(route.id, "3000"), (None, None)]


def test_routing_headers_cannot_come_as_trailers(client, redis, node):
    client.start("POST", redis.node_route(node).host).end({**naming("private"), "x-kept": "1"})
    exchange = node.accept()
    assert (exchange.read_body(), exchange.trailers) == (b"", [("x-kept", "1")])


def test_an_e2b_node_gets_the_host_in_lower_case(client, redis, node):
    """It folds no case, and would refuse the ID."""
    route = redis.node_route(node)
    assert forwarded_head(client, node, route.host.upper()).host.startswith(f"3000-{route.id}.")


def test_a_hyphenated_id_goes_only_to_a_sandgate_node(client, redis, node):
    refused = client.get(redis.node_route(node, f"{new_id()}-victim").host)
    assert refused.status >= 400 and refused.error[1]
    assert not node.requests
    route = redis.node_route(node, f"{new_id()}-mine", node_kind="sandgate")
    assert forwarded_head(client, node, route.host).host == route.host


@pytest.mark.parametrize("offer", ["h2c", "H2C", "websocket, h2c"])
def test_upgrade_to_h2c_is_never_forwarded(gateway, redis, start_sandbox, offer):
    node = start_sandbox()
    head = forwarded_head(gateway.client(), node, redis.node_route(node).host, "/", {
        "Connection": "Upgrade, HTTP2-Settings", "Upgrade": offer, "HTTP2-Settings": "AAMAAABk"})
    assert "h2c" not in (head.headers.get("upgrade") or "").lower()
    assert head.headers.get("http2-settings") is None


def test_an_unreachable_node_is_not_a_dead_sandbox(client, redis):
    route = redis.put({"address": "127.0.0.1", "node_port": free_port()})
    assert client.get(route.host).error == (503, "node_unreachable")


@pytest.mark.parametrize("protocol", ["http1", "h2c", "h2c-shared"])
def test_an_oversized_reply_head_spares_the_nodes_other_sandboxes(client, redis, start_sandbox,
                                                                  protocol):
    node = start_sandbox(protocol)
    neighbour = open_stream(client, node, redis.node_route(node).host)
    request = client.send("GET", redis.node_route(node).host)
    node.accept().start(200, [(f"x-{number}", "v" * 2048) for number in range(100)])
    assert request.reply().status == 502
    assert_flows(*neighbour)


class TestSandgateAsNode:
    @pytest.fixture
    def place(self, node_gateway, redis):
        """Puts a mock behind the second gateway."""
        def place(sandbox, protocol, **fields):
            route = redis.put({"address": "127.0.0.1", "node_port": node_gateway.port,
                               "node_kind": "sandgate", "protocol": protocol, **fields})
            redis.put({"address": "127.0.0.1", "ports": {"3000": sandbox.port}, **fields},
                      route.id, database=1)
            return route
        return place

    @pytest.mark.parametrize("protocol", ["auto", "http1", "h2c", "h2c-shared"])
    def test_requests_streams_and_tunnels_cross_both_hops(self, client, place, start_sandbox,
                                                          protocol):
        sandbox = start_sandbox()
        route = place(sandbox, protocol)
        assert forwarded_head(client, sandbox, route.host).host == route.host
        assert_flows(*open_tunnel(client, sandbox, route.host))
        request, exchange = open_stream(client, sandbox, route.host)
        assert_flows(request, exchange)
        exchange.reset()
        request.wait_cut()
        assert not request.ended

    def test_only_the_last_hop_masks(self, client, place, start_sandbox):
        sandbox = start_sandbox()
        route = place(sandbox, "auto", host_mask="localhost:${PORT}")
        private = start_sandbox(handler=answer(b"private"))
        headers = naming(place(private, "auto", token_sha256=digest("sesame")).id)
        head = forwarded_head(client, sandbox, route.host, "/", headers)
        assert (head.host, head.headers.get("x-forwarded-host")) == ("localhost:3000", route.host)
        assert not private.connections

    def test_a_shared_connection_survives_an_oversized_head(self, client, place, start_sandbox):
        a, b = start_sandbox(), start_sandbox()
        download = client.send("GET", place(b, "h2c-shared").host)
        source = b.accept()
        source.start()
        request = client.send("GET", place(a, "h2c-shared").host)
        a.accept().start(200, {"x-huge": "v" * 200 * 1024})
        assert request.reply().error == (502, "bad_upstream_reply")
        source.send(b"alive")
        assert download.read_exactly(5) == b"alive"

"""Raw TCP by CONNECT, straight to a sandbox and through a sandgate node."""

import random

import pytest

from support.access import PRIVATE, TOKEN, is_open, start_connect
from support.exchanges import TOKEN_HEADER, naming
from support.ports import free_port
from support.redis_server import DOMAIN, new_id


@pytest.fixture(params=["direct", "through a node"])
def place(request, redis, node_gateway):
    """place(port, **fields) gives a route whose port 3000 leads there."""
    def put(port, **fields):
        last_hop = {"address": "127.0.0.1", "ports": {"3000": port}, "tcp_ports": [3000]}
        if request.param == "direct":
            return redis.put({**last_hop, **fields})
        route = redis.put({"address": "127.0.0.1", "node_port": node_gateway.port,
                           "node_kind": "sandgate", "tcp_ports": [3000], **fields})
        return redis.put(last_hop, route.id, database=1)
    return put


@pytest.fixture
def ends(client, place, raw_sandbox):
    tunnel = start_connect(client, place(raw_sandbox.port).host)
    assert is_open(tunnel)
    return tunnel, raw_sandbox.accept()


def test_the_server_speaks_first_and_closes_first(ends):
    tunnel, server = ends
    server.send(b"SSH-2.0-banner\r\n")
    server.half_close()
    assert tunnel.read_body() == b"SSH-2.0-banner\r\n"
    tunnel.send(b"still heard")
    tunnel.end()
    assert server.read_to_close() == (b"still heard", "fin")


def test_the_client_closes_first(ends, background):
    tunnel, server = ends
    data = random.Random(1).randbytes(600_000)
    upload = background(server.read_to_close)
    tunnel.send(data)
    tunnel.end()
    assert upload.result() == (data, "fin")
    background(lambda: (server.send(data), server.close()))
    assert tunnel.read_body() == data


def test_early_data_arrives_first_and_alone(client, place, raw_sandbox):
    route = place(raw_sandbox.port, **PRIVATE, protocol="h2c")
    tunnel = start_connect(client, "localhost", {**naming(route.id), TOKEN_HEADER: TOKEN}, b"early")
    assert is_open(tunnel)
    tunnel.send(b" late")
    tunnel.end()
    assert raw_sandbox.accept().read_to_close() == (b"early late", "fin")


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
class TestFaults:
    def test_the_servers_reset_is_visible(self, ends):
        tunnel, server = ends
        server.reset()
        tunnel.wait_cut()
        assert not tunnel.ended

    def test_the_clients_reset_is_visible(self, ends):
        tunnel, server = ends
        tunnel.reset()
        assert server.read_to_close() == (b"", "tcp-reset")

    def test_a_closed_port(self, client, place):
        assert start_connect(client, place(free_port()).host).reply().error == (
            502, "port_not_open")


def test_an_http2_client_may_end_before_the_answer(gateway, place, raw_sandbox):
    tunnel = start_connect(gateway.client("h2c"), place(raw_sandbox.port).host, early=b"all")
    tunnel.end()
    server = raw_sandbox.accept()
    assert server.read_to_close() == (b"all", "fin")
    server.send(b"answer")
    server.close()
    assert tunnel.read_body() == b"answer"


class TestNeverAnOpenProxy:
    def test_only_tcp_ports_are_reached(self, client, redis, raw_sandbox):
        for route in (redis.route(raw_sandbox), redis.route(raw_sandbox, tcp_ports=[443]),
                      redis.node_route(raw_sandbox, tcp_ports=[3000])):
            assert start_connect(client, route.host).reply().error == (403, "tcp_forbidden")
        assert start_connect(client, f"22-{new_id()}.{DOMAIN}").head.status == 502
        assert not raw_sandbox.wires

    def test_the_authority_is_never_dialled(self, shared_gateway, redis, raw_sandbox):
        route = redis.route(raw_sandbox, tcp_ports=[3000])
        gateway = shared_gateway(domain=None, api=f"http://127.0.0.1:{raw_sandbox.port}")
        for host, status in (("127.0.0.1", 400), ("localhost", 400), ("other.test", 400),
                             (f"api.{DOMAIN}", 403)):
            wire = gateway.wire()
            wire.send(f"CONNECT {host}:{raw_sandbox.port} HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
            assert wire.read_head().status == status
        assert not raw_sandbox.wires

    def test_the_node_applies_its_own_tcp_ports(self, client, redis, node_gateway, raw_sandbox):
        route = redis.put({"address": "127.0.0.1", "node_port": node_gateway.port,
                           "node_kind": "sandgate", "tcp_ports": [3000]})
        redis.put({"address": "127.0.0.1", "ports": {"3000": raw_sandbox.port}}, route.id, 1)
        assert start_connect(client, route.host).reply().error == (403, "tcp_forbidden")
        assert not raw_sandbox.wires

    def test_a_node_gets_no_early_data_before_it_agrees(self, client, redis, raw_sandbox):
        route = redis.node_route(raw_sandbox, node_kind="sandgate", tcp_ports=[3000])
        tunnel = start_connect(client, route.host, early=b"GET / HTTP/1.1\r\nHost: b\r\n\r\n")
        node = raw_sandbox.accept()
        assert node.read_head().method == "CONNECT"
        node.send("HTTP/1.1 403 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        assert not is_open(tunnel)
        assert node.read_to_close()[0] == b""

    def test_early_data_of_a_refused_tunnel_is_no_request(self, gateway, redis, raw_sandbox):
        route, wire = redis.route(raw_sandbox), gateway.wire()
        wire.send(f"CONNECT {route.host}:443 HTTP/1.1\r\nHost: {route.host}\r\n\r\n"
                  f"GET / HTTP/1.1\r\nHost: {route.host}\r\n\r\n")
        assert wire.read_reply().status == 403
        assert (wire.read_to_close()[0], raw_sandbox.wires) == (b"", [])

"""max_requests counts a sandbox's requests in flight on all of a replica's workers."""

import pytest

from support.access import PRIVATE, TOKEN, is_open, start_connect
from support.exchanges import GRPC, TOKEN_HEADER, assert_flows, open_stream, open_tunnel
from support.sandbox import answer
from support.wait import wait_for

DEFAULT = 6


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(workers=4, max_requests=DEFAULT)


@pytest.mark.parametrize("fields, cap", [({}, DEFAULT), ({"max_requests": 2}, 2),
                                         ({"max_requests": 9}, 9)])
def test_the_cap_holds_across_workers(gateway, redis, start_sandbox, fields, cap):
    sandbox = start_sandbox()
    route = redis.route(sandbox, **fields)
    streams = [open_stream(gateway.client(), sandbox, route.host) for _ in range(cap)]
    for kind in ["http1", "h2c"] * 6:
        reply = gateway.client(kind).get(route.host)
        assert reply.error == (429, "too_many_requests")
        assert int(reply.headers.get("retry-after")) > 0
    assert len(sandbox.requests) == cap
    assert gateway.client().get(redis.route(start_sandbox(handler=answer(b""))).host).status == 200
    for stream in streams:
        assert_flows(*stream)

    sandbox.handler = answer(b"")
    streams[0][0].cancel()
    wait_for(lambda: gateway.client().get(route.host).status == 200, "the place to be free")


def test_tunnels_count_and_every_protocol_is_capped(gateway, redis, start_sandbox):
    sandbox, client = start_sandbox(), gateway.client("h2c")
    route = redis.route(sandbox, max_requests=2, tcp_ports=[3000])
    open_tunnel(client, sandbox, route.host)
    assert is_open(start_connect(client, route.host))
    assert start_connect(client, route.host).head.status == 429
    assert client.request("POST", route.host, "/", GRPC).headers.get("grpc-status") == "8"


def test_refused_and_finished_requests_take_no_place(gateway, redis, start_sandbox):
    route = redis.route(start_sandbox(handler=answer(b"")), **PRIVATE, max_requests=1)
    client, token = gateway.client("h2c"), {TOKEN_HEADER: TOKEN}
    for _ in range(5):
        assert client.get(route.host).status == 403
        assert client.get(route.host_at(1), "/", token).status == 502
        assert client.get(route.host, "/", token).status == 200

"""Logging in to Redis, and promise 6: an outage is not a death."""

import contextlib

import pytest

from support.exchanges import assert_flows, open_stream
from support.redis_relay import RedisRelay
from support.redis_server import Route, new_id
from support.sandbox import answer
from support.wait import holds_for, wait_for

UNAVAILABLE = (503, "store_unavailable")


@pytest.fixture
def app(start_sandbox):
    return start_sandbox(handler=answer(b"ok"))


def wait_served(client, route):
    """Until then the answer must be 503, since a 502 would declare the sandbox dead."""
    def served():
        reply = client.get(route.host)
        assert reply.status == 200 or reply.error == UNAVAILABLE
        return reply.status == 200
    wait_for(served, "the route to be served")


def test_a_password(start_redis, start_gateway, app):
    server = start_redis(password="secret p@ss/word")
    gateway = start_gateway(redis=f"redis://:secret%20p%40ss%2Fword@127.0.0.1:{server.port}")
    assert gateway.client().get(server.route(app).host).body == b"ok"
    assert "secret" not in gateway.log


def test_a_wrong_password_is_named_but_not_logged(start_redis, start_gateway, app):
    server = start_redis(password="right")
    gateway = start_gateway(redis=f"redis://:secret-guess@127.0.0.1:{server.port}", ready=False)
    gateway.wait_until(lambda: gateway.probe("/healthz") == 200, "the admin listener")
    gateway.wait_until(lambda: "password" in gateway.log.lower(), "the cause to be logged")
    assert gateway.probe("/readyz") == 503
    assert gateway.client().get(server.route(app).host).error == UNAVAILABLE
    assert "secret-guess" not in gateway.log


@pytest.mark.parametrize("rights", ["+@all &*", "+@all -client -@pubsub"],
                         ids=["with notices", "without notices"])
def test_an_acl_user_follows_changes(start_redis, start_gateway, app, rights):
    server = start_redis(password="admin")
    server.client.execute_command(f"ACL SETUSER edge on >pass ~sandgate:* {rights}")
    client = start_gateway(redis=f"redis://edge:pass@127.0.0.1:{server.port}").client()
    route = server.route(app)
    assert client.get(route.host).body == b"ok"
    server.delete(route)
    wait_for(lambda: client.get(route.host).status == 502, "the deletion to take effect", 5)


def test_a_database(start_gateway, redis, app):
    client, route = start_gateway(redis=f"{redis.url}/5").client(), redis.route(app)
    assert client.get(route.host).error == (502, "sandbox_not_found")
    redis.put(route.record, route.id, database=5)
    assert client.get(route.host).body == b"ok"
    with redis.database(5) as database:
        database.delete(route.key)
    wait_for(lambda: client.get(route.host).status == 502, "the deletion to take effect", 5)


def test_a_gateway_that_starts_before_redis(start_redis, start_gateway, app):
    server = start_redis()
    server.stop()
    gateway = start_gateway(redis=server.url, ready=False)
    gateway.wait_until(lambda: gateway.probe("/healthz") == 200, "the admin listener")
    assert gateway.probe("/readyz") == 503
    server.start()
    gateway.wait_ready()
    assert gateway.client().get(server.route(app).host).body == b"ok"


def test_redis_stops_and_starts_again_empty(start_redis, start_gateway, start_sandbox, app):
    server, sandbox = start_redis(), start_sandbox()
    gateway = start_gateway(redis=server.url, gone_grace="200ms")
    client, uncached = gateway.client(), server.route(app)
    request, exchange = open_stream(client, sandbox, server.route(sandbox).host)
    server.stop()
    for _ in range(3):
        assert client.get(uncached.host).error == UNAVAILABLE
    assert_flows(request, exchange)
    assert gateway.probe("/healthz") == 200

    server.start()
    wait_for(lambda: client.get(uncached.host).error == (502, "sandbox_not_found"), "a reconnect")
    server.put(uncached.record, uncached.id)
    assert client.get(uncached.host).body == b"ok"
    holds_for(lambda: not request.cut, "the stream lives", 1.5)
    assert_flows(request, exchange)


@pytest.mark.parametrize("serve_direct", [False, True])
def test_which_known_routes_an_outage_serves(start_redis, start_gateway, app, serve_direct):
    server = start_redis()
    client = start_gateway(redis=server.url, outage_grace="3s", route_max_age_unwatched="100ms",
                           outage_serve_direct=serve_direct).client()
    direct, via_node = server.route(app), server.node_route(app)
    assert client.get(direct.host).body == client.get(via_node.host).body == b"ok"
    server.stop()
    assert client.get(Route(new_id(), {}).host).error == UNAVAILABLE
    holds_for(lambda: client.get(via_node.host).body == b"ok", "the node's route is served", 0.5)
    assert client.get(direct.host).error == ((200, None) if serve_direct else UNAVAILABLE)
    wait_for(lambda: client.get(via_node.host).error == UNAVAILABLE, "the grace to run out")
    assert client.get(direct.host).error == UNAVAILABLE


@pytest.mark.parametrize("reconnects", [True, False], ids=["after a reconnect", "in mid-session"])
def test_redis_falls_silent(start_gateway, redis, start_sandbox, app, cleanup, reconnects):
    relay, sandbox = cleanup.enter_context(contextlib.closing(RedisRelay(redis))), start_sandbox()
    client = start_gateway(redis=relay.url, lookup_timeout="500ms", gone_grace="100ms").client()
    streams, route = open_stream(client, sandbox, redis.route(sandbox).host), redis.route(app)
    relay.silent = True
    if reconnects:
        relay.cut_all()
    for _ in range(2):
        assert client.get(route.host).error == UNAVAILABLE
        assert_flows(*streams)
    relay.silent = False
    wait_served(client, route)
    assert_flows(*streams)


def test_a_connection_that_falls_far_behind_is_replaced(start_gateway, redis, app, cleanup):
    relay = cleanup.enter_context(contextlib.closing(RedisRelay(redis)))
    client, route = start_gateway(redis=relay.url, lookup_timeout="20ms").client(), redis.route(app)

    def is_served_behind_a_backlog():
        for _ in range(20):
            client.get(Route(new_id(), {}).host)
        return client.get(route.host).status == 200
    relay.crawl()
    wait_for(is_served_behind_a_backlog, "a new connection", 10)


@pytest.mark.parametrize("flush", ["flushall", "flushdb"])
def test_a_flush_cuts_no_stream(start_redis, start_gateway, start_sandbox, flush):
    server, sandbox = start_redis(), start_sandbox()
    client = start_gateway(redis=server.url, gone_grace="200ms").client()
    route = server.route(sandbox)
    request, exchange = open_stream(client, sandbox, route.host)
    getattr(server.client, flush)()
    holds_for(lambda: not request.cut, "the stream lives", 1.5)
    assert_flows(request, exchange)
    assert client.get(route.host).error == (502, "sandbox_not_found")

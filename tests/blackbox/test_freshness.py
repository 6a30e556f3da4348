"""Promises 5 and 7: routes follow Redis, and a sandbox that is gone loses its streams."""

import contextlib
import json
import time

import pytest

from support.exchanges import (TOKEN_HEADER, assert_flows, digest, forwarded_head, open_stream,
                               open_tunnel)
from support.ports import free_port
from support.redis_relay import RedisRelay
from support.redis_server import Route, new_id
from support.wait import holds_for, wait_for

# Far below the maximum age of a cached route, so only a notice can explain a change.
BY_NOTICE = 5


@pytest.fixture
def relay(redis):
    with contextlib.closing(RedisRelay(redis)) as relay:
        yield relay


def wait_answer(client, host, body, headers=()):
    wait_for(lambda: client.get(host, "/", headers).body == body, f"{body} to answer", BY_NOTICE)


def test_a_new_route_works_at_once_on_every_replica(gateway, shared_gateway, redis, new):
    clients = [gateway.client(), *(shared_gateway(workers=2).client() for _ in range(3))]
    for _ in range(20):
        route = Route(new_id(), {})
        assert {client.get(route.host).error for client in clients} == {(502, "sandbox_not_found")}
        redis.route(new, route.id)
        assert {client.get(route.host).body for client in clients} == {b"new"}


def test_every_worker_follows_a_move_and_a_deletion(shared_gateway, redis, old, new):
    gateway = shared_gateway(workers=2)
    clients, route = [gateway.client() for _ in range(8)], redis.route(old)
    assert {client.get(route.host).body for client in clients} == {b"old"}
    redis.route(new, route.id)
    for client in clients:
        wait_answer(client, route.host, b"new")
    redis.delete(route)
    wait_for(lambda: all(client.get(route.host).status == 502 for client in clients),
             "the deletion to take effect", BY_NOTICE)


def test_a_cached_route_is_not_read_again(start_gateway, relay, redis, old):
    client, route = start_gateway(redis=relay.url).client(), redis.route(old)
    for _ in range(200):
        assert client.get(route.host).body == b"old"
    assert 1 <= relay.mentions(route) <= 10


def test_a_lost_notice_is_made_up_for_by_the_maximum_age(start_gateway, relay, redis, old, new):
    client = start_gateway(redis=relay.url, route_max_age="1s").client()
    route = redis.route(old)
    relay.lose_notices(route)
    assert client.get(route.host).body == b"old"
    redis.route(new, route.id)
    wait_answer(client, route.host, b"new")


def test_a_cached_route_never_outlives_its_ttl(start_gateway, relay, redis, old):
    client, route = start_gateway(redis=relay.url).client(), Route(new_id(), {})
    relay.lose_notices(route)
    redis.client.set(route.key, json.dumps(redis.route(old).record), px=1000)
    assert client.get(route.host).body == b"old"
    wait_for(lambda: not redis.client.exists(route.key), "the key to expire")
    time.sleep(0.05)
    assert client.get(route.host).error == (502, "sandbox_not_found")


@pytest.mark.parametrize("kind", ["route", "node_route"])
def test_a_failed_dial_reads_the_route_again(start_gateway, relay, redis, old, new, kind):
    client, put = start_gateway(redis=relay.url, port_wait="5s").client(), getattr(redis, kind)
    route = put(old)
    relay.lose_notices(route)
    assert client.get(route.host).body == b"old"
    put(new, route.id)
    old.close()
    wait_answer(client, route.host, b"new")


def test_a_nodes_not_found_reads_the_route_again(start_gateway, relay, redis, old, new):
    client, route = start_gateway(redis=relay.url).client(), redis.node_route(old)
    relay.lose_notices(route)
    assert client.get(route.host).body == b"old"
    redis.node_route(new, route.id)
    body = json.dumps({"sandboxId": route.id, "message": "The sandbox was not found", "code": 502})
    old.handler = lambda stream: stream.respond(
        502, {"Content-Type": "application/json; charset=utf-8"}, body.encode())
    wait_answer(client, route.host, b"new")


def test_a_redial_uses_the_route_as_it_then_is(shared_gateway, redis, new):
    route = redis.put({"address": "127.0.0.1", "ports": {"3000": free_port()}})
    request = shared_gateway(port_wait="10s").client().send("POST", route.host, body=b"work")
    time.sleep(0.1)
    redis.route(new, route.id)
    assert request.reply().body == b"new"


def test_all_ports_and_the_token_follow_a_move_through_a_tiny_cache(start_gateway, redis, old, new):
    def place(sandbox, id=None):
        return redis.route(sandbox, id, token_sha256=digest("sesame"),
                           ports={"3000": sandbox.port, "8080": sandbox.port})

    client, route = start_gateway(max_cached_routes=2).client(), place(old)
    hosts, token = [route.host_at(3000), route.host_at(8080)], {TOKEN_HEADER: "sesame"}
    assert [client.get(host, "/", token).body for host in hosts] == [b"old", b"old"]
    place(new, route.id)
    wait_answer(client, hosts[0], b"new", token)
    assert client.get(hosts[1], "/", token).body == b"new"
    for _ in range(20):
        assert client.get(redis.route(old).host).body == b"old"
        assert [client.get(host).status for host in hosts] == [403, 403]


def test_a_cache_large_enough_to_prefetch_keeps_routes_apart(start_gateway, redis, old, new):
    client = start_gateway(workers=1).client("h2c")
    routes = [redis.put({"address": "127.0.0.1", "node_port": (old, new)[n % 2].port})
              for n in range(4200)]
    for start in (*range(0, len(routes), 50), 0, 4150):
        requests = [client.send("GET", route.host) for route in routes[start:start + 50]]
        assert [request.reply().body for request in requests] == [b"old", b"new"] * 25
    assert client.get(Route(new_id(), {}).host).error == (502, "sandbox_not_found")


@pytest.mark.parametrize("exists", [True, False], ids=["known", "unknown"])
def test_parallel_lookups_are_merged(start_gateway, relay, redis, old, exists):
    client = start_gateway(redis=relay.url, lookup_timeout="5s").client("h2c")
    route = redis.route(old) if exists else Route(new_id(), {})
    relay.delay = 0.1
    with client.connection().changed:
        requests = [client.send("GET", route.host) for _ in range(200)]
    assert {request.reply().status for request in requests} == {200 if exists else 502}
    assert relay.mentions(route) <= 20


def test_a_reply_that_a_notice_overtook_is_not_kept(start_gateway, relay, redis, old, new):
    client, route = start_gateway(redis=relay.url, lookup_timeout="5s").client(), redis.route(old)
    relay.hold_reply_to_read(route)
    request = client.send("GET", route.host)
    wait_for(lambda: relay.holding, "the read")
    redis.route(new, route.id)
    time.sleep(0.1)
    relay.release()
    assert request.reply().status == 200
    wait_answer(client, route.host, b"new")


def test_a_request_after_the_write_does_not_share_an_older_read(start_gateway, relay, redis, new):
    client = start_gateway(redis=relay.url, lookup_timeout="5s").client("h2c")
    route = Route(new_id(), {})
    relay.lose_notices(route)
    relay.hold_reply_to_read(route)
    client.send("GET", route.host)
    wait_for(lambda: relay.holding, "the read")
    redis.route(new, route.id)
    later = client.send("GET", route.host)
    client.h2.ping()
    relay.release()
    assert later.reply().body == b"new"


def test_changes_made_while_a_redis_connection_was_closed(start_gateway, relay, redis, old, new):
    client, route = start_gateway(redis=relay.url).client(), redis.route(old)
    wait_answer(client, route.host, b"old")
    for link in list(relay.links):
        link.cut()
        redis.route(new, route.id)
        wait_answer(client, route.host, b"new")
        redis.route(old, route.id)
        wait_answer(client, route.host, b"old")


class TestGone:
    @pytest.fixture
    def gateway(self, shared_gateway):
        return shared_gateway(gone_grace="500ms")

    def test_a_frozen_sandboxs_streams_are_cut_after_its_deletion(self, client, redis, sandbox,
                                                                  route):
        streams = [*open_stream(client, sandbox, route.host),
                   *open_tunnel(client, sandbox, route.host)]
        unanswered = client.send("GET", route.host)
        sandbox.accept()
        deleted = time.monotonic()
        redis.delete(route)
        how = streams[0].wait_cut()
        assert time.monotonic() - deleted > 0.4
        assert how == "INTERNAL_ERROR" or not client.is_h2
        assert all(stream.wait_cut() and not stream.ended for stream in streams)
        assert unanswered.reply().error == (502, "sandbox_not_found")

    def test_which_changes_end_a_run(self, gateway, redis, start_sandbox):
        client, sandbox = gateway.client("h2c"), start_sandbox()
        first = {"execution": "one", "owner": "alice"}

        def stream_through(change):
            route = redis.route(sandbox, **first)
            streams = open_stream(client, sandbox, route.host)
            redis.route(sandbox, route.id, **{**first, **change})
            return streams

        spared = [stream_through(change) for change in [{}, {"host_mask": "app"}, {"note": "x"}]]
        ended = [stream_through(change) for change in [
            {"execution": "two"}, {"owner": "bob"}, {"address": "127.0.0.2"},
            {"token_sha256": digest("sesame")}]]
        assert [request.wait_cut() for request, _ in ended] == ["INTERNAL_ERROR"] * 4
        for streams in spared:
            assert_flows(*streams)

    def test_a_route_that_comes_back_in_time_keeps_its_streams(self, start_gateway, redis,
                                                               start_sandbox):
        client, sandbox = start_gateway(gone_grace="1500ms").client(), start_sandbox()
        route = redis.route(sandbox)
        request, exchange = open_stream(client, sandbox, route.host)
        forwarded_head(client, sandbox, route.host)
        redis.delete(route)
        sandbox.connections[-1].wait_closed()
        redis.put(route.record, route.id)
        holds_for(lambda: not request.cut, "the stream lives", 2)
        assert_flows(request, exchange)

    def test_an_expired_route_loses_its_streams(self, gateway, redis, start_sandbox):
        sandbox = start_sandbox()
        route = redis.route(sandbox)
        request, _ = open_stream(gateway.client("h2c"), sandbox, route.host)
        redis.client.pexpire(route.key, 200)
        assert request.wait_cut() == "INTERNAL_ERROR"

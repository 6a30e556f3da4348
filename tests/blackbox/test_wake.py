"""Requests for a paused sandbox are held while the control plane's hook resumes it."""

import contextlib
import json
import random

import pytest

from support.access import NAVIGATION, NEW_KEY, PRIVATE, TOKEN, is_open, link, mint, start_connect
from support.exchanges import TOKEN_HEADER, accept_websocket, digest, start_websocket
from support.metrics import scrape
from support.ports import free_port
from support.sandbox import Sandbox, echo
from support.wait import holds_for, wait_for


@pytest.fixture(scope="module")
def hook_port():
    return free_port()


@pytest.fixture
def hook(hook_port):
    with contextlib.closing(Sandbox(port=hook_port)) as server:
        yield server


@pytest.fixture
def waking(shared_gateway, hook_port):
    return lambda **settings: shared_gateway(
        resume_url=f"http://127.0.0.1:{hook_port}/resume?from=gateway", resume_token="hook-token",
        link_secret=NEW_KEY, **{"workers": 3, **settings})


@pytest.fixture
def gateway(waking):
    return waking()


@pytest.fixture
def app(start_sandbox):
    return start_sandbox(handler=echo)


@pytest.fixture
def pause(redis, raw_sandbox):
    """The paused record keeps an address that must not be dialled."""
    yield lambda id=None, **fields: redis.route(raw_sandbox, id, state="paused", **fields)
    assert not raw_sandbox.wires


def waiters(gateway):
    """Held requests, and calls to the hook."""
    return scrape(gateway)["wake_waiters"]


def test_two_warm_replicas_make_one_call_each(waking, redis, hook, app, pause):
    replicas, route = [waking(), waking(workers=2)], redis.route(app, execution="1")
    clients = [replica.client(kind) for replica in replicas for kind in ["http1", "h2c"] * 5]
    assert {client.get(route.host).status for client in clients} == {200}
    pause(route.id, execution="1", owner="team", node="n1", **PRIVATE)
    for client in clients:
        wait_for(lambda: client.get(route.host).status == 403, "the pause to show")
    bodies = [random.Random(n).randbytes(1000 * n + 1) for n in range(len(clients))]
    requests = [client.send("POST", route.host, "/", {TOKEN_HEADER: TOKEN}, body)
                for client, body in zip(clients, bodies)]
    calls = [hook.accept() for _ in replicas]
    wait_for(lambda: min(map(waiters, replicas)) >= 11, "all to be held")
    for call in calls:
        assert (call.head.method, call.head.target) == ("POST", "/resume?from=gateway")
        assert call.head.headers.get("authorization") == "Bearer hook-token"
        assert json.loads(call.read_body()) == {"sandboxId": route.id, "port": 3000,
                                                "execution": "1", "owner": "team", "node": "n1"}
    redis.route(app, route.id, execution="2", **PRIVATE)
    for call in calls:
        call.respond(204)
    assert [request.reply().body for request in requests] == bodies
    assert len(hook.requests) == 2


def test_an_upload_waits_unread(client, redis, hook, start_sandbox, pause, background):
    route, sandbox = pause(), start_sandbox()
    body = random.Random(1).randbytes(1 << 20)
    request = client.start("POST", route.host)
    upload = background(lambda: (request.send(body), request.end({"x-sum": "1"})))
    hook.accept().respond()
    redis.route(sandbox, route.id)
    exchange = sandbox.accept()
    assert (exchange.read_body(), exchange.trailers.get("x-sum")) == (body, "1")
    upload.result()


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
def test_tunnels_are_held_too(client, redis, hook, start_sandbox, pause):
    route, sandbox = pause(tcp_ports=[3000]), start_sandbox()
    socket = start_websocket(client, route.host)
    tunnel = start_connect(client, route.host, early=b"GET /early HTTP/1.1\r\nHost: a\r\n\r\n")
    hook.accept().respond()
    redis.route(sandbox, route.id, tcp_ports=[3000])
    arrived = {exchange.head.target: exchange for exchange in (sandbox.accept(), sandbox.accept())}
    assert sorted(arrived) == ["/early", "/socket"]
    accept_websocket(arrived["/socket"])
    assert is_open(tunnel) and socket.head.status in (101, 200)


def test_a_hook_that_answers_before_the_route_changes(gateway, redis, hook, app, pause):
    route = pause()
    first = gateway.client().send("GET", route.host)
    hook.accept().respond(202)
    second = gateway.client().send("GET", route.host)
    holds_for(lambda: len(hook.requests) == 1 and not first.received_head, "one call", 0.4)
    redis.route(app, route.id)
    assert (first.reply().status, second.reply().status, len(hook.requests)) == (200, 200, 1)


def test_a_second_pause_soon_after(gateway, redis, hook, app, pause):
    route, client = pause(), gateway.client()
    for run in range(3):
        pause(route.id, **PRIVATE)
        wait_for(lambda: client.get(route.host).status == 403, "the pause to show")
        request = client.send("GET", route.host, "/", {TOKEN_HEADER: TOKEN})
        hook.accept().respond()
        redis.route(app, route.id)
        assert (request.reply().status, len(hook.requests)) == (200, run + 1)


class TestFailures:
    @pytest.mark.parametrize("status, error", [
        (404, (502, "sandbox_not_found")), (410, (502, "sandbox_not_found")),
        (403, (403, "resume_refused")), (409, (403, "resume_refused")),
        (429, (429, "resume_limited")), (500, (503, "resume_failed")),
        (401, (503, "resume_failed")), (302, (503, "resume_failed")),
        (None, (503, "resume_failed"))])
    def test_each_reaches_every_waiter(self, gateway, hook, pause, status, error):
        def fail(call):
            call.read_body()
            call.respond(status, body=b"for the operator") if status else call.reset()

        route, hook.handler = pause(), fail
        requests = [gateway.client().send("GET", route.host) for _ in range(4)]
        replies = [request.reply() for request in requests]
        assert {reply.error for reply in replies} == {error}
        assert b"operator" not in replies[0].body and "hook-token" not in gateway.log

    def test_a_hook_that_is_down(self, gateway, pause):
        reply = gateway.client().get(pause().host)
        assert (reply.error, reply.headers.get("retry-after")) == ((503, "resume_failed"), "1")

    def test_a_failing_hook_is_not_called_for_each_request(self, gateway, redis, hook, app, pause):
        route, client = pause(), gateway.client()
        hook.handler = lambda call: call.respond(500)
        answers = []
        wait_for(lambda: answers.append(client.get(route.host).status) or len(hook.requests) > 1,
                 "a second call")
        assert len(answers) > 2
        hook.handler = lambda call: (redis.route(app, route.id), call.respond())
        wait_for(lambda: client.get(route.host).status == 200, "a call that succeeds")

    def test_the_route_is_deleted_meanwhile(self, gateway, redis, hook, pause):
        route = pause()
        request = gateway.client().send("GET", route.host)
        hook.accept()
        redis.delete(route)
        assert request.reply().error == (502, "sandbox_not_found")


class TestAccess:
    def test_a_refused_request_wakes_nothing(self, gateway, hook, pause):
        route, client = pause(**PRIVATE), gateway.client("h2c")
        token = {TOKEN_HEADER: TOKEN}
        preflight = {"Origin": "https://other.test", "Access-Control-Request-Method": "PUT"}
        assert [client.get(route.host).status,
                client.get(route.host, "/", {TOKEN_HEADER: "wrong"}).status,
                client.get(route.host, link(mint(route.id, seconds=-1))).status,
                client.get(route.host_at(49983), "/init", token).status,
                start_connect(client, route.host, token).head.status,
                client.request("OPTIONS", route.host, "/", preflight).status,
                client.get(route.host, link(mint(route.id)), NAVIGATION).status,
                ] == [403, 403, 403, 404, 403, 204, 303]
        holds_for(lambda: not hook.connections, "no call", 0.1)

    def test_a_held_request_is_authorised_again(self, gateway, redis, hook, app, pause):
        route = pause(**PRIVATE)
        requests = [gateway.client().send("GET", route.host, "/", {TOKEN_HEADER: TOKEN}),
                    gateway.client().send("GET", route.host, link(mint(route.id)))]
        hook.accept().respond()
        redis.route(app, route.id, token_sha256=digest("next"))
        assert [request.reply().error for request in requests] == [
            (403, "token_invalid"), (403, "link_invalid")]
        assert not app.connections


class TestBounds:
    def test_waiting_time(self, waking, hook, pause):
        client = waking(wake_timeout="200ms").client()
        request = client.send("GET", pause().host)
        hook.accept()
        assert request.reply().error in [(503, "sandbox_paused"), (503, "resume_failed")]
        hook.handler = lambda call: call.respond()
        reply = client.get(pause().host)
        assert (reply.error, reply.headers.get("retry-after")) == ((503, "sandbox_paused"), "1")

    def test_waiters_for_one_sandbox_and_for_all(self, waking, redis, hook, app, pause):
        gateway = waking(max_wake_waiters=12)
        client, routes, held = gateway.client("h2c"), [pause() for _ in range(4)], []
        for route in routes:
            held.append(client.send("GET", route.host))
            hook.accept()  # which takes the second of the sandbox's three places
            held.append(client.send("GET", route.host))
            assert client.get(route.host).error == (503, "overloaded")
        assert client.get(pause().host).error == (503, "overloaded")
        assert (waiters(gateway), len(hook.requests)) == (12, 4)

        held.pop().cancel()
        wait_for(lambda: waiters(gateway) == 11, "the place to be free")
        for route, call in zip(routes, hook.requests):
            redis.route(app, route.id)
            call.respond()
        assert {request.reply().status for request in held} == {200}
        wait_for(lambda: waiters(gateway) == 0, "all places to be free")

    def test_stopping_while_a_call_is_under_way(self, start_gateway, hook, pause):
        gateway = start_gateway(resume_url=f"http://127.0.0.1:{hook.port}/")
        gateway.client().send("GET", pause().host)
        call = hook.accept()
        gateway.stop()
        call.connection.wait_closed()

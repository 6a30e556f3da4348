"""Route records: their three kinds, their addresses, and the addresses that are out of reach."""

import contextlib
import json

import pytest

from support.admin import Admin
from support.dns import DnsServer
from support.exchanges import TOKEN_HEADER, digest, forwarded_head, start_websocket
from support.ports import free_port
from support.redis_server import Route, new_id
from support.sandbox import answer
from support.wait import wait_for


@pytest.fixture(scope="module")
def dns():
    with contextlib.closing(DnsServer()) as server:
        yield server


@pytest.fixture
def resolving(shared_gateway, dns):
    return shared_gateway(dns_server=dns.address)


def test_an_address_alone_is_dialled_at_the_requested_port(start_gateway, start_sandbox):
    """Only `dev` dials any loopback port, and it takes routes from its admin API."""
    gateway, route = start_gateway(command="dev", redis=None), Route(new_id(), {})
    assert Admin(gateway).put(route.id, address="127.0.0.2").status < 300
    for body in b"one", b"two":
        sandbox = start_sandbox(handler=answer(body), address="127.0.0.2")
        assert gateway.client().get(route.host_at(sandbox.port)).body == body


def test_only_mapped_ports_are_open(gateway, redis, start_sandbox):
    web, envd = start_sandbox(handler=answer(b"web")), start_sandbox(handler=answer(b"envd"))
    route = redis.route(web, ports={"3000": web.port, "49983": envd.port})
    client = gateway.client()
    assert [client.get(route.host_at(port)).body for port in (3000, 49983)] == [b"web", b"envd"]
    reply = client.get(route.host_at(web.port))
    assert (reply.error, reply.json()["port"]) == ((502, "port_not_open"), web.port)


def test_a_node_takes_every_port(gateway, redis, sandbox):
    route = redis.node_route(sandbox)
    for host in map(route.host_at, (1, 3000, 49983)):
        assert forwarded_head(gateway.client(), sandbox, host).host == host


def test_unknown_fields_are_ignored(gateway, redis, start_sandbox):
    route = redis.route(start_sandbox(handler=answer(b"ok")), v=1, future={"a": [1, None]})
    assert gateway.client().get(route.host).body == b"ok"


@pytest.mark.parametrize("change", [
    {"v": 2}, {"address": None}, {"address": 7}, {"address": "a b"}, {"protocol": "h3"},
    {"node_port": 70000}, {"ports": {"3000": "x"}}, {"ports": [3000]}, {"token_sha256": "abc"},
    {"host_mask": "a\r\nb: c"}, {"padding": "x" * 66000},
], ids=lambda change: json.dumps(change)[:30])
def test_an_invalid_record_is_a_503(gateway, redis, raw_sandbox, change):
    route = redis.route(raw_sandbox, **change)
    assert gateway.client().get(route.host).error == (503, "record_unreadable")


def test_a_key_that_holds_no_record_is_a_503(gateway, redis):
    for write in (lambda key: redis.client.set(key, "{not json"),
                  lambda key: redis.client.set(key, ""),
                  lambda key: redis.client.hset(key, "address", "127.0.0.1")):
        route = Route(new_id(), {})
        write(route.key)
        assert gateway.client().get(route.host).error == (503, "record_unreadable")


def test_a_paused_sandbox_is_not_dialled(gateway, redis, raw_sandbox):
    route = redis.route(raw_sandbox, state="paused")
    assert gateway.client().get(route.host).error == (503, "sandbox_paused")
    assert not raw_sandbox.wires


def test_ipv6_on_both_sides(start_gateway, redis, start_sandbox, upstream_kind):
    port = free_port()
    gateway = start_gateway(listen=f"[::1]:{port}")
    gateway.port = port
    sandbox = start_sandbox(upstream_kind, address="::1")
    head = forwarded_head(gateway.client(address="::1"), sandbox, redis.route(sandbox).host)
    assert head.headers.get("x-forwarded-for") == "::1"


class TestNames:
    @pytest.mark.parametrize("bound, listed", [
        ("127.0.0.1", ["127.0.0.1"]), ("::1", ["::1"]),
        ("127.0.0.1", ["::1", "127.0.0.1"]), ("::1", ["::1", "127.0.0.1"])])
    def test_each_address_of_a_name_is_tried(self, resolving, dns, redis, start_sandbox, bound,
                                             listed):
        name = f"{new_id()}.nodes.test"
        dns.names[name] = listed
        sandbox = start_sandbox(handler=answer(b"named"), address=bound, port=free_port())
        assert resolving.client().get(redis.route(sandbox, address=name).host).body == b"named"

    @pytest.mark.parametrize("bound", ["127.0.0.1", "::1"])
    def test_localhost_is_either_loopback_address(self, resolving, redis, start_sandbox, bound):
        sandbox = start_sandbox(address=bound, port=free_port())
        host = redis.route(sandbox, address="localhost").host
        forwarded_head(resolving.client(), sandbox, host)
        start_websocket(resolving.client(), host)
        assert sandbox.accept().head.headers.get("upgrade") == "websocket"

    def test_a_node_whose_name_is_unknown(self, resolving, redis, raw_sandbox):
        route = redis.node_route(raw_sandbox, address="unknown.nodes.test")
        assert resolving.client().get(route.host).error == (503, "node_unreachable")

    def test_a_slow_name_holds_up_no_one_else(self, start_gateway, dns, redis, start_sandbox):
        client = start_gateway(dns_server=dns.address, connect_timeout="3s").client("h2c")
        sandbox = start_sandbox(handler=answer(b"ok"))
        name = f"{new_id()}.nodes.test"
        dns.silent.add(name)
        slow = client.send("GET", redis.node_route(sandbox, address=name).host)
        wait_for(lambda: name in dns.asked, "the query")
        assert client.get(redis.route(sandbox).host).body == b"ok"
        assert slow.received_head is None
        assert slow.reply().error == (503, "node_unreachable")


class TestDialGuard:
    @pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1", "localhost"])
    def test_loopback_needs_a_named_port(self, resolving, redis, raw_sandbox, address):
        host = redis.put({"address": address}).host_at(raw_sandbox.port)
        assert resolving.client().get(host).error == (403, "address_forbidden")
        assert not raw_sandbox.wires

    @pytest.mark.parametrize("address", ["0.0.0.0", "::", "::ffff:0.0.0.0"])
    def test_the_unspecified_address(self, gateway, redis, raw_sandbox, address):
        route = redis.route(raw_sandbox, address=address)
        assert gateway.client().get(route.host).error == (403, "address_forbidden")
        assert not raw_sandbox.wires

    @pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1", "own.nodes.test"])
    def test_our_own_listeners_and_our_redis(self, resolving, dns, redis, address):
        dns.names["own.nodes.test"] = ["127.0.0.1"]
        for port in resolving.port, resolving.tls_port, resolving.admin_port, redis.port:
            for where in {"ports": {"3000": port}}, {"node_port": port}:
                route = redis.put({"address": address, **where})
                assert resolving.client().get(route.host, "/healthz").error == (
                    403, "address_forbidden")


class TestTrafficToken:
    def test_it_is_required_and_never_forwarded(self, client, redis, sandbox):
        route = redis.route(sandbox, token_sha256=digest("sesame"))
        for headers in {}, {TOKEN_HEADER: "wrong"}, {TOKEN_HEADER: digest("sesame")}:
            assert client.get(route.host, "/", headers).status == 403
        assert not sandbox.connections
        head = forwarded_head(client, sandbox, route.host, "/", {
            TOKEN_HEADER: "sesame", "X-Access-Token": "for-envd", "Cookie": "own=1"})
        assert [head.headers.get(name) for name in (TOKEN_HEADER, "x-access-token", "cookie")] == [
            None, "for-envd", "own=1"]
        assert client.get(route.host).status == 403

    def test_an_upgrade_without_it_is_refused(self, client, redis, raw_sandbox):
        route = redis.route(raw_sandbox, token_sha256=digest("sesame"))
        assert start_websocket(client, route.host).reply().status == 403

    def test_a_public_port_needs_none(self, gateway, redis, start_sandbox):
        sandbox = start_sandbox(handler=answer(b"ok"))
        route = redis.route(sandbox, token_sha256=digest("sesame"), public_ports=[8080],
                            ports={"3000": sandbox.port, "8080": sandbox.port})
        client = gateway.client()
        assert [client.get(route.host_at(port)).status for port in (8080, 3000)] == [200, 403]

    def test_one_that_we_did_not_check_is_left_for_the_node(self, gateway, redis, sandbox):
        head = forwarded_head(gateway.client(), sandbox, redis.node_route(sandbox).host, "/",
                              {TOKEN_HEADER: "for-the-node"})
        assert head.headers.get(TOKEN_HEADER) == "for-the-node"

    def test_no_secret_reaches_the_log(self, start_gateway, redis, start_sandbox):
        gateway, sandbox = start_gateway(), start_sandbox(handler=lambda stream: stream.reset())
        route = redis.route(sandbox, token_sha256=digest("secret-token"))
        for token, status in ("secret-token", 502), ("secret-guess", 403):
            reply = gateway.client().get(route.host, "/?q=secret-query", {TOKEN_HEADER: token})
            assert reply.status == status
        gateway.stop()
        assert "secret-" not in gateway.log

"""Which sandbox and port a request names: by host, by routing headers, or by path."""

import pytest

from support.exchanges import forwarded_head, naming
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer

SHARED_HOSTS = ["127.0.0.1:8080", "[::1]:8080", "localhost", f"sandbox.{DOMAIN}",
                f"Sandbox.{DOMAIN}.:443"]


@pytest.fixture(params=["http1", "h2c"])
def client_kind(request):
    return request.param


@pytest.fixture
def a(redis, start_sandbox):
    return redis.route(start_sandbox(handler=answer(b"A")))


@pytest.fixture
def b(redis, start_sandbox):
    return redis.route(start_sandbox(handler=answer(b"B")))


def test_spellings_of_a_host(client, a):
    for host in a.host, a.host.upper(), f"{a.host}:8443", f"{a.host}.", f"{a.host}.:1":
        assert client.get(host).body == b"A", host


def test_an_id_runs_to_the_first_dot(client, redis, start_sandbox, a):
    longer = redis.route(start_sandbox(handler=answer(b"longer")), f"{a.id}-with-hyphens")
    assert client.get(longer.host).body == b"longer"


def test_the_lowest_and_highest_ports(client, redis, start_sandbox):
    low, high = start_sandbox(handler=answer(b"low")), start_sandbox(handler=answer(b"high"))
    route = redis.route(low, ports={"1": low.port, "65535": high.port})
    assert [client.get(route.host_at(port)).body for port in (1, 65535)] == [b"low", b"high"]


@pytest.mark.parametrize("label, reasons", [
    ("www", "bad_host"), ("0-abc", "bad_port"), ("65536-abc", "bad_port"),
    ("4294970296-abc", "bad_port"), ("http-abc", "bad_port bad_host"),
    ("-abc", "bad_port bad_host"), ("3000-", "bad_sandbox_id"), ("3000-a_b", "bad_sandbox_id"),
    ("3000-a*", "bad_sandbox_id"), ("3000-" + "a" * 200, "bad_sandbox_id bad_host"),
], ids=lambda value: value[:20])
def test_a_host_that_names_no_target(client, label, reasons):
    status, reason = client.get(f"{label}.{DOMAIN}").error
    assert status == 400 and reason in reasons.split()


def test_a_host_outside_our_domains_is_misdirected(client, a):
    for domain in "elsewhere.test", f"not{DOMAIN}", f"{DOMAIN}.elsewhere.test":
        assert client.get(f"3000-{a.id}.{domain}").error == (421, "wrong_domain"), domain
    assert client.get("sandbox.elsewhere.test", "/", naming(a.id)).status in (400, 421)


def test_a_host_that_could_be_read_in_two_ways(client, a, b):
    for host in (f"{a.host}:80@{b.host}", f"{a.host}@{b.host}", f"{a.host}:{b.host}",
                 f"{a.host},{b.host}"):
        assert client.get(host).status in (400, 421), host


def test_each_configured_domain_is_served(shared_gateway, a):
    client = shared_gateway(domain=["one.test", "Two.Example.Test"]).client()
    assert client.get(f"3000-{a.id}.one.test").body == b"A"
    assert client.get(f"3000-{a.id}.two.example.test").body == b"A"
    assert client.get(a.host).error == (421, "wrong_domain")


def test_without_a_domain_any_will_do(shared_gateway, a):
    client = shared_gateway(domain=None).client()
    assert client.get(f"3000-{a.id}.anything.example").body == b"A"
    assert client.get("sandbox.anything.example", "/", naming(a.id)).body == b"A"


@pytest.mark.parametrize("host", SHARED_HOSTS)
def test_routing_headers_count_on_a_shared_host(client, redis, start_sandbox, host):
    sandbox = start_sandbox()
    assert forwarded_head(client, sandbox, host, "/", naming(redis.route(sandbox).id)).host == host


def test_a_sandbox_host_outranks_routing_headers(client, a, b):
    assert client.get(a.host, "/", naming(b.id)).body == b"A"
    assert client.get(f"www.{DOMAIN}", "/", naming(b.id)).error == (400, "bad_host")


@pytest.mark.parametrize("headers, reason", [
    ({"E2b-Sandbox-Id": "abc"}, "missing_routing_header"),
    ({"E2b-Sandbox-Port": "3000"}, "missing_routing_header"),
    (naming("abc", "http"), "bad_port"), (naming("abc", 70000), "bad_port"),
    (naming("a b"), "bad_sandbox_id"), (naming("a.b"), "bad_sandbox_id"),
])
def test_bad_routing_headers(client, headers, reason):
    assert client.get("localhost", "/", headers).error == (400, reason)


def test_two_different_ids_are_refused(client, a, b):
    headers = [*naming(a.id).items(), ("E2b-Sandbox-Id", b.id)]
    assert client.get("localhost", "/", headers).status == 400


def test_a_shared_host_without_headers_says_what_is_missing(client):
    reply = client.get(f"sandbox.{DOMAIN}", "/files?signature=secret")
    assert reply.status == 400
    assert "e2b-sandbox-id" in reply.json()["message"].lower()


def test_each_request_on_a_connection_is_routed_by_itself(client, a, b):
    assert [client.get(route.host).body for route in (a, b, a, b)] == [b"A", b"B", b"A", b"B"]
    assert len(client.connections) == 1


def test_path_routing_is_off_by_default(client, a):
    assert client.get("localhost", f"/sandbox/{a.id}/3000/").status == 400


class TestPathRouting:
    @pytest.fixture
    def gateway(self, shared_gateway):
        return shared_gateway(path_routing=True)

    @pytest.mark.parametrize("rest, target", [("/a/%2f?b=c", "/a/%2f?b=c"), ("/", "/")])
    def test_the_prefix_is_removed(self, client, sandbox, route, rest, target):
        for host in SHARED_HOSTS:
            path = f"/sandbox/{route.id}/3000{rest}"
            assert forwarded_head(client, sandbox, host, path).target == target

    def test_it_does_not_count_on_a_sandbox_host(self, client, sandbox, route, b):
        path = f"/sandbox/{b.id}/3000/"
        assert forwarded_head(client, sandbox, route.host, path).target == path

    def test_a_node_is_told_the_target(self, client, redis, start_sandbox):
        node = start_sandbox()
        route = redis.node_route(node)
        head = forwarded_head(client, node, f"sandbox.{DOMAIN}", f"/sandbox/{route.id}/3000/x")
        assert (head.host, head.target) == (route.host, "/x")

    def test_bad_paths(self, client):
        assert client.get("localhost", "/sandbox/abc/0/").error == (400, "bad_port")
        assert client.get("localhost", "/sandbox/a%2fb/80/").error == (400, "bad_sandbox_id")
        assert client.get("localhost", f"/sandbox/{new_id()}/80/").error == (
            502, "sandbox_not_found")

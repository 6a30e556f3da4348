"""The e2b profile: targets, the catalogue, headers and errors."""

import pytest

from support.e2b import catalog, catalog_key, unlisted
from support.exchanges import (CONNECT, GRPC, TOKEN_HEADER, assert_flows, forwarded_head, naming,
                               open_stream, open_tunnel)
from support.ports import free_port
from support.redis_server import DOMAIN
from support.wait import wait_for

NODE_PORT = free_port()
BROWSER = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)"}


@pytest.fixture
def node(start_sandbox):
    return start_sandbox(port=NODE_PORT)


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(profile="e2b", node_port=NODE_PORT, domain=None,
                          upstream_idle_timeout="1ms")


@pytest.fixture
def client(gateway):
    return gateway.client("h2c")


def assert_plain(reply, status, text, reason):
    assert (reply.status, reply.body) == (status, f"{text}\n".encode())
    assert reply.headers.get("content-type") == "text/plain; charset=utf-8"
    assert reply.headers.get("x-content-type-options") == "nosniff"
    assert f'details="{reason}"' in reply.headers.get("proxy-status")


# Targets

@pytest.mark.parametrize("form", ["3000-{}.e2b.app", "3000-{}-6532622b.e2b.app:443",
                                  "03000-{}.any.domain.at.all"])
def test_a_host_that_names_the_sandbox_is_kept(gateway, client_kind, redis, node, form):
    host = form.format(catalog(redis).id)
    assert forwarded_head(gateway.client(client_kind), node, host).host == host


@pytest.mark.parametrize("host, domain", [("sandbox.e2b.app", "e2b.app"),
                                          ("sandbox.e2b.app:443", "e2b.app"),
                                          ("localhost:3002", "localhost"),
                                          ("10.0.0.1", "localhost"), ("[::1]:3002", "localhost")])
def test_a_shared_host_is_rewritten_from_the_headers(client, redis, node, host, domain):
    id = catalog(redis).id
    head = forwarded_head(client, node, host, "/", naming(id, 49983))
    assert head.host == f"49983-{id}.{domain}"
    assert [head.headers.get(name) for name in (
        "x-forwarded-host", "e2b-sandbox-id", "e2b-sandbox-port")] == [host, id, "49983"]


def test_routing_headers_count_on_no_other_host(client, redis, node):
    route = catalog(redis)
    head = forwarded_head(client, node, route.host, "/", naming(unlisted().id, 1))
    assert (head.host, head.headers.get("e2b-sandbox-id")) == (route.host, route.id)


def test_capitals_are_folded_for_the_node(client, redis, node):
    route = catalog(redis)
    head = forwarded_head(client, node, f"3000-{route.id.upper()}.{DOMAIN}")
    assert head.host == route.host


@pytest.mark.parametrize("host, headers, text, reason", [
    ("3000-iabc", {}, "Invalid host", "bad_host"),
    ("iabc.e2b.app", {}, "Invalid host", "bad_host"),
    ("sandbox.e2b.app", {}, "Invalid host", "bad_host"),
    ("3000-.e2b.app", {}, "Invalid sandbox ID", "bad_sandbox_id"),
    ("3000-i_abc.e2b.app", {}, "Invalid sandbox ID", "bad_sandbox_id"),
    (f"3000-{'i' * 129}.e2b.app", {}, "Invalid sandbox ID", "bad_sandbox_id"),
    ("localhost", naming("iabc-x"), "Invalid sandbox ID", "bad_sandbox_id"),
    ("localhost", {"E2b-Sandbox-Id": "iabc"}, "missing header", "missing_routing_header"),
    ("localhost", {"E2b-Sandbox-Port": "80"}, "missing header", "missing_routing_header"),
    ("http-iabc.e2b.app", {}, "Invalid sandbox port", "bad_port"),
    ("0-iabc.e2b.app", {}, "Invalid sandbox port", "bad_port"),
    ("localhost", naming("iabc", 70000), "Invalid sandbox port", "bad_port"),
])
def test_bad_targets_get_plain_text(client, host, headers, text, reason):
    for extra in {}, BROWSER:
        assert_plain(client.get(host, "/", headers | extra), 400, text, reason)


def test_paths_name_nothing(client, redis):
    assert_plain(client.get("localhost", f"/sandbox/{catalog(redis).id}/3000/"), 400,
                 "Invalid host", "bad_host")


# The catalogue

def test_space_around_the_address_is_ignored(client, redis, node):
    route = catalog(redis, " 127.0.0.1\n")
    assert forwarded_head(client, node, route.host).host == route.host


def test_records_that_lead_nowhere(client, redis, node):
    assert client.get(redis.node_route(node).host).error == (502, "sandbox_not_found")
    assert client.get(catalog(redis, "").host).error == (502, "sandbox_not_found")
    for record in "garbage", "[]", '{"orchestrator_ip": 1}':
        redis.client.set(catalog_key(route := unlisted()), record)
        assert client.get(route.host).error == (503, "record_unreadable")


def test_an_entry_counts_from_its_write_to_its_deletion(client, redis, node):
    route = unlisted()
    assert client.get(route.host).status == 502
    catalog(redis, id=route.id)
    forwarded_head(client, node, route.host)
    node.handler = lambda request: request.respond()
    redis.client.delete(catalog_key(route))
    wait_for(lambda: client.get(route.host).status == 502, "the deletion to count")


def test_a_redis_outage_is_no_death(start_gateway, start_redis, node):
    redis = start_redis()
    client = start_gateway(profile="e2b", node_port=NODE_PORT, redis=redis.url,
                           lookup_timeout="300ms").client()
    route = catalog(redis)
    wait_for(lambda: client.get(unlisted().host).status == 502, "a lookup in time")
    forwarded_head(client, node, route.host)
    redis.stop()
    assert client.get(unlisted().host).error == (503, "store_unavailable")
    forwarded_head(client, node, route.host)


# Forwarding

CLAIMS = {"Forwarded": "for=192.0.2.1", "X-Forwarded-For": "192.0.2.1",
          "X-Forwarded-Host": "other.test", "X-Forwarded-Proto": "https"}


def test_tokens_pass_and_forwarding_headers_do_not(client, redis, node):
    kept = {TOKEN_HEADER: "for-the-node", "x-access-token": "for-envd", "authorization": "Basic eA"}
    head = forwarded_head(client, node, catalog(redis).host, "/", CLAIMS | kept)
    assert dict(head.headers.lowered()) == {**kept, "host": head.host, "cdn-loop": "sandgate"}
    assert node.requests[0].version != "h2"


def test_a_trusted_proxy_is_still_believed(start_gateway, redis, node):
    gateway = start_gateway(profile="e2b", node_port=NODE_PORT, trusted_proxy="127.0.0.1")
    head = forwarded_head(gateway.client(), node, catalog(redis).host, "/", CLAIMS)
    assert {name: head.headers.get(name) for name in CLAIMS} == CLAIMS


def test_streams_and_websockets(gateway, client_kind, redis, node):
    client, host = gateway.client(client_kind), catalog(redis).host
    assert_flows(*open_stream(client, node, host))
    assert_flows(*open_tunnel(client, node, host))


def test_node_protocol(start_gateway, redis, node):
    gateway = start_gateway(profile="e2b", node_port=NODE_PORT, node_protocol="h2c")
    forwarded_head(gateway.client(), node, catalog(redis).host)
    assert node.requests[0].version == "h2"


def test_the_nodes_own_errors_pass(client, redis, node):
    body = b'{"message":"The sandbox is running but port is not open","port":3000,"code":502}'
    request = client.send("GET", catalog(redis).host)
    node.accept().respond(502, {"Content-Type": "application/json"}, body)
    reply = request.reply()
    assert (reply.status, reply.body, reply.headers.get("proxy-status")) == (502, body, None)


# Errors

def test_not_found(client):
    route = unlisted()
    reply = client.get(route.host)
    assert (reply.status, reply.headers.get("content-type")) == (
        502, "application/json; charset=utf-8")
    assert reply.body.decode().startswith(
        f'{{"sandboxId":"{route.id}","message":"The sandbox was not found","code":502,')
    assert reply.body.endswith(b"}")


def test_a_node_that_breaks_off(client, redis, node):
    request = client.send("POST", catalog(redis).host)
    node.accept().connection.close()
    assert_plain(request.reply(), 502, "Failed to route request to sandbox", "upstream_broke")


def test_a_node_that_is_down_is_our_trouble(client, redis):
    assert client.get(catalog(redis).host).error == (503, "node_unreachable")


def test_envds_control_paths(client):
    reply = client.request("POST", unlisted().host_at(49983), '//init?"secret"')
    assert (reply.status, list(reply.json().items())[:3]) == (404, [
        ("message", "This endpoint is reserved for the E2B control plane and is not reachable "
                    "through the sandbox URL"), ("path", "//init"), ("code", 404)])


@pytest.mark.parametrize("headers, is_page", [
    ({}, False),
    ({"Accept": "text/html"}, False),
    ({"User-Agent": "curl/8", "Sec-Fetch-Mode": "navigate"}, False),
    *(({"User-Agent": f"A {name}/1"}, True)
      for name in ("MOZILLA", "Chrome", "Safari", "Firefox", "Edge", "Opera", "MSIE")),
    (BROWSER | {"Accept": "Application/JSON"}, False),
    (BROWSER | {"Accept": "application/json, TEXT/html"}, True),
    *((BROWSER | {"Sec-Fetch-Mode": mode}, False)
      for mode in ("CORS", "no-cors", "same-origin", "websocket")),
    (BROWSER | {"X-Requested-With": "XMLHttpRequest"}, False),
    (BROWSER | {"X-Requested-With": "an.app", "Sec-Fetch-Mode": "Navigate"}, True),
], ids=str)
def test_page_or_json(client, headers, is_page):
    reply = client.get(unlisted().host, "/", headers)
    kind = "text/html" if is_page else "application/json"
    assert (reply.status, reply.headers.get("content-type")) == (502, f"{kind}; charset=utf-8")
    assert b"was not found" in reply.body


def test_rpcs_keep_their_own_forms(client):
    assert client.get(unlisted().host, "/", CONNECT).error == (502, "sandbox_not_found")
    reply = client.request("POST", "nohyphen.e2b.app", "/", GRPC)
    assert (reply.headers.get("grpc-status"), reply.headers.get("grpc-message")) == (
        "3", "Invalid host")

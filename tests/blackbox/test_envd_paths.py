"""envd's control paths are for the control plane alone."""

import pytest

from support.access import start_connect
from support.exchanges import naming
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer

ENVD = 49983
RESERVED = ["/init", "/freeze", "/unfreeze", "/fsfreeze", "/fsthaw", "/collapse", "/upgrade",
            "/init/", "//init", "/init?x=/../y", "/./init", "/../init", "/files/../init",
            "/init/x/..", "/init/.", "/%69nit", "/%69%6E%69%74", "/INIT", "/%2finit", "/init%2F",
            "/files/%2e%2E/init", "/files%2f..%2finit", "/a%2fb/../init",
            "/a-name-of-more-than-twelve-letters/../init"]
ORDINARY = ["/", "/files", "/files?path=/init", "/init/x", "/x/init", "/initial", "/init/..",
            "/%2569nit", "/ini%7", "/process.Process/Start"]


@pytest.fixture(params=["http1", "h2c"])
def client_kind(request):
    return request.param


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(path_routing=True)


@pytest.mark.parametrize("profile", ["native", "e2b"])
@pytest.mark.parametrize("form", ["host", "headers", "path"])
def test_they_are_refused_before_the_lookup(shared_gateway, client_kind, profile, form):
    client = shared_gateway(path_routing=True, profile=profile).client(client_kind)
    id = new_id()
    host = f"{ENVD}-{id}.{DOMAIN}" if form == "host" else "localhost"
    prefix = f"/sandbox/{id}/{ENVD}" if form == "path" else ""
    headers = naming(id, ENVD) if form == "headers" else {}
    assert {path: client.request("POST", host, prefix + path, headers).error
            for path in RESERVED + ORDINARY} == {
        **dict.fromkeys(RESERVED, (404, "reserved_path")),
        **dict.fromkeys(ORDINARY, (502, "sandbox_not_found"))}


def test_other_paths_and_other_ports_are_forwarded(client, redis, start_sandbox):
    node = start_sandbox(handler=answer(b""))
    route = redis.node_route(node)
    for port, paths in (ENVD, ORDINARY), (3000, RESERVED):
        assert {client.get(route.host_at(port), path).status for path in paths} == {200}
    assert [request.head.target for request in node.requests] == ORDINARY + RESERVED


def test_other_ways_of_asking(gateway, client, redis, raw_sandbox):
    route = redis.node_route(raw_sandbox, node_kind="sandgate", tcp_ports=[ENVD])
    host = route.host_at(ENVD)
    assert start_connect(client, host).reply().error == (403, "tcp_forbidden")
    assert client.get(f"0{host}", "/init").status in (400, 404)
    for target in f"http://{host}/init", "/init#x", "/x#/../init":
        wire = gateway.wire()
        wire.send(f"POST {target} HTTP/1.1\r\nHost: {host}\r\n\r\n")
        assert wire.read_head().status in (400, 404)
    assert not raw_sandbox.wires


def test_a_private_envd_explains_public_ports(client, redis):
    route = redis.put({"address": "127.0.0.1", "token_sha256": "0" * 64})
    assert "49983 in public_ports" in client.get(route.host_at(ENVD), "/files").json()["message"]

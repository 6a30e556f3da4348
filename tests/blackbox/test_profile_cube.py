"""The cube profile's data path: targets, records, forwarding, tokens and errors."""

import concurrent.futures
import resource
import signal

import grpc
import pytest

from support import cube
from support.admin import Admin
from support.exchanges import CONNECT, GRPC
from support.metrics import scrape
from support.ports import free_port
from support.redis_server import DOMAIN
from support.sandbox import answer
from support.wait import PATIENCE, wait_for


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(**cube.settings(domain=None, port_wait=0))


@pytest.fixture
def http(gateway):
    return gateway.client()


@pytest.fixture
def sandbox(start_sandbox):
    return start_sandbox(handler=answer(b"hello"))


@pytest.fixture
def record(redis, sandbox):
    return cube.put(redis, sandbox)


def last_head(sandbox):
    return sandbox.requests[-1].head


# Targets

@pytest.mark.parametrize("host", [
    "3000-{id}.cube.app", "3000-{id}.cube.app:8443", "3000-{id}.any.other.example", "3000-{id}",
    "3000-{id}:9090", "3000-{ID}.CUBE.APP", "03000-{id}.cube.app"])
def test_the_host_names_the_sandbox_whatever_address_was_dialled(client, sandbox, record, host):
    host = host.format(id=record.id, ID=record.id.upper())
    assert client.get(host, "/a?b=%2F").body == b"hello"
    assert (last_head(sandbox).host, last_head(sandbox).target) == (host, "/a?b=%2F")


def test_hyphens_belong_to_the_id(http, redis, sandbox, record):
    assert http.get(f"3000-{record.id}-client.cube.app").error == (502, "sandbox_not_found")
    cube.put(redis, sandbox, f"{record.id}-client")
    assert http.get(f"3000-{record.id}-client.cube.app").body == b"hello"


@pytest.mark.parametrize("host", ["10.0.0.1", "cube.app", "cube-proxy.default.svc:8081", "proxy"])
@pytest.mark.parametrize("rest, target", [("", "/"), ("/", "/"), ("?q=1", "/?q=1"),
                                          ("/a/b?q=%2F", "/a/b?q=%2F")])
def test_a_path_names_the_sandbox(http, sandbox, record, host, rest, target):
    assert http.get(host, f"/sandbox/{record.id}/3000{rest}").body == b"hello"
    head = last_head(sandbox)
    assert (head.host, head.target) == (host, target)
    assert head.headers.get("X-Forwarded-Prefix") == f"/sandbox/{record.id}/3000"


def test_a_sandboxs_own_host_keeps_its_paths_and_ignores_routing_headers(
        http, redis, sandbox, record, new):
    other = cube.put(redis, new)
    target = f"/sandbox/{other.id}/3000/"
    assert http.get(record.host, target, {"E2b-Sandbox-Id": other.id}).body == b"hello"
    assert last_head(sandbox).target == target


def test_headers_name_the_sandbox_and_the_port_defaults_to_envds(http, redis, old, new):
    record = cube.put(redis, old, **{"49983": new.port})
    assert http.get("cube.app", "/", {"E2b-Sandbox-Id": record.id}).body == b"new"
    assert http.get("cube.app", "/", {"E2b-Sandbox-Id": record.id,
                                      "E2b-Sandbox-Port": "3000"}).body == b"old"


@pytest.mark.parametrize("host, target", [
    ("cube.app", "/"), ("abc-def.cube.app", "/"), ("3000-.cube.app", "/"), ("0-a.cube.app", "/"),
    ("65536-a.cube.app", "/"), ("cube.app", "/sandbox/"), ("cube.app", "/sandbox/a"),
    ("cube.app", "/sandbox/a/http/"), ("cube.app", "/sandbox/a%2F/80/")])
def test_a_target_that_does_not_parse_is_a_bad_request(http, host, target):
    reply = http.get(host, target)
    assert (reply.status, reply.json()["error"]) == (400, "bad request")


def test_a_grpc_client_needs_no_domain(gateway, redis, cleanup, sandbox):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), handlers=[
        grpc.method_handlers_generic_handler("test.Service", {
            "Chat": grpc.stream_stream_rpc_method_handler(
                lambda requests, context: (request.upper() for request in requests))})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    cleanup.callback(lambda: server.stop(0).wait())
    record = cube.put(redis, sandbox, **{"50051": port}, **cube.private("key"))

    def chat(id, token):
        with grpc.insecure_channel(f"ipv4:127.0.0.1:{gateway.port}", [
                ("grpc.default_authority", f"50051-{id}"), ("grpc.enable_http_proxy", 0)]) as line:
            try:
                return list(line.stream_stream("/test.Service/Chat")(
                    iter([b"a", b"b"]), PATIENCE, [("cube-traffic-access-token", token)]))
            except grpc.RpcError as error:
                return error.code()
    assert chat(record.id, "key") == [b"A", b"B"]
    assert chat(record.id, "guess") == grpc.StatusCode.PERMISSION_DENIED
    assert chat("unknown", "key") == grpc.StatusCode.NOT_FOUND


# Replies to a request that came by path

def reply_to(client, sandbox, host, target, headers):
    stream = client.send("GET", host, target)
    sandbox.accept().respond(302, headers)
    return stream.reply().headers


REWRITES = [
    ("Location", "/login?next=/a", "{prefix}/login?next=/a"),
    ("location", "/", "{prefix}/"),
    ("Location", "//other.example/a", None),
    ("Location", "https://other.example/a", None),
    ("Location", "relative/a", None),
    ("Content-Location", "/a", None),
    ("Set-Cookie", "a=1; Path=/", "a=1; Path={prefix}/"),
    ("Set-Cookie", "a=/;path = /app; HttpOnly", "a=/;path = {prefix}/app; HttpOnly"),
    ("Set-Cookie", "a=1; Path=/x; Path=/y", "a=1; Path=/x; Path={prefix}/y"),
    ("Set-Cookie", "Path=/; Secure", None),
    ("Set-Cookie", "a=1; Path=", None),
]


def test_locations_and_cookies_stay_below_the_path(client, redis, start_sandbox):
    sandbox = start_sandbox()
    record = cube.put(redis, sandbox)
    prefix, sent = f"/sandbox/{record.id}/3000", [row[:2] for row in REWRITES]
    by_path = reply_to(client, sandbox, "cube.app", f"{prefix}/", sent)
    assert by_path.lowered()[:len(sent)] == [
        (name.lower(), (new or old).format(prefix=prefix)) for name, old, new in REWRITES]
    by_host = reply_to(client, sandbox, record.host, "/", sent)
    assert by_host.lowered()[:len(sent)] == [(name.lower(), value) for name, value in sent]


# Records

def test_the_new_key_outranks_the_old_one(http, redis, old, new):
    record = cube.put(redis, old, prefix=cube.OLD_KEY)
    assert http.get(record.host).body == b"old"
    newer = cube.put(redis, new, record.id)
    wait_for(lambda: http.get(record.host).body == b"new", "the new key to count")
    redis.client.delete(newer.key)
    wait_for(lambda: http.get(record.host).body == b"old", "the old key to count again")


@pytest.mark.parametrize("prefix", [cube.KEY, cube.OLD_KEY])
def test_notices_keep_either_key_fresh(shared_gateway, redis, old, new, prefix):
    gateway = shared_gateway(**cube.settings(route_max_age="1h", route_max_age_unwatched="1h"))
    wait_for(lambda: scrape(gateway)["store_notices{mode=on}"], "notices")
    http, record = gateway.client(), cube.put(redis, old, prefix=prefix)

    def is_cached():
        reads = "store_reads_total{result=found}"
        before = scrape(gateway)[reads]
        return http.get(record.host).body == b"old" and scrape(gateway)[reads] == before
    wait_for(is_cached, "a request that costs no read")
    redis.client.hset(record.key, "3000", new.port)
    wait_for(lambda: http.get(record.host).body == b"new", "the change to be noticed")
    redis.client.delete(record.key)
    wait_for(lambda: http.get(record.host).status == 502, "the deletion to be noticed")


def test_only_mapped_ports_are_reached_on_another_node(http, redis, sandbox):
    record = cube.put(redis, sandbox, SandboxIP="127.0.0.9", Unknown="x",
                      **{"8080": "none", "03000": 1})
    assert http.get(record.host).body == b"hello"
    for port in sandbox.port, 8080:
        assert http.get(record.host_at(port)).error == (502, "port_not_open")


@pytest.mark.parametrize("host_ip, node", [(cube.THIS_NODE, cube.THIS_NODE), (None, "127.0.0.1")])
def test_a_sandbox_on_this_node_is_dialled_directly(
        shared_gateway, redis, start_sandbox, sandbox, host_ip, node):
    http = shared_gateway(**cube.settings(cube_host_ip=host_ip)).client()
    exposed, hidden = (start_sandbox(handler=answer(b"direct"), address="127.0.0.2")
                       for _ in range(2))
    record = cube.put(redis, sandbox, ports=(exposed.port,), HostIP=node, SandboxIP="127.0.0.2")
    assert http.get(record.host_at(exposed.port)).body == b"direct"
    assert http.get(record.host_at(hidden.port)).error == (502, "port_not_open")


def test_without_descriptors_another_node_is_not_taken_for_this_one(start_gateway, redis, sandbox):
    gateway = start_gateway(**cube.settings(cube_host_ip=None, cube_unexposed_ports=True))
    http = gateway.client()
    assert http.get(f"3000-unknown.{DOMAIN}").status == 502
    # No port is mapped, so that node is never dialled.
    record = cube.put(redis, sandbox, ports=(), HostIP="198.51.100.7", SandboxIP="127.0.0.2")
    usual = resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        assert http.get(record.host).error == (502, "port_not_open")
    finally:
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, usual)


def test_unexposed_ports_can_be_opened_but_not_on_loopback(shared_gateway, redis, sandbox):
    gateway = shared_gateway(**cube.settings(cube_unexposed_ports=True))
    local = cube.put(redis, sandbox, HostIP=cube.THIS_NODE, SandboxIP="127.0.0.1")
    remote = cube.put(redis, sandbox, SandboxIP="127.0.0.1")
    assert gateway.client().get(local.host_at(sandbox.port)).error == (403, "address_forbidden")
    assert gateway.client().get(remote.host_at(sandbox.port)).error == (502, "port_not_open")


@pytest.mark.parametrize("opened, status", [(True, 200), (False, 502)])
def test_an_unexposed_port_is_reached_only_once_opened(
        shared_gateway, redis, start_sandbox, opened, status):
    hidden = start_sandbox(handler=answer(b"hidden"), address=cube.interface_address())
    record = cube.put(redis, hidden, HostIP=cube.THIS_NODE, SandboxIP=hidden.address)
    http = shared_gateway(**cube.settings(cube_unexposed_ports=opened)).client()
    assert http.get(record.host_at(hidden.port)).status == status
    assert len(hidden.requests) == opened


def test_the_admin_api_reads_records_but_writes_none(start_gateway, redis, sandbox):
    admin = Admin(start_gateway(**cube.settings()))
    for prefix in cube.KEY, cube.OLD_KEY:
        record = cube.put(redis, sandbox, prefix=prefix, **cube.private("secret"))
        shown = admin.get(record.id).json
        assert shown["ports"] == {"3000": sandbox.port, "49983": sandbox.port}
        assert "secret" not in str(shown)
    assert admin.put("a", address="127.0.0.1").error == (409, "read_only")
    assert admin.delete(record.id).error == (409, "read_only")


def test_a_listing_goes_through_both_keys(start_gateway, start_redis, sandbox):
    redis = start_redis()
    admin = Admin(start_gateway(**cube.settings(redis=redis.url)))
    old = {cube.put(redis, sandbox, f"b{n}", prefix=cube.OLD_KEY).id for n in range(20)}
    assert {route["id"] for route in admin.call("GET", "/v1/routes").json["routes"]} == old
    new = {cube.put(redis, sandbox, f"a{n}").id for n in range(20)}
    assert set(admin.routes("limit=3")) == old | new
    assert set(admin.routes("prefix=b")) == old
    assert admin.call("GET", "/v1/routes?cursor=old.x").status == 400


# Forwarding

def test_the_host_mask_spares_envd(http, redis, sandbox):
    record = cube.put(redis, sandbox, MaskRequestHost="localhost:${PORT}")
    http.get(f"0{record.host}")
    assert last_head(sandbox).host == "localhost:3000"
    assert last_head(sandbox).headers.get("X-Forwarded-Host") == f"0{record.host}"
    http.get(record.host_at(49983))
    assert last_head(sandbox).host == record.host_at(49983)
    assert last_head(sandbox).headers.get("X-Forwarded-Host") is None


def test_the_sandbox_learns_the_clients_address(gateway, sandbox, record):
    gateway.client(source="127.0.0.7").get(record.host, "/", {
        "X-Real-IP": "1.1.1.1", "X-Forwarded-For": "1.1.1.1", "my_header": "kept"})
    headers = last_head(sandbox).headers
    assert (headers.get("X-Real-IP"), headers.get("X-Forwarded-For")) == ("127.0.0.7",) * 2
    assert headers.get("my_header") == "kept"


def test_behind_a_trusted_proxy_the_client_is_the_one_it_names(shared_gateway, sandbox, record):
    http = shared_gateway(**cube.settings(trusted_proxy="127.0.0.1")).client()
    http.get(record.host, "/", {"X-Forwarded-For": "1.1.1.1, 2.2.2.2"})
    assert last_head(sandbox).headers.get("X-Real-IP") == "2.2.2.2"
    http.get(record.host, "/", {"X-Real-IP": "3.3.3.3"})
    assert last_head(sandbox).headers.get("X-Real-IP") == "3.3.3.3"


def test_both_directions_stream_on_any_path(client, redis, start_sandbox):
    sandbox = start_sandbox()
    stream = client.start("POST", "cube.app", f"/sandbox/{cube.put(redis, sandbox).id}/3000/any")
    stream.send(b"up")
    request = sandbox.accept()
    assert request.read_exactly(2) == b"up"
    request.start()
    request.send(b"down")
    assert stream.read_exactly(4) == b"down"


def test_envds_control_paths_are_refused(http, record):
    assert http.request("POST", record.host_at(49983), "/init").error == (404, "reserved_path")


# Traffic tokens

E2B, CUBE = "e2b-traffic-access-token", "Cube-Traffic-Access-Token"


@pytest.mark.parametrize("port", [3000, 49983])
@pytest.mark.parametrize("headers, status", [
    ({}, 403), ({E2B: "key"}, 200), ({CUBE: "key"}, 200), ({E2B: "key", CUBE: "guess"}, 200),
    ({E2B: "guess", CUBE: "key"}, 403), ({CUBE: "ke"}, 403), ({CUBE: "KEY"}, 403)])
def test_a_private_sandbox_needs_its_token_on_every_port(
        http, redis, sandbox, port, headers, status):
    record = cube.put(redis, sandbox, **cube.private("key"))
    assert http.get(record.host_at(port), "/", {E2B: "key"}).status == 200
    assert http.get(record.host_at(port), "/", headers).status == status
    assert not any("token" in name for request in sandbox.requests
                   for name, _ in request.head.headers.lowered())


@pytest.mark.parametrize("stored", [None, ""])
def test_a_private_sandbox_without_a_token_refuses_everyone(http, redis, sandbox, stored):
    record = cube.put(redis, sandbox, **cube.private(stored))
    for headers in {}, {E2B: ""}, {CUBE: ""}, {CUBE: "None"}:
        assert http.get(record.host, "/", headers).status == 403


@pytest.mark.parametrize("allowed", [None, "true", "False", "0"])
def test_only_false_makes_a_sandbox_private(http, redis, sandbox, allowed):
    record = cube.put(redis, sandbox, AllowPublicTraffic=allowed, TrafficAccessToken="key")
    assert http.get(record.host, "/", {CUBE: "the app's own"}).status == 200
    assert last_head(sandbox).headers.get(CUBE) == "the app's own"


# Errors

@pytest.mark.parametrize("fields, port, status, error, words, grpc_status", [
    ({}, 0, 400, "bad request", "port is not valid", "3"),
    (cube.private("key"), 1, 403, "forbidden", "cube-traffic-access-token", "7"),
    (None, 3000, 502, "not found", "was not found", "5"),
    ({"HostIP": None}, 3000, 502, "not found", "was not found", "5"),
    ({}, 1, 502, "bad gateway", "port is not open", "14"),
    ({"3000": free_port}, 3000, 502, "bad gateway", "port is not open", "14"),
    ({"HostIP": "not an address"}, 3000, 503, "service unavailable", "cannot be used", "14"),
])
def test_errors_have_cubes_word_and_what_e2bs_sdks_read(
        gateway, http, redis, sandbox, fields, port, status, error, words, grpc_status):
    id = "unknown" if fields is None else cube.put(redis, sandbox, **{
        name: value() if callable(value) else value for name, value in fields.items()}).id
    reply = http.get(f"{port}-{id}.{DOMAIN}")
    assert (reply.status, reply.json()["code"], reply.json()["error"]) == (status, status, error)
    assert words in reply.json()["message"]
    assert reply.headers.get("Content-Type") == "application/json" and reply.body.endswith(b"}\n")
    reply = gateway.client("h2c").request("POST", f"{port}-{id}", "/a.B/C", GRPC)
    assert (reply.status, reply.headers.get("grpc-status"), reply.body) == (200, grpc_status, b"")


def test_a_connect_stream_is_refused_by_its_status(http, redis, sandbox):
    host = cube.put(redis, sandbox, **cube.private("key")).host_at(49983)
    assert http.request("POST", host, "/a.B/C", CONNECT).error == (403, "token_missing")


def test_an_outage_is_not_taken_for_a_missing_sandbox(start_gateway, start_redis):
    redis = start_redis()
    gateway = start_gateway(**cube.settings(redis=redis.url))
    redis.process.end(signal.SIGKILL)
    reply = gateway.client().get(f"3000-unknown.{DOMAIN}")
    assert (reply.status, reply.json()["error"]) == (503, "service unavailable")

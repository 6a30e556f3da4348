"""`sandgate explain` and its endpoint say what the proxy does."""

import hashlib
import json

import pytest

from support import cube
from support.admin import Admin
from support.http2 import Http2
from support.kruise import kube  # noqa: F401
from support.kube import host_of, outcome, sandbox_object
from support.ports import free_port
from support.redis_server import DOMAIN, new_id

PRIVATE = {"token_sha256": hashlib.sha256(b"right").hexdigest()}
STEPS = ["target", "route", "access", "destination", "forward", "upstream"]


@pytest.fixture
def admin(gateway):
    return Admin(gateway)


def details(report):
    return {step["step"]: step["detail"] for step in report["steps"]}


def test_the_upstream_gets_only_a_head_in_the_routes_protocol(admin, redis, sandbox, background):
    route = redis.route(sandbox, host_mask="localhost:${PORT}", **PRIVATE)
    report = background(admin.explain, f"https://{route.host}:8443/a?b=secret#c", method="DELETE",
                        headers={"E2b-Traffic-Access-Token": "right"})
    exchange = sandbox.accept()
    head = exchange.head
    assert (head.method, head.target, head.host) == ("HEAD", "/a?b=secret", "localhost:3000")
    assert head.headers.get("e2b-traffic-access-token") is None
    assert isinstance(sandbox.connections[0].codec, Http2) == (sandbox.protocol == "h2c")
    exchange.respond(404)
    report = report.result()
    assert report["ok"] and report["upstream_status"] == 404 and list(details(report)) == STEPS
    assert details(report)["forward"] == "Host localhost:3000, path /a"
    assert report["route"] == {"id": route.id, **route.record}


@pytest.mark.parametrize("step, record, host, headers", [
    ("target", None, f"nothing.{DOMAIN}", {}),
    ("target", None, "3000-a.elsewhere.test", {}),
    ("target", None, f"sandbox.{DOMAIN}", {"E2b-Sandbox-Id": "a"}),
    ("route", None, None, {}),
    ("route", {"address": 7}, None, {}),
    ("access", PRIVATE, None, {}),
    ("access", PRIVATE, None, {"e2b-traffic-access-token": "wrong"}),
    ("destination", {"state": "paused"}, None, {}),
    ("destination", {"ports": {"1": 1}}, None, {}),
    ("upstream", {}, None, {}),
    ("upstream", {"node_port": "closed"}, None, {}),
    ("upstream", {"node_port": "own"}, None, {}),
], ids=str)
def test_it_agrees_with_the_proxy(admin, redis, step, record, host, headers):
    id, ports = new_id(), {"closed": free_port(), "own": admin.port}
    if record is not None:
        way = ({"node_port": ports[record["node_port"]]} if "node_port" in record
               else {"ports": {"3000": ports["closed"]}, **record})
        redis.put({"address": "127.0.0.1", **way}, id)
    host = host or f"3000-{id}.{DOMAIN}"
    report = admin.explain(host, headers=headers)
    reply = admin.gateway.client().get(host, headers=list(headers.items()))
    assert (report["error"]["code"], report["error"]["reason"]) == reply.error
    assert [(each["step"], each["ok"]) for each in report["steps"]] == [
        (name, name != step) for name in STEPS[:STEPS.index(step) + 1]]


@pytest.mark.parametrize("act, words", [
    (lambda exchange: exchange.respond(502), "lacks the sandbox"),
    (lambda exchange: exchange.reset(), "did not answer")])
def test_a_node_that_fails(admin, redis, sandbox, background, act, words):
    route = redis.node_route(sandbox)
    report = background(admin.explain, "localhost:8080",
                        headers={"E2b-Sandbox-Id": route.id, "E2b-Sandbox-Port": "3000"})
    exchange = sandbox.accept()
    assert exchange.head.host == route.host
    act(exchange)
    assert not report.result()["ok"] and words in details(report.result())["upstream"]


@pytest.mark.parametrize("prefix", [cube.KEY, cube.OLD_KEY])
def test_it_names_the_key_that_holds_cubes_record(shared_gateway, redis, start_sandbox, prefix):
    admin = Admin(shared_gateway(**cube.settings()))
    record = cube.put(redis, start_sandbox(handler=lambda exchange: exchange.respond()),
                      prefix=prefix)
    assert details(admin.explain(record.host))["route"] == f"found at {record.key}"

    redis.client.set(cube.STATE_KEY + record.id, "killed")
    killed = admin.explain(record.host)
    assert killed["error"]["reason"] == "sandbox_not_found"
    assert f"the record at {record.key} " in details(killed)["route"]
    assert "killed" in details(killed)["route"]

    redis.client.delete(record.key)
    assert details(admin.explain(record.host))["route"].endswith(
        f"no route at {cube.KEY}{record.id} or {cube.OLD_KEY}{record.id}")


def test_it_says_when_a_request_would_first_try_a_resume(start_gateway):
    gateway = start_gateway(profile="e2b",
                            env={"API_INTERNAL_GRPC_ADDRESS": f"127.0.0.1:{free_port()}"})
    assert "resume" in details(Admin(gateway).explain(f"3000-iabsent.{DOMAIN}"))["route"]


def test_it_says_that_a_miss_may_be_a_paused_pod(start_gateway, kube):  # noqa: F811
    paused = sandbox_object(spec={"paused": True})
    kube.put(paused)
    gateway = start_gateway(**kube.settings(admin_token="t"))
    host = host_of(paused, 3000)
    assert outcome(gateway.client().get(host)) == (502, "sandbox_paused")
    assert "paused" in details(Admin(gateway, "t").explain(host))["route"]


def test_the_control_plane(start_gateway, start_sandbox):
    api = start_sandbox(handler=lambda exchange: exchange.respond(401))
    admin = Admin(start_gateway(api=f"http://127.0.0.1:{api.port}"))
    assert admin.explain(f"api.{DOMAIN}/sandboxes")["upstream_status"] == 401


def test_a_silent_upstream_does_not_hold_up_a_stop(start_gateway, redis, sandbox, route):
    gateway = start_gateway(admin_token="t", connect_timeout="10m")
    gateway.admin_client().send("POST", "a", "/v1/explain", [("Authorization", "Bearer t")],
                                json.dumps({"url": route.host}).encode())
    sandbox.accept()
    gateway.stop()


@pytest.mark.parametrize("question", [
    {}, {"url": 1}, {"url": ""}, {"url": "ftp://a/"}, {"url": "http://u:p@a/"}, {"url": "a/b c"},
    {"url": "a", "method": "G T"}, {"url": "a", "header": {}}, {"url": "a", "headers": []},
    {"url": "a", "headers": {"a": "b\r\nc: d"}}, {"url": "a", "headers": {"a b": "c"}}], ids=str)
def test_a_bad_question(admin, question):
    assert admin.call("POST", "/v1/explain", question).error == (400, "bad_request")


def test_the_command(admin, redis, start_sandbox):
    sandbox = start_sandbox(handler=lambda exchange: exchange.respond())
    route = redis.route(sandbox, ports={"49983": sandbox.port}, **PRIVATE)
    url = f"https://{route.host_at(49983)}/"

    done = admin.cli("explain", url)
    assert done.returncode == 1 and "would get 403 token_missing" in done.stderr
    assert done.stdout.splitlines()[-1].split()[:2] == ["access", "FAILED"]
    assert "list 49983 in public_ports" in done.stdout

    done = admin.cli("explain", url, "--token", "right", "--header", "Accept: a, b")
    assert done.returncode == 0 and sandbox.requests[0].head.headers.get("accept") == "a, b"
    assert [line.split()[:2] for line in done.stdout.splitlines()[1:]] == [[s, "ok"] for s in STEPS]
    assert json.loads(admin.cli("explain", url, "--token=right", "--json").stdout)["ok"]

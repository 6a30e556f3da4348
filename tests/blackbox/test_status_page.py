"""The status page's files, and the calls that feed it. Chromium runs it in tests/clients."""

import json
import re
import time

import pytest

from support import cube
from support.admin import Admin
from support.environment import ROOT
from support.exchanges import digest
from support.kruise import kube  # noqa: F401
from support.kube import ID_LABEL, sandbox_object
from support.ports import free_port
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer
from support.wait import wait_for

FILES = ROOT / "src" / "admin" / "page"
ROOT_TOKEN, ACME_TOKEN = "root-token-0123456789", "acme-token-0123456789"


@pytest.fixture
def start_admin(start_gateway, tmp_path):
    def start(**settings):
        tokens = tmp_path / "tokens"
        tokens.write_text(f"{ROOT_TOKEN}\n{ACME_TOKEN} owner=acme\n")
        return Admin(start_gateway(admin_token_file=tokens, port_wait="0", **settings), ROOT_TOKEN)
    return start


@pytest.fixture
def admin(start_admin):
    return start_admin()


def errors(admin, query=""):
    return admin.call("GET", f"/v1/errors{query}").json["errors"]


def status(admin, query=""):
    return admin.call("GET", f"/v1/status{query}").json


def test_the_binary_serves_each_file_as_it_is_in_the_tree(gateway):
    anyone = Admin(gateway, "")
    for file in FILES.iterdir():
        reply = anyone.call("GET", "/" if file.suffix == ".html" else f"/page/{file.name}")
        assert (reply.status, reply.json) == (200, file.read_text())
    assert anyone.call("GET", "/page/absent.js").error == (404, "not_found")
    assert anyone.call("GET", "/page/..%2Fstatus.c").error == (400, "bad_request")


def test_the_page_may_load_nothing_from_outside_and_run_nothing_inline(gateway):
    policy = Admin(gateway, "").call("GET", "/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert {word for rule in policy.split("; ") for word in rule.split()[1:]} == {
        "'none'", "'self'", "'script'"}


def test_the_probe_port_has_no_page(start_gateway):
    port = free_port()
    client = start_gateway(probes=f"127.0.0.1:{port}").wire(port)
    client.send(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
                b"GET /page/status.js HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
    assert re.findall(rb"HTTP/1.1 (\d+)", client.read_to_close()[0]) == [b"404", b"404"]


def test_samples_add_up_to_the_traffic(admin, redis, start_sandbox):
    def slowly(request):
        time.sleep(0.03)
        request.respond(404 if request.head.target == "/absent" else 200)

    route, client = redis.route(start_sandbox(handler=slowly)), admin.gateway.client()
    for target in "/", "/", "/absent":
        client.get(route.host, target)
    client.get(f"3000-{new_id()}.{DOMAIN}")
    wait_for(lambda: sum(sample["requests"] for sample in status(admin)["traffic"]) == 4, "samples")
    samples = status(admin)["traffic"]
    assert [sum(sample[name] for sample in samples)
            for name in ("client_errors", "server_errors")] == [1, 1]
    timed = [sample for sample in samples if sample["p50_us"] is not None]
    assert timed and all(25000 <= sample["p50_us"] <= sample["p99_us"] for sample in timed)
    end = samples[-1]["end_ms"]
    assert all(sample["end_ms"] > end for sample in status(admin, f"?after={end}")["traffic"])
    assert admin.call("GET", "/v1/status?after=soon").error == (400, "bad_request")


def test_it_tells_of_an_outage_without_the_password(start_admin, start_redis):
    server = start_redis(password="open-sesame")
    admin = start_admin(redis=f"redis://:open-sesame@127.0.0.1:{server.port}")
    wait_for(lambda: status(admin)["store"].items() >= {
        "kind": "redis", "reachable": True, "notices": "on"}.items(), "notices")
    server.stop()
    wait_for(lambda: not status(admin)["store"]["reachable"], "the outage")
    assert status(admin)["store"]["trouble"]
    assert "open-sesame" not in json.dumps(status(admin))


def test_a_limited_token_learns_nothing_of_the_site(admin):
    seen = status(Admin(admin.gateway, ACME_TOKEN))
    assert seen["owner"] == "acme"
    assert set(seen) <= {"version", "profile", "dev", "read_only", "domains", "owner"}


def test_repeats_share_an_entry_and_secrets_stay_out(admin):
    client, id = admin.gateway.client(), new_id()
    client.get(f"3000-{id}.{DOMAIN}", "/first")
    last = client.get(f"3000-{id}.{DOMAIN}", "/\xe9?token=secret", {"Cookie": "a=secret"})
    client.get("user:secret@host")
    found = errors(admin)
    assert "secret" not in json.dumps(found) and len(found) == 2
    assert len(errors(admin, "?limit=1")) == 1
    error, = [error for error in found if error.get("sandbox") == id]
    assert abs(error.pop("time_ms") / 1000 - time.time()) < 60
    assert re.fullmatch(r"/\?+", error.pop("path"))
    assert error == {"count": 2, "code": 502, "reason": "sandbox_not_found", "sandbox": id,
                     "message": "The sandbox was not found", "port": 3000, "method": "GET",
                     "host": f"3000-{id}.{DOMAIN}", "request_id": last.json()["requestId"]}


def test_an_owner_sees_its_own_errors_and_no_others(admin, redis, start_sandbox):
    def break_later(request):
        request.respond() if request.head.method == "GET" else request.reset()

    client, app = admin.gateway.client(), start_sandbox(handler=break_later)
    closed = {"address": "127.0.0.1", "ports": {"3000": free_port()}}
    for owner in {"owner": "acme"}, {"owner": "acme2"}, {}:
        for more in {}, {"token_sha256": digest("t")}, {"state": "paused"}:
            client.get(redis.put(closed | more | owner).host)
        # On a pooled connection, where no dial holds the route.
        route = redis.route(app, **owner)
        assert client.get(route.host).status == 200
        client.request("POST", route.host)
    client.get(f"3000-{new_id()}.{DOMAIN}")
    assert len(errors(admin)) == 13
    assert sorted((error["owner"], error["reason"])
                  for error in errors(Admin(admin.gateway, ACME_TOKEN))) == [
        ("acme", reason)
        for reason in ("port_not_open", "sandbox_paused", "token_missing", "upstream_broke")]


def test_a_scan_for_ids_is_bounded_and_pushes_out_no_real_sandbox(admin, redis):
    client, route = admin.gateway.client(), redis.put({"address": "a", "state": "paused"})
    client.get(route.host)
    for number in range(150):
        client.get(f"3000-absent{number}.{DOMAIN}")
    found = errors(admin, "?limit=1000")
    assert {error["sandbox"] for error in found} == {
        route.id, *(f"absent{number}" for number in range(50, 150))}
    assert found == sorted(found, key=lambda error: -error["time_ms"])


@pytest.mark.parametrize("store", ["redis", "embedded"])
def test_routes_are_found_by_any_part_of_their_id(start_admin, start_redis, store):
    admin = start_admin(redis=start_redis().url if store == "redis" else None)
    for id, owner in ("web-one", "acme"), ("one-db", "other"), ("two", "acme"):
        admin.put(id, address="10.0.0.1", owner=owner)
    assert set(admin.routes("contains=ONE")) == {"web-one", "one-db"}
    assert set(admin.routes("contains=one&prefix=web")) == {"web-one"}
    assert set(Admin(admin.gateway, ACME_TOKEN).routes("contains=one")) == {"web-one"}
    assert admin.routes("contains=*") == admin.routes("contains=route") == {}


def test_a_working_request_leaves_no_error(admin, redis, start_sandbox):
    route = redis.route(start_sandbox(handler=answer(b"fine")))
    assert admin.gateway.client().get(route.host).body == b"fine"
    assert errors(admin) == []


def assert_lists_read_only(admin, profile, id):
    assert status(admin).items() >= {"profile": profile, "read_only": True}.items()
    wait_for(lambda: id in admin.routes(f"contains={id[1:]}"), "the route")
    assert admin.routes(f"prefix={id}")[id] == admin.get(id).json


def test_cubes_table_can_be_searched(start_gateway, redis, start_sandbox):
    record = cube.put(redis, start_sandbox())
    assert_lists_read_only(Admin(start_gateway(**cube.settings())), "cube", record.id)


def test_kruises_too_with_its_freer_ids(start_gateway, kube):  # noqa: F811
    kube.put(sandbox_object(labels={ID_LABEL: "team_a.web"}))
    gateway = start_gateway(**kube.settings(admin_token=ROOT_TOKEN))
    assert_lists_read_only(Admin(gateway, ROOT_TOKEN), "kruise", "team_a.web")

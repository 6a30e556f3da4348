"""/v1/routes, on Redis and on the embedded store."""

import hashlib
import json
import re
import threading
from http.client import HTTPException

import pytest

from support.admin import SPEC, Admin
from support.environment import MIB
from support.process import run_tool
from support.redis_groups import Cluster
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer
from support.wait import wait_for


@pytest.fixture(params=["redis", "embedded"])
def admin(request, shared_gateway):
    return Admin(shared_gateway() if request.param == "redis" else shared_gateway(redis=None))


@pytest.fixture
def id():
    return new_id()


def test_a_route_serves_from_its_put_until_its_delete(admin, id, start_sandbox):
    client, host = admin.gateway.client(), f"3000-{id}.{DOMAIN}"
    assert client.get(host).error == (502, "sandbox_not_found")
    first, second = (start_sandbox(handler=answer(name)) for name in (b"first", b"second"))

    record = {"address": "127.0.0.1", "ports": {"3000": first.port}, "note": {"any": ["thing"]}}
    assert admin.put(id, **record).json == {"id": id, **record}
    assert client.get(host).body == b"first"
    assert admin.get(id).json == {"id": id, **record}

    assert admin.put(id, address="127.0.0.1", ports={"3000": second.port}).status == 200
    wait_for(lambda: client.get(host).body == b"second", "the change")
    assert "note" not in admin.get(id).json

    assert admin.delete(id).status == 204
    wait_for(lambda: client.get(host).status == 502, "the deletion")
    assert admin.get(id).error == admin.delete(id).error == (404, "not_found")


def test_null_counts_as_absent(admin, id):
    body = b'{"address": "a", "owner": null, "ttl": null, "token": null}'
    assert admin.call("PUT", f"/v1/routes/{id}", body).json == {"id": id, "address": "a"}
    assert admin.get(id).json == {"id": id, "address": "a"}


def test_a_cluster_is_written_and_listed_on_every_primary(start_gateway, start_redis):
    cluster = Cluster(start_redis)
    admin, ids = Admin(start_gateway(redis=cluster.url)), {f"s{n}" for n in range(40)}
    for id in ids:
        assert admin.put(id, address="10.0.0.1", execution="e").status == 200
    assert all(primary.client.dbsize() for primary in cluster.primaries)
    assert set(admin.routes("limit=5")) == ids
    assert {admin.delete(id, "?execution=e").status for id in ids} == {204}
    assert admin.routes() == {}


def test_an_id_is_folded_as_in_a_host(admin, id):
    assert admin.put(id.upper(), address="10.0.0.1").json["id"] == id
    assert admin.get(id.replace("i", "%69")).status == 200


@pytest.mark.parametrize("bad", ["a_b", "a.b", "a%00b", "a%2Fb", "%ff", "*", "a" * 129])
def test_a_bad_id_is_refused(admin, bad):
    assert "letters, digits and hyphens" in admin.put(bad, address="10.0.0.1").message


def test_a_route_expires_unless_it_is_put_again_without_a_ttl(admin, id):
    kept = new_id()
    assert admin.put(kept, address="10.0.0.1", ttl=600).json["ttl"] == 600
    assert 500 < admin.get(kept).json["ttl"] <= 600
    admin.put(kept, address="10.0.0.1", ttl=1)
    admin.put(kept, address="10.0.0.1")
    admin.put(id, address="10.0.0.1", ttl=1)
    wait_for(lambda: admin.get(id).status == 404, "the route to expire")
    assert admin.get(kept).json == {"id": kept, "address": "10.0.0.1"}


def test_only_the_digest_of_a_token_is_stored(shared_gateway, redis, id, start_sandbox):
    admin, sandbox = Admin(shared_gateway()), start_sandbox(handler=answer(b"in"))
    record = {"address": "127.0.0.1", "ports": {"3000": sandbox.port}}
    admin.put(id, token="s3cret", ttl=60, **record)
    assert json.loads(redis.client.get(f"sandgate:route:{id}")) == {
        **record, "token_sha256": hashlib.sha256(b"s3cret").hexdigest()}
    client, host = admin.gateway.client(), f"3000-{id}.{DOMAIN}"
    assert client.get(host).status == 403
    assert client.get(host, headers=[("e2b-traffic-access-token", "s3cret")]).body == b"in"


@pytest.mark.parametrize("fields, words", [
    ({"address": None}, "address is required"),
    ({"address": "10.0.0.1:80"}, "without a port"),
    ({"node_port": 70000}, "node_port"),
    ({"ports": {"x": 1}}, "ports"),
    ({"protocol": "h3"}, "protocol must be"),
    ({"v": 2}, "v must be 1"),
    ({"id": "other"}, "not the one in the path"),
    *(({"ttl": ttl}, "whole number of seconds") for ttl in (0, -1, 1.5, "60", 2 ** 62)),
    *(({"token": token}, "token must be") for token in ("", 7, "a b")),
    ({"token": "a", "token_sha256": "0" * 64}, "exclude each other"),
    ({"Token": "a"}, "did you mean token?"),
    ({"trafficAccessToken": "a"}, "did you mean token?"),
    ({"nodePort": 5007}, "did you mean node_port?"),
    ({"ttl_seconds": 5}, "did you mean ttl?"),
    ({"port": 3000}, "did you mean ports?"),
], ids=str)
def test_a_mistake_is_named_and_nothing_is_stored(admin, id, fields, words):
    reply = admin.call("PUT", f"/v1/routes/{id}", {"address": "10.0.0.1", **fields})
    assert reply.error == (400, "bad_request") and words in reply.message
    assert admin.get(id).status == 404


@pytest.mark.parametrize("body, words", [
    (b"", "JSON object"), (b"[]", "JSON object"), (b'{\n"address": }', "line 2"),
    (b'{"address": "a", "address": "b"}', "duplicate"), (b'{"a": "\xff"}', "not valid JSON"),
    (b"[" * 100_000, "not valid JSON"),
], ids=range(6))
def test_a_body_that_is_no_json_object_is_refused(admin, id, body, words):
    assert words in admin.call("PUT", f"/v1/routes/{id}", body).message


class TestDeleteByExecution:
    def test_another_run_is_spared(self, admin, id):
        admin.put(id, address="10.0.0.1", execution="run 2/b")
        assert admin.delete(id, "?execution=run+1").error == (409, "other_execution")
        assert admin.delete(id, "?execution=run%202%2Fb").status == 204
        assert admin.delete(id, "?execution=run%202%2Fb").status == 404

    @pytest.mark.parametrize("query", ["?execution=", "?execution", "?Execution=a", "?exec=a",
                                       "?execution=a&execution=b", "?execution=b%00"])
    def test_a_slip_in_the_query_deletes_nothing(self, admin, id, query):
        admin.put(id, address="10.0.0.1", execution="b")
        assert admin.delete(id, query).status == 400
        assert admin.call("DELETE", f"/v1/routes/{id}", {"execution": "a"}).status == 400
        assert admin.get(id).status == 200

    def test_a_racing_put_of_the_next_run_always_survives(self, admin):
        """On one HTTP/2 connection, the PUT lands between the DELETE's read and its write."""
        client = admin.gateway.admin_client("h2c")
        headers = [("Authorization", f"Bearer {admin.token}")]
        for id in (new_id() for _ in range(20)):
            admin.put(id, address="10.0.0.1", execution="old")
            with admin.gateway.paused():
                delete = client.send("DELETE", "a", f"/v1/routes/{id}?execution=old", headers)
                put = client.send("PUT", "a", f"/v1/routes/{id}", headers,
                                  b'{"address": "10.0.0.2", "execution": "new"}')
            assert delete.reply().status in (204, 409) and put.reply().status == 200
            assert admin.get(id).json.get("execution") == "new"


class TestListing:
    def test_pages_cover_every_route(self, admin, id):
        ids = {f"{id}-{number}" for number in range(120)}
        for each in ids:
            admin.put(each, address="10.0.0.1")
        page = admin.call("GET", f"/v1/routes?prefix={id}&limit=10").json
        assert len(page["routes"]) < 60 and page["next_cursor"]
        assert set(admin.routes(f"prefix={id}&limit=10")) == ids
        assert set(admin.routes("limit=1000")) >= ids

    def test_filters(self, admin, id):
        admin.put(f"{id}-a", address="10.0.0.1", owner=id, node="n1")
        admin.put(f"{id}-b", address="10.0.0.1", owner=id, node="n2")
        admin.put(f"{id}-c", address="10.0.0.1", node="n2")
        assert set(admin.routes(f"owner={id}")) == {f"{id}-a", f"{id}-b"}
        assert set(admin.routes(f"prefix={id}&node=n2")) == {f"{id}-b", f"{id}-c"}

    @pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=x", "cursor=x", "prefix=*"])
    def test_a_bad_parameter_is_named(self, admin, query):
        reply = admin.call("GET", f"/v1/routes?{query}")
        assert reply.status == 400 and query.partition("=")[0] in reply.message


@pytest.mark.parametrize("spoil", [lambda client, key: client.set(key, '{"address": 7}'),
                                   lambda client, key: client.hset(key, "address", "a")])
def test_an_unreadable_record_is_shown_as_such_and_can_be_removed(shared_gateway, redis, id, spoil):
    admin = Admin(shared_gateway())
    spoil(redis.client, f"sandgate:route:{id}")
    assert admin.get(id).error == (500, "record_unreadable")
    assert admin.routes(f"prefix={id}")[id]["unreadable"]
    assert admin.delete(id, "?execution=a").status == 409
    assert admin.delete(id).status == 204


def test_a_sound_record_cannot_pass_for_an_unreadable_one(shared_gateway, id):
    admin = Admin(shared_gateway())
    admin.put(id, address="10.0.0.1", unreadable="nothing to see")
    assert admin.routes(f"prefix={id}")[id] == {"id": id, "address": "10.0.0.1"}


def test_a_platforms_table_is_read_but_never_written(shared_gateway, redis, id):
    admin = Admin(shared_gateway(profile="e2b"))
    redis.client.set(f"sandbox:catalog:{id}", json.dumps(
        {"orchestrator_ip": "10.0.0.9", "execution_id": "e", "private": "kept back"}))
    assert admin.put(id, address="10.0.0.1").error == admin.delete(id).error == (409, "read_only")
    assert admin.get(id).json == admin.routes(f"prefix={id}")[id] == {
        "id": id, "address": "10.0.0.9", "node_port": 5007, "protocol": "auto", "state": "running",
        "execution": "e"}


def test_without_redis_every_call_gets_503_until_it_is_back(start_gateway, start_redis, id):
    redis = start_redis()
    admin = Admin(start_gateway(redis=redis.url))
    redis.stop()
    for reply in (admin.put(id, address="10.0.0.1"), admin.get(id), admin.delete(id),
                  admin.delete(id, "?execution=a"), admin.call("GET", "/v1/routes")):
        assert reply.error == (503, "store_unavailable") and reply.headers["Retry-After"]
    assert admin.explain(f"80-{id}.{DOMAIN}")["error"]["reason"] == "store_unavailable"
    redis.start()
    wait_for(lambda: admin.put(id, address="10.0.0.1").status == 200, "writes to work again")


def test_a_call_outlives_its_client_and_does_not_hold_up_a_stop(start_gateway, start_redis, id):
    redis = start_redis()
    admin = Admin(start_gateway(redis=redis.url, lookup_timeout="1m"))
    client = admin.gateway.admin_client("h2c")
    headers = [("Authorization", f"Bearer {admin.token}")]
    admin.put(id, address="10.0.0.1", execution="a")

    def begin(method, target):
        stream = client.send(method, "a", target, headers)
        assert client.get("a", "/healthz").status == 200
        return stream

    with redis.process.paused():
        begin("DELETE", f"/v1/routes/{id}?execution=a").reset()
        assert client.get("a", "/healthz").status == 200
    wait_for(lambda: admin.get(id).status == 404, "the deletion to be finished")
    with redis.process.paused():
        begin("GET", "/v1/routes")
        begin("DELETE", f"/v1/routes/{id}?execution=a")
        admin.gateway.stop()


def test_acknowledged_writes_survive_kill_9(start_gateway, tmp_path, background):
    settings = {"redis": None, "store_file": tmp_path / "routes", "admin_token": "t"}
    acknowledged, in_doubt, lock = {}, set(), threading.Lock()

    def write_until_killed(admin, name):
        for number in range(10 ** 6):
            id, node, deletes = f"{name}-{number // 3}", str(number), number % 6 == 2
            try:
                reply = admin.delete(id) if deletes else admin.put(id, address="a", node=node)
            except (OSError, HTTPException):
                return in_doubt.add(id)
            assert reply.status < 300
            with lock:
                acknowledged[id] = None if deletes else node

    for life in range(4):
        gateway = start_gateway(**settings)
        admin = Admin(gateway, "t")
        found = {id: route["node"] for id, route in admin.routes().items() if id not in in_doubt}
        assert found == {id: node for id, node in acknowledged.items()
                         if node and id not in in_doubt}
        if life < 3:
            writers = [background(write_until_killed, admin, f"w{life}{n}") for n in range(4)]
            wait_for(lambda: len(acknowledged) > 40 * (life + 1), "some writes")
            gateway.kill()
            for writer in writers:
                writer.result()
    assert len(found) > 40


class TestHttp:
    @pytest.fixture
    def admin(self, shared_gateway):
        return Admin(shared_gateway())

    @pytest.mark.parametrize("kind", ["http1", "h2c"])
    def test_the_body_limit_holds_without_a_length(self, admin, id, kind):
        def put(size):
            stream = admin.gateway.admin_client(kind).start(
                "PUT", "a", f"/v1/routes/{id}", [("Authorization", f"Bearer {admin.token}")])
            stream.send(b'{"address": "10.0.0.1"}'.ljust(size))
            if size <= MIB:
                stream.end()
            return stream.reply().status
        assert (put(MIB), put(MIB + 1)) == (200, 413)

    def test_a_declared_length_is_refused_before_the_body_is_sent(self, admin, id):
        stream = admin.gateway.admin_client().start("PUT", "a", f"/v1/routes/{id}", [
            ("Authorization", f"Bearer {admin.token}"), ("Content-Length", str(MIB + 1))])
        assert stream.reply().status == 413

    def test_a_record_that_the_proxy_would_not_read_is_refused(self, admin, id):
        reply = admin.put(id, address="10.0.0.1", note="x" * 70_000)
        assert reply.error == (413, "too_large") and "max-record-size" in reply.message

    def test_a_stalled_body_times_out(self, start_gateway, id):
        gateway = start_gateway(head_timeout="1s", admin_token="t")
        stream = gateway.admin_client().start("PUT", "a", f"/v1/routes/{id}",
                                              [("Authorization", "Bearer t")])
        assert stream.reply().status == 408

    @pytest.mark.parametrize("options", [
        ["--http2"], ["--http2-prior-knowledge"], ["--http1.0"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "600"]], ids=" ".join)
    def test_curl(self, admin, id, options):
        curl = ["curl", "-sSf", *options, "--oauth2-bearer", admin.token,
                f"http://127.0.0.1:{admin.port}/v1/routes/{id}"]
        run_tool(*curl, "-X", "PUT", "-d", '\ufeff{"address": "10.0.0.1"}')
        assert json.loads(run_tool(*curl)) == {"id": id, "address": "10.0.0.1"}
        assert b"content-length: " in run_tool(*curl, "--head").lower()

    def test_unknown_paths_and_methods(self, admin, id):
        assert admin.call("GET", "/v1/route").error == (404, "no_such_endpoint")
        assert admin.call("GET", f"/v1/routes/{id}/x").error == (404, "no_such_endpoint")
        reply = admin.call("POST", f"/v1/routes/{id}")
        assert reply.status == 405 and reply.headers["Allow"] == "GET, PUT, DELETE"

    @pytest.mark.parametrize("path", SPEC["paths"])
    def test_the_openapi_file_has_each_paths_methods_and_says_which_need_a_token(self, admin, path):
        target = re.sub(r"\{\w+\}", "a", path)
        operations = {name.upper(): operation for name, operation in SPEC["paths"][path].items()
                      if name != "parameters"}
        assert set(admin.call("TRACE", target).headers["Allow"].split(", ")) == set(operations)
        for method, operation in operations.items():
            reply = Admin(admin.gateway, "").call(method, target)
            assert (reply.status == 401) == (operation.get("security") != [])


def test_a_page_takes_memory_in_proportion_to_its_text(start_gateway):
    admin, note = Admin(start_gateway(redis=None)), [{}] * 15000
    before = admin.gateway.memory()
    for n in range(40):
        admin.put(f"r{n}", address="a", note=note)
    assert [route["note"] for route in admin.routes().values()] == [note] * 40
    admin.gateway.assert_growth_under(48 * MIB, since=before)

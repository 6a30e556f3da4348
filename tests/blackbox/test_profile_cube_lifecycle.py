"""The cube profile and its lifecycle manager: admin routes, state, resume, activity, registry."""

import json
import re
import signal
import time

import pytest

from support import cube
from support.environment import ROOT
from support.metrics import scrape, wait_metrics
from support.ports import free_port
from support.wait import holds_for, wait_for

REGISTRY = "cube:v1:shared:cube_proxy:registry"
HEARTBEAT = "cube:v1:shared:cube_proxy:heartbeat"


def now_ms():
    return time.time_ns() // 1_000_000


@pytest.fixture
def resumer(start_sandbox):
    return start_sandbox()


@pytest.fixture
def start_replica(start_gateway, resumer):
    def start(**settings):
        port = free_port()
        gateway = start_gateway(**cube.settings(**{
            "platform_listen": f"127.0.0.1:{port}", "workers": 2,
            "resume_url": f"http://127.0.0.1:{resumer.port}/internal/resume", **settings}))
        return cube.Manager(gateway, port, settings.get("cube_admin_token"))
    return start


@pytest.fixture
def manager(start_replica):
    return start_replica()


@pytest.fixture
def http(manager):
    return manager.gateway.client()


@pytest.fixture
def record(redis, old):
    return cube.put(redis, old)


# Admin routes

def test_the_routes_answer_as_the_manager_expects(manager, record):
    meta = {"sandbox_id": record.id, "template_id": "t", "auto_pause": True, "end_at": 1}
    for target, expected in [("meta/upsert", {}), ("backend_cache/delete", {"deleted": 2}),
                             ("meta/delete", {"backend_cache_deleted": 2})]:
        reply = manager.call("POST", target, meta)
        assert (reply.status, reply.json()) == (200, {"ok": True, **expected})
    assert manager.call("GET", "healthz").json() == {"ok": True}


def test_a_bad_call_names_its_cause(manager):
    for method, target, body, status, words in [
            ("POST", "meta/upsert", None, 400, "JSON object"),
            ("POST", "meta/upsert", b"{", 400, "not valid JSON"),
            ("POST", "meta/delete", [], 400, "JSON object"),
            ("POST", "backend_cache/delete", {}, 400, "sandbox_id"),
            ("POST", "state", {"sandbox_id": 7, "state": "paused"}, 400, "sandbox_id"),
            ("POST", "state", {"sandbox_id": "a" * 129, "state": "paused"}, 400, "sandbox_id"),
            ("POST", "state", {"sandbox_id": "a", "state": "asleep"}, 400, "state must be"),
            ("GET", "last_active?since=yesterday", None, 400, "since"),
            ("GET", "state", None, 404, "no route"),
            ("GET", "other", None, 404, "no route")]:
        reply = manager.call(method, target, body)
        assert (reply.status, list(reply.json())) == (status, ["error"])
        assert words in reply.json()["error"]


def test_a_token_guards_every_route(start_replica):
    manager = start_replica(cube_admin_token="shared")
    assert manager.call("GET", "healthz").status == 200
    for manager.token in None, "share", "shared2":
        for target in "healthz", "last_active", "other":
            reply = manager.call("GET", target)
            assert (reply.status, reply.json()) == (403, {"error": "admin token mismatch"})


@pytest.mark.parametrize("token, is_this_node, status", [
    (None, True, 200), (None, False, 503), ("shared", False, 200)])
def test_only_this_node_may_call_without_a_token(start_replica, redis, record, token, is_this_node,
                                                 status):
    peer = cube.interface_address()
    manager = start_replica(cube_host_ip=peer if is_this_node else cube.THIS_NODE,
                            cube_admin_token=token)
    manager.source = peer
    reply = manager.call("POST", "state", {"sandbox_id": record.id, "state": "paused"})
    assert reply.status == status
    assert redis.client.exists(cube.STATE_KEY + record.id) == (status == 200)
    if status != 200:
        wait_for(lambda: f"refused a call to /admin/ from {peer}" in manager.gateway.log,
                 "a warning")


def test_dropping_a_cached_route_needs_no_notices(start_replica, start_redis, old, new):
    redis = start_redis("--user", "default", "on", "nopass", "~*", "&*", "+@all", "-subscribe")
    manager = start_replica(redis=redis.url, route_max_age_unwatched="1m", workers=1)
    http, record = manager.gateway.client(), cube.put(redis, old)
    assert http.get(record.host).body == b"old"
    cube.put(redis, new, record.id)
    assert http.get(record.host).body == b"old"
    manager.call("POST", "backend_cache/delete", {"sandbox_id": record.id})
    assert http.get(record.host).body == b"new"
    manager.push(record, "pausing")
    assert http.get(record.host).status == 503


def test_without_redis_a_push_fails_but_health_holds(start_replica, start_redis):
    redis = start_redis()
    manager = start_replica(redis=redis.url)
    redis.process.end(signal.SIGKILL)
    assert manager.call("POST", "state", {"sandbox_id": "a", "state": "paused"}).status == 503
    assert manager.call("GET", "healthz").status == 200


# The state gate

def test_each_state_takes_effect_with_its_push(manager, http, record, resumer):
    for state, status, error, retry_after in [("pausing", 503, "service unavailable", "2"),
                                              ("killing", 502, "not found", None),
                                              ("killed", 502, "not found", None)]:
        assert http.get(record.host).status == 200
        manager.push(record, state)
        reply = http.get(record.host)
        assert (reply.status, reply.json()["error"]) == (status, error)
        assert reply.headers.get("Retry-After") == retry_after
        manager.push(record, "running")
    assert not resumer.requests


def test_a_state_reaches_replicas_that_missed_its_push(manager, start_replica, record):
    running = start_replica().gateway.client()
    assert running.get(record.host).status == 200
    manager.push(record, "pausing")
    wait_for(lambda: running.get(record.host).status == 503, "the other replica to know")
    assert start_replica().gateway.client().get(record.host).status == 503


def test_a_passing_state_expires_and_a_deletion_leaves_no_key(manager, http, redis, record):
    key = cube.STATE_KEY + record.id
    manager.push(record, "pausing")
    assert 0 < redis.client.ttl(key) <= 60
    redis.client.pexpire(key, 200)
    wait_for(lambda: http.get(record.host).status == 200, "the state to expire")
    manager.push(record, "paused")
    assert redis.client.ttl(key) == -1
    manager.call("POST", "meta/delete", {"sandbox_id": record.id})
    assert not redis.client.exists(key) and record.id not in manager.poll()["entries"]


def test_states_that_outlived_their_sandbox_are_swept(start_replica, start_redis, old):
    redis = start_redis()
    kept = {cube.STATE_KEY + cube.put(redis, old, prefix=prefix).id
            for prefix in (cube.KEY, cube.OLD_KEY)} | {cube.STATE_KEY + "a" * 129}
    redis.client.mset(dict.fromkeys([*kept, *(f"{cube.STATE_KEY}{n}" for n in range(1200))],
                                    "paused"))
    start_replica(redis=redis.url)
    wait_for(lambda: len(redis.client.keys(cube.STATE_KEY + "*")) <= len(kept), "the sweep")
    holds_for(lambda: redis.client.exists(*kept) == len(kept), "the other states", 0.1)


def test_the_documented_acl_is_enough(start_replica, start_redis, old, resumer):
    text = (ROOT / "docs" / "redis.md").read_text()
    commands = re.search(r"^ACL SETUSER .* (&.*)", text, re.MULTILINE)[1].split() + re.search(
        r"The admin API and placement \| `(.*)`", text)[1].split()
    own = re.search(r"with an ACL needs the keys `(.*)`,\n.*`(.*)`",
                    (ROOT / "docs" / "migrate-cube.md").read_text())
    redis = start_redis("--user", "proxy", "on", ">pw", *own[1].split(), *commands, own[2])
    redis.client.set(cube.STATE_KEY + "gone", "paused")
    manager = start_replica(redis=f"redis://proxy:pw@127.0.0.1:{redis.port}", cube_proxy_id="a",
                            cube_admin_url="http://a")
    record = cube.put(redis, old, prefix=cube.OLD_KEY)
    manager.push(record, "paused")
    stream = manager.gateway.client().send("GET", record.host)
    resumer.accept().respond()
    assert stream.reply().body == b"old"
    wait_for(lambda: redis.client.zscore(HEARTBEAT, "a"), "a heartbeat")
    wait_for(lambda: not redis.client.keys(cube.STATE_KEY + "*"), "the sweep")
    assert redis.client.acl_log() == []


# Resuming

def test_held_requests_share_one_resume_and_follow_the_new_address(
        manager, http, redis, record, resumer, new):
    manager.push(record, "paused")
    first = http.send("POST", record.host, "/", {"X-Cube-Request-Id": "a b&c", "Cookie": "a=1"},
                      b"body")
    call = resumer.accept()
    others = [http.send("GET", record.host) for _ in range(5)]
    wait_metrics(manager.gateway, {"wake_waiters": 7})
    assert (call.head.method, call.head.target, call.read_body()) == (
        "POST", f"/internal/resume?sandbox_id={record.id}&request_id=a%20b%26c", b"")
    assert {name for name, _ in call.head.headers.lowered()} <= {"host", "content-length"}
    cube.put(redis, new, record.id)
    call.respond(body=b'{"ok":true}')
    assert [stream.reply().body for stream in [first, *others]] == [b"new"] * 6
    assert http.get(record.host).body == b"new"
    assert len(resumer.requests) == 1


@pytest.mark.parametrize("status", [503, 400, 404])
def test_a_failed_resume_is_unavailable(manager, http, record, resumer, status):
    manager.push(record, "paused")
    stream = http.send("GET", record.host)
    call = resumer.accept()
    assert call.head.target == f"/internal/resume?sandbox_id={record.id}"
    call.respond(status, body=b"no")
    reply = stream.reply()
    assert (reply.error, reply.headers.get("Retry-After")) == ((503, "resume_failed"), "5")


def test_a_resume_does_not_undo_a_newer_push(manager, http, record, resumer):
    manager.push(record, "paused")
    stream = http.send("GET", record.host)
    call = resumer.accept()
    manager.push(record, "killed")
    call.respond()
    assert stream.reply().status == 502
    wait_metrics(manager.gateway, {"resume_calls_total{result=ok}": 1})
    manager.call("GET", "healthz")
    assert http.get(record.host).status == 502


def test_a_pause_closes_idle_connections(manager, http, record, old):
    http.get(record.host)
    assert old.open_connections == 1
    manager.push(record, "paused")
    wait_for(lambda: old.open_connections == 0, "the connection to close")


def test_a_stranger_neither_wakes_a_sandbox_nor_keeps_it_awake(manager, http, redis, old, resumer):
    record = cube.put(redis, old, **cube.private("key"))
    assert http.get(record.host).status == 403
    manager.push(record, "paused")
    assert http.get(record.host).status == 403
    assert http.get("3000-unknown").status == 502
    assert manager.poll()["entries"] == {} and not resumer.requests
    assert scrape(manager.gateway)["wake_waiters"] == 0


# Activity

def test_a_poll_gives_what_is_newer_than_the_last(manager, http, redis, record, new):
    other, before = cube.put(redis, new), now_ms()
    http.get(record.host)
    first = manager.poll()
    assert before - 5 <= first["entries"][record.id] <= now_ms()
    assert (first["since"], first["count"]) == (0, 1) and before <= first["now"] <= now_ms()
    http.get(other.host)
    second = manager.poll(first["now"])
    assert (list(second["entries"]), second["count"]) == ([other.id], 2)
    assert second["since"] == first["now"]
    assert manager.poll(second["entries"][other.id])["entries"] == {}
    assert set(manager.call("GET", "last_active").json()["entries"]) == {record.id, other.id}


def test_a_silent_stream_is_activity(manager, http, redis, start_sandbox):
    sandbox = start_sandbox()
    record = cube.put(redis, sandbox)
    http.send("GET", record.host)
    sandbox.accept().start()
    since = 0
    for _ in range(3):
        before, poll = now_ms(), manager.poll(since)
        assert poll["entries"][record.id] >= before
        since = poll["now"]


# The registry

def test_a_replica_announces_itself_with_every_heartbeat(start_replica, start_redis):
    redis, before = start_redis(), now_ms()
    manager = start_replica(redis=redis.url, cube_heartbeat_interval="20ms", env={
        "CUBE_PROXY_REGISTRY_ENABLE": "1", "CUBE_PROXY_ID": 'pro"xy',
        "CUBE_PROXY_ADMIN_URL": "http://10.0.0.1:8082", "CUBE_PROXY_RESUME_URL": "http://10.0.0.1",
        "CUBE_PROXY_NODE_IP": "10.0.0.1", "CUBE_PROXY_VERSION": "v1"})
    score = wait_for(lambda: redis.client.zscore(HEARTBEAT, 'pro"xy'), "a heartbeat")
    row = json.loads(redis.client.hget(REGISTRY, 'pro"xy'))
    assert before <= row["started_at"] <= score <= now_ms()
    assert row == {"proxy_id": 'pro"xy', "admin_url": "http://10.0.0.1:8082", "version": "v1",
                   "resume_url": "http://10.0.0.1", "node_ip": "10.0.0.1",
                   "started_at": row["started_at"]}
    redis.client.delete(REGISTRY)
    assert json.loads(wait_for(lambda: redis.client.hget(REGISTRY, 'pro"xy'), "the row")) == row
    wait_for(lambda: manager.call("GET", "healthz").json()["heartbeat_last_pushed_ms"] > score,
             "a later heartbeat")
    redis.stop()
    redis.start()
    wait_for(lambda: redis.client.zscore(HEARTBEAT, 'pro"xy'), "a heartbeat after the restart")


def test_sigquit_drains_at_once_and_the_manager_still_sees_the_streams(
        start_replica, redis, start_sandbox):
    manager, sandbox = start_replica(), start_sandbox()
    record = cube.put(redis, sandbox)
    stream = manager.gateway.client().send("GET", record.host)
    request = sandbox.accept()
    manager.gateway.send_signal(signal.SIGQUIT)
    wait_for(lambda: "no longer accepting" in manager.gateway.log, "the drain", timeout=10)
    assert record.id in manager.poll(now_ms() - 1)["entries"]
    request.respond(body=b"late")
    assert stream.reply().body == b"late"
    wait_for(lambda: not manager.gateway.running, "the gateway to exit")

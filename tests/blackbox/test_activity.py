"""Publishing activity, and reading it for all replicas together."""

import json
import signal
import time

import pytest

from support.admin import Admin
from support.metrics import scrape
from support.redis_relay import RedisRelay
from support.redis_server import new_id
from support.sandbox import answer, echo
from support.wait import PATIENCE, wait_for


def key(id):
    return f"sandgate:activity:{id}"


def read(admin, id):
    return admin.call("GET", f"/v1/activity/{id}")


def wait_view(admin, route, **expected):
    def matching():
        view = read(admin, route.id).json
        return expected.items() <= view.items() and view
    return wait_for(matching, f"the activity to have {expected}")


def listing(admin, limit=100):
    return {item["id"]: item for item in admin.all_pages("activity", f"limit={limit}")}


def updates(admin, result):
    return scrape(admin.gateway).get(f"activity_updates_total{{result={result}}}", 0)


@pytest.fixture
def replicas(shared_gateway):
    return [shared_gateway(activity_interval="20ms", workers=workers) for workers in (1, 2)]


@pytest.fixture
def admin(replicas):
    return Admin(replicas[0])


@pytest.fixture
def route(redis, start_sandbox):
    return redis.route(start_sandbox(handler=echo))


@pytest.fixture
def publish(replicas, admin, redis, start_sandbox):
    """publish() returns once both replicas have published all that came before."""
    sandbox = start_sandbox(handler=answer(b"x"))

    def through_two_rounds():
        for _ in range(2):
            marker = redis.route(sandbox)
            for replica in replicas:
                replica.client().get(marker.host)
            wait_view(admin, marker, bytes_out=2)
    return through_two_rounds


def exchange(stream, data):
    stream.send(data)
    assert stream.read_exactly(len(data)) == data


def test_replicas_add_up(replicas, admin, route, redis):
    streams = [replica.client("h2c").start("POST", route.host) for replica in replicas]
    exchange(streams[0], b"a" * 100)
    first = wait_view(admin, route, streams=2, bytes_in=100, bytes_out=100)
    exchange(streams[1], b"b" * 11)
    second = wait_view(admin, route, streams=2, bytes_in=111, bytes_out=111)
    assert time.time() - 60 < first["last_data_ms"] / 1000 < time.time() + 1
    assert second["last_data_ms"] > first["last_data_ms"]
    for stream in streams:
        stream.end()
    for replica in replicas:
        wait_view(Admin(replica), route, streams=0, bytes_in=111, bytes_out=111)
    assert 23 * 3600 < redis.client.ttl(key(route.id)) <= 24 * 3600


def test_racing_replicas_lose_and_repeat_nothing(replicas, admin, redis, start_sandbox, publish,
                                                 background):
    route = redis.route(start_sandbox(handler=answer(b"12345")))

    def load(client):
        for _ in range(200):
            assert client.request("POST", route.host, body=b"123").status == 200
    for done in [background(load, replica.client()) for replica in replicas]:
        done.result()
    publish()
    wait_view(admin, route, streams=0, bytes_in=1200, bytes_out=2000)


def test_an_open_stream_and_pings_are_not_data(replicas, admin, route, publish):
    clients = [replica.client("h2c") for replica in replicas]
    for client in clients:
        exchange(client.start("POST", route.host), b"x")
    publish()
    before = wait_view(admin, route, streams=2, bytes_out=2)
    for client in clients:
        client.h2.ping()
    publish()
    wait_view(admin, route, **before)


@pytest.mark.parametrize("fields, status", [({"token_sha256": "0" * 64}, 403),
                                            ({"state": "paused"}, 503)])
def test_a_refused_request_leaves_no_record(replicas, admin, redis, start_sandbox, publish, fields,
                                            status):
    route = redis.route(start_sandbox(), **fields)
    for replica in replicas:
        assert replica.client().request("POST", route.host, body=b"x").status == status
    publish()
    assert read(admin, route.id).error == (404, "not_found")


def test_a_request_over_the_cap_is_not_data(replicas, admin, redis, start_sandbox, publish):
    route = redis.route(start_sandbox(handler=echo), max_requests=1)
    exchange(replicas[0].client("h2c").start("POST", route.host), b"x")
    publish()
    before = wait_view(admin, route, streams=1, bytes_out=1)
    assert replicas[0].client().request("POST", route.host, body=b"x").status == 429
    publish()
    wait_view(admin, route, **before)


def test_a_dead_replicas_streams_stop_counting(replicas, admin, route, start_gateway):
    doomed = start_gateway(activity_interval="20ms")
    for replica in doomed, replicas[0]:
        exchange(replica.client("h2c").start("POST", route.host), b"x")
    wait_view(admin, route, streams=2, bytes_in=2, bytes_out=2)
    doomed.kill()
    wait_view(admin, route, streams=1, bytes_in=2, bytes_out=2)


def test_a_drain_ends_with_a_last_round(admin, route, start_gateway):
    gateway = start_gateway(activity_interval="1h", drain_delay="0s")
    assert gateway.client().request("POST", route.host, body=b"abc").body == b"abc"
    assert read(admin, route.id).status == 404
    gateway.close_clients()
    gateway.send_signal(signal.SIGTERM)
    assert gateway.popen.wait(PATIENCE) == 0
    assert read(admin, route.id).json.items() >= {"bytes_in": 3, "streams": 0}.items()


def test_nothing_is_published_by_default(admin, route, start_gateway):
    gateway = start_gateway(drain_delay="0s")
    assert gateway.client().get(route.host).status == 200
    gateway.close_clients()
    assert gateway.end() == 0
    assert "activity-interval" in read(admin, route.id).message


def test_what_the_store_refused_is_kept(start_redis, start_gateway, start_sandbox):
    redis = start_redis()
    admin = Admin(start_gateway(redis=redis.url, activity_interval="20ms"))
    sandbox = start_sandbox(handler=answer(b"12345"))
    routes = [redis.route(sandbox) for _ in range(200)]
    redis.client.config_set("min-replicas-to-write", 1)
    client = admin.gateway.client()
    for route in routes * 2:
        assert client.get(route.host).status == 200
    wait_for(lambda: updates(admin, "postponed"), "a write to fail")
    assert listing(admin) == {}
    redis.client.config_set("min-replicas-to-write", 0)
    wait_for(lambda: [item["bytes_out"] for item in listing(admin, 7).values()] == [10] * 200,
             "every record")


class ForgetfulRelay(RedisRelay):
    """Loses the reply to the first write of activity, once Redis has made it."""

    def __init__(self, server):
        super().__init__(server)
        self.has_lost = False

    def _relay_commands(self, link):
        try:
            while data := link.gateway.recv(1 << 20):
                loses = not self.has_lost and b'"bytes_out":5' in data
                link.held |= loses
                link.redis.sendall(data)
                if loses:
                    self.has_lost = True
                    wait_for(lambda: self.holding, "Redis to answer")
                    break
        except OSError:
            pass
        link.cut()
        if link.held:
            self.release()


def test_a_write_whose_reply_was_lost_counts_once(start_redis, start_gateway, start_sandbox,
                                                  cleanup):
    redis = start_redis()
    relay = ForgetfulRelay(redis)
    cleanup.callback(relay.close)
    admin = Admin(start_gateway(redis=relay.url, activity_interval="20ms"))
    # This first write has Redis learn the script, so that the lost reply is not NOSCRIPT.
    first = redis.route(start_sandbox(handler=answer(b"1")))
    admin.gateway.client().get(first.host)
    wait_view(admin, first, bytes_out=1, streams=0)
    route = redis.route(start_sandbox(handler=answer(b"12345")))
    admin.gateway.client().get(route.host)
    wait_for(lambda: updates(admin, "postponed"), "the reply to be lost")
    lost = json.loads(redis.client.get(key(route.id)))
    assert relay.has_lost and lost["bytes_out"] == 5
    admin.gateway.client().request("POST", route.host, body=b"x")
    assert wait_view(admin, route, bytes_in=1, streams=0)["bytes_out"] == 10


def test_entries_of_replicas_long_gone_are_cleared(replicas, admin, route, redis):
    redis.client.set(key(route.id), json.dumps(
        {"v": 1, "bytes_in": 2**63 - 1, "replicas": {"old": {"streams": 9, "until_ms": 1}}}))
    replicas[0].client().request("POST", route.host, body=b"x")
    wait_view(admin, route, streams=0, bytes_in=2**63 - 1, bytes_out=1)
    assert "old" not in json.loads(redis.client.get(key(route.id)))["replicas"]


@pytest.mark.parametrize("text", [b'{"v":2,"replicas":{}}', b"garbage"])
def test_a_record_that_is_not_ours_is_left_alone(replicas, admin, route, redis, text):
    redis.client.set(key(route.id), text)
    before = updates(admin, "dropped")
    replicas[0].client().get(route.host)
    wait_for(lambda: updates(admin, "dropped") > before, "the update to be dropped")
    assert redis.client.get(key(route.id)) == text
    assert read(admin, route.id).error == (500, "record_unreadable")
    assert "version 1" in listing(admin)[route.id]["unreadable"]


@pytest.mark.parametrize("store", [{}, {"redis": None}], ids=["redis", "embedded"])
def test_an_owner_sees_only_its_own(start_gateway, start_sandbox, tmp_path, store):
    (tmp_path / "tokens").write_text("root\nacme owner=acme\n")
    gateway = start_gateway(admin_token_file=tmp_path / "tokens", activity_interval="20ms", **store)
    root, acme = Admin(gateway, "root"), Admin(gateway, "acme")
    sandbox = start_sandbox(handler=answer(b"x"))
    own, foreign, deleted = ids = [new_id() for _ in range(3)]
    for id, owner in zip(ids, ["acme", "zeta", "acme"]):
        root.put(id, address="127.0.0.1", ports={"3000": sandbox.port}, owner=owner)
        gateway.client().get(f"3000-{id}.sbx.test")
    root.delete(deleted)
    wait_for(lambda: listing(root).keys() >= set(ids), "all three records")
    assert list(listing(acme, 1)) == [own] and read(acme, own).status == 200
    assert read(acme, foreign).error == read(acme, deleted).error == (404, "not_found")


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "cursor=nonsense", "owner=x"])
def test_a_bad_query_is_refused(admin, query):
    assert admin.call("GET", f"/v1/activity?{query}").error == (400, "bad_request")

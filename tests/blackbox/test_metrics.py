"""Each metric moves as it should, and no client can add a series.

Those of reloads, certificates and drains are in test_lifecycle.py; dropped lines are in
test_access_log.py.
"""

import re
import secrets
import subprocess
import time

import pytest

from support.environment import KIB, MIB, ROOT
from support.exchanges import assert_flows, digest, forwarded_head, open_stream, open_tunnel
from support.fleet import Fleet
from support.metrics import exposition, scrape, wait_metrics
from support.ports import free_port
from support.process import tool
from support.redis_server import Route, new_id
from support.sandbox import answer
from support.wait import PATIENCE, wait_for


@pytest.fixture
def redis(start_redis):
    """A private one, since every write to it is counted."""
    return start_redis()


@pytest.fixture
def gateway(start_gateway):
    """A new one, whose counters start at 0."""
    gateway = start_gateway()
    wait_metrics(gateway, {"store_notices{mode=on}": 1})
    return gateway


def nonzero(gateway, name):
    return {series.removeprefix(name): value for series, value in scrape(gateway).items()
            if series.startswith(name) and value}


def test_promtool_accepts_them(gateway, redis, start_sandbox):
    gateway.client().get(redis.route(start_sandbox(handler=answer(b"hi"))).host)
    done = subprocess.run([tool("promtool"), "check", "metrics"], input=exposition(gateway),
                          capture_output=True, text=True, timeout=4 * PATIENCE)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_manual_lists_exactly_these_metrics_and_reasons(gateway):
    text = exposition(gateway)
    listed = re.findall(r"^\| `(\w+)(?:\{\w+\})?` \| (counter|gauge|histogram) \|",
                        (ROOT / "docs" / "observability.md").read_text(), re.M)
    assert set(listed) == set(re.findall(r"^# TYPE sandgate_(\w+) (\w+)$", text, re.M))
    reasons = re.findall(r"^\| \d{3} \| `(\w+)` \|", (ROOT / "docs" / "errors.md").read_text(),
                         re.M)
    assert set(reasons) == set(re.findall(r'errors_total\{reason="(\w+)"', text))


def test_peers_add_no_series(gateway, redis, start_sandbox):
    before, client = scrape(gateway).keys(), gateway.client("h2c")
    sandbox = start_sandbox(handler=lambda stream: stream.respond(int(stream.head.target[1:])))
    for status in range(200, 1000, 37):
        word = secrets.token_hex(4)
        route = redis.route(sandbox, owner=word, node=word)
        assert client.request(f"M{word}", route.host, f"/{status}").status in (status, 502)
        for host in Route(new_id(), {}).host, f"{word}.test", route.host_at(status):
            assert client.get(host, f"/{word}").status >= 400
        gateway.probe(f"/{word}")
    assert scrape(gateway).keys() == before
    assert sum(nonzero(gateway, "requests_total").values()) == 22 * 4


def test_requests_by_status_and_errors_by_reason(gateway, client, redis, start_sandbox):
    sandbox = start_sandbox(handler=lambda stream: stream.respond(int(stream.head.target[1:])))
    route = redis.route(sandbox)
    private = redis.route(sandbox, token_sha256=digest("token"))
    for status in 200, 204, 302, 404, 500:
        assert client.get(route.host, f"/{status}").status == status
    for host in Route(new_id(), {}).host, Route(new_id(), {}).host, private.host:
        client.get(host)
    wait_metrics(gateway, {"errors_total{reason=token_missing}": 1})
    assert nonzero(gateway, "requests_total") == {
        "{status=2xx}": 2, "{status=3xx}": 1, "{status=4xx}": 2, "{status=5xx}": 3}
    assert nonzero(gateway, "errors_total") == {
        "{reason=sandbox_not_found}": 2, "{reason=token_missing}": 1}
    assert scrape(gateway)["time_to_first_byte_seconds_count"] == 5
    assert nonzero(gateway, "streams_cut_total") == {}


def test_workers_add_up(start_gateway, redis, start_sandbox):
    gateway, route = start_gateway(workers=3), redis.route(start_sandbox(handler=answer(b"hi")))
    for _ in range(30):
        gateway.client().get(route.host)
    wait_metrics(gateway, {"requests_total{status=2xx}": 30, "open_streams": 0,
                           "relayed_bytes_total{direction=to_client}": 60})


def test_time_to_first_byte_ends_at_the_head(gateway, redis, start_sandbox):
    sandbox, began = start_sandbox(), time.monotonic()
    request = gateway.client().send("GET", redis.route(sandbox).host)
    exchange = sandbox.accept()
    time.sleep(0.2)
    exchange.start()
    assert request.head.status == 200
    elapsed = time.monotonic() - began
    time.sleep(0.2)
    exchange.end()
    request.read_body()
    seen = nonzero(gateway, "time_to_first_byte_seconds_")
    count, waited = seen.pop("count"), seen.pop("sum")
    assert count == 1 and 0.19 < waited <= elapsed
    bounds = [float(bound) for bound in re.findall(r'le="(.+)"', exposition(gateway))]
    assert [float(series[10:-1]) for series in seen] == [each for each in bounds if each >= waited]


def test_bytes_of_bodies(gateway, client, sandbox, route):
    """Large enough to be spliced, where both sides are HTTP/1.1."""
    sandbox.handler = answer(bytes(2 * MIB))
    assert len(client.request("POST", route.host, body=bytes(MIB)).body) == 2 * MIB
    wait_metrics(gateway, {"relayed_bytes_total{direction=from_client}": MIB,
                           "relayed_bytes_total{direction=to_client}": 2 * MIB})


def test_open_streams_and_who_cuts_them(start_gateway, redis, sandbox, route):
    gateway, doomed = start_gateway(gone_grace="10ms"), redis.route(sandbox)
    client = gateway.client("h2c")
    tunnel = open_tunnel(client, sandbox, route.host)
    assert_flows(*tunnel)
    streams = [open_stream(client, sandbox, each.host) for each in (route, route, doomed)]
    unanswered = client.send("GET", route.host)
    sandbox.accept()
    wait_metrics(gateway, {"open_streams": 5, "relayed_bytes_total{direction=to_client}": 4})
    unanswered.cancel()
    streams[0][0].cancel()
    streams[1][1].reset()
    redis.delete(doomed)
    wait_metrics(gateway, {"open_streams": 1, "requests_total{status=none}": 1})
    wait_for(lambda: sum(nonzero(gateway, "streams_cut_total").values()) >= 4, "the cuts to count")
    assert nonzero(gateway, "streams_cut_total") == {
        "{by=client}": 2, "{by=upstream}": 1, "{by=gateway}": 1}


def test_pools_and_retries(gateway, sandbox, route, upstream_kind):
    client = gateway.client()
    label = "{protocol=http1}" if upstream_kind == "http1" else "{protocol=http2}"
    for _ in range(3):
        forwarded_head(client, sandbox, route.host)
    assert nonzero(gateway, "upstream_") == {f"connections{label}": 1, f"dials_total{label}": 1}
    request = client.send("GET", route.host)
    sandbox.accept().connection.close()
    sandbox.accept().respond()
    assert request.reply().status == 200
    sandbox.close()
    wait_metrics(gateway, {f"upstream_connections{label}": 0, f"upstream_dials_total{label}": 2,
                           "retries_total": 1})


def test_connections_and_shedding(start_gateway, redis, start_sandbox):
    gateway = start_gateway(max_connections=32)
    host = redis.route(start_sandbox(handler=answer(b"hi"))).host
    wait_metrics(gateway, {"store_notices{mode=on}": 1})
    for _ in range(10):
        gateway.client().get(host)
    # Ten clients, their sandbox and the scrape; and all of Redis's clients but this test.
    wait_for(lambda: scrape(gateway)["connections"] == 12 + len(redis.client.client_list()) - 1,
             "every connection to be counted")
    wait_metrics(gateway, {"connections_limit": 32, "connections_shed_total": 0})
    for _ in range(30):
        assert gateway.client().get(host).status == 200
    assert scrape(gateway)["connections_shed_total"] >= 10


def test_buffered_bytes(gateway, redis, start_sandbox):
    sandbox = start_sandbox()
    request, exchange = open_stream(gateway.client("h2c"), sandbox, redis.route(sandbox).host)
    exchange.send_until_stalled(64 * MIB)
    wait_for(lambda: scrape(gateway)["buffered_bytes"] >= 16 * KIB, "the stall to show")
    request.cancel()
    wait_for(lambda: scrape(gateway)["buffered_bytes"] < 16 * KIB, "the memory to be given back")


def test_the_cache_and_reads_of_the_store(gateway, redis, start_sandbox):
    client, route = gateway.client(), redis.route(start_sandbox(handler=answer(b"hi")))
    broken = redis.put({"v": 2})
    wait_metrics(gateway, {"store_changes_total": 2})
    for _ in range(4):
        client.get(route.host)
    assert nonzero(gateway, "route_") == {"cache_entries": 1, "cache_lookups_total{result=hit}": 3,
                                          "cache_lookups_total{result=miss}": 1}
    client.get(broken.host)
    client.get(Route(new_id(), {}).host)
    assert nonzero(gateway, "store_reads_total") == {
        "{result=found}": 1, "{result=absent}": 1, "{result=unreadable}": 1}


def test_evictions(start_gateway, redis, start_sandbox):
    gateway = start_gateway(max_cached_routes=2)
    wait_metrics(gateway, {"store_notices{mode=on}": 1})
    client = gateway.client()
    for written in range(1, 6):
        route = redis.put({"address": "127.0.0.1", "ports": {"1": free_port()}})
        wait_metrics(gateway, {"store_changes_total": written})
        assert client.get(route.host).error == (502, "port_not_open")
    wait_metrics(gateway, {"route_cache_entries": 2, "route_cache_evictions_total": 3})


def test_lookups_that_wait(start_gateway, redis):
    gateway = start_gateway(lookup_timeout="1m")
    client = gateway.client("h2c")
    with redis.process.paused():
        requests = [client.send("GET", Route(new_id(), {}).host) for _ in range(3)]
        wait_metrics(gateway, {"route_lookups_waiting": 3})
    assert all(request.reply().status > 500 for request in requests)
    wait_metrics(gateway, {"route_lookups_waiting": 0})


def test_an_outage(gateway, redis, start_sandbox):
    client, route = gateway.client(), redis.node_route(start_sandbox(handler=answer(b"hi")))
    wait_metrics(gateway, {"store_up": 1, "store_changes_total": 1})
    client.get(route.host)
    redis.stop()
    wait_metrics(gateway, {"store_up": 0, "store_notices{mode=on}": 0,
                           "store_notices{mode=off}": 1})
    wait_for(lambda: client.get(route.host).status == 200
             and scrape(gateway)["route_cache_lookups_total{result=outage}"], "a stale route")
    assert client.get(Route(new_id(), {}).host).error == (503, "store_unavailable")
    wait_for(lambda: scrape(gateway)["store_reads_total{result=failed}"], "a failed read")
    redis.start()
    wait_metrics(gateway, {"store_up": 1, "store_notices{mode=on}": 1})


def test_waking(start_gateway, redis, start_sandbox):
    control, sandbox = start_sandbox(), start_sandbox(handler=answer(b"hi"))
    gateway = start_gateway(resume_url=f"http://127.0.0.1:{control.port}/resume")
    client, route = gateway.client(), redis.route(sandbox, state="paused")
    request, call = client.send("GET", route.host), control.accept()
    wait_metrics(gateway, {"wake_waiters": 2})
    redis.route(sandbox, route.id)
    call.respond()
    assert request.reply().status == 200
    request = client.send("GET", redis.route(sandbox, state="paused").host)
    control.accept().respond(500)
    assert request.reply().error == (503, "resume_failed")
    wait_metrics(gateway, {"wake_waiters": 0, "resume_calls_total{result=ok}": 1,
                           "resume_calls_total{result=failed}": 1})


def test_placement(start_gateway):
    gateway = start_gateway(admin_token=(token := secrets.token_hex(16)))
    fleet = Fleet(gateway, token)
    for _ in range(2):
        fleet.report("n1", boot_id="b", sequence=1)
    fleet.start("a")
    fleet.place("b")
    fleet.place("huge", cpus=1000)
    fleet.release("a")
    assert nonzero(gateway, "fleet_") == {
        "reports_total": 1, "reports_ignored_total": 1, "placements_total": 2,
        "placements_refused_total": 1, "commits_total": 1, "releases_total": 1}


def test_a_redis_that_refuses_notices(start_gateway, redis):
    redis.client.execute_command("ACL", "SETUSER", "default", "-client|tracking")
    wait_metrics(start_gateway(), {"store_up": 1, "store_notices{mode=refused}": 1,
                                   "store_notices{mode=on}": 0})

"""The life of a placement, which is the same on every store."""

import time

import pytest

from support.fleet import Fleet, run, totals
from support.redis_groups import NAME, Cluster, Sentinel
from support.redis_server import DOMAIN
from support.sandbox import answer
from support.wait import wait_for


@pytest.fixture(params=["embedded", "redis", "sentinel", "cluster"])
def start_fleet(request, start_gateway, start_redis, tmp_path, cleanup):
    url = None
    if request.param == "redis":
        url = start_redis().url
    elif request.param == "sentinel":
        sentinel = Sentinel(tmp_path, start_redis().port)
        cleanup.callback(sentinel.stop)
        url = f"redis+sentinel://{sentinel.endpoint}/{NAME}"
    elif request.param == "cluster":
        url = Cluster(start_redis).url
    return lambda **settings: Fleet(start_gateway(redis=url, **settings))


def test_a_sandbox_is_counted_at_once_reachable_once_committed_and_given_back_once(
        start_fleet, start_sandbox):
    fleet, node = start_fleet(), start_sandbox(handler=answer(b"hello"))
    client, host = fleet.gateway.client(), f"3000-abc.{DOMAIN}"
    fleet.report("n1", address=node.address, node_port=node.port,
                 sandboxes=[run("old", "x", 3, 2048)])

    placed = fleet.place("abc", owner="team a").json
    execution = placed["execution"]
    assert (placed["node"], placed["state"]) == ("n1", "placed")
    assert fleet.place("abc").json["execution"] == execution
    assert fleet.allocated("n1") == (5, 3072)
    assert fleet.node("n1").json["uncommitted"] == totals(2, 1024)
    assert client.get(host).error == (502, "sandbox_not_found")

    for _ in range(2):
        assert fleet.commit("abc", execution).json["state"] == "committed"
    assert client.get(host).body == b"hello"
    assert fleet.get("abc").json == {"id": "abc", "address": node.address, "node_port": node.port,
                                     "node": "n1", "execution": execution, "owner": "team a"}
    assert fleet.place("abc").json == fleet.placement("abc").json
    assert fleet.allocated("n1") == (5, 3072)
    assert fleet.node("n1").json["uncommitted"] == totals(0, 0)

    for _ in range(3):
        assert fleet.release("abc", execution).status == 204
    assert fleet.allocated("n1") == (3, 2048)
    assert fleet.get("abc").status == fleet.placement("abc").status == 404
    wait_for(lambda: client.get(host).status == 502, "the route to go")
    assert [fleet.counter(name) for name in ("placements", "commits", "releases")] == [1, 1, 1]


def test_late_calls_spare_a_newer_run_and_a_pause_gives_resources_back(start_fleet):
    fleet = start_fleet()
    for node in "n1", "n2":
        fleet.report(node)
    fleet.place("abc", execution="first", prefer="n2", owner="ours")
    assert fleet.pause("abc").error == (409, "conflict")
    fleet.commit("abc", "first", token="sesame", public_ports=[80])
    digest = fleet.get("abc").json["token_sha256"]
    for _ in range(2):
        assert fleet.pause("abc", "first").status == 204
    assert fleet.allocated("n2") == (0, 0)
    assert fleet.get("abc").json["state"] == "paused"

    fleet.report("n2", address="10.0.0.2", sandboxes=[run("other", "x")])
    assert fleet.place("abc", execution="second").json["node"] == "n2"
    for _ in "before the commit", "after it":
        for late in fleet.commit, fleet.pause, fleet.release:
            assert late("abc", "first").error == (409, "other_execution")
        assert fleet.place("abc", execution="first").error == (409, "other_execution")
        assert fleet.commit("abc", "second").status == 200
    assert fleet.allocated("n2") == (4, 2048)
    assert fleet.get("abc").json == {
        "id": "abc", "address": "10.0.0.2", "node": "n2", "execution": "second", "owner": "ours",
        "token_sha256": digest, "public_ports": [80]}

    fleet.pause("abc")
    assert fleet.release("abc", "first").error == (409, "other_execution")
    assert fleet.release("abc", "second").status == 204
    assert fleet.pause("abc").status == fleet.get("abc").status == 404


def test_a_placement_that_is_never_committed_expires_without_any_report(start_fleet):
    fleet = start_fleet(commit_timeout="1s")
    fleet.report("n1")
    began = time.monotonic()
    wait_for(lambda: fleet.place("abc", memory_mib=8192, execution="e").status == 200, "a place")
    wait_for(lambda: fleet.allocated("n1") == (0, 0), "the hold to lapse")
    assert time.monotonic() - began >= 1
    assert fleet.commit("abc", "e").error == (404, "not_found")
    assert fleet.get("abc").status == 404
    assert fleet.place("next", memory_mib=8192).status == 200


def test_nodes_and_placements_are_listed_in_pages(start_fleet):
    fleet = start_fleet()
    nodes, ids = [f"Node-{n}.example" for n in range(7)], [f"s{n:02}" for n in range(21)]
    for node in nodes:
        fleet.report(node)
    for n, id in enumerate(ids):
        fleet.start(id, prefer=nodes[n % 7], owner=f"o{n % 3}")
    assert fleet.listing("nodes", "limit=3") == nodes
    assert sorted(set(fleet.listing("placements", "limit=4"))) == ids
    assert set(fleet.listing("placements", f"node={nodes[1]}")) == set(ids[1::7])
    assert set(fleet.listing("placements", "owner=o2")) == set(ids[2::3])
    for target in "placements?cursor=x", "placements?limit=0", "nodes?limit=1001":
        assert fleet.call("GET", f"/v1/{target}").error == (400, "bad_request")

    for _ in range(2):
        assert fleet.call("DELETE", f"/v1/nodes/{nodes[0]}").status == 204
    assert fleet.node(nodes[0]).status == 404
    assert fleet.listing("nodes") == nodes[1:]
    assert fleet.place("new", prefer=nodes[0]).json["node"] != nodes[0]
    assert fleet.report(nodes[0])["allocated"] == totals(6, 3072)


def test_deleting_or_pausing_its_route_gives_a_sandboxs_resources_back(start_fleet):
    fleet = start_fleet()
    fleet.report("n1")
    for id in "deleted", "paused", "changed":
        fleet.start(id)
    assert fleet.delete("deleted").status == 204
    assert fleet.put("paused", address="10.0.0.1", state="paused").status == 200
    assert fleet.put("changed", address="10.0.0.2").status == 200
    assert fleet.allocated("n1") == (2, 1024)
    assert fleet.listing("placements") == ["changed"]

"""Several replicas on one Redis, and a Redis that fails them."""

import collections
import itertools
import signal

import pytest

from support.fleet import Fleet, run, totals
from support.redis_groups import NAME, QUICK_SYNC, Sentinel, wait_replicated
from support.wait import wait_for


@pytest.fixture
def store(start_redis):
    return start_redis()


@pytest.fixture
def start_replica(start_gateway, store):
    # A busy machine must not turn a slow reply into an outage.
    return lambda **settings: Fleet(start_gateway(
        **{"redis": store.url, "lookup_timeout": "10s", **settings}))


@pytest.fixture
def replicas(start_replica):
    return [start_replica() for _ in range(3)]


def at_once(background, calls):
    return [future.result() for future in [background(call) for call in calls]]


def test_replicas_that_race_for_the_last_slots_never_over_commit(replicas, background):
    nodes = ["n1", "n2"]
    for round in range(5):
        for node in nodes:
            replicas[round % 3].report(node, sandboxes=[run("old", "e", 1, 3072)])
        ids = [f"r{round}-{n}" for n in range(45)]
        answers = at_once(background, [lambda id=id, replica=replica: replica.place(id)
                                       for id, replica in zip(ids, itertools.cycle(replicas))])
        won = collections.Counter(each.json["node"] for each in answers if each.status == 200)
        assert won == {"n1": 5, "n2": 5}
        assert {each.error for each in answers if each.status != 200} == {(503, "no_capacity")}
        assert [replicas[0].allocated(node) for node in nodes] == [(11, 8192)] * 2

        winners = [each.json["id"] for each in answers if each.status == 200]
        releases = at_once(background, [lambda id=id, replica=replica: replica.release(id)
                                        for id in winners for replica in replicas])
        assert {each.status for each in releases} == {204}
        assert [replicas[1].allocated(node) for node in nodes] == [(1, 3072)] * 2


def test_replicas_that_race_for_one_sandbox_agree(replicas, background):
    nodes = [f"n{n}" for n in range(6)]
    for node in nodes:
        replicas[0].report(node, cpus=64, memory_mib=65536)
    for n in range(10):
        answers = at_once(background, [lambda replica=replica: replica.place(f"s{n}")
                                       for replica in replicas * 3])
        assert len({(each.json["node"], each.json["execution"]) for each in answers}) == 1
    assert sum(replicas[2].allocated(node)[0] for node in nodes) == 20


def test_after_a_flush_a_node_gets_no_work_until_it_reports(start_replica, store):
    fleet = start_replica()
    fleet.report("n1")
    fleet.start("abc", execution="e", memory_mib=8000)
    store.client.flushall()
    assert fleet.place("next").error == (503, "no_capacity")
    assert fleet.place("next", prefer="n1").error == (503, "no_capacity")
    fleet.report("n1", sandboxes=[run("abc", "e", 2, 8000)])
    assert "short of memory_mib" in fleet.place("next").message
    assert fleet.place("next", memory_mib=192).status == 200


def test_a_ledger_that_comes_back_out_of_date_is_not_believed(start_replica, store):
    fleet = start_replica()
    fleet.report("n1")
    store.client.save()
    fleet.start("abc", execution="e", memory_mib=8192)
    store.stop()
    store.start()
    wait_for(lambda: fleet.node("n1").status == 200, "Redis to be back")
    assert fleet.allocated("n1") == (0, 0)
    for replica in fleet, start_replica():
        assert "1 not reporting" in replica.place("next").message
    assert not fleet.report("n1", sandboxes=[run("abc", "e", 2, 4096)])["silent"]
    assert fleet.place("next").status == 200


def test_a_failover_that_loses_a_charge_over_commits_nothing(start_replica, start_redis, tmp_path,
                                                             cleanup):
    primary = start_redis(*QUICK_SYNC)
    standby = start_redis("--replicaof", "127.0.0.1", primary.port, "--replica-read-only", "no")
    wait_replicated(primary, standby)
    sentinel = Sentinel(tmp_path, primary.port, down_after_ms=1500)
    cleanup.callback(sentinel.stop)
    sentinel.wait_knows_replica()
    url, ledger = f"redis+sentinel://{sentinel.endpoint}/{NAME}", "sandgate:node:{n1}"
    witness = start_replica(redis=url)
    witness.report("n1")
    empty = primary.client.dump(ledger)
    witness.place("abc", execution="e", memory_mib=8000)
    wait_replicated(primary, standby)
    standby.client.restore(ledger, 0, empty, replace=True)  # As if the charge had never arrived.
    primary.stop()
    sentinel.wait_names(standby)

    newcomer = start_replica(redis=url)
    for fleet in witness, newcomer:
        wait_for(lambda: fleet.node("n1").status == 200, "the new primary")
        assert fleet.allocated("n1") == (0, 0)
        assert "1 not reporting" in fleet.place("next").message
    witness.report("n1", sandboxes=[run("abc", "e", 2, 8000)])
    assert "short of memory_mib" in newcomer.place("next").message
    assert newcomer.commit("abc", "e").status == 200
    assert newcomer.place("next", memory_mib=192).status == 200
    assert witness.allocated("n1") == (4, 8192)


def test_a_commit_whose_hold_was_lost_must_fit_again(start_replica, store):
    fleet = start_replica()
    fleet.report("n1")
    fleet.place("abc")
    store.client.delete("sandgate:node:{n1}")
    assert "must report first" in fleet.commit("abc").message
    fleet.report("n1", sandboxes=[run("big", "e", 1, 8000)])
    assert fleet.commit("abc").error == (503, "no_capacity")
    fleet.report("n1")
    assert fleet.commit("abc").status == 200
    assert fleet.allocated("n1") == (2, 1024)


def test_a_long_list_is_applied_in_one_write(start_replica):
    fleet = start_replica()
    for execution in "first", "second":
        fleet.report("n1", sandboxes=[run(f"s{n}", execution, 1, 2) for n in range(6000)])
        assert fleet.allocated("n1") == (6000, 12000)


def test_a_new_replica_can_place_at_once(start_replica):
    start_replica().report("n1")
    assert start_replica().place("abc").status == 200


def test_without_redis_calls_fail_and_can_be_repeated(start_replica, store):
    fleet = start_replica(lookup_timeout="500ms")
    wait_for(lambda: fleet.try_report("n1").status == 200, "a report")
    store.process.send_signal(signal.SIGSTOP)
    for answer in fleet.place("abc"), fleet.try_report("n1"), fleet.release("abc"):
        assert answer.error == (503, "store_unavailable")
    store.process.send_signal(signal.SIGCONT)
    wait_for(lambda: fleet.place("abc").status == 200, "Redis to be back")
    assert wait_for(lambda: fleet.node("n1").json.get("allocated"), "a reading") == totals(2, 1024)


def test_the_stored_format_is_as_documented_and_another_version_is_refused(start_replica, store):
    fleet, placement = start_replica(), "sandgate:placement:{sandgate:route:abc}"
    fleet.report("n1", node_port=5007, labels=["a", "b"], boot_id="boot", sequence=7)
    fleet.start("abc", execution="e", owner="team a")
    ledger = {name.decode(): value.decode().split()
              for name, value in store.client.hgetall("sandgate:node:{n1}").items()}
    del ledger["node"][2:4], ledger["counters"][1], ledger["run:abc:e"][1]
    assert ledger == {"node": "ready list 4 8192 0 10.0.0.1 5007 e2b 7 boot a,b".split(),
                      "counters": ["v1", "2", "1024"], "run:abc:e": ["counted", "2", "1024"]}
    stored = store.client.get(placement).decode().split(" ")
    assert [stored[0], stored[2], *stored[4:]] == "v1 committed 2 1024 n1 e team a".split()
    assert store.client.hkeys("sandgate:nodes") == [b"n1"]
    assert store.client.object("encoding", "sandgate:node:{n1}") == b"hashtable"

    store.client.set(placement, "v2 1 committed 1 2 1024 n1 e ")
    store.client.hset("sandgate:node:{n1}", "counters", "v2 1 0 0")
    for answer in fleet.place("abc"), fleet.release("abc"), fleet.try_report("n1"):
        assert answer.error == (500, "record_unreadable")
    assert "1 unreadable" in fleet.place("other").message


def test_a_placement_does_not_outlive_a_route_that_was_deleted_in_redis(start_replica, store):
    fleet = start_replica()
    fleet.report("n1")
    fleet.start("abc", execution="first")
    store.client.delete("sandgate:route:abc")
    assert fleet.commit("abc", "first").error == (404, "not_found")
    assert fleet.allocated("n1") == (0, 0)
    fleet.start("abc", execution="second")
    assert fleet.get("abc").json["execution"] == "second"

"""How reports are counted, and how a node is chosen."""

import pytest

from support.fleet import Fleet, run, totals
from support.wait import wait_for


@pytest.fixture
def start_fleet(start_gateway):
    return lambda **settings: Fleet(start_gateway(redis=None, **settings))


@pytest.fixture
def fleet(start_fleet):
    return start_fleet()


class TestLists:
    def test_a_report_neither_doubles_nor_loses_nor_revives_a_run(self, fleet):
        others = [run(f"s{n}", "x") for n in range(4)]
        with_it = [*others, run("ABC", "e")]
        fleet.report("n1", sandboxes=others)
        for step, expected in [(lambda id: fleet.place(id, execution="e"), 10), (fleet.commit, 10),
                               (fleet.release, 8)]:
            assert step("abc").status < 300
            for sandboxes in others, with_it, with_it, others:
                assert fleet.report("n1", sandboxes=sandboxes)["allocated"]["cpus"] == expected

    def test_reports_have_the_last_word_once_the_lag_has_passed(self, start_fleet):
        fleet = start_fleet(report_lag="1s")
        fleet.report("n1")
        fleet.start("died")
        fleet.start("survived", execution="e")
        fleet.release("survived")
        truth = [run("survived", "e", 3, 100)]
        wait_for(lambda: fleet.report("n1", sandboxes=truth)["allocated"] == totals(3, 100),
                 "the report to count")
        assert fleet.release("died").status == 204
        assert fleet.allocated("n1") == (3, 100)

    def test_a_repeated_or_overtaken_report_is_ignored(self, fleet):
        for boot, sequence, cpus, expected in [("a", 5, 1, 1), ("a", 5, 2, 1), ("a", 4, 3, 1),
                                               ("a", 6, 4, 4), ("b", 0, 5, 5), ("a", 7, 6, 5)]:
            node = fleet.report("n1", boot_id=boot, sequence=sequence,
                                sandboxes=[run("s", "e", cpus)])
            assert node["allocated"]["cpus"] == expected
            assert node.get("ignored", False) == (cpus != expected)
        assert (fleet.counter("reports"), fleet.counter("reports_ignored")) == (3, 3)

    def test_the_largest_amounts_add_up_exactly(self, fleet):
        sandboxes = [run(f"s{n}", "e", 10**6, 10**9) for n in range(5000)]
        assert fleet.report("n1", sandboxes=sandboxes)["allocated"] == totals(5 * 10**9, 5 * 10**12)
        assert fleet.place("abc").error == (503, "no_capacity")


class TestTotals:
    @pytest.mark.parametrize("before, after, skipped", [
        ((4, 8192), (2, 7168), 0), ((1, 512), (1, 512), 1), ((0, 0), (0, 0), 1),
        ((8, 512), (8, 512), 1), ((2, 1024), (0, 0), 0)])
    def test_a_release_never_goes_below_zero(self, fleet, before, after, skipped):
        fleet.report("n1", allocated=totals(0, 0))
        fleet.start("abc", cpus=2, memory_mib=1024)
        fleet.report("n1", allocated=totals(*before))
        for _ in range(2):
            assert fleet.release("abc").status == 204
        assert fleet.allocated("n1") == after
        assert fleet.counter("underflows_skipped") == skipped
        wait_for(lambda: fleet.gateway.log.count("would go below zero") == skipped, "the warning")

    def test_a_report_replaces_all_but_the_uncommitted(self, fleet):
        fleet.report("n1", allocated=totals(1, 100))
        fleet.start("committed")
        fleet.place("pending", cpus=3, memory_mib=300)
        assert fleet.allocated("n1") == (6, 1424)
        assert fleet.report("n1", allocated=totals(5, 500))["allocated"] == totals(8, 800)
        fleet.release("pending")
        assert fleet.allocated("n1") == (5, 500)


class TestChoice:
    @pytest.mark.parametrize("settings, cpus, memory_mib", [
        ({}, 16, 8192), ({"cpu_ceiling_percent": 150, "memory_ceiling_percent": 200}, 6, 16384)])
    def test_the_ceilings_are_exact_and_a_refusal_says_what_was_short(self, start_fleet, settings,
                                                                      cpus, memory_mib):
        fleet = start_fleet(**settings)
        assert fleet.report("n1")["ceiling"] == totals(cpus, memory_mib)
        for amount, short, other in [((cpus + 1, 1), "cpus", "memory"),
                                     ((1, memory_mib + 1), "memory", "cpus")]:
            refusal = fleet.place("abc", **totals(*amount))
            assert refusal.error == (503, "no_capacity") and refusal.headers["Retry-After"]
            assert f"1 short of {short}" in refusal.message
            assert f"short of {other}" not in refusal.message
        assert fleet.place("abc", **totals(cpus, memory_mib)).status == 200
        assert fleet.place("more", **totals(1, 1)).status == 503
        assert fleet.counter("placements_refused") == 3

    def test_the_one_node_with_room_is_found_among_many(self, fleet):
        for n in range(150):
            fleet.report(f"full{n}", allocated=totals(0, 8192))
        fleet.report("free")
        assert [fleet.place(f"s{n}").json["node"] for n in range(8)] == ["free"] * 8
        assert "151 known, 1 short of cpus, 151 short of memory_mib" in fleet.place("more").message

    @pytest.mark.parametrize("worse", [
        {"allocated": totals(8, 0)}, {"allocated": totals(0, 4096)}, {"cpu_percent": 99.5}])
    def test_the_less_loaded_node_wins(self, fleet, worse):
        fleet.report("worse", **worse)
        fleet.report("better", allocated=totals(1, 512))
        for n in range(10):
            assert fleet.place(f"s{n}").json["node"] == "better"
            fleet.release(f"s{n}")

    def test_constraints_bind_and_a_preference_does_not(self, fleet):
        assert "0 known" in fleet.place("abc").message
        fleet.report("plain")
        fleet.report("gpu", labels=["gpu", "zone=a"], allocated=totals(8, 0))
        fleet.report("draining", labels=["gpu", "zone=b"], status="draining")
        for wishes, node in [({"labels": ["zone=a", "gpu"]}, "gpu"), ({"prefer": "gpu"}, "gpu"),
                             ({"avoid": ["plain"]}, "gpu"), ({"prefer": "draining"}, "plain"),
                             ({"prefer": "unknown"}, "plain"),
                             ({"prefer": "gpu", "avoid": ["gpu"]}, "plain")]:
            assert fleet.place("abc", **wishes).json["node"] == node, wishes
            fleet.release("abc")
        assert fleet.place("abc", labels=["zone=b"], avoid=["plain"]).message.endswith(
            "3 known, 1 to be avoided, 1 draining, 1 without the labels")

    def test_a_node_that_stops_reporting_gets_no_work(self, start_fleet):
        fleet = start_fleet(node_timeout="1s")
        fleet.report("n1")
        wait_for(lambda: fleet.node("n1").json["silent"], "the node to fall silent")
        assert "1 not reporting" in fleet.place("abc", prefer="n1").message
        wait_for(lambda: fleet.report("n1") and fleet.place("abc").status == 200, "work again")

    def test_a_repeat_that_asks_for_something_else_is_refused(self, fleet):
        fleet.report("n1")
        fleet.place("abc", owner="a")
        for change in {"cpus": 3}, {"memory_mib": 1}, {"owner": "b"}:
            assert fleet.place("abc", **change).error == (409, "conflict")
        assert fleet.allocated("n1") == (2, 1024)


class TestRoutes:
    def test_a_commit_may_say_where_the_sandbox_is(self, fleet):
        fleet.report("n1", node_port=5007, node_kind="sandgate")
        for id, given, expected in [
                ("a", {}, {"address": "10.0.0.1", "node_port": 5007, "node_kind": "sandgate"}),
                ("b", {"address": "10.9.9.9"}, {"address": "10.9.9.9"}),
                ("c", {"ports": {"80": 20080}}, {"address": "10.0.0.1", "ports": {"80": 20080}})]:
            fleet.place(id, execution="e")
            assert fleet.commit(id, **given).status == 200
            assert fleet.get(id).json == {"id": id, "node": "n1", "execution": "e", **expected}

    def test_a_bad_route_leaves_the_placement_as_it_was(self, fleet):
        fleet.report("n1")
        fleet.place("abc")
        for route in {"protocol": "h3"}, {"execution": "x"}, {"state": "paused"}, {"Token": "t"}:
            assert fleet.commit("abc", **route).error == (400, "bad_request")
        assert fleet.node("n1").json["uncommitted"] == totals(2, 1024)
        assert fleet.commit("abc").status == 200

    def test_a_placement_ends_with_its_routes_time_to_live(self, fleet):
        fleet.report("n1")
        fleet.place("abc")
        assert fleet.commit("abc", ttl=1).status == 200
        wait_for(lambda: fleet.placement("abc").status == 404, "the placement to expire")

    def test_a_sandbox_that_was_paused_through_its_route_is_placed_again(self, fleet):
        fleet.report("n1")
        fleet.start("abc", execution="first")
        fleet.put("abc", address="10.0.0.1", state="paused", token="old")
        old = fleet.get("abc").json["token_sha256"]
        assert fleet.place("abc", execution="second", cpus=1).status == 200
        assert fleet.allocated("n1") == (1, 1024)
        assert fleet.commit("abc", token="new").status == 200
        assert fleet.get("abc").json["token_sha256"] != old

    @pytest.mark.parametrize("owner, inherits", [
        ({}, True), ({"owner": "new"}, True), ({"owner": "other"}, False)])
    def test_a_paused_routes_token_passes_on_unless_it_is_another_owners(self, fleet, owner,
                                                                         inherits):
        fleet.report("n1")
        fleet.put("abc", address="10.0.0.1", state="paused", token="sesame", **owner)
        fleet.place("abc", owner="new")
        assert fleet.commit("abc", token=None, address=None).status == 200
        assert ("token_sha256" in fleet.get("abc").json) == inherits

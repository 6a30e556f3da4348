"""Those who call the fleet: with bad input, with limited tokens, from the command line or curl."""

import json
import os
import re
import subprocess

import pytest

from support.environment import ROOT
from support.fleet import Fleet, run, totals
from support.wait import PATIENCE

BAD_AMOUNTS = [-1, -2**63, 1.5, 1e3, 2**32, 2**63 - 1, 2**64 + 1, "2", True, None, [2]]


@pytest.fixture
def fleet(start_gateway):
    return Fleet(start_gateway(redis=None))


def test_bad_amounts_get_400_and_change_nothing(fleet):
    fleet.report("n1", sandboxes=[run("s", "e")])
    for name in "cpus", "memory_mib":
        for bad in BAD_AMOUNTS:
            for answer in (fleet.place("abc", **{name: bad}), fleet.try_report("n1", **{name: bad}),
                           fleet.try_report("n1", allocated={**totals(1, 1), name: bad}),
                           fleet.try_report("n1", sandboxes=[{**run("s", "e"), name: bad}])):
                assert answer.error == (400, "bad_request"), (name, bad)
                assert f"{name} must be a whole number" in answer.message or bad == 2**64 + 1
        assert fleet.place("abc", **{name: 0}).status == 400
    assert fleet.allocated("n1") == (2, 1024)


def test_a_bad_report_is_told_its_mistake(fleet):
    for fields, words in [
            ({"address": None}, "address"), ({"address": "10.0.0.1:80"}, "without a port"),
            ({"node_port": 65536}, "node_port"), ({"node_kind": "e2b"}, "needs node_port"),
            ({"status": "gone"}, "draining"), ({"cpu_percent": 101}, "cpu_percent"),
            ({"labels": {"a": "b"}}, "array"), ({"labels": ["a b"]}, "without spaces"),
            ({"labels": ["x" * 200] * 6}, "1023 bytes"), ({"boot_id": "a"}, "sequence"),
            ({"boot_id": "a", "sequence": -1}, "sequence"), ({"sandboxes": None}, "either"),
            ({"sandboxes": [], "allocated": totals(0, 0)}, "either"), ({"sandboxes": {}}, "array"),
            ({"sandboxes": [7]}, "sandboxes[0]: id"), ({"sandboxes": [run("a:b", "e")]}, "id"),
            ({"sandboxes": [run("a", "e"), run("b", None)]}, "sandboxes[1]: execution"),
            ({"sandboxes": [run("a", "e\nv1")]}, "execution"),
            ({"sandboxes": [run("a", "e"), run("b", "e"), run("A", "e")]}, "twice"),
            ({"lables": []}, "lables")]:
        answer = fleet.try_report("n1", **fields)
        assert answer.error == (400, "bad_request") and words in answer.message, (fields, answer)
    assert fleet.try_report("n%7D1").status == 400
    assert fleet.listing("nodes") == []


def test_a_bad_placement_is_told_its_mistake(fleet):
    fleet.report("n1")
    for name, bad in [("execution", ""), ("execution", "a b"), ("execution", "e" * 254),
                      ("owner", ""), ("owner", "a\nb"), ("owner", "o" * 254), ("owner", 1),
                      ("labels", "gpu"), ("avoid", [1]), ("prefer", ["n1"]), ("label", ["gpu"])]:
        answer = fleet.place("abc", **{name: bad})
        assert answer.error == (400, "bad_request") and name in answer.message, answer
    assert fleet.allocated("n1") == (0, 0)
    fleet.start("abc")
    assert fleet.call("DELETE", "/v1/placements/abc", {"execution": "old"}).status == 400


def test_the_longest_names_go_through(fleet):
    node, id, word = "n" * 253, "s" * 128, "w" * 253
    fleet.report(node, boot_id=word, sequence=2**63 - 1, labels=[word] * 4)
    assert fleet.start(id, execution=word, owner=word, labels=[word])["node"] == node
    fleet.report(node, boot_id="next", sequence=0, sandboxes=[run(id, word)])
    assert fleet.allocated(node) == (2, 1024)
    assert fleet.release(id, word).status == 204
    assert fleet.allocated(node) == (0, 0)


def test_a_platforms_table_is_left_alone(start_gateway):
    fleet = Fleet(start_gateway(profile="e2b"))
    for answer in fleet.try_report("n1"), fleet.place("abc"), fleet.release("abc"):
        assert answer.error == (409, "read_only")


class TestLimitedTokens:
    @pytest.fixture
    def callers(self, start_gateway, tmp_path):
        tokens = [f"{name}-0123456789abcdef" for name in ("operator", "red", "blue")]
        (tmp_path / "tokens").write_text(
            "{}\n{} owner=red networks=10.1.0.0/16\n{} owner=blue\n".format(*tokens))
        gateway = start_gateway(redis=None, admin_token_file=tmp_path / "tokens")
        operator, red, blue = (Fleet(gateway, token) for token in tokens)
        operator.report("inside", address="10.1.0.1")
        operator.report("outside", address="10.2.0.1")
        return operator, red, blue

    def test_nodes_are_the_operators(self, callers):
        operator, red, _ = callers
        for answer in (red.try_report("inside"), red.node("inside"), red.call("GET", "/v1/nodes"),
                       red.call("DELETE", "/v1/nodes/inside")):
            assert answer.error == (403, "forbidden")
        assert Fleet(operator.gateway, "").place("abc").error == (401, "unauthorized")

    def test_an_owner_cannot_see_take_or_end_anothers_sandbox(self, callers):
        operator, red, blue = callers

        def attempt(id):
            answers = [call(id) for call in (blue.placement, blue.commit, blue.pause, blue.release)]
            return [(answer.status, answer.json) for answer in answers]

        absent = {id: attempt(id) for id in ("abc", "routed", "unowned")}
        assert red.place("abc").json["owner"] == "red"
        assert blue.place("new", owner="red").error == (403, "forbidden")
        operator.put("routed", address="10.1.0.9", owner="red")
        operator.place("unowned", prefer="outside")
        for advance in red.commit, red.pause, red.placement:
            for id in "abc", "routed", "unowned":
                assert blue.place(id).error == (403, "forbidden")
                assert attempt(id) == absent[id]
            assert blue.listing("placements") == []
            assert red.listing("placements") == ([] if advance == red.placement else ["abc"])
            advance("abc")
        assert operator.get("abc").json["owner"] == operator.get("routed").json["owner"] == "red"

    def test_a_route_that_appears_before_the_commit_is_not_taken_over(self, callers):
        operator, red, blue = callers
        blue.place("abc")
        red.put("abc", address="10.1.0.9")
        assert blue.commit("abc").error == (403, "forbidden")
        assert operator.get("abc").json["owner"] == "red"

    def test_an_owner_stays_within_its_networks(self, callers):
        _, red, _ = callers
        assert red.place("abc", prefer="outside", memory_mib=8192).json["node"] == "inside"
        assert "1 outside the token's networks" in red.place("more").message
        assert red.commit("abc", address="10.2.0.1").error == (403, "forbidden")
        assert red.commit("abc", address="10.1.0.7").status == 200


def test_the_commands_take_a_sandbox_through_its_life(fleet):
    def say(line):
        done = fleet.cli(*line.split())
        assert done.returncode == 0, done.stderr
        return done.stdout

    say("node report n1 10.0.0.1 --cpus 4 --memory-mib 8192 --labels gpu --sandboxes old/e/1/512")
    say("node report n2 10.0.0.2 --cpus 4 --memory-mib 8192 --allocated cpus=3,memory_mib=300")
    placed = json.loads(say("place abc --cpus 2 --memory-mib 1024 --labels gpu --json"))
    assert placed["node"] == "n1"
    assert "committed" in say(f"commit abc --execution {placed['execution']}")
    assert "committed" in say("place def --cpus 1 --memory-mib 100 --avoid n1 --commit")
    assert re.search(r"^n1 +10.0.0.1 +ready +false +3 +16 +1536 +8192 +gpu", say("node list"), re.M)
    assert [line.split()[0] for line in say("node placed n2").splitlines()] == ["ID", "def"]

    for line, words in [("release abc --execution other", "another execution"),
                        ("place big --cpus 99 --memory-mib 1", "short of cpus"),
                        ("place abc --cpus 1", "memory_mib"),
                        ("node report n1 a --cpus 1 --memory-mib 1 --sandboxes x", "EXECUTION")]:
        done = fleet.cli(*line.split())
        assert done.returncode == 1 and words in done.stderr, done
    assert say("release abc") == "Released abc.\n"
    assert say("release def --pause") == "Paused def.\n"
    assert json.loads(say("node get n1 --json"))["allocated"] == totals(1, 512)
    assert say("node delete n1") == "Deleted n1.\n"


def test_the_worked_example_prints_what_the_manual_says(fleet):
    page = (ROOT / "docs" / "placement.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page.split("## A worked example")[1]
                                .split("\n## ")[0], re.S))
    expected = re.findall(r"^#> (.*)", script, re.M)
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True,
                          text=True, timeout=2 * PATIENCE,
                          env={"PATH": os.environ["PATH"], "TOKEN": fleet.token,
                               "ADMIN": f"http://127.0.0.1:{fleet.port}"})
    assert (done.returncode, done.stderr) == (0, "")
    assert len(expected) > 5 and done.stdout.splitlines() == expected

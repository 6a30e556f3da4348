"""How the kruise profile learns routes: the list, the watch, and reads of single sandboxes."""

import json
import queue
import time

import pytest

from support.kruise import own_kube, pod  # noqa: F401
from support.kube import (ID_LABEL, host_of, id_of, outcome, sandbox_object, status_object,
                          wait_outcome)
from support.metrics import scrape, wait_metrics
from support.wait import PATIENCE, wait_for

# flake8 takes a test's use of an imported fixture for a redefinition.
# flake8: noqa: F811

NOT_FOUND = (502, "sandbox_not_found")
UNAVAILABLE = (503, "store_unavailable")


@pytest.fixture
def kube(own_kube):
    return own_kube


@pytest.fixture
def start(start_gateway, kube):
    return lambda **settings: start_gateway(**kube.settings(**settings))


@pytest.fixture
def no_reads(kube):
    """Leaves the list and the watch as the only sources."""
    kube.faults["read"] = 404
    kube.faults["search"] = lambda call: call.reply(200, {"items": []})


@pytest.fixture
def catch_up(kube, pod):
    """Returns once the gateway has taken in all that the watch has sent."""
    return lambda gateway: wait_outcome(gateway, host_of(kube.put(sandbox_object()), pod.port), 200)


def at_version(sandbox, version):
    return sandbox | {"metadata": sandbox["metadata"] | {"resourceVersion": str(version)}}


# The list and the watch

def test_the_list_is_paged_and_the_watch_goes_on_from_it(start, kube, pod, no_reads):
    sandboxes = [kube.put(sandbox_object(), tell=False) for _ in range(600)]
    get = start().client().get
    assert len(kube.made("list")) == 3
    assert {get(host_of(sandbox, pod.port)).status for sandbox in sandboxes[::50]} == {200}
    watch = wait_for(lambda: kube.made("watch"), "a watch")[0]
    assert watch.query["resourceVersion"] == str(kube.version)
    assert watch.query["allowWatchBookmarks"] == "true"


def test_a_list_whose_next_page_has_expired_begins_again(start, kube, pod, no_reads):
    def expire_once(call):
        if "continue" not in call.query:
            return kube.serve(call)
        del kube.faults["list"]
        kube.delete(sandboxes[0], tell=False)
        call.reply(410, status_object(410))

    sandboxes = [kube.put(sandbox_object(), tell=False) for _ in range(300)]
    kube.faults["list"] = expire_once
    get = start().client().get
    assert outcome(get(host_of(sandboxes[0], pod.port))) == NOT_FOUND
    assert get(host_of(sandboxes[-1], pod.port)).status == 200


def test_changes_arrive_by_the_watch(start, kube, start_sandbox, no_reads):
    first = start_sandbox(handler=lambda request: request.respond(201))
    start_sandbox(handler=lambda request: request.respond(202), address="127.0.0.2",
                  port=first.port)
    gateway, sandbox = start(), kube.put(sandbox_object())
    host = host_of(sandbox, first.port)
    wait_outcome(gateway, host, 201)
    kube.put(sandbox_object(ip="127.0.0.2", **sandbox["metadata"]))
    wait_outcome(gateway, host, 202)
    sandbox["metadata"]["labels"] = {ID_LABEL: "short"}
    kube.put(sandbox)
    wait_outcome(gateway, host_of("short", first.port), 201)
    wait_outcome(gateway, host, *NOT_FOUND)
    kube.delete(sandbox)
    wait_outcome(gateway, host_of("short", first.port), *NOT_FOUND)


def test_stale_events_are_ignored(start, kube, pod, no_reads, catch_up):
    kept, deleted = kube.put(sandbox_object()), kube.put(sandbox_object())
    gateway = start()
    kube.send_event("DELETED", at_version(kept, 99))
    kube.send_event("MODIFIED", kept | {"spec": {"paused": True}})
    kube.send_event("DELETED", deleted)
    kube.send_event("ADDED", deleted)
    catch_up(gateway)
    assert gateway.client().get(host_of(kept, pod.port)).status == 200
    assert outcome(gateway.client().get(host_of(deleted, pod.port))) == NOT_FOUND


def test_events_in_any_pieces_and_with_odd_content(start, kube, pod, no_reads):
    gateway = start()
    odd = at_version(sandbox_object(annotations={"a": "\0\n" + "é" * 100_000},
                                    spec={"size": 10 ** 30}), 200)
    data = json.dumps({"type": "ADDED", "object": odd}).encode() + b"\n"
    kube.send_event("ADDED", {"metadata": {"name": "nameless"}})
    for piece in b"\n" + data[:1], data[1:-1], data[-1:]:
        kube.send(piece)
    wait_outcome(gateway, host_of(odd, pod.port), 200)
    assert len(kube.made("list")) == 1


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_watch_resumes_at_its_bookmark_with_the_new_token(start, kube, pod, no_reads, catch_up,
                                                            cleanly):
    gateway = start()
    catch_up(gateway)
    kube.version = 5000
    kube.rotate_token()
    kube.send_event("BOOKMARK", {"metadata": {"resourceVersion": "5000"}})
    if not cleanly:
        catch_up(gateway)
    resumes_at = kube.version
    kube.end_watches(cleanly=cleanly)
    catch_up(gateway)
    assert kube.made("watch")[1].query["resourceVersion"] == str(resumes_at)
    assert len(kube.made("list")) == 1


@pytest.mark.parametrize("how", ["event", "status", "garbage", "restored"])
def test_a_watch_that_cannot_go_on_leads_to_a_new_list(start, kube, pod, no_reads, how):
    def refuse_once(call):
        del kube.faults["watch"]
        call.reply(410, status_object(410))

    kept, deleted = (kube.put(sandbox_object(), tell=False) for _ in range(2))
    gateway = start()
    wait_for(lambda: kube.made("watch"), "a watch")
    if how == "restored":
        kube.version = 5
    kube.delete(deleted, tell=False)
    added = kube.put(sandbox_object(), tell=False)
    if how == "status":
        kube.faults["watch"] = refuse_once
        kube.end_watches()
    elif how == "garbage":
        kube.send(b"<html>\n")
    else:
        kube.send_event("ERROR", status_object(410 if how == "event" else 504))
    wait_metrics(gateway, {"kube_lists_total": 2})
    get = gateway.client().get
    assert [get(host_of(s, pod.port)).status for s in (kept, added, deleted)] == [200, 200, 502]


def test_an_outage_is_not_a_death(start, kube, pod):
    host = host_of(kube.put(sandbox_object()), pod.port)
    patient, strict = start(), start(kube_stale_after="0s")
    wait_for(lambda: len(kube.made("watch")) == 2, "both watches")
    kube.faults = dict.fromkeys(["list", "watch", "read"], 500)
    kube.rotate_token()
    for connection in list(kube.connections):
        connection.close(reset=True)
    wait_metrics(patient, {"kube_watch_up": 0})
    assert patient.client().get(host).status == 200
    assert outcome(patient.client().get(host_of("default--nobody", 80))) == UNAVAILABLE
    wait_outcome(strict, host, *UNAVAILABLE)
    assert strict.probe("/readyz") == 200
    kube.faults = {}
    wait_outcome(strict, host, 200)
    assert kube.token not in strict.log


def test_an_api_server_with_another_certificate_gets_no_token(start_gateway, kube, authority):
    gateway = start_gateway(ready=False, **kube.settings(kube_ca=authority.issue("other").cert))
    gateway.wait_until(lambda: "cannot list sandboxes" in gateway.log, "the failure to be logged")
    assert not kube.calls


# Reads

@pytest.mark.parametrize("labels", [{}, {ID_LABEL: "aaf3kq2m7xb4c"}])
@pytest.mark.parametrize("before", [None, {"ready": False}, {"phase": "Paused"}])
def test_a_sandbox_is_served_before_the_watch_tells_of_it(start, kube, pod, labels, before):
    sandbox = sandbox_object(labels=labels)
    if before:
        kube.put(sandbox_object(**before, **sandbox["metadata"]))
    get = start().client().get
    kube.put(sandbox, tell=False)
    assert [get(host_of(sandbox, pod.port)).status for _ in range(3)] == [200] * 3
    assert [call.kind for call in kube.calls if call.kind in ("read", "search")] == [
        "search" if labels and not before else "read"]


def test_requests_share_a_read_but_not_one_from_before_them(start, kube, pod):
    held = queue.Queue()
    kube.faults["read"] = held.put
    gateway, sandbox = start(), sandbox_object()
    client, host = gateway.client("h2c"), host_of(sandbox, pod.port)
    early = client.send("GET", host)
    first_read = held.get(timeout=PATIENCE)
    kube.put(sandbox, tell=False)
    del kube.faults["read"]
    late = [client.send("GET", host) for _ in range(20)]
    assert outcome(client.get(host_of("default--other", 80))) == NOT_FOUND
    first_read.reply(404, status_object(404))
    assert outcome(early.reply()) == NOT_FOUND
    assert {request.reply().status for request in late} == {200}
    assert len([call for call in kube.made("read") if "other" not in call.path]) == 2


def test_a_late_read_revives_nothing(start, kube, pod, catch_up):
    held = queue.Queue()
    kube.faults["read"] = held.put
    gateway, sandbox = start(), kube.put(sandbox_object(phase="Pending"))
    request = gateway.client().send("GET", host_of(sandbox, pod.port))
    read = held.get(timeout=PATIENCE)
    running = kube.put(sandbox_object(**sandbox["metadata"]), tell=False)
    kube.delete(sandbox)
    kube.faults["read"] = 404
    catch_up(gateway)
    read.reply(200, running)
    assert outcome(request.reply()) == NOT_FOUND


def test_a_read_that_is_not_answered_gives_503(start, kube):
    kube.faults["read"] = lambda call: None
    get = start(lookup_timeout="200ms").client().get
    assert outcome(get(host_of("default--nobody", 80))) == UNAVAILABLE


def test_reads_keep_to_their_rate(start, kube, pod):
    known = host_of(kube.put(sandbox_object()), pod.port)
    gateway, began = start(kube_read_rate=5), time.monotonic()
    client = gateway.client("h2c")
    flood = [client.send("GET", host_of(f"default--guess-{n}", 80)) for n in range(200)]
    assert client.get(known).status == 200
    assert {outcome(request.reply()) for request in flood} == {NOT_FOUND}
    reads = len(kube.made("read"))
    assert 5 <= reads <= 6 + 5 * (time.monotonic() - began)
    assert scrape(gateway)["kube_reads_total{result=skipped}"] == 200 - reads


@pytest.mark.parametrize("id", ["default--..", "..--x", "--", "a--", "x" * 64, "_"])
def test_an_id_that_no_object_can_have_is_not_read(start, kube, id):
    assert outcome(start().client().get("localhost", f"/kruise/{id}/80/")) == NOT_FOUND
    assert not kube.made("read") and not kube.made("search")


def test_clients_may_leave_and_the_gateway_stop_during_a_read(start, kube):
    kube.faults["read"] = lambda call: None
    gateway = start(workers=2)
    clients = [gateway.client() for _ in range(4)]
    for n, client in enumerate(clients):
        client.send("GET", host_of(id_of(sandbox_object(name=f"n{n}")), 80))
    wait_for(lambda: len(kube.made("read")) == 4, "the reads")
    clients[0].close()
    kube.made("read")[0].reply(404, status_object(404))
    gateway.stop()

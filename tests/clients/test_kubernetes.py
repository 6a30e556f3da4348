"""The kruise profile on a real API server, with the account and rights of conf/kruise.yaml."""

import contextlib

import pytest
import yaml

from rig.kubernetes import Cluster
from support.environment import ROOT
from support.kube import (ID_LABEL, POOL, WANTS_JWT, host_of, outcome, sandbox_object,
                          sandbox_status, wait_outcome)
from support.metrics import scrape, wait_metrics
from support.oidc import Key, Provider
from support.sandbox import answer
from support.wait import wait_for

NAMESPACE = "sandbox-system"
MANIFEST = list(yaml.safe_load_all((ROOT / "conf" / "kruise.yaml").read_text()))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, authority):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), authority, stack)
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        for item in MANIFEST:
            cluster.create(item)
        yield cluster


@pytest.fixture
def token_file(cluster, tmp_path):
    path = tmp_path / "token"
    path.write_text(cluster.token_of(NAMESPACE, "sandbox-gateway"))
    return path


@pytest.fixture
def start(start_gateway, cluster, token_file):
    return lambda **settings: start_gateway(**cluster.settings(token_file, **settings))


@pytest.fixture
def pod(start_sandbox):
    return start_sandbox(handler=answer(b"pod"))


def test_the_life_of_a_sandbox(start, cluster, pod):
    container = MANIFEST[-1]["spec"]["template"]["spec"]["containers"][0]
    gateway = start(arguments=container["args"][2:],
                    env={variable["name"]: variable["value"] for variable in container["env"][1:]})
    get = gateway.client().get
    sandbox = cluster.create(sandbox_object(ownerReferences=[POOL], finalizers=["test.io/keep"]))
    assert outcome(get(host_of(sandbox, pod.port))) == (502, "sandbox_not_found")

    claimed = cluster.patch(sandbox, {"metadata": {"ownerReferences": None,
                                                   "labels": {ID_LABEL: "aaf3kq2m7xb4c"}}})
    host = host_of(claimed, pod.port)
    assert get(host).body == b"pod"
    cluster.patch(sandbox, {"status": sandbox_status("", "Paused", False)})
    wait_outcome(gateway, host, 502, "sandbox_paused")
    cluster.patch(sandbox, {"status": sandbox_status()})
    assert get(host).body == b"pod"
    cluster.delete(sandbox)
    wait_outcome(gateway, host, 502, "sandbox_not_found")
    assert scrape(gateway)["kube_reads_total{result=failed}"] == 0
    assert "warning" not in gateway.log


def test_reads_and_searches_are_allowed(start, cluster, pod):
    gateway = start()
    for id in "default--nobody", "nowhere--nobody", "aaaaaaaaaaaaa":
        assert outcome(gateway.client().get(host_of(id, pod.port))) == (502, "sandbox_not_found")
    assert scrape(gateway)["kube_reads_total{result=ok}"] == 3


def test_a_list_of_several_pages(start, cluster, pod):
    sandboxes = [cluster.create(sandbox_object(namespace=namespace))
                 for namespace in ["default", NAMESPACE] * 140]
    gateway = start()
    get = gateway.client().get
    assert {get(host_of(sandbox, pod.port)).status for sandbox in sandboxes} == {200}
    assert scrape(gateway)["kube_reads_total{result=ok}"] == 0


def test_an_account_without_rights_until_its_token_is_replaced(start, cluster, token_file):
    entitled = token_file.read_text()
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount",
                    "metadata": {"namespace": NAMESPACE, "name": "nobody"}})
    token_file.write_text(cluster.token_of(NAMESPACE, "nobody"))
    gateway = start(ready=False)
    gateway.wait_until(lambda: 'cannot list resource "sandboxes"' in gateway.log, "the refusal")
    assert gateway.probe("/readyz") == 503
    token_file.write_text(entitled)
    gateway.wait_ready()


def test_jwt_keys_by_way_of_a_config_map(start, cluster, authority, pod, cleanup):
    key = Key("RS256")
    provider = cleanup.enter_context(contextlib.closing(Provider(authority, key)))
    cluster.create(provider.config_map)
    sandbox = cluster.create(sandbox_object(annotations={WANTS_JWT: "true"}))
    get = start(enable_auth=True, enable_jwt_auth=True, env=provider.variables).client().get
    host = host_of(sandbox, pod.port)
    assert get(host).status == 403
    assert get(host, "/", {"e2b-traffic-access-token": key.token(sandbox)}).body == b"pod"


def test_what_was_missed_during_a_restart_is_found_by_a_new_list(start, cluster, pod):
    kept, deleted = cluster.create(sandbox_object()), cluster.create(sandbox_object())
    gateway = start(kube_stale_after="10m")
    wait_outcome(gateway, host_of(deleted, pod.port), 200)
    with gateway.paused():
        cluster.restart()
        cluster.delete(deleted)
        cluster.restart()
    wait_for(lambda: scrape(gateway)["kube_lists_total"] == 2, "a second list", 60)
    wait_metrics(gateway, {"kube_watch_up": 1})
    wait_outcome(gateway, host_of(deleted, pod.port), 502, "sandbox_not_found")
    assert gateway.client().get(host_of(kept, pod.port)).body == b"pod"

"""Standing in for OpenKruise's sandbox-gateway: targets, states, errors, tokens and settings."""

import datetime

import pytest

from support.admin import Admin
from support.client import Client
from support.command import run_sandgate
from support.gateway import flags
from support.kruise import kube, own_kube, pod  # noqa: F401
from support.kube import (ACCESS_TOKEN, ID_LABEL, POOL, WANTS_JWT, host_of, id_of, outcome,
                          sandbox_object, wait_outcome)
from support.ports import free_port, own_address
from support.redis_server import DOMAIN
from support.sandbox import answer
from support.wait import wait_for

# flake8 takes a test's use of an imported fixture for a redefinition.
# flake8: noqa: F811

RUNTIME_PORT = 49983
RUNTIME_NAME = "agentruntime.sandbox.agents.kruise.io"
SHARED = "gateway.example.com"


@pytest.fixture
def gateway(shared_gateway, kube):
    return shared_gateway(**kube.settings(workers=2, port_wait="0s"))


@pytest.fixture
def get(gateway):
    return gateway.client().get


def in_seconds(seconds):
    zone = datetime.timezone(datetime.timedelta(hours=8))
    return (datetime.datetime.now(zone) + datetime.timedelta(seconds=seconds)).isoformat()


# Targets

@pytest.mark.parametrize("label", [None, "aaf3kq2m7xb4c", "eu-aaf3kq2m7xb4c"])
def test_each_form_of_id_by_host_headers_and_path(client, kube, pod, label):
    sandbox = kube.put(sandbox_object(labels={ID_LABEL: label or ""}))
    id, host = id_of(sandbox), host_of(sandbox, pod.port)
    routing = {"e2b-sandbox-id": id, "e2b-sandbox-port": str(pod.port)}

    assert client.get(host, "/a?b").body == b"pod"
    assert client.get(SHARED, "/a?b", routing).body == b"pod"
    assert client.get(SHARED, f"/kruise/{id}/{pod.port}/a?b").body == b"pod"
    assert [(r.head.host, r.head.target) for r in pod.requests] == [
        (host, "/a?b"), (SHARED, "/a?b"), (SHARED, "/a?b")]
    assert pod.requests[1].head.headers.get("e2b-sandbox-id") == id
    assert pod.requests[2].head.headers.get("x-forwarded-prefix") is None


def test_a_label_replaces_the_legacy_id(get, kube, pod):
    kube.put(sandbox_object(name="labelled", labels={ID_LABEL: "Own_id.1"}))
    wait_for(lambda: get(SHARED, f"/kruise/Own_id.1/{pod.port}").status == 200, "the label")
    assert outcome(get(host_of("default--labelled", pod.port))) == (502, "sandbox_not_found")


@pytest.mark.parametrize("rest, target", [("", "/"), ("/", "/"), ("?x=1", "/?x=1"),
                                          ("//a/../b", "//a/../b")])
def test_what_is_left_of_a_path(get, kube, pod, rest, target):
    id = id_of(kube.put(sandbox_object()))
    assert get(SHARED, f"/kruise/{id}/{pod.port}{rest}").status == 200
    assert pod.requests[0].head.target == target


def test_a_path_leaves_redirects_and_cookies_alone(get, kube, start_sandbox):
    fields = {"Location": "/login", "Set-Cookie": "a=b; Path=/"}
    app = start_sandbox(handler=lambda request: request.respond(302, fields))
    reply = get(SHARED, f"/kruise/{id_of(kube.put(sandbox_object()))}/{app.port}/")
    assert {name: reply.headers.get(name) for name in fields} == fields


def test_the_host_beats_the_path_which_beats_headers(get, kube, old, new):
    id = id_of(kube.put(sandbox_object()))
    to_new = {"e2b-sandbox-id": id, "e2b-sandbox-port": str(new.port)}
    for target in "/", f"/kruise/{id}/{new.port}/", "/kruise/api/sandboxes":
        assert get(host_of(id, old.port), target, to_new).body == b"old"
        assert old.requests[-1].head.target == target
    assert get(SHARED, f"/kruise/{id}/{old.port}/", to_new).body == b"old"
    assert get(SHARED, "/kruise-docs", to_new).body == b"new"


def test_headers_default_to_the_runtime_port(get, kube, start_sandbox):
    runtime = start_sandbox(handler=answer(b"runtime"), address=own_address(), port=RUNTIME_PORT)
    id = id_of(kube.put(sandbox_object(ip=runtime.address)))
    assert get(SHARED, "/health", {"e2b-sandbox-id": id}).body == b"runtime"
    assert outcome(get(SHARED, "/init", {"e2b-sandbox-id": id})) == (404, "reserved_path")


def test_the_headers_can_have_other_names(start_gateway, kube, pod):
    get = start_gateway(**kube.settings(
        sandbox_header_name="X-Id", sandbox_port_header="X-Port", host_header_name="X-Host",
        default_port=pod.port)).client().get
    id = id_of(kube.put(sandbox_object()))
    assert get(SHARED, "/", {"x-id": id}).body == b"pod"
    assert outcome(get(SHARED, "/", {"x-id": id, "x-port": "0"})) == (400, "bad_port")
    assert get(SHARED, "/", {"x-host": host_of(id, pod.port)}).body == b"pod"
    assert get(host_of(id, pod.port)).body == b"pod"
    assert get(SHARED, "/", {"e2b-sandbox-id": id}).status == 400


@pytest.mark.parametrize("host, target, headers, reason", [
    (SHARED, "/", {}, "bad_host"),
    (SHARED, "/kruise/a--b", {}, "bad_port"),
    (SHARED, "/kruise/a--b/65536/", {}, "bad_port"),
    (SHARED, "/kruise/a%2fb/80/", {}, "bad_sandbox_id"),
    (SHARED, "/", {"e2b-sandbox-id": "a--b", "e2b-sandbox-port": "-1"}, "bad_port"),
    (SHARED, "/", {"e2b-sandbox-id": "a--b/../c"}, "bad_sandbox_id"),
    (f"0-a--b.{DOMAIN}", "/", {}, "bad_port"),
])
def test_a_request_that_names_no_sandbox_gets_400(get, host, target, headers, reason):
    assert outcome(get(host, target, headers)) == (400, reason)


def test_the_control_api_goes_to_the_manager_unchanged(start_gateway, kube, start_sandbox):
    manager = start_sandbox(handler=answer(b"manager"))
    client = start_gateway(**kube.settings(api=f"http://127.0.0.1:{manager.port}")).client()
    reply = client.request("POST", SHARED, "/kruise/api/sandboxes?a", {"X-API-Key": "k"}, b"{}")
    head = manager.requests[0].head
    assert (reply.body, head.host, head.target) == (b"manager", SHARED, "/kruise/api/sandboxes?a")
    assert head.headers.get("x-api-key") == "k"
    assert outcome(client.get(SHARED, "/kruise/apis/80/")) == (502, "sandbox_not_found")


def test_the_manager_is_no_way_past_a_token(start_gateway, kube, start_sandbox, pod):
    """Its own Envoy forwards to sandboxes too, and checks nothing."""
    manager = start_sandbox(handler=answer(b"manager"))
    id = id_of(kube.put(sandbox_object(annotations={ACCESS_TOKEN: "secret"})))
    get = start_gateway(**kube.settings(api=f"http://127.0.0.1:{manager.port}",
                                        enable_auth=True)).client().get
    assert get(f"api.{DOMAIN}", f"/kruise/{id}/{pod.port}/").status == 401
    assert get(f"API.{DOMAIN}", "/", {"e2b-sandbox-id": id}).status == 401
    assert not manager.requests
    steering = {"Request-Header-Modifier": '{":path": "/"}',
                "X-Envoy-Original-Dst-Host": f"127.0.0.1:{pod.port}"}
    assert get(f"api.{DOMAIN}", "/kruise/api/sandboxes", steering).body == b"manager"
    assert [manager.requests[0].head.headers.get(name) for name in steering] == [None, None]


@pytest.mark.parametrize("by_path", [False, True])
def test_a_websocket_for_the_browser(gateway, kube, start_sandbox, by_path):
    browser, id = start_sandbox(), id_of(kube.put(sandbox_object()))
    where = (SHARED, f"/kruise/{id}/{browser.port}/devtools") if by_path else (
        host_of(id, browser.port), "/devtools")
    near = gateway.client().start("GET", *where, upgrade="websocket")
    far = browser.accept()
    assert far.head.target == "/devtools"
    far.start(101, {"Upgrade": "websocket", "Connection": "Upgrade"})
    assert near.head.status == 101
    near.send(b"ping")
    assert far.read() == b"ping"


def test_connections_to_a_pod_are_reused(start_gateway, kube, pod):
    get = start_gateway(**kube.settings()).client().get
    host = host_of(kube.put(sandbox_object()), pod.port)
    assert [get(host).status for _ in range(3)] == [200] * 3
    assert len(pod.connections) == 1


# States and errors

GONE = (502, "sandbox_not_found", "healthy sandbox not found: {} (The sandbox was not found)")
UNKNOWN = (502, "sandbox_not_found", "sandbox not found: {} (The sandbox was not found)")
PAUSED = (502, "sandbox_paused", "healthy sandbox not found: {} (The sandbox is paused)")
NOT_YET = (503, "sandbox_transitioning", "healthy sandbox not found: {} (The sandbox is not ready)")


@pytest.mark.parametrize("fields, expected", [
    ({"ip": ""}, NOT_YET),
    ({"phase": "Pending"}, NOT_YET),
    ({"ready": False}, NOT_YET),
    ({"deletionTimestamp": "2020-01-01T00:00:00Z"}, UNKNOWN),
    ({"spec": {"shutdownTime": "2020-01-01T00:00:00Z"}}, GONE),
    ({"phase": "Succeeded"}, GONE),
    ({"phase": "Failed"}, GONE),
    ({"phase": "Terminating"}, GONE),
    ({"ownerReferences": [POOL]}, GONE),
    ({"spec": {"paused": True}}, PAUSED),
    ({"phase": "Paused", "ip": ""}, PAUSED),
    ({"phase": "Resuming"}, PAUSED),
])
def test_only_a_running_sandbox_is_served(get, kube, pod, fields, expected):
    id = id_of(kube.put(sandbox_object(**fields)))
    reply = get(host_of(id, pod.port))
    assert (*outcome(reply), reply.body.decode()) == (*expected[:2], expected[2].format(id))
    assert reply.headers.get("content-type") == "text/plain"
    assert (reply.headers.get("retry-after") is not None) == (reply.status == 503)
    assert not pod.requests


def test_an_unknown_sandbox_in_each_form_of_error(get):
    host, text = host_of("default--nobody", 80), UNKNOWN[2].format("default--nobody")
    assert get(host).body.decode() == text
    assert get(host, "/", {"Connect-Protocol-Version": "1"}).json()["message"] == text
    page = get(host, "/", {"Accept": "text/html", "Sec-Fetch-Mode": "navigate"})
    assert page.status == 502 and page.headers.get("content-type").startswith("text/html")


def test_a_closed_port(get, kube):
    reply = get(host_of(kube.put(sandbox_object()), free_port()))
    assert outcome(reply) == (502, "port_not_open")


def test_shutdown_time_ends_traffic_with_no_event(gateway, kube, pod):
    sandbox = kube.put(sandbox_object(spec={"shutdownTime": in_seconds(3600)}))
    wait_outcome(gateway, host_of(sandbox, pod.port), 200)
    kube.put(sandbox | {"spec": {"shutdownTime": in_seconds(1.5)}})
    wait_outcome(gateway, host_of(sandbox, pod.port), 502, "sandbox_not_found")


def test_a_missed_probe_cuts_no_stream_but_a_deletion_does(start_gateway, kube, start_sandbox, pod):
    gateway, app = start_gateway(**kube.settings(gone_grace="0s")), start_sandbox()
    sandbox = kube.put(sandbox_object())
    near = gateway.client().send("GET", host_of(sandbox, app.port))
    far = app.accept()
    far.start()
    kube.put(sandbox_object(ready=False, **sandbox["metadata"]))
    wait_outcome(gateway, host_of(sandbox, pod.port), 503, "sandbox_transitioning")
    kube.put(sandbox)
    wait_outcome(gateway, host_of(sandbox, pod.port), 200)
    far.send(b"still here")
    assert near.read() == b"still here"
    kube.delete(sandbox)
    assert near.wait_cut()


def test_a_pod_on_loopback_is_refused_by_default(start_gateway, kube, pod):
    get = start_gateway(**kube.settings(allow_loopback_pods=None)).client().get
    reply = get(host_of(kube.put(sandbox_object()), pod.port))
    assert outcome(reply) == (403, "address_forbidden") and not pod.connections


# Access tokens

@pytest.mark.parametrize("annotations", [
    {ACCESS_TOKEN: "secret", "e2b.agents.kruise.io/envd-access-token": "older"},
    {ACCESS_TOKEN: "", "e2b.agents.kruise.io/envd-access-token": "secret"}])
def test_an_access_token_is_checked_and_passed_on(shared_gateway, kube, pod, annotations):
    gateway = shared_gateway(**kube.settings(enable_auth=True))
    sandbox, get = kube.put(sandbox_object(annotations=annotations)), gateway.client().get
    for port in pod.port, RUNTIME_PORT:
        for headers in {}, {"x-access-token": "older"}, {"e2b-traffic-access-token": "secret"}:
            reply = get(host_of(sandbox, port), "/", headers)
            assert (reply.status, reply.body) == (
                401, b"unauthorized: invalid or missing access token")
    assert get(host_of(sandbox, pod.port), "/", {"X-Access-Token": "secret"}).body == b"pod"
    assert [r.head.headers.get("x-access-token") for r in pod.requests] == ["secret"]
    assert get(host_of(kube.put(sandbox_object()), pod.port)).body == b"pod"


def test_without_enable_auth_a_sandbox_is_open(get, kube, pod):
    sandbox = kube.put(sandbox_object(annotations={ACCESS_TOKEN: "secret", WANTS_JWT: "True"}))
    assert get(host_of(sandbox, pod.port), "/", {"e2b-traffic-access-token": "t"}).body == b"pod"
    assert pod.requests[0].head.headers.get("e2b-traffic-access-token") == "t"


@pytest.mark.parametrize("enable_auth", [False, True])
def test_a_sandbox_that_wants_a_jwt_is_never_open(shared_gateway, kube, pod, enable_auth):
    get = shared_gateway(**kube.settings(enable_auth=enable_auth)).client().get
    sandbox = kube.put(sandbox_object(annotations={ACCESS_TOKEN: "secret", WANTS_JWT: "true"}))
    reply = get(host_of(sandbox, pod.port), "/", {"x-access-token": "secret"})
    assert (reply.status, reply.body) == (
        503, b"service unavailable: traffic access token verifier is not ready")


# Operation

def test_runtime_mtls(start_gateway, kube, authority, start_sandbox, pod):
    def runtime_named(name):
        tls = authority.issue(name).server_context(client_ca=authority.cert)
        runtime = start_sandbox(handler=answer(b"runtime"), address=own_address(),
                                port=RUNTIME_PORT, tls=tls)
        return host_of(kube.put(sandbox_object(ip=runtime.address)), RUNTIME_PORT)

    own = authority.issue("gateway")
    get = start_gateway(**kube.settings(enable_runtime_mtls=True, upstream_ca=authority.cert,
                                        upstream_cert=own.cert, upstream_key=own.key)).client().get
    assert get(runtime_named(RUNTIME_NAME)).body == b"runtime"
    assert outcome(get(runtime_named("another.test"))) == (502, "upstream_tls")
    assert get(host_of(kube.put(sandbox_object()), pod.port)).body == b"pod"


def test_probes_and_variables_of_a_pod(start_gateway, own_kube, pod, cleanup):
    own_kube.faults["list"] = 403
    system, metrics = free_port(), free_port()
    gateway = start_gateway(ready=False, **own_kube.settings(
        kube_url=None, platform_listen=f"127.0.0.1:{system}", probes=f"127.0.0.1:{metrics}",
        env={"KUBERNETES_SERVICE_HOST": "127.0.0.1",
             "KUBERNETES_SERVICE_PORT": str(own_kube.port)}))
    gateway.wait_until(lambda: "cannot list sandboxes" in gateway.log, "the refusal to be logged")
    probes, scraper = Client("http1", system), Client("http1", metrics)
    cleanup.callback(probes.close)
    cleanup.callback(scraper.close)
    host = host_of(own_kube.put(sandbox_object()), pod.port)

    assert "status 403: refused" in gateway.log
    assert probes.get("pod", "/healthz").status == 200
    reply = probes.get("pod", "/readyz")
    assert (reply.status, reply.body) == (503, b"gateway is not ready\n")
    reply = gateway.client().get(host)
    assert (reply.status, reply.body) == (503, b"sandbox gateway is not ready")

    del own_kube.faults["list"]
    wait_for(lambda: probes.get("pod", "/readyz").status == 200, "readiness")
    assert gateway.client().get(host).body == b"pod"
    assert probes.request("POST", "pod", "/readyz").status == 405
    assert probes.request("POST", "pod", "/refresh", body=b"{}").status == 404
    assert b"\nsandgate_kube_watch_up 1\n" in scraper.get("pod", "/metrics").body


def test_the_admin_api_reads_routes_but_writes_none(start_gateway, kube):
    id = id_of(kube.put(sandbox_object(ip="127.0.0.9")))
    admin = Admin(start_gateway(**kube.settings(admin_token="t" * 32)), "t" * 32)
    assert "127.0.0.9" in str(admin.get(id))
    assert admin.put(id, address="127.0.0.1").error == (409, "read_only")


@pytest.mark.parametrize("settings, words", [
    ({"kube_url": None}, "needs kube-url"),
    ({"store_file": "routes"}, "neither redis nor store-file"),
    ({"kube_ca": "missing.pem"}, "missing.pem"),
    ({"enable_jwt_auth": True}, "OIDC_DISCOVERY_URL"),
    ({"enable_jwt_auth": True, "oidc_discovery_url": "http://127.0.0.1:1/",
      "oidc_ca_configmap_namespace": "a", "oidc_ca_configmap_name": "b"}, "https URL"),
    ({"traffic_access_token_header": "X-Access-Token"}, "cannot be x-access-token"),
    ({"sandbox_header_name": "a:b"}, "name of a header"),
    ({"enable_runtime_mtls": "Yes"}, "/var/run/sandbox-gateway/runtime-mtls/tls.crt"),
])
def test_settings_that_cannot_work(kube, tmp_path, settings, words):
    done = run_sandgate(tmp_path, "check", *flags(kube.settings(**settings)))
    assert done.returncode != 0 and words in done.stdout + done.stderr

"""What the pages of errors say, and who gets one. Chromium runs them in tests/clients."""

import base64
import contextlib
import hashlib
import re

import pytest

from support import cube
from support.access import NAVIGATION
from support.admin import Admin
from support.e2b import Api, unlisted
from support.ports import free_port
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer


@pytest.fixture
def closed(redis):
    return redis.put({"address": "127.0.0.1", "ports": {"3000": free_port()}})


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(port_wait="0")


def test_a_closed_port_gets_advice_and_the_one_script_that_its_policy_allows(gateway, closed):
    page = gateway.client().get(closed.host, "/", NAVIGATION)
    assert page.status == 502
    assert f"port 3000 of <code>{closed.id}</code>".encode() in page.body
    script, = re.findall(rb"<script>(.*?)</script>", page.body, re.S)
    digest = base64.b64encode(hashlib.sha256(script).digest()).decode()
    assert page.headers.get("content-security-policy").endswith(f"script-src 'sha256-{digest}'")


def test_a_page_does_not_reload_a_form_or_where_waiting_is_no_use(gateway, closed):
    client = gateway.client()
    for page in (client.request("POST", closed.host, "/", NAVIGATION, b"a=1"),
                 client.get(f"3000-{new_id()}.{DOMAIN}", "/", NAVIGATION)):
        assert page.status == 502 and b"<h1>" in page.body and b"<script" not in page.body
        assert "script-src" not in page.headers.get("content-security-policy")


def test_a_private_page_has_no_remark_on_words_that_it_leaves_out(shared_gateway, redis,
                                                                  start_sandbox):
    client = shared_gateway(**cube.settings()).client()
    host = cube.put(redis, start_sandbox(), **cube.private("t")).host
    assert b"needs it" in client.get(host).body
    page = client.get(host, "/", NAVIGATION).body
    assert b"<h1>The sandbox is private</h1>" in page and b"needs it" not in page


def test_dev_gives_commands_and_serve_does_not(gateway, start_gateway):
    dev = start_gateway(command="dev", redis=None, port_wait="0")
    port = free_port()
    for host, advice in ((f"3000-web.{DOMAIN}", "sandgate route set web localhost"),
                         (f"{port}-local.{DOMAIN}", f"localhost:{port}"),
                         ("localhost:8080", f"3000-local.{DOMAIN}:8080")):
        assert advice.encode() in dev.client().get(host, "/", NAVIGATION).body
        assert advice.encode() not in gateway.client().get(host, "/", NAVIGATION).body


def test_only_a_browsers_visit_stops_waiting_for_a_sandbox_to_wake(start_gateway, redis,
                                                                   start_sandbox):
    hook, app = start_sandbox(), start_sandbox(handler=answer(b"awake"))
    gateway = start_gateway(resume_url=f"http://127.0.0.1:{hook.port}/")
    route = redis.route(app, state="paused")
    held = [gateway.client().send("GET", route.host, "/", {"Accept": "text/html, */*"}),
            gateway.client().send("POST", route.host, "/", NAVIGATION, b"a=1")]
    call = hook.accept()
    visits = [gateway.client().send("GET", route.host, "/", headers) for headers in (
        NAVIGATION, {"Accept": "text/html", "Upgrade-Insecure-Requests": "1"})]
    for page in (visit.reply() for visit in visits):
        assert page.status == 503 and b"waking up" in page.body and b"<script>" in page.body
        assert "sandbox_waking" in page.headers.get("proxy-status")
    redis.route(app, route.id)
    call.respond()
    assert [request.reply().body for request in held] == [b"awake", b"awake"]
    assert len(hook.requests) == 1


def test_the_same_while_e2bs_api_resumes_a_sandbox(start_gateway, start_sandbox, cleanup):
    api = cleanup.enter_context(contextlib.closing(Api()))
    node = start_sandbox(handler=answer(b"up"))
    gateway = start_gateway(profile="e2b", node_port=node.port,
                            env={"API_INTERNAL_GRPC_ADDRESS": api.address})
    route = unlisted()
    held = gateway.client().send("GET", route.host)
    call = api.accept()
    page = gateway.client().get(route.host, "/", {**NAVIGATION, "User-Agent": "Mozilla/5.0"})
    assert page.status == 503 and b"waking up" in page.body and b"<script>" in page.body
    call.succeed("127.0.0.1")
    assert held.reply().body == b"up"


def test_a_waiting_page_does_not_count_as_a_recent_error(gateway, closed):
    client = gateway.client()
    client.get(closed.host, "/", NAVIGATION)
    assert client.request("OPTIONS", closed.host, "/", {"Sandgate-Waiting": "1"}).status == 502
    assert [(error["method"], error["count"])
            for error in Admin(gateway).call("GET", "/v1/errors").json["errors"]
            if error.get("sandbox") == closed.id] == [("GET", 1)]

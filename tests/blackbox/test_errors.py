"""The gateway's own errors, in the form that each kind of client can read."""

import pytest

from support.exchanges import CONNECT, GRPC, connect_error, digest, envelope, naming
from support.ports import free_port
from support.redis_server import DOMAIN, Route, new_id

ORIGIN = "https://app.example"
BROWSER = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64) Chrome/156.0"}
NAVIGATION = {**BROWSER, "accept": "text/html,application/xhtml+xml,*/*;q=0.8",
              "sec-fetch-mode": "navigate"}


@pytest.fixture
def absent():
    return Route(new_id(), {})


@pytest.fixture
def failing(redis, absent):
    """A host for each status."""
    nowhere = {"address": "127.0.0.1", "node_port": free_port()}
    return {400: f"0-abc.{DOMAIN}", 421: "3000-abc.elsewhere.test", 502: absent.host,
            403: redis.put({**nowhere, "token_sha256": digest("sesame")}).host,
            503: redis.put(nowhere).host}


def assert_common_fields(headers):
    assert headers.get("cache-control") == "no-store"
    assert "error=" in headers.get("proxy-status")
    assert headers.get("access-control-allow-origin") in ("*", ORIGIN)


def test_an_unknown_sandbox_as_sdks_expect_it(client, absent):
    reply = client.get(absent.host)
    assert reply.status == 502
    assert reply.json() == {"sandboxId": absent.id, "message": "The sandbox was not found",
                            "code": 502, "reason": "sandbox_not_found",
                            "requestId": reply.headers.get("x-request-id")}


def test_every_error_is_json_that_any_page_can_read(client, failing):
    for status, host in failing.items():
        reply = client.get(host, "/", {"origin": ORIGIN})
        assert reply.error[0] == reply.json()["code"] == status
        assert reply.json()["message"] and reply.error[1]
        assert_common_fields(reply.headers)
        assert (reply.headers.get("retry-after") or "").isdigit() == (status == 503)


def test_an_error_to_head_has_no_body(client, absent):
    reply = client.request("HEAD", absent.host)
    assert (reply.status, reply.body) == (502, b"")
    assert client.get(absent.host).error == (502, "sandbox_not_found")
    assert len(client.connections) == 1


def test_a_navigation_gets_a_page(client, absent):
    reply = client.get(absent.host, "/", {**NAVIGATION, "origin": ORIGIN})
    assert (reply.status, reply.headers.get("content-type")) == (502, "text/html; charset=utf-8")
    assert b"The sandbox was not found" in reply.body
    assert_common_fields(reply.headers)


@pytest.mark.parametrize("headers", [
    {**BROWSER, "accept": "*/*", "sec-fetch-mode": "cors"},
    {**BROWSER, "accept": "application/json"},
    {"user-agent": "curl/7.88.1", "accept": "*/*"}], ids=["fetch", "asks for JSON", "curl"])
def test_everything_else_gets_json(gateway, absent, headers):
    assert gateway.client().get(absent.host, "/", headers).error == (502, "sandbox_not_found")


def test_a_preflight_succeeds_so_that_the_error_can_be_read(client, absent):
    reply = client.request("OPTIONS", absent.host, "/", {
        "origin": ORIGIN, "access-control-request-method": "PUT",
        "access-control-request-headers": "x-access-token"})
    assert 200 <= reply.status < 300
    assert reply.headers.get("access-control-allow-origin") in ("*", ORIGIN)
    assert reply.headers.get("access-control-allow-methods") in ("*", "PUT")
    assert reply.headers.get("access-control-allow-headers").split(",")[0] in (
        "*", "x-access-token")


def test_what_the_client_sent_is_escaped(gateway):
    client, attack = gateway.client(), "\"\\<script>alert('\xff')</script>"
    for host, headers in (f"3000-{attack}.{DOMAIN}", {}), ("localhost", naming(attack)), (
            "localhost", naming("abc", attack)):
        assert client.get(host, "/", headers).json()["code"] == 400
        page = client.get(host, "/<script>", {**headers, **NAVIGATION})
        assert page.status == 400 and b"<script>" not in page.body


@pytest.mark.parametrize("client_kind", ["h2c", "h2-tls"])
def test_grpc_gets_a_status_in_one_frame(client, failing):
    for status, grpc_status in (502, "14"), (503, "14"), (403, "7"):
        request = client.send("POST", failing[status], "/a.B/C", GRPC, envelope(b""))
        headers = request.head.headers
        assert (request.head.status, request.ended_with_head) == (200, True)
        assert headers.get("content-type") == "application/grpc"
        assert headers.get("grpc-status") == grpc_status
        assert headers.get("grpc-message")


def test_a_connect_stream_gets_an_end_frame_that_keeps_the_cause(client, failing):
    for status, code in (503, "unavailable"), (403, "permission_denied"):
        reply = client.request("POST", failing[status], "/a.B/C", CONNECT, envelope(b"{}"))
        assert (reply.status, reply.headers.get("content-type")) == (200, CONNECT["content-type"])
        error = connect_error(reply.body)
        assert (error["code"], error["message"]) == (
            code, client.get(failing[status]).json()["message"])


def test_a_connect_stream_still_gets_a_502(client, absent):
    reply = client.request("POST", absent.host, "/a.B/C", CONNECT, envelope(b"{}"))
    assert reply.error == (502, "sandbox_not_found")

"""The e2b profile resumes paused sandboxes, by calls to a real gRPC server."""

import base64
import contextlib
import random
import signal
import time

import pytest

from support.certificates import Authority
from support.e2b import Api, ResumeCall, TokenServer, catalog, string_message, unlisted
from support.exchanges import CONNECT, TOKEN_HEADER, connect_error, envelope
from support.metrics import scrape, wait_metrics
from support.ports import free_port
from support.redis_server import Route
from support.wait import PATIENCE, holds_for, wait_for

NOT_FOUND = "The sandbox was not found"
NOT_RESUMED = "The sandbox is paused, and could not be resumed"
UNREACHABLE = "The control plane cannot be reached"


@pytest.fixture
def start_api(cleanup):
    return lambda *arguments, **options: cleanup.enter_context(
        contextlib.closing(Api(*arguments, **options)))


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture
def node(start_sandbox):
    return start_sandbox(handler=lambda request: request.respond(body=request.read_body()))


@pytest.fixture
def start_edge(start_gateway, node):
    return lambda address, **settings: start_gateway(
        profile="e2b", node_port=node.port, env={"API_INTERNAL_GRPC_ADDRESS": address}, **settings)


@pytest.fixture
def gateway(start_edge, api):
    return start_edge(api.address)


@pytest.fixture
def client(gateway):
    return gateway.client("h2c")


def said(reply):
    return reply.status, reply.json()["message"]


def test_the_request_waits_and_goes_to_the_address_given(client, api, node):
    route = unlisted()
    request = client.send("POST", route.host_at(49983), "/files",
                          {TOKEN_HEADER: "traffic", "X-Access-Token": "envd"}, b"body")
    call = api.accept()
    assert (call.message, call.metadata) == (string_message(route.id), {
        "e2b-sandbox-request-port": "49983", "e2b-traffic-access-token": "traffic",
        "e2b-envd-access-token": "envd"})
    assert not node.requests
    call.succeed(" 127.0.0.1\n")
    assert request.reply().body == b"body"
    assert node.requests[0].head.headers.get(TOKEN_HEADER) == "traffic"


def test_the_longest_id_and_a_response_with_unknown_fields(client, api):
    request = client.send("GET", Route("i" * 128, {}).host)
    call = api.accept()
    assert (call.message, call.metadata) == (string_message("i" * 128),
                                             {"e2b-sandbox-request-port": "3000"})
    call.reply(b"\x10\x96\x01\x19eight..." + string_message("127.0.0.1") + b"\x25four\x2a\x02ab")
    assert request.reply().status == 200


def test_a_catalogue_entry_beats_the_address_given(client, api, redis):
    route = unlisted()
    request = client.send("GET", route.host)
    call = api.accept()
    catalog(redis, id=route.id)
    call.succeed("127.0.0.2")
    assert request.reply().status == 200
    assert client.get(route.host).status == 200
    assert len(api.calls) == 1


def test_only_a_miss_asks(start_edge, api, start_redis):
    redis = start_redis()
    client = start_edge(api.address, redis=redis.url).client()
    assert client.get(catalog(redis).host).status == 200
    assert client.get(unlisted().host_at(49983), "/init").status == 404
    redis.stop()
    assert client.get(unlisted().host).error == (503, "store_unavailable")
    assert not api.calls


def test_what_each_status_becomes(gateway, client, api):
    table = {
        ("NOT_FOUND", "snapshot not found"): (502, NOT_FOUND),
        ("INVALID_ARGUMENT", "invalid sandbox ID"): (502, NOT_FOUND),
        ("FAILED_PRECONDITION", "filesystem-only snapshot"): (502, NOT_FOUND),
        ("FAILED_PRECONDITION", "sandbox is still transitioning"):
            (409, "The sandbox is still transitioning. Try again in a moment."),
        ("PERMISSION_DENIED", "team is blocked"):
            (403, "This sandbox can't be resumed with the credentials provided. Check your access "
                  "token and try again."),
        ("RESOURCE_EXHAUSTED", ""): (429, "Sandbox limit reached"),
        ("RESOURCE_EXHAUSTED", '100% of "20"\r\nü'): (429, '100% of "20"????'),
        ("RESOURCE_EXHAUSTED", "x" * 1000): (429, "x" * 255),
        ("UNAVAILABLE", "no capacity"): (503, UNREACHABLE),
        ("INTERNAL", "the database is down"): (503, NOT_RESUMED),
        ("UNAUTHENTICATED", ""): (503, NOT_RESUMED),
    }
    for status, expected in table.items():
        request = client.send("GET", unlisted().host)
        api.accept().fail(*status)
        assert said(request.reply()) == expected, status
    assert scrape(gateway)["resume_calls_total{result=failed}"] == 8
    assert len({call.peer for call in api.calls}) == 1


def test_the_apis_words_stay_text(client, api):
    api.handler = lambda call: call.fail("RESOURCE_EXHAUSTED", "<b>20 at most</b>")
    page = client.get(unlisted().host, "/", {"User-Agent": "Mozilla/5.0"})
    assert page.status == 429 and b"20 at most" in page.body and b"<b>20" not in page.body
    assert connect_error(client.request("POST", unlisted().host, "/", CONNECT).body) == {
        "code": "resource_exhausted", "message": "<b>20 at most</b>"}


def test_responses_that_lead_nowhere(client, api):
    for message, error in {b"": (502, "sandbox_not_found"),
                           string_message("not an address"): (503, "record_unreadable"),
                           b"\x0a\x7fshort": (503, "resume_failed"),
                           b"\x0a" + b"\xff" * 11: (503, "resume_failed"),
                           b"\x0b": (503, "resume_failed")}.items():
        request = client.send("GET", unlisted().host)
        api.accept().reply(message)
        assert request.reply().error == error, message


def test_a_server_that_is_not_the_api(start_edge, start_sandbox):
    server = start_sandbox()
    client = start_edge(f"dns:///127.0.0.1:{server.port}").client()
    for body in b"", b"<html>", envelope(b"", 1), envelope(b"") * 2:
        request = client.send("GET", unlisted().host)
        call = server.accept()
        call.start(200)
        call.send(body)
        call.end({"grpc-status": "0"} if body else {})
        assert request.reply().error == (503, "resume_failed")


def test_a_call_that_is_cut_is_made_once_more(start_edge, start_sandbox):
    server = start_sandbox()
    request = start_edge(f"127.0.0.1:{server.port}").client().send("GET", unlisted().host)
    server.accept().connection.close()
    server.accept().reset("REFUSED_STREAM")
    assert request.reply().error == (503, "api_unreachable")
    assert len(server.requests) == 2


def test_an_api_outage_is_no_death(start_edge, start_api):
    port, route = free_port(), unlisted()
    client = start_edge(f"127.0.0.1:{port}").client()
    for _ in range(2):
        assert said(client.get(route.host)) == (503, UNREACHABLE)
        api = start_api(port=port)
        api.handler = ResumeCall.succeed
        assert client.get(route.host).status == 200
        api.close()


# Merging and bounds

def test_all_workers_share_one_call(start_edge, api):
    gateway, route = start_edge(api.address, workers=3), unlisted()
    requests = [gateway.client().send("GET", route.host, f"/{n}", {TOKEN_HEADER: "same"})
                for n in range(30)]
    wait_metrics(gateway, {"wake_waiters": 30})
    api.accept().succeed()
    assert {request.reply().status for request in requests} == {200}
    assert len(api.calls) == 1
    wait_metrics(gateway, {"wake_waiters": 0, "resume_calls_total{result=ok}": 1})


def test_nobody_rides_on_anothers_credentials(client, api):
    route, good = unlisted(), {TOKEN_HEADER: "a", "X-Access-Token": "b"}
    owner = client.send("GET", route.host, "/", good)
    owners_call = api.accept()
    for host, headers in [(route.host, {}), (route.host, {TOKEN_HEADER: "ab"}),
                          (route.host, {TOKEN_HEADER: "a b"}),
                          (route.host, good | {TOKEN_HEADER: "A"}),
                          (route.host, good | {"X-Access-Token": "c"}),
                          (route.host_at(3001), good), (unlisted().host, good)]:
        other = client.send("GET", host, "/", headers)
        api.accept().fail("PERMISSION_DENIED")
        assert other.reply().status == 403
    owners_call.succeed()
    assert owner.reply().status == 200


def test_what_cannot_be_a_token_is_not_sent(client, api):
    api.handler = ResumeCall.succeed
    for token in "x" * 20000, "caf\xe9":
        assert client.get(unlisted().host, "/", {TOKEN_HEADER: token}).status == 200
        assert list(api.calls[-1].metadata) == ["e2b-sandbox-request-port"]


def test_a_dead_sandbox_is_asked_about_afresh_but_slowly(client, api):
    route, began = unlisted(), time.monotonic()
    api.handler = lambda call: call.fail("NOT_FOUND")
    assert {client.get(route.host).status for _ in range(4)} == {502}
    assert len(api.calls) == 4 and time.monotonic() - began > 0.29
    api.handler = ResumeCall.succeed
    assert client.get(route.host).status == 200


def test_calls_over_the_limit_wait_their_turn(start_edge, api):
    gateway = start_edge(api.address, e2b_max_resumes=2)
    requests = [gateway.client().send("GET", unlisted().host) for _ in range(3)]
    first, second = api.accept(), api.accept()
    wait_metrics(gateway, {"wake_waiters": 3})
    holds_for(lambda: len(api.calls) == 2, "no third call", 0.2)
    first.succeed()
    api.accept().succeed()
    second.succeed()
    assert {request.reply().status for request in requests} == {200}


def test_held_requests_are_bounded_and_shared_out(start_edge, api):
    client, greedy = start_edge(api.address, max_wake_waiters=4).client("h2c"), unlisted()
    for route in greedy, unlisted(), unlisted(), unlisted():
        client.send("GET", route.host)
        api.accept()
        assert client.get(greedy.host_at(1)).error == (503, "overloaded")
    assert client.get(unlisted().host).error == (503, "overloaded")


def test_a_silent_call_is_given_up_with_its_connection(start_edge, api):
    client = start_edge(api.address, wake_timeout="2s").client()
    request = client.send("GET", unlisted().host)
    silent = api.accept()
    assert said(request.reply()) == (503, f"{NOT_RESUMED}: no answer in time")
    assert silent.ended.wait(PATIENCE)
    client.send("GET", unlisted().host)
    assert api.accept().peer != silent.peer


def test_a_client_that_leaves_takes_nobody_with_it(gateway, client, api, node):
    route = unlisted()
    first = client.send("GET", route.host, "/first")
    call = api.accept()
    first.cancel()
    second = client.send("GET", route.host, "/second")
    wait_metrics(gateway, {"wake_waiters": 2})
    call.succeed()
    assert second.reply().status == 200
    assert [request.head.target for request in node.requests] == ["/second"]


def test_a_crowd_with_cancels_and_reloads_leaves_nothing_behind(start_edge, api, background):
    gateway = start_edge(api.address, workers=3, e2b_max_resumes=4)
    routes = [unlisted() for _ in range(5)]
    api.handler = lambda call: (call.succeed() if call.metadata[TOKEN_HEADER] == "right"
                                else call.fail("PERMISSION_DENIED"))

    def visit(seed):
        dice, client = random.Random(seed), gateway.client("h2c")
        for _ in range(15):
            token, status = dice.choice([("right", 200), ("right", 200), ("wrong", 403)])
            request = client.send("GET", dice.choice(routes).host, "/", {TOKEN_HEADER: token})
            if dice.random() < 0.3:
                request.cancel()
            else:
                assert request.reply().status == status

    for visitor in [background(visit, seed) for seed in range(12)]:
        gateway.send_signal(signal.SIGHUP)
        visitor.result()
    wait_metrics(gateway, {"wake_waiters": 0})


def test_a_drain_waits_for_a_call(start_edge, api):
    gateway = start_edge(api.address, drain_delay=0)
    request = gateway.client().send("GET", unlisted().host)
    call = api.accept()
    gateway.send_signal(signal.SIGTERM)
    gateway.wait_until(lambda: "no longer accepting" in gateway.log, "the drain")
    call.succeed()
    assert request.reply().status == 200
    gateway.close_clients()
    assert gateway.popen.wait(PATIENCE) == 0


def test_stopping_cancels_calls(gateway, client, api):
    client.send("GET", unlisted().host)
    call = api.accept()
    gateway.stop()
    assert call.ended.wait(PATIENCE)


# The edge endpoint: TLS and OAuth

class TestEdgeEndpoint:
    ID, SECRET = "edge:1", "s3cret &=+"
    GRANT = {"grant_type": "client_credentials", "scope": "sandboxes:lifecycle"}

    @pytest.fixture
    def api(self, start_api, authority):
        api = start_api(authority.issue("127.0.0.1"))
        api.handler = ResumeCall.succeed
        return api

    @pytest.fixture
    def issuer(self, authority, cleanup):
        context = authority.issue("127.0.0.1").server_context(["http/1.1"])
        return cleanup.enter_context(contextlib.closing(TokenServer(context)))

    @pytest.fixture
    def start_edge(self, start_gateway, node, api, issuer, authority):
        return lambda **variables: start_gateway(profile="e2b", node_port=node.port, env={
            "SSL_CERT_FILE": str(authority.cert), "API_EDGE_GRPC_ADDRESS": api.address,
            "API_EDGE_GRPC_OAUTH_CLIENT_ID": self.ID,
            "API_EDGE_GRPC_OAUTH_CLIENT_SECRET": f"{self.SECRET}\r\n",
            "API_EDGE_GRPC_OAUTH_TOKEN_URL": f"https://127.0.0.1:{issuer.port}/token?tenant=1",
            **variables})

    @pytest.fixture
    def gateway(self, start_edge):
        return start_edge()

    @staticmethod
    def next_token(client, api):
        assert client.get(unlisted().host).status == 200
        return api.calls[-1].metadata.get("authorization")

    def test_one_token_serves_all_calls(self, client, api, issuer):
        requests = [client.send("GET", unlisted().host) for _ in range(5)]
        assert {request.reply().status for request in requests} == {200}
        assert self.next_token(client, api) == "Bearer token-1"
        [grant] = issuer.grants
        assert (grant.target, grant.form, grant.authorization) == (
            "/token?tenant=1", self.GRANT,
            "Basic " + base64.b64encode(b"edge%3A1:s3cret+%26%3D%2B").decode())

    @pytest.mark.parametrize("expires_in", [1, "1"], ids=repr)
    def test_it_is_renewed_and_the_secret_may_go_in_the_form(self, client, api, issuer, expires_in):
        issuer.extra = {"expires_in": expires_in}
        issuer.refuses = lambda grant: grant.authorization is not None
        first = self.next_token(client, api)
        wait_for(lambda: self.next_token(client, api) != first, "a new token")
        assert [grant.form for grant in issuer.grants[1:3]] == [
            self.GRANT | {"client_id": self.ID, "client_secret": self.SECRET}] * 2

    def test_a_token_that_the_api_forgot_is_replaced(self, client, api, issuer):
        issuer.extra = {}
        api.handler = lambda call: (call.fail("UNAUTHENTICATED")
                                    if call.metadata["authorization"] == "Bearer token-1"
                                    else call.succeed())
        assert self.next_token(client, api) == self.next_token(client, api) == "Bearer token-2"

    def test_an_api_that_takes_no_token_does_not_press_the_issuer(self, client, api, issuer):
        api.handler, began = lambda call: call.fail("UNAUTHENTICATED"), time.monotonic()
        for _ in range(20):
            assert client.get(unlisted().host).error == (503, "resume_failed")
        assert len(issuer.grants) <= 2 + (time.monotonic() - began)

    @pytest.mark.parametrize("trouble", ["refused", "unusable"])
    def test_without_a_token_it_is_our_trouble(self, gateway, client, api, issuer, trouble):
        issuer.refuses = lambda grant: trouble == "refused"
        issuer.extra = {"access_token": "two\r\nlines"}
        assert client.get(unlisted().host).error == (503, "api_unreachable")
        assert not api.calls
        issuer.refuses, issuer.extra = lambda grant: False, {}
        wait_for(lambda: client.get(unlisted().host).status == 200, "a later fetch")
        assert len(issuer.grants) == (3 if trouble == "refused" else 2)
        assert "e2b-oauth-url answered" in gateway.log and "s3cret" not in gateway.log

    def test_the_apis_certificate_is_verified(self, start_edge, start_api, authority, tmp_path):
        for certificate in Authority(tmp_path).issue("127.0.0.1"), authority.issue("other.test"):
            impostor = start_api(certificate)
            client = start_edge(API_EDGE_GRPC_ADDRESS=impostor.address).client()
            assert client.get(unlisted().host).error == (503, "api_unreachable")
            assert not impostor.calls

    def test_oauth_is_optional(self, start_edge, api):
        gateway = start_edge(**{f"API_EDGE_GRPC_OAUTH_{name}": ""
                                for name in ("CLIENT_ID", "CLIENT_SECRET", "TOKEN_URL")})
        assert self.next_token(gateway.client(), api) is None

    def test_the_internal_endpoint_wins(self, start_edge, start_api, api, issuer):
        internal = start_api()
        internal.handler = ResumeCall.succeed
        client = start_edge(API_INTERNAL_GRPC_ADDRESS=internal.address).client()
        assert self.next_token(client, internal) is None
        assert not api.calls and not issuer.grants

"""Promise 3: a request is sent again only when that is safe, and only once."""

import time

import pytest

from support.environment import KIB
from support.exchanges import forwarded_head
from support.ports import free_port
from support.sandbox import echo

h2c_only = pytest.mark.parametrize("upstream_kind", ["h2c"])


@pytest.fixture
def warm(client, sandbox, route):
    """Leaves an idle connection to the sandbox in the gateway's pool."""
    forwarded_head(client, sandbox, route.host)
    sandbox.requests.clear()


@pytest.mark.parametrize("method, body", [("GET", b""), ("PUT", b"small and idempotent")])
def test_an_idempotent_request_survives_a_reused_connections_close(client, sandbox, route, warm,
                                                                   method, body):
    request = client.send(method, route.host, "/again", {"x-note": "kept"}, body)
    first = sandbox.accept()
    first.read_body()
    first.connection.close()
    second = sandbox.accept()
    assert (second.head, second.read_body()) == (first.head, body)
    second.respond(body=b"done")
    assert request.reply().body == b"done"


def test_a_post_never_runs_twice(client, sandbox, route, warm):
    request = client.send("POST", route.host, body=b"charge the card")
    sandbox.accept().connection.close()
    assert request.reply().error == (502, "upstream_broke")
    assert len(sandbox.requests) == 1


def test_there_is_only_one_retry(client, sandbox, route, warm):
    request = client.send("GET", route.host)
    sandbox.accept().connection.close()
    sandbox.accept().connection.close()
    assert request.reply().error == (502, "upstream_broke")
    assert len(sandbox.requests) == 2


def test_a_close_of_a_new_connection_is_not_retried(client, sandbox, route):
    request = client.send("GET", route.host)
    sandbox.accept().connection.close()
    assert request.reply().error == (502, "upstream_broke")
    assert len(sandbox.requests) == 1


def test_no_retry_once_a_reply_has_begun(client, sandbox, route, warm):
    request = client.send("GET", route.host)
    exchange = sandbox.accept()
    exchange.start(103)
    request.read_interim()
    exchange.connection.close()
    assert request.reply().error == (502, "upstream_broke")
    assert len(sandbox.requests) == 1


def test_no_retry_of_a_body_too_large_to_hold(client, sandbox, route, warm, background):
    reply = background(client.request, "PUT", route.host, "/", (), bytes(65 * KIB))
    exchange = sandbox.accept()
    exchange.read_body()
    exchange.connection.close()
    assert reply.result().error == (502, "upstream_broke")
    assert len(sandbox.requests) == 1


@h2c_only
@pytest.mark.parametrize("refusal", ["REFUSED_STREAM", "GOAWAY"])
def test_a_post_that_was_provably_not_processed_is_sent_again(client, sandbox, route, refusal):
    request = client.send("POST", route.host, body=b"work")
    first = sandbox.accept()
    first.read_body()
    if refusal == "GOAWAY":
        first.connection.codec.goaway(0)
    else:
        first.reset(refusal)
    second = sandbox.accept()
    assert second.read_body() == b"work"
    second.respond(201)
    assert request.reply().status == 201


@h2c_only
def test_a_retry_goes_on_with_an_unfinished_upload(client, sandbox, route):
    request = client.start("POST", route.host)
    request.send(b"first ")
    refused = sandbox.accept()
    refused.read_exactly(6)
    refused.reset("REFUSED_STREAM")
    exchange = sandbox.accept()
    request.send(b"second")
    request.end({"x-sum": "1"})
    assert (exchange.read_body(), exchange.trailers) == (b"first second", [("x-sum", "1")])


def test_a_post_waits_for_an_app_that_is_still_starting(shared_gateway, redis, start_sandbox,
                                                        client_kind, upstream_kind):
    port = free_port()
    route = redis.put({"address": "127.0.0.1", "ports": {"3000": port}, "protocol": upstream_kind})
    client = shared_gateway(port_wait="10s").client(client_kind)
    request = client.send("POST", route.host, body=b"early bird")
    time.sleep(0.3)
    sandbox = start_sandbox(upstream_kind, echo, port=port)
    assert request.reply().body == b"early bird"
    assert len(sandbox.requests) == 1

"""The less usual ways in which an HTTP/2 peer may send a message."""

import os

import pytest
from h2.settings import SettingCodes

from support.exchanges import assert_flows, forwarded_head, open_stream
from support.sandbox import echo


@pytest.fixture
def client_kind():
    return "h2c"


def test_host_stands_in_for_a_missing_authority(client, sandbox, route):
    client.h2.open_stream().send_fields(
        {":method": "GET", ":scheme": "http", ":path": "/", "host": route.host}, end=True)
    assert sandbox.accept().head.host == route.host


def test_a_host_that_repeats_the_authority_is_sent_once(client, sandbox, route):
    assert forwarded_head(client, sandbox, route.host, "/", {"host": route.host}).host == route.host


def test_plain_connect_is_refused(client, sandbox, route):
    request = client.h2.open_stream()
    request.send_fields({":method": "CONNECT", ":authority": f"{route.host}:443"}, end=False)
    assert request.reply().error == (403, "tcp_forbidden")


def test_padding_and_empty_frames_are_not_part_of_the_body(client, sandbox, route):
    request, exchange = open_stream(client, sandbox, route.host)
    with client.h2.acting() as state:
        state.send_data(request.id, b"")
        state.send_data(request.id, b"", pad_length=10)
        state.send_data(request.id, b"padded", pad_length=255)
    assert exchange.read_exactly(6) == b"padded"
    assert_flows(request, exchange)


def test_tiny_windows_on_both_sides(gateway, redis, start_sandbox):
    tiny = {"INITIAL_WINDOW_SIZE": 7}
    sandbox = start_sandbox("h2c", echo, settings=tiny)
    client = gateway.client("h2c", settings=tiny)
    host, content = redis.route(sandbox).host, os.urandom(2000)
    assert client.get(host).status == 200
    request = client.start("POST", host)
    request.send(content)
    request.end({"x-sum": "1"})
    assert (request.read_body(), request.trailers) == (content, [("x-sum", "1")])


def test_a_window_that_only_settings_open(gateway, sandbox, route):
    client = gateway.client("h2c", settings={"INITIAL_WINDOW_SIZE": 0})
    request = client.send("GET", route.host)
    sandbox.accept().respond(body=b"held back")
    assert request.head.status == 200
    with client.h2.acting() as state:
        state.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1000})
    assert request.read_body() == b"held back"


@pytest.mark.parametrize("length", [{}, {"content-length": "0"}], ids=["no length", "zero"])
def test_a_request_whose_end_comes_apart_from_its_head(client, sandbox, route, length):
    for _ in range(2):
        request = client.start("POST", route.host, "/", length)
        exchange = sandbox.accept()
        request.end()
        assert exchange.read_body() == b""
        exchange.respond(body=b"ok")
        assert request.reply().body == b"ok"
    assert len(sandbox.connections) == 1


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
@pytest.mark.parametrize("upstream_kind", ["h2c"])
class TestFromAnHttp2Sandbox:
    @pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
    def test_a_bodiless_reply_whose_end_comes_late(self, client, sandbox, route, method, status):
        request = client.send(method, route.host)
        exchange = sandbox.accept()
        exchange.start(status)
        assert request.head.status == status
        exchange.end()
        assert request.read_body() == b""
        forwarded_head(client, sandbox, route.host)
        assert len(client.connections) == 1

    def test_announced_trailers_after_a_body_of_known_length(self, client, sandbox, route):
        request = client.send("GET", route.host, "/", {"te": "trailers"})
        exchange = sandbox.accept()
        exchange.start(200, {"content-length": "4", "trailer": "x-sum"})
        exchange.send(b"body")
        exchange.end({"x-sum": "1"})
        assert (request.read_body(), request.trailers.lowered()) == (b"body", [("x-sum", "1")])

    def test_a_reset_after_a_whole_reply_does_not_cut_it(self, client, sandbox, route):
        request = client.start("POST", route.host)
        exchange, content = sandbox.accept(), os.urandom(50_000)
        with exchange.connection.changed:
            exchange.respond(body=content)
            exchange.reset("NO_ERROR")
        assert request.reply().body == content


def test_announced_trailers_after_an_upload_of_known_length(client, sandbox, route):
    request = client.start("POST", route.host, "/", {"content-length": "4", "trailer": "x-sum"})
    request.send(b"body")
    request.end({"x-sum": "1"})
    exchange = sandbox.accept()
    assert (exchange.read_body(), exchange.trailers.lowered()) == (b"body", [("x-sum", "1")])

"""Upgrades over HTTP/1.1, and WebSocket over HTTP/2 (RFC 8441)."""

import asyncio
import os
import socket

import pytest
import websockets
from websockets.frames import Frame, Opcode

from support.environment import scaled
from support.exchanges import (WEBSOCKET_KEY, accept_hash, accept_websocket, assert_flows,
                               forwarded_head, open_tunnel, start_websocket)
from support.metrics import wait_metrics
from support.wait import PATIENCE


@pytest.fixture
def upstream_kind():
    return "http1"


def test_the_handshake_as_each_side_sees_it(client, sandbox, route):
    offer = {"sec-websocket-protocol": "vite-hmr, chat", "sec-websocket-extensions": "x-test"}
    request = start_websocket(client, route.host, offer)
    exchange = sandbox.accept()
    head = exchange.head
    assert (head.method, head.target, head.host) == ("GET", "/socket", route.host)
    assert head.headers.get("upgrade") == "websocket"
    assert head.headers.get("connection").lower() == "upgrade"
    assert set(offer.items()) <= set(head.headers.lowered())
    assert exchange.ended_with_head
    assert len(dict(head.headers)["Sec-WebSocket-Key"]) == 24, "some apps match the exact case"

    accept_websocket(exchange, {"sec-websocket-protocol": "chat"})
    headers = request.head.headers
    assert headers.get("sec-websocket-protocol") == "chat"
    assert (request.head.status, headers.get("sec-websocket-accept"), headers.get("upgrade")) == (
        (200, None, None) if client.is_h2 else (101, accept_hash(WEBSOCKET_KEY), "websocket"))
    assert_flows(request, exchange)


def test_a_refused_handshake_is_an_ordinary_reply(client, sandbox, route):
    sent = {"x-custom": "1", "origin": "https://app.example", "cookie": "a=1; b=2"}
    request = start_websocket(client, route.host, sent)
    exchange = sandbox.accept()
    assert set(sent.items()) <= set(exchange.head.headers.lowered())
    exchange.respond(401, {"www-authenticate": "Basic"}, b"log in first")
    reply = request.reply()
    assert (reply.status, reply.body) == (401, b"log in first")
    assert reply.headers.get("www-authenticate") == "Basic"


@pytest.mark.parametrize("client_kind", ["h2c", "h2-tls"])
@pytest.mark.parametrize("status, proof", [(101, accept_hash("another")), (101, None), (200, None)])
def test_an_unproven_handshake_opens_no_http2_tunnel(client, sandbox, route, status, proof):
    request = start_websocket(client, route.host)
    sandbox.accept().start(status, {"Upgrade": "websocket", "Connection": "Upgrade",
                                    **({"Sec-WebSocket-Accept": proof} if proof else {})})
    assert request.reply().error == (502, "bad_upstream_reply")


@pytest.mark.parametrize("protocol", ["h2c", "other"])
def test_a_switch_to_a_protocol_that_was_not_offered(client, sandbox, route, protocol):
    request = start_websocket(client, route.host)
    sandbox.accept().start(101, {"Upgrade": protocol, "Connection": "Upgrade"})
    assert request.reply().error == (502, "bad_upstream_reply")


@pytest.mark.parametrize("client_kind", ["http1", "http1-tls"])
def test_any_other_upgrade_passes(client, sandbox, route):
    request = client.start("POST", route.host, "/exec", upgrade="SPDY/3.1")
    exchange = sandbox.accept()
    exchange.start(101, {"Upgrade": "SPDY/3.1", "Connection": "Upgrade"})
    assert request.head.headers.get("upgrade") == "SPDY/3.1"
    assert_flows(request, exchange)


def test_bytes_sent_with_either_head_are_kept(gateway, redis, raw_sandbox):
    wire = gateway.wire()
    wire.send(f"GET / HTTP/1.1\r\nHost: {redis.route(raw_sandbox).host}\r\n"
              "Connection: keep-alive, Upgrade\r\nUpgrade: tcp\r\n\r\nearly")
    upstream = raw_sandbox.accept()
    upstream.read_head()
    upstream.send("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\ngreeting")
    assert wire.read_head().status == 101
    assert (wire.read_exactly(8), upstream.read_exactly(5)) == (b"greeting", b"early")


def test_bytes_sent_before_a_refusal_never_reach_the_app(client, sandbox, route):
    request = start_websocket(client, route.host)
    request.send(b"GET /smuggled HTTP/1.1\r\nHost: 3000-other.elsewhere.test\r\n\r\n")
    sandbox.accept().respond(400)
    assert request.head.status == 400
    client.close()
    assert forwarded_head(client, sandbox, route.host).target == "/"
    assert len(sandbox.requests) == 2


@pytest.mark.parametrize("first", ["client", "sandbox"])
def test_half_close(client, sandbox, route, first):
    ends = open_tunnel(client, sandbox, route.host)
    closer, other = ends if first == "client" else reversed(ends)
    closer.send(b"goodbye")
    closer.end()
    assert other.read_body() == b"goodbye"
    other.send(b"one more thing")
    assert closer.read_exactly(14) == b"one more thing"
    other.end()
    assert closer.read_body() == b""


@pytest.mark.parametrize("first", ["client", "sandbox"])
def test_a_reset_does_not_look_like_a_close(client, sandbox, route, first):
    ends = open_tunnel(client, sandbox, route.host)
    breaker, other = ends if first == "client" else reversed(ends)
    breaker.reset()
    assert other.wait_cut() == ("INTERNAL_ERROR" if other.version == "h2" else "tcp-reset")


def test_ended_tunnels_leave_nothing_behind(start_gateway, client_kind, sandbox, route):
    gateway = start_gateway()
    before = gateway.sockets()
    client = gateway.client(client_kind)
    for number in range(scaled(126, 504)):
        ends = open_tunnel(client, sandbox, route.host)
        assert_flows(*ends)
        first, second = ends if number % 2 else reversed(ends)
        [first.cancel, first.reset, first.end][number % 3]()
        second.connection.wait(lambda: second.ended or second.cut, "the end to arrive")
        second.end()
    gateway.wait_sockets(before + client.is_h2)
    wait_metrics(gateway, {"open_streams": 0})
    assert len(sandbox.connections) == len(sandbox.requests), "a tunnel's connection was reused"


def with_echo_server(redis, talk):
    """Runs talk(host) against a server of the websockets library."""
    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def main():
        async with websockets.serve(echo, "127.0.0.1", 0, subprotocols=["chat"], max_size=None,
                                    close_timeout=0.1) as server:
            port = server.sockets[0].getsockname()[1]
            route = redis.put({"address": "127.0.0.1", "ports": {"3000": port}})
            await asyncio.wait_for(talk(route.host), 2 * PATIENCE)

    asyncio.run(main())


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_a_real_library_on_both_sides(gateway, redis, authority, scheme):
    async def talk(host):
        port = gateway.tls_port if scheme == "wss" else gateway.port
        tls = {"ssl": authority.client_context(), "server_hostname": host}
        async with websockets.connect(f"{scheme}://{host}/", subprotocols=["chat"], max_size=None,
                                      sock=socket.create_connection(("127.0.0.1", port)),
                                      **(tls if scheme == "wss" else {})) as peer:
            assert peer.subprotocol == "chat"
            # Before websockets 14, the peer is itself the protocol.
            extensions = getattr(peer, "protocol", peer).extensions
            assert [extension.name for extension in extensions] == ["permessage-deflate"]
            for message in "héllo", b"", os.urandom(2_000_000):
                await peer.send(message)
                assert await peer.recv() == message
            await (await peer.ping())
        assert peer.close_code == 1000

    with_echo_server(redis, talk)


@pytest.mark.parametrize("client_kind", ["h2c", "h2-tls"])
def test_extended_connect_to_a_real_library(client, redis):
    def talk(host):
        request = start_websocket(client, host, {"sec-websocket-protocol": "chat"})
        assert request.head.status == 200
        assert request.head.headers.get("sec-websocket-protocol") == "chat"
        for frame in Frame(Opcode.TEXT, b"hello"), Frame(Opcode.CLOSE, b"\x03\xe8"):
            request.send(frame.serialize(mask=True))
            echoed = frame.serialize(mask=False)
            assert request.read_exactly(len(echoed)) == echoed
        assert request.read_body() == b""

    with_echo_server(redis, lambda host: asyncio.to_thread(talk, host))

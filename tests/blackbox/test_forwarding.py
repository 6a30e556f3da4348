"""What the gateway tells a sandbox about the client: forwarding headers, masks and loops."""

import socket
import struct

import pytest

from support.exchanges import forwarded_head, start_websocket

CLAIMS = {"X-Forwarded-For": "198.51.100.7", "X-Forwarded-Proto": "https",
          "X-Forwarded-Host": "public.example"}
FRONT_PROXY = "127.0.0.2"


def forwarding(head):
    return [head.headers.get(name) for name in CLAIMS]


def proxy_v2(family, source, destination, extra=b""):
    body = (socket.inet_pton(family, source) + socket.inet_pton(family, destination)
            + struct.pack("!HH", 50000, 443) + extra)
    kind = 0x11 if family == socket.AF_INET else 0x21
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", 0x21, kind, len(body)) + body


@pytest.fixture
def app(start_sandbox):
    return start_sandbox()


def test_the_clients_address_and_scheme_are_added(client, sandbox, route):
    head = forwarded_head(client, sandbox, route.host)
    assert forwarding(head) == ["127.0.0.1", "https" if client.is_tls else "http", None]
    assert head.headers.get("cdn-loop") == "sandgate"


class TestTrustedProxies:
    @pytest.fixture
    def gateway(self, shared_gateway):
        return shared_gateway(trusted_proxy=[f"{FRONT_PROXY}/31", "2001:db8::/32"])

    @pytest.mark.parametrize("kind", ["http1", "h2c"])
    def test_a_trusted_proxys_claims_pass_once(self, gateway, sandbox, route, kind):
        head = forwarded_head(gateway.client(kind, source=FRONT_PROXY), sandbox, route.host, "/",
                              CLAIMS)
        assert forwarding(head) == list(CLAIMS.values())

    def test_what_a_trusted_proxy_left_out_is_filled_in(self, gateway, redis, app):
        head = forwarded_head(gateway.client(source=FRONT_PROXY), app, redis.route(app).host)
        assert forwarding(head) == [FRONT_PROXY, "http", None]

    @pytest.mark.parametrize("kind", ["http1", "h2c"])
    def test_anyone_elses_are_replaced(self, gateway, sandbox, route, kind):
        forged = [*CLAIMS.items(), *CLAIMS.items(), ("Forwarded", "for=198.51.100.7")]
        head = forwarded_head(gateway.client(kind), sandbox, route.host, "/", forged)
        assert forwarding(head) == ["127.0.0.1", "http", route.host]
        assert head.headers.get("forwarded") is None

    def test_they_cannot_be_forged_in_trailers(self, gateway, sandbox, route):
        gateway.client().start("POST", route.host).end({**CLAIMS, "x-kept": "1"})
        exchange = sandbox.accept()
        exchange.read_body()
        assert exchange.trailers == [("x-kept", "1")]


class TestProxyProtocol:
    @pytest.fixture
    def gateway(self, shared_gateway):
        return shared_gateway(proxy_protocol=True)

    @pytest.mark.parametrize("preamble, address", [
        (b"PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n", "198.51.100.7"),
        (b"PROXY TCP6 2001:db8::7 2001:db8::1 50000 443\r\n", "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
        (proxy_v2(socket.AF_INET, "198.51.100.7", "192.0.2.1", b"\x04\x00\x02ab"), "198.51.100.7"),
        (proxy_v2(socket.AF_INET6, "2001:db8::7", "2001:db8::1"), "2001:db8::7"),
        (b"\r\n\r\n\0\r\nQUIT\n\x20\x00\x00\x00", "127.0.0.1"),
    ], ids=["v1", "v1 IPv6", "v1 unknown", "v2", "v2 IPv6", "v2 local"])
    def test_the_header_names_the_client(self, gateway, client_kind, redis, app, preamble, address):
        client = gateway.client(client_kind, preamble=preamble)
        head = forwarded_head(client, app, redis.route(app).host)
        assert head.headers.get("x-forwarded-for") == address

    def test_a_request_in_the_same_packet(self, gateway, redis, app):
        gateway.wire().send("PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n"
                            f"GET / HTTP/1.1\r\nHost: {redis.route(app).host}\r\n\r\n")
        assert app.accept().head.headers.get("x-forwarded-for") == "198.51.100.7"

    @pytest.mark.parametrize("preamble", ["", "PROXY TCP4 nonsense\r\n", "PROXY " + "x" * 200],
                             ids=["missing", "malformed", "endless"])
    def test_a_connection_without_a_valid_header_is_closed(self, gateway, redis, app, preamble):
        wire = gateway.wire()
        wire.send(f"{preamble}GET / HTTP/1.1\r\nHost: {redis.route(app).host}\r\n\r\n")
        assert wire.read_to_close()[0] == b""
        assert not app.connections


def test_an_ordinary_listener_refuses_a_proxy_header(gateway, redis, app):
    wire = gateway.wire()
    wire.send("PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n"
              f"GET / HTTP/1.1\r\nHost: {redis.route(app).host}\r\n\r\n")
    assert wire.read_reply().error == (400, "bad_request")


class TestHostMask:
    def test_the_app_sees_the_mask_and_the_public_name(self, client, redis, sandbox):
        host = redis.route(sandbox, host_mask="localhost:${PORT}").host + ":8443"
        head = forwarded_head(client, sandbox, host)
        assert (head.host, head.headers.get("x-forwarded-host")) == ("localhost:3000", host)

    def test_a_same_origin_origin_is_masked_too(self, client, redis, app):
        host = redis.route(app, host_mask="localhost:${PORT}").host
        origin = f"{'https' if client.is_tls else 'http'}://{host}"
        start_websocket(client, host, {"origin": origin})
        head = app.accept().head
        assert head.headers.get("origin").split("://")[1] == head.host == "localhost:3000"

    def test_a_foreign_origin_never_is(self, gateway, redis, app):
        route = redis.route(app, host_mask="localhost:${PORT}")
        for origin in ["http://evil.example", f"http://{route.host}.evil.example", "null",
                       f"http://{route.host}:8080", f"http://{route.host_at(8080)}"]:
            head = forwarded_head(gateway.client(), app, route.host, "/", {"origin": origin})
            assert head.headers.get("origin") == origin


class TestLoops:
    def test_an_app_that_sends_each_request_back(self, start_gateway, redis, app):
        gateway = start_gateway(upstream_idle_timeout="100ms")
        before = gateway.sockets()

        def send_back(stream):
            headers = [field for field in stream.head.headers if field[0].lower() != "host"]
            reply = gateway.client().get(stream.head.host, "/", headers)
            stream.respond(reply.status, {"content-type": "application/json"}, reply.body)

        app.handler = send_back
        assert gateway.client().get(redis.route(app).host).error == (508, "loop_detected")
        assert 2 <= len(app.requests) <= 6
        gateway.close_clients()
        gateway.wait_sockets(before)

    def test_two_gateways_that_each_name_the_other(self, gateway, node_gateway, redis):
        route = redis.put({"address": "127.0.0.1", "node_port": node_gateway.port})
        redis.put({"address": "127.0.0.1", "node_port": gateway.port}, route.id, database=1)
        assert gateway.client().get(route.host).error == (508, "loop_detected")

    def test_other_cdns_do_not_count_and_are_kept(self, gateway, redis, app):
        others = ", ".join(["cloudflare", "notsandgate"] * 10)
        head = forwarded_head(gateway.client(), app, redis.route(app).host, "/",
                              {"cdn-loop": others})
        assert ", ".join(head.headers.all("cdn-loop")) == f"{others}, sandgate"

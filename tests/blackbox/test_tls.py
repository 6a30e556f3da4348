"""TLS from clients, and to sandboxes, nodes and the control plane."""

import socket
import ssl
from contextlib import ExitStack, suppress

import pytest

from support.certificates import Authority
from support.exchanges import (GRPC, TOKEN_HEADER, assert_flows, digest, forwarded_head,
                               open_stream, open_tunnel)
from support.ports import free_port
from support.redis_server import DOMAIN
from support.sandbox import answer


@pytest.fixture
def stranger(tmp_path):
    return Authority(tmp_path)


def handshake(gateway, context, name=f"any.{DOMAIN}"):
    return context.wrap_socket(socket.create_connection(("127.0.0.1", gateway.tls_port), 15),
                               server_hostname=name)


@pytest.mark.parametrize("offered, chosen", [
    (["http/1.1", "h2"], "h2"), (["h2", "http/1.1"], "h2"), (["http/1.1"], "http/1.1"), ([], None)])
def test_alpn_prefers_h2(gateway, authority, offered, chosen):
    with handshake(gateway, authority.client_context(*offered)) as tls:
        assert tls.selected_alpn_protocol() == chosen


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_http1_without_alpn_on_each_tls_version(gateway, authority, version):
    context = authority.client_context()
    context.minimum_version = context.maximum_version = version
    with handshake(gateway, context) as tls:
        tls.sendall(b"GET / HTTP/1.1\r\nHost: 3000-absent.sbx.test\r\n\r\n")
        assert tls.recv(12) == b"HTTP/1.1 502"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_11_is_refused(gateway, authority):
    context = authority.client_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        handshake(gateway, context)


def test_sni_chooses_the_certificate(start_gateway, authority):
    certificates = [authority.issue(name) for name in ("*.one.test", "*.two.test", "exact.test")]
    gateway = start_gateway(tls_cert=[each.cert for each in certificates],
                            tls_key=[each.key for each in certificates])
    context = authority.client_context()
    context.check_hostname = False
    for asked, given in [("a.one.test", "*.one.test"), ("A.Two.Test", "*.two.test"),
                         ("exact.test", "exact.test"), ("a.b.two.test", "*.one.test"),
                         (None, "*.one.test")]:
        with handshake(gateway, context, asked) as tls:
            assert tls.getpeercert()["subjectAltName"] == (("DNS", given),), asked


@pytest.mark.parametrize("kind", ["http1-tls", "h2-tls"])
def test_the_tls_name_neither_routes_nor_authorises(gateway, redis, start_sandbox, kind):
    a = redis.route(start_sandbox(handler=answer(b"A")))
    b = redis.route(start_sandbox(handler=answer(b"B")), token_sha256=digest("sesame"))
    client = gateway.client(kind, server_name=a.host)
    assert client.get(a.host).body == b"A"
    assert client.get(b.host).status == 403
    assert client.get(b.host, "/", {TOKEN_HEADER: "sesame"}).body == b"B"
    assert client.get(f"3000-{a.id}.elsewhere.test").error == (421, "wrong_domain")


def test_a_burst_of_handshakes_is_served_though_some_clients_leave(start_gateway, authority):
    gateway, context = start_gateway(workers=1), authority.client_context()
    with ExitStack() as cleanup:
        clients = [cleanup.enter_context(context.wrap_socket(
            socket.create_connection(("127.0.0.1", gateway.tls_port), 15),
            server_hostname=f"any.{DOMAIN}", do_handshake_on_connect=False)) for _ in range(300)]
        for tls in clients:
            tls.setblocking(False)
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
        for tls in clients[1::2]:
            tls.close()
        for tls in clients[::2]:
            tls.settimeout(15)
            tls.sendall(b"GET / HTTP/1.1\r\nHost: 3000-absent.sbx.test\r\n\r\n")
            assert tls.recv(12) == b"HTTP/1.1 502"
            assert tls.session.has_ticket


class TestUpstream:
    @pytest.mark.parametrize("kind", ["route", "node_route"])
    def test_streams_and_tunnels(self, client, redis, start_sandbox, authority, upstream_kind,
                                 kind):
        sandbox = start_sandbox(upstream_kind, tls=authority.issue("127.0.0.1").server_context())
        host = getattr(redis, kind)(sandbox, tls=True).host
        request, exchange = open_stream(client, sandbox, host)
        assert exchange.version == {"http1": "http1", "h2c": "h2"}[upstream_kind]
        assert_flows(request, exchange)
        assert_flows(*open_tunnel(client, sandbox, host))

    @pytest.mark.parametrize("trusted, name, tls, passes", [
        (False, "127.0.0.1", True, False),
        (True, "other.test", True, False),
        (True, "node.test", {"server_name": "node.test"}, True),
        (True, "127.0.0.1", {"server_name": "node.test"}, False),
        (False, "other.test", {"verify": False}, True),
    ])
    def test_verification(self, gateway, redis, start_sandbox, authority, stranger, trusted, name,
                          tls, passes):
        certificate = (authority if trusted else stranger).issue(name)
        sandbox = start_sandbox(handler=answer(b"ok"), tls=certificate.server_context())
        reply = gateway.client().get(redis.route(sandbox, tls=tls).host)
        assert reply.error == ((200, None) if passes else (502, "upstream_tls"))

    def test_an_unverified_connection_never_serves_a_verified_route(self, gateway, redis,
                                                                    start_sandbox, stranger):
        node = start_sandbox(handler=answer(b"ok"), tls=stranger.issue("x.test").server_context())
        client = gateway.client()
        assert client.get(redis.node_route(node, tls={"verify": False}).host).body == b"ok"
        assert client.get(redis.node_route(node, tls=True).host).error == (502, "upstream_tls")

    def test_auto_negotiates_h2_for_grpc(self, gateway, redis, start_sandbox, authority):
        sandbox = start_sandbox("auto", tls=authority.issue("127.0.0.1").server_context())
        gateway.client("h2c").start("POST", redis.route(sandbox, tls=True).host, "/a.B/C", GRPC)
        assert sandbox.accept().version == "h2"

    def test_a_client_certificate(self, gateway, start_gateway, redis, start_sandbox, authority):
        identity = authority.issue("edge.test")
        node = start_sandbox(handler=answer(b"ok"), tls=authority.issue("127.0.0.1").server_context(
            client_ca=authority.cert))
        host = redis.node_route(node, tls=True).host
        assert gateway.client().get(host).status == 502
        known = start_gateway(upstream_ca=authority.cert, upstream_cert=identity.cert,
                              upstream_key=identity.key)
        assert known.client().get(host).body == b"ok"
        presented = node.connections[-1].tls.session.getpeercert()
        assert presented["subjectAltName"] == (("DNS", "edge.test"),)


class TestControlPlane:
    HOST = f"api.{DOMAIN}"

    @pytest.mark.parametrize("scheme", ["http", "https"])
    def test_api_requests_are_relayed(self, start_gateway, start_sandbox, authority, scheme):
        tls = authority.issue("127.0.0.1").server_context() if scheme == "https" else None
        api = start_sandbox(tls=tls)
        gateway = start_gateway(api=f"{scheme}://127.0.0.1:{api.port}", upstream_ca=authority.cert)
        for client in gateway.client(), gateway.client("h2-tls"):
            head = forwarded_head(client, api, self.HOST, "/sandboxes?a=b", {"x-api-key": "key"})
            assert (head.target, head.headers.get("x-api-key")) == ("/sandboxes?a=b", "key")
            assert self.HOST in (head.host, head.headers.get("x-forwarded-host"))
            assert_flows(*open_stream(client, api, self.HOST))
            assert client.get("api.elsewhere.test").status in (400, 421)

    def test_its_certificate_is_verified(self, start_gateway, start_sandbox, authority, stranger):
        api = start_sandbox(tls=stranger.issue("127.0.0.1").server_context())
        gateway = start_gateway(api=f"https://127.0.0.1:{api.port}", upstream_ca=authority.cert)
        assert gateway.client().get(self.HOST).error in [(502, "upstream_tls"),
                                                         (503, "api_unreachable")]
        assert not api.requests

    def test_when_it_is_down(self, start_gateway):
        gateway = start_gateway(api=f"http://127.0.0.1:{free_port()}")
        assert gateway.client().get(self.HOST).error == (503, "api_unreachable")

    def test_without_the_setting_it_is_a_bad_host(self, gateway):
        assert gateway.client().get(self.HOST).error == (400, "bad_host")

"""Remote mode: `sandgate dev` in front of another gateway, which a mock plays at first."""

import gzip
import json
import signal

import pytest

from support.access import COOKIE, NAVIGATION, NEW_KEY, PRIVATE, is_open, link, mint, start_connect
from support.command import run_sandgate
from support.dev import start_dev
from support.exchanges import accept_websocket, assert_flows, start_websocket
from support.ports import free_port
from support.sandbox import answer

HOST, REMOTE_HOST = "3000-abc.sbx.localhost:8080", "3000-abc.cube.test"
API = "api.sbx.localhost:8080"
JSON = {"Content-Type": "application/json; charset=utf-8"}


@pytest.fixture
def server_names():
    return []


@pytest.fixture
def remote(start_sandbox, authority, server_names):
    context = authority.issue("*.cube.test").server_context()
    context.sni_callback = lambda session, name, _: server_names.append(name)
    return start_sandbox(tls=context)


@pytest.fixture
def api(start_sandbox):
    return start_sandbox()


@pytest.fixture
def start(start_gateway, remote, api, authority):
    return lambda **settings: start_dev(start_gateway, **{
        "upstream": f"https://127.0.0.1:{remote.port}", "upstream_domain": "cube.test",
        "api": f"http://127.0.0.1:{api.port}", "upstream_ca": authority.cert, **settings})


@pytest.fixture
def dev(start):
    return start()


@pytest.fixture
def client(dev, client_kind):
    return dev.client(client_kind, server_name="any.sbx.localhost")


def exchange(client, server, host=HOST, target="/", sent=(), status=200, returned=(), body=b""):
    """The head that the server gets, and the reply that the client gets."""
    request = client.send("GET", host, target, sent)
    arrived = server.accept()
    arrived.respond(status, returned, body)
    return arrived.head, request.reply()


def test_each_sandbox_gets_its_own_host_and_sni(client, remote, server_names):
    sent = {"x-access-token": "a", "e2b-traffic-access-token": "b", "accept-encoding": "gzip"}
    for label in "3000-abc", "49983-def":
        head, reply = exchange(client, remote, f"{label}.sbx.localhost:8080", "/a?b=%2F", sent,
                               returned=JSON, body=b'{"domain":"cube.test"}')
        assert (head.host, head.target) == (f"{label}.cube.test", "/a?b=%2F")
        assert {name: value for name, value in head.headers.lowered()
                if name not in ("host", "cdn-loop")} == sent
        assert reply.body == b'{"domain":"cube.test"}'
    assert server_names == ["3000-abc.cube.test", "49983-def.cube.test"]


def test_headers_and_paths_name_a_sandbox_too(start, remote):
    client = start(path_routing=True).client()
    head, reply = exchange(client, remote, "127.0.0.1:8080",
                           sent={"E2b-Sandbox-Id": "abc", "E2b-Sandbox-Port": "3000"},
                           status=302, returned={"Location": f"https://{REMOTE_HOST}/x"})
    assert (head.host, reply.headers.get("Location")) == (REMOTE_HOST, f"http://{HOST}/x")
    head, _ = exchange(client, remote, "localhost", "/sandbox/abc/3000?q")
    assert (head.host, head.target) == (REMOTE_HOST, "/?q")


def test_local_stays_here_and_other_sites_stay_out(dev, remote, start_sandbox):
    app = start_sandbox(handler=answer(b"mine"))
    assert dev.client().get(f"{app.port}-local.sbx.localhost").body == b"mine"
    for host in HOST, API:
        reply = dev.client().get(host, headers={"Origin": "https://other.example"})
        assert reply.error == (403, "cross_site")
    assert remote.connections == []


def test_a_remote_sandboxs_page_does_not_reach_this_machine(start, start_sandbox):
    app = start_sandbox(handler=answer(b"mine"))
    allowed, own = "http://80-friend.sbx.localhost:8080", "http://80-local.sbx.localhost:8080"
    client, same_site = start(allow_origin=allowed).client(), {"Sec-Fetch-Site": "same-site"}
    for status, headers in [
        (403, {"Origin": f"http://{HOST}"}),
        (403, {**same_site, "Referer": f"http://{HOST}/"}),
        (403, same_site),
        (200, {**same_site, "Referer": f"http://{HOST}/", "Sec-Fetch-Mode": "navigate"}),
        (200, {**same_site, "Referer": f"{own}/"}),
        (200, {**same_site, "Origin": own}),
        (200, {**same_site, "Origin": allowed}),
    ]:
        reply = client.get(f"{app.port}-local.sbx.localhost:8080", headers=headers)
        assert reply.status == status, headers


@pytest.mark.parametrize("client_kind", ["http1", "h2-tls"])
def test_redirects_come_back_here(client, remote):
    scheme = "https" if client.is_tls else "http"
    for location, expected in {
        f"https://{REMOTE_HOST}/a?b#c": f"{scheme}://{HOST}/a?b#c",
        "HTTP://80-def.Cube.Test:81?x": f"{scheme}://80-def.sbx.localhost:8080?x",
        f"//{REMOTE_HOST}": f"{scheme}://{HOST}",
        f"/login?next=https://{REMOTE_HOST}/": None,
        f"https://{REMOTE_HOST}.example/": None,
        f"https://{REMOTE_HOST}@example.test/": None,
        "https://docs.cube.test/": None,
        f"ftp://{REMOTE_HOST}/": None,
        "": None,
    }.items():
        _, reply = exchange(client, remote, status=302, returned={"Location": location})
        assert reply.headers.get("Location") == (expected or location)


def test_origins_and_cookies_are_translated_both_ways(dev, remote):
    page, remote_page = "https://80-abc.sbx.localhost:8443", "https://80-abc.cube.test"
    head, reply = exchange(
        dev.client(), remote, sent={"Origin": page, "Referer": f"{page}/from"},
        returned=[("Access-Control-Allow-Origin", remote_page), ("Set-Cookie", "domain=1"),
                  ("Set-Cookie", f"a=b; domain={REMOTE_HOST}; Path=/")])
    assert head.headers.get("Origin") == remote_page
    assert head.headers.get("Referer") == f"{remote_page}/from"
    assert reply.headers.get("Access-Control-Allow-Origin") == page
    assert reply.headers.all("Set-Cookie") == ["domain=1", "a=b; Path=/"]


def test_a_websocket(client, remote):
    request = start_websocket(client, HOST, {"origin": f"http://{HOST}"})
    arrived = remote.accept()
    assert arrived.head.headers.get("origin") == f"https://{arrived.head.host}"
    accept_websocket(arrived)
    assert request.head.status == (200 if client.is_h2 else 101)
    assert_flows(request, arrived)


@pytest.mark.parametrize("client_kind", ["h2-tls"])
def test_grpc_streams_both_ways_and_keeps_its_trailers(client, remote):
    request = client.start("POST", HOST, "/a.B/C", {"content-type": "application/grpc",
                                                    "te": "trailers"})
    arrived = remote.accept()
    arrived.start(200, {"content-type": "application/grpc"})
    assert_flows(request, arrived)
    request.end()
    arrived.end({"grpc-status": "0"})
    assert request.reply().trailers.get("grpc-status") == "0"
    assert arrived.head.headers.get("te") == "trailers"


def test_a_stalled_client_holds_the_sender_back_and_a_cut_shows(dev, remote):
    request = dev.client().send("GET", HOST)
    arrived = remote.accept()
    arrived.start()
    arrived.send_until_stalled(64 << 20)
    arrived.reset()
    request.wait_cut()


def test_a_reply_is_still_translated_after_a_reload(dev, remote):
    request = dev.client().send("GET", HOST)
    arrived = remote.accept()
    dev.send_signal(signal.SIGHUP)
    dev.wait_until(lambda: "reloaded" in dev.log, "the reload")
    arrived.respond(302, {"Location": f"https://{REMOTE_HOST}/x"})
    assert request.reply().headers.get("Location") == f"http://{HOST}/x"


# The control API

def test_the_api_gets_its_own_host_and_its_domain_becomes_ours(client, api):
    created = {"sandboxID": "abc", "domain": "cube.test", "metadata": {"domain": "cube.test"}}
    head, reply = exchange(client, api, API, sent={"Accept-Encoding": "gzip, br"}, status=201,
                           returned={**JSON, "Location": f"http://127.0.0.1:{api.port}/abc"},
                           body=json.dumps(created).encode())
    assert (head.host, head.headers.get("Accept-Encoding")) == (f"127.0.0.1:{api.port}", "identity")
    assert reply.json() == {**created, "domain": "sbx.localhost:8080"}
    assert reply.headers.get("Location").endswith(f"://{API}/abc")


def test_only_the_domain_changes_however_the_json_is_cut(dev, api):
    text = ('[{"domain" :\r\n "%s", "n": 0.10, "big": 123456789012345678901234567890},'
            ' {"a": "domain", "b": "cube.test", "c\\\\": "}{\\"", "l": ["domain", "cube.test"],'
            f' "long": "{"é" * 200}", "deep": [{{"domain": "cube.test"}}], "domain": "%s"}},'
            ' {"domain": null, "x": "cube.test"}, {"domain": "cube.tes')
    given = (text % ("cube.test", "Cube.Test:443")).encode()
    for size in 1, 7, len(given):
        request = dev.client().send("GET", API)
        arrived = api.accept()
        arrived.start(200, JSON)
        for start in range(0, len(given), size):
            arrived.send(given[start:start + size])
        arrived.end()
        assert request.read_body().decode() == text % (("sbx.localhost:8080",) * 2)


def test_other_bodies_of_the_api_pass_untouched(dev, api):
    body = b'{"domain":"cube.test"}'
    for headers, sent in [({"Content-Type": "text/plain"}, body),
                          ({**JSON, "Content-Encoding": "gzip"}, gzip.compress(body, 0))]:
        _, reply = exchange(dev.client(), api, API, returned=headers, body=sent)
        assert (reply.body, reply.headers.get("Content-Length")) == (sent, str(len(sent)))


def test_another_domain_in_a_reply_gets_a_warning(dev, api):
    _, reply = exchange(dev.client(), api, API, returned=JSON, body=b'{"domain":"other.test"}')
    assert reply.json() == {"domain": "other.test"}
    dev.wait_until(lambda: "names the domain other.test, but upstream-domain" in dev.log, "it")


def test_without_api_it_is_behind_the_gateway(start, remote, server_names):
    head, reply = exchange(start(api=None).client(), remote, API, returned=JSON,
                           body=b'{"domain":"cube.test"}')
    assert [head.host] == server_names == ["api.cube.test"]
    assert reply.json() == {"domain": "sbx.localhost:8080"}


# Trouble

def test_a_gateway_that_is_down_is_no_dead_sandbox(start):
    closed = f"http://127.0.0.1:{free_port()}"
    client = start(upstream=closed, api=closed).client()
    assert client.get(HOST).error == (503, "remote_unreachable")
    assert client.get(API).error == (503, "api_unreachable")


@pytest.mark.parametrize("settings", [{"upstream_ca": None}, {"upstream_domain": "wrong.test"}])
def test_the_remote_certificate_is_checked(start, remote, settings):
    dev = start(**settings)
    assert dev.client().get(HOST).error == (503, "remote_unreachable")
    dev.wait_until(lambda: "--upstream-ca" in dev.log, "the hint")
    assert remote.requests == []


@pytest.mark.parametrize("words, complaint", [
    (["dev", "--upstream=http://127.0.0.1:1"], "needs upstream-domain"),
    (["dev", "--upstream-domain=a.test"], "needs upstream as well"),
    (["check", "--upstream=http://127.0.0.1:1", "--upstream-domain=a.test"], "`sandgate dev`"),
])
def test_half_a_remote_mode_is_refused(tmp_path, words, complaint):
    done = run_sandgate(tmp_path, *words)
    assert done.returncode == 2 and complaint in done.stderr


def test_explain_says_where_it_goes(dev):
    done = run_sandgate(dev.directory, "explain", f"http://{HOST}/",
                        f"--admin=127.0.0.1:{dev.admin_port}")
    assert done.returncode == 0 and f"Host {REMOTE_HOST}" in done.stdout


# A real gateway as the remote one

@pytest.fixture
def through(start_gateway, shared_gateway):
    real = shared_gateway(link_secret=NEW_KEY)
    return start_dev(start_gateway, upstream=f"http://127.0.0.1:{real.port}",
                     upstream_domain="sbx.test").client()


def test_its_errors_signed_links_and_cookie_pass(through, redis, start_sandbox):
    route = redis.route(start_sandbox(handler=answer(b"inside")), **PRIVATE)
    host = f"3000-{route.id}.sbx.localhost"
    assert through.get("1-none.sbx.localhost").error == (502, "sandbox_not_found")
    assert through.get(host).error == (403, "token_missing")
    cookie = through.get(host, link(mint(route.id)), NAVIGATION).headers.get("Set-Cookie")
    assert cookie.startswith(COOKIE)
    assert through.get(host, headers={"Cookie": cookie.split(";")[0]}).body == b"inside"


def test_a_tcp_tunnel_passes(through, redis, raw_sandbox):
    route = redis.route(raw_sandbox, tcp_ports=[3000])
    tunnel = start_connect(through, f"3000-{route.id}.sbx.localhost")
    assert is_open(tunnel)
    raw_sandbox.accept().send(b"SSH-2.0")
    assert tunnel.read_exactly(7) == b"SSH-2.0"

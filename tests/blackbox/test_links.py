"""Signed links, the cookie that they are traded for, and sandboxes' own cookies."""

import re
import time

import pytest

from support.access import (COOKIE, NAVIGATION, NEW_KEY, OLD_KEY, PRIVATE, TOKEN, cookie, link,
                            mint)
from support.environment import ROOT
from support.exchanges import (TOKEN_HEADER, accept_websocket, digest, forwarded_head, naming,
                               start_websocket)
from support.redis_server import DOMAIN
from support.sandbox import answer
from support.wait import wait_for


@pytest.fixture(params=["http1", "h2c"])
def client_kind(request):
    return request.param


@pytest.fixture
def gateway(shared_gateway):
    return shared_gateway(link_secret=[NEW_KEY, OLD_KEY], path_routing=True, access_log="-")


@pytest.fixture
def app(start_sandbox):
    return start_sandbox(handler=answer(b"private"))


@pytest.fixture
def private(redis, app):
    return redis.route(app, **PRIVATE)


class TestTrade:
    def test_a_navigation_gets_the_cookie_and_a_clean_url(self, client, app, private):
        signed = mint(private.id)
        reply = client.get(f"{private.host}:8443", f"/a%20b?x=1&sandgate_pass={signed}&y=%26",
                           NAVIGATION)
        assert (reply.status, reply.headers.get("cache-control")) == (303, "no-store")
        assert reply.headers.get("location") == f"//{private.host}:8443/a%20b?x=1&y=%26"
        pair, age, *attributes = reply.headers.get("set-cookie").split("; ")
        assert pair == f"{COOKIE}={signed}"
        assert 500 < int(age.removeprefix("Max-Age=")) <= 600
        assert attributes == ["Path=/", "Secure", "HttpOnly", "SameSite=None", "Partitioned"]
        assert not app.connections
        assert client.get(private.host, "/", {**NAVIGATION, "Cookie": pair}).body == b"private"

    @pytest.mark.parametrize("path", ["//other.test/", "/\\other.test/"])
    def test_it_never_leads_to_another_host(self, client, private, path):
        reply = client.get(private.host, link(mint(private.id), path), NAVIGATION)
        assert reply.headers.get("location") == f"//{private.host}{path}"

    def test_a_bad_link_gets_neither(self, client, private):
        reply = client.get(private.host, link(mint(private.id, seconds=-1)), NAVIGATION)
        assert (reply.status, reply.headers.get("set-cookie")) == (403, None)

    def test_an_upgrade_is_never_redirected(self, client, private):
        assert start_websocket(client, private.host, NAVIGATION).head.status == 403

    def test_a_link_opens_no_page_on_a_shared_host(self, client, app, private):
        target = link(mint(private.id), f"/sandbox/{private.id}/3000/")
        reply = client.get(f"sandbox.{DOMAIN}", target, NAVIGATION)
        assert (reply.status, reply.headers.get("set-cookie"), app.requests) == (403, None, [])


class TestLifetime:
    def test_link_and_cookie_expire(self, gateway, private):
        signed, client = mint(private.id, seconds=2), gateway.client()
        expires = int(signed.split(".")[0])
        assert client.get(private.host, link(signed)).status == 200 or time.time() >= expires
        wait_for(lambda: client.get(private.host, "/", cookie(signed)).status == 403, "the expiry")
        assert time.time() >= expires
        assert client.get(private.host, link(signed)).error == (403, "link_invalid")

    def test_changing_the_token_revokes_them(self, client, redis, app, private):
        signed = mint(private.id)
        assert client.get(private.host, link(signed)).status == 200
        redis.route(app, private.id, token_sha256=digest("next"))
        wait_for(lambda: client.get(private.host, link(signed)).status == 403, "the new token")
        assert client.get(private.host, "/", cookie(signed)).error == (403, "link_invalid")
        assert client.get(private.host, link(mint(private.id, token="next"))).status == 200

    def test_each_replica_opens_what_its_keys_signed(self, gateway, shared_gateway, private):
        replicas = gateway, shared_gateway(link_secret=NEW_KEY), shared_gateway()
        statuses = [[replica.client().get(private.host, link(mint(private.id, key=key))).status
                     for key in (NEW_KEY, OLD_KEY, "")] for replica in replicas]
        assert statuses == [[200, 200, 403], [200, 403, 403], [403, 403, 403]]


def test_the_documented_example(shared_gateway, redis, app):
    page = (ROOT / "docs" / "security.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    route = redis.route(app, "iabc", token_sha256=digest(names["token"]))
    host, target = re.fullmatch(r"https://(.*?)(/.*)", names["url"]).groups()
    assert names["url"] in page
    client = shared_gateway(link_secret=names["key"], domain="example.com").client()
    assert client.get(host, target).body == b"private"
    redis.delete(route)


def fetched(site, mode="no-cors", dest="empty", **fields):
    return {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode, "Sec-Fetch-Dest": dest, **fields}


def navigated(site, dest="document", **fields):
    return fetched(site, "navigate", dest, **fields)


def test_whose_page_may_use_the_cookie(client, private):
    own, own_other_port = f"https://{private.host}", f"https://{private.host_at(8080)}"
    other, elsewhere = f"https://3000-iother.{DOMAIN}", "https://dashboard.test"
    welcome = [
        {}, fetched("same-origin"), navigated("none"), navigated("same-origin", "iframe"),
        {"Origin": own}, fetched("same-site", "cors", Origin=own_other_port),
        fetched("same-site", Referer=f"{own_other_port}/"),
        navigated("cross-site"), navigated("cross-site", Referer=f"{elsewhere}/"),
        navigated("same-site", Referer=f"https://app.{DOMAIN}/"),
    ]
    refused = [
        {"Origin": other}, {"Origin": "null"}, {"Origin": f"{own}.other.test"},
        {"Origin": elsewhere}, {"Referer": f"{other}/{private.host}"},
        fetched("same-site"), fetched("cross-site"), fetched("same-site", Referer=f"{other}/"),
        fetched("same-site", "cors", Origin="null", Referer=f"{own}/"),
        navigated("same-site"), navigated("same-site", Referer=f"{other}/"),
        navigated("cross-site", Referer=f"{other}/"), navigated("cross-site", Origin=elsewhere),
        navigated("same-site", Referer=f"https://sandbox.{DOMAIN}/"),
        navigated("cross-site", "iframe"), navigated("cross-site", "object"),
        navigated("cross-site", "iframe", Referer=f"{elsewhere}/"),
        navigated("none", **{"Sec-Purpose": "prefetch"}),
    ]
    assert [headers for headers in welcome + refused
            if client.get(private.host, "/", {**cookie(mint(private.id)), **headers}).status == 200
            ] == welcome


def test_a_link_opened_in_a_frame_gives_a_cookie_for_frames(client, private):
    frame = navigated("cross-site", "iframe")
    reply = client.get(private.host, link(mint(private.id)), frame)
    held = {"Cookie": reply.headers.get("set-cookie").split(";")[0]}
    assert [client.get(private.host, "/", {**held, **headers}).status for headers in (
        frame, fetched("same-origin"), navigated("same-site", "iframe"), fetched("cross-site"))
    ] == [200, 200, 403, 403]


class TestOursNeverReachTheSandbox:
    def test_all_three_beside_the_apps_own(self, client, redis, sandbox):
        route = redis.route(sandbox, **PRIVATE)
        signed = mint(route.id)
        head = forwarded_head(client, sandbox, route.host, f"/?a=1&sandgate_pass={signed}&b", {
            TOKEN_HEADER: TOKEN, "Cookie": f"mine=1; {COOKIE}={signed}; more=2"})
        assert (head.target, head.headers.get("cookie")) == ("/?a=1&b", "mine=1; more=2")
        assert head.headers.get(TOKEN_HEADER) is None

    @pytest.mark.parametrize("fields", [{}, {**PRIVATE, "public_ports": [3000]}])
    def test_repeated_and_unneeded_ones(self, client, redis, start_sandbox, fields):
        sandbox = start_sandbox()
        head = forwarded_head(
            client, sandbox, redis.route(sandbox, **fields).host,
            "/?sandgate_pass=1&sandgate_pass=2",
            [("Cookie", f"{COOKIE}=1"), ("Cookie", f"{COOKIE}=2;mine=1; {COOKIE} =3")])
        assert (head.target, head.headers.get("cookie")) == ("/", "mine=1")

    def test_lookalikes_are_the_apps(self, client, redis, start_sandbox):
        sandbox = start_sandbox()
        target, own = "/sandgate_pass=1?my_sandgate_pass=2&&x=", f"x{COOKIE}=1; note={COOKIE}"
        head = forwarded_head(client, sandbox, redis.route(sandbox).host, target, {"Cookie": own})
        assert (head.target, head.headers.get("cookie")) == (target, own)

    def test_nor_as_the_referrer(self, client, sandbox, route):
        page = f"https://{route.host}/style.css"
        head = forwarded_head(client, sandbox, route.host, "/", {"Referer": link("1", page)})
        assert head.headers.get("referer") == page

    def test_nor_its_node(self, client, redis, sandbox):
        route = redis.node_route(sandbox, **PRIVATE)
        signed = mint(route.id)
        head = forwarded_head(client, sandbox, "localhost", link(signed),
                              {**naming(route.id), **cookie(signed), TOKEN_HEADER: TOKEN})
        assert signed not in repr(head) and TOKEN not in repr(head)

    def test_nor_in_trailers(self, client, sandbox, route):
        client.start("POST", route.host).end({**cookie("1"), TOKEN_HEADER: TOKEN, "x-kept": "1"})
        exchange = sandbox.accept()
        exchange.read_body()
        assert exchange.trailers.lowered() == [("x-kept", "1")]


class TestSetCookie:
    @staticmethod
    def relayed(client, sandbox, host, values):
        request = client.send("GET", host)
        sandbox.accept().respond(200, [("Set-Cookie", value) for value in values])
        return request.reply().headers.all("set-cookie")

    def test_the_sandbox_cannot_set_ours(self, client, sandbox, route):
        attempts = [f"{COOKIE}=1; Secure; Path=/", f"{COOKIE} =1", f"{COOKIE.upper()}=1",
                    f"={COOKIE}=1", f"{COOKIE}=; Max-Age=0", f"; {COOKIE}=1"]
        assert self.relayed(client, sandbox, route.host, [*attempts, "mine=1"]) == ["mine=1"]

    def test_nor_in_an_interim_head_or_trailers(self, client, sandbox, route):
        attempt = {"Set-Cookie": f"{COOKIE}=1", "x-kept": "1"}
        request = client.send("GET", route.host)
        exchange = sandbox.accept()
        exchange.start(103, attempt)
        exchange.start(200)
        exchange.end(attempt)
        assert request.read_interim().headers.lowered() == [("x-kept", "1")]
        assert request.reply().trailers.lowered() == [("x-kept", "1")]

    def test_nor_in_a_websocket_handshake(self, client, redis, start_sandbox):
        sandbox = start_sandbox()
        request = start_websocket(client, redis.route(sandbox).host)
        accept_websocket(sandbox.accept(), [("Set-Cookie", f"{COOKIE}=1"),
                                            ("Set-Cookie", f"a=1; Domain={DOMAIN}")])
        assert request.head.headers.all("set-cookie") == ["a=1"]

    def test_a_parent_domain_is_removed(self, client, sandbox, route):
        own = f"d=1; Domain=.{route.host.upper()}; Secure"
        cases = {f"a=1; Domain={DOMAIN}; Path=/": "a=1; Path=/",
                 f"b=1;Secure;dOmAiN\t= .{DOMAIN}": "b=1;Secure",
                 f"c=1; Domain={route.host}; Domain=test": f"c=1; Domain={route.host}",
                 own: own, f"Domain={DOMAIN}; HttpOnly": f"Domain={DOMAIN}; HttpOnly"}
        assert self.relayed(client, sandbox, f"{route.host}:8443", cases) == list(cases.values())

    def test_shared_cookies_keeps_it_but_still_guards_ours(self, shared_gateway, sandbox, route):
        client, shared = shared_gateway(shared_cookies=True).client(), f"a=1; Domain={DOMAIN}"
        assert self.relayed(client, sandbox, route.host, [shared, f"{COOKIE}=1"]) == [shared]

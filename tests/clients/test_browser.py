"""Headless Chromium. In each test `page` is a new Playwright page with its own connections."""

import pytest

from rig import DOMAIN, FOREIGN_DOMAIN
from rig.page import in_page, seen, url, visit, wait_for_heading
from rig.vite import Vite
from support.redis_server import new_id
from support.wait import wait_for


@pytest.fixture
def start_vite(tmp_path_factory, cleanup):
    def start(heading):
        vite = Vite(tmp_path_factory.mktemp("vite"), heading)
        cleanup.callback(vite.end)
        return vite
    return start


@pytest.fixture
def site(start_sandbox):
    """Serves a page at any path, to any origin."""
    headers = {"Content-Type": "text/html", "Access-Control-Allow-Origin": "*"}
    return start_sandbox(handler=lambda request: request.respond(200, headers, b"<h1>site</h1>"))


def assert_hot_reloads(browser, vite, handshake_status):
    assert wait_for(lambda: seen(browser, "handshakes"), "Vite's WebSocket") == [handshake_status]
    in_page(browser, "window.notReloaded = true")
    for heading in "first edit", "second edit":
        vite.write_heading(heading)
        wait_for_heading(browser, heading)
    assert in_page(browser, "window.notReloaded") is True


# A WebSocket opened by extended CONNECT is answered with 200, one opened by Upgrade with 101.
@pytest.mark.parametrize("scheme, protocol, handshake_status",
                         [("https", "h2", 200), ("http", "http/1.1", 101)])
def test_an_edit_hot_reloads(browser, gateway, redis, start_vite, scheme, protocol,
                             handshake_status):
    vite = start_vite("original")
    assert visit(browser, url(gateway, redis.route(vite).id, scheme)) == 200
    wait_for_heading(browser, "original")
    assert_hot_reloads(browser, vite, handshake_status)
    assert [document["protocol"] for document in seen(browser, "documents")] == [protocol]


def test_two_sandboxes_share_one_connection(browser, gateway, redis, start_vite):
    for heading in "sandbox A", "sandbox B":
        assert visit(browser, url(gateway, redis.route(start_vite(heading)).id)) == 200
        wait_for_heading(browser, heading)
    first, second = seen(browser, "documents")
    assert first["protocol"] == "h2"
    assert first["connectionId"] == second["connectionId"] != 0


def test_host_mask_makes_vite_accept_a_foreign_domain(browser, gateway, redis, start_vite):
    vite = start_vite("original")
    plain, masked = redis.route(vite), redis.route(vite, host_mask="localhost:${PORT}")
    assert visit(browser, url(gateway, plain.id, domain=FOREIGN_DOMAIN)) == 403
    assert "allowedHosts" in in_page(browser, "document.body.innerText")
    assert visit(browser, url(gateway, masked.id, domain=FOREIGN_DOMAIN)) == 200
    wait_for_heading(browser, "original")
    assert_hot_reloads(browser, vite, 200)


@pytest.mark.parametrize("scheme", ["https", "http"])
class TestStoppedSandbox:
    @pytest.mark.parametrize("credentials", ["omit", "include"])
    def test_a_fetch_with_a_preflight_reads_the_error(self, browser, gateway, site, scheme,
                                                      credentials):
        stopped = new_id()
        visit(browser, f"http://other.test:{site.port}")
        status, proxy_status, body = in_page(browser, f"""
            fetch('{url(gateway, stopped, scheme)}/files', {{
                method: 'PUT', headers: {{'X-Access-Token': 't'}}, body: 'data',
                credentials: '{credentials}',
            }}).then(async (reply) =>
                [reply.status, reply.headers.get('Proxy-Status'), await reply.json()])""")
        assert status == 502
        assert "destination_not_found" in proxy_status
        assert (body["sandboxId"], body["reason"]) == (stopped, "sandbox_not_found")

    def test_a_navigation_gets_a_page(self, browser, gateway, scheme):
        stopped = new_id()
        assert visit(browser, url(gateway, stopped, scheme)) == 502
        wait_for_heading(browser, "The sandbox was not found")
        assert stopped in in_page(browser, "document.body.innerText")
        # The page's own Content-Security-Policy lets its style through.
        assert in_page(browser, "getComputedStyle(document.body).maxWidth") != "none"


class TestDev:
    """`app` is a server on the developer's machine, and `site` is someone else's."""

    @pytest.fixture
    def app(self, start_sandbox, site):
        return start_sandbox(handler=site.handler)

    @pytest.fixture
    def start_dev(self, browser, start_gateway, app, site):
        """Opens the other site's page, and gives the app's URL."""
        def start(**settings):
            gateway = start_gateway(command="dev", redis=None, domain=None, **settings)
            assert visit(browser, f"http://other.test:{site.port}") == 200
            return f"http://{app.port}-local.{DOMAIN}:{gateway.port}"
        return start

    def test_another_sites_page_is_refused(self, browser, start_dev, app):
        target = start_dev()
        assert in_page(browser, f"fetch('{target}').then((reply) => reply.json())")[
            "reason"] == "cross_site"
        for method in "GET", "POST":
            in_page(browser, f"fetch('{target}', {{method: '{method}', mode: 'no-cors'}})")
        in_page(browser, f"""new Promise((done) =>
            Object.assign(new Image(), {{onerror: () => done(), src: '{target}'}}))""")
        in_page(browser, f"""new Promise((done) =>
            new WebSocket('{target.replace("http", "ws")}').onclose = () => done())""")
        browser.do(f"""page.setContent('<form method=post action="{target}"><button>')""")
        browser.do("page.click('button')")
        wait_for_heading(browser, "Pages of other sites may not use this gateway")
        assert [request.head for request in app.requests] == []

    def test_a_link_on_another_site_is_followed(self, browser, start_dev, app):
        target = start_dev()
        browser.do(f"""page.setContent('<a href="{target}/linked">link</a>')""")
        browser.do("page.click('a')")
        wait_for_heading(browser, "site")
        assert app.requests[0].head.target == "/linked"
        assert app.requests[0].head.headers.get("Sec-Fetch-Site") == "cross-site"
        assert in_page(browser, "fetch('/', {method: 'POST'}).then((reply) => reply.status)") == 200

    def test_an_allowed_origin_is_served(self, browser, start_dev, site):
        target = start_dev(allow_origin=f"http://other.test:{site.port}")
        assert in_page(browser, f"fetch('{target}').then((reply) => reply.status)") == 200

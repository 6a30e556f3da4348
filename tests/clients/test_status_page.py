"""The status page in Chromium."""

import json

import pytest

from rig import DOMAIN
from rig.page import in_page, visit
from support.exchanges import digest
from support.fleet import Fleet, totals
from support.ports import free_port
from support.sandbox import answer
from support.wait import holds_for, wait_for

TOKEN, ACME_TOKEN = "root+token/0123456789", "acme-token-0123456789"


@pytest.fixture
def start_admin(start_gateway, tmp_path):
    def start(**settings):
        tokens = tmp_path / "tokens"
        tokens.write_text(f"{TOKEN}\n{ACME_TOKEN} owner=acme\n")
        return Fleet(start_gateway(admin_token_file=tokens, domain=DOMAIN, port_wait="0",
                                   **{"redis": None, **settings}), TOKEN)
    return start


@pytest.fixture
def admin(start_admin):
    return start_admin()


@pytest.fixture
def browser(browser):
    """No test may leave a script error or a breach of the page's policy behind."""
    browser.do("""page.urls = [], page.faults = [],
        page.on('request', (request) => page.urls.push(request.url())),
        page.on('pageerror', (error) => page.faults.push(error.message)),
        page.on('console', (line) => /Policy|Trusted/.test(line.text())
                                     && page.faults.push(line.text()))""")
    yield browser
    assert browser.evaluate("page.faults") == []


def open_page(browser, admin, token="root%2Btoken%2F0123456789"):
    assert visit(browser, f"http://admin.test:{admin.port}/#token={token}") == 200
    expect(browser, "#state", "Live")


def texts(browser, selector):
    return in_page(browser, f"[...document.querySelectorAll({json.dumps(selector)})]"
                            ".filter((one) => one.checkVisibility()).map((one) => one.innerText)")


def expect(browser, selector, text):
    wait_for(lambda: any(text in found for found in texts(browser, selector)),
             f"{selector} to show {text}")


def expect_routes(browser, *ids):
    wait_for(lambda: texts(browser, "#routes .link") == list(ids), f"the routes {ids}")


def type_in(browser, text, key=None):
    browser.do(f"page.keyboard.type({json.dumps(text)})")
    if key:
        browser.do(f"page.keyboard.press('{key}')")


def test_a_link_signs_in_and_its_token_reaches_no_url(browser, admin):
    open_page(browser, admin)
    home = f"http://admin.test:{admin.port}/"
    assert in_page(browser, "location.href") == home
    browser.do("page.reload()")
    expect(browser, "#state", "Live")
    asked = [url.partition("#")[0] for url in browser.evaluate("page.urls")]
    assert f"{home}page/status.js" in asked
    assert all(url.startswith(home) and "0123456789" not in url for url in asked)


def test_signing_in_and_out_by_keyboard(browser, admin):
    admin.put("hidden", address="10.0.0.1")
    visit(browser, f"http://admin.test:{admin.port}/")
    expect(browser, "#sign-in", "Admin token")
    type_in(browser, "wrong", "Enter")
    expect(browser, "#refusal", "not valid")
    type_in(browser, f" {TOKEN} ", "Enter")
    expect_routes(browser, "hidden")
    browser.do("page.getByRole('button', {name: 'Sign out'}).press('Enter')")
    expect(browser, "#sign-in", "Admin token")
    assert in_page(browser, "sessionStorage.length") == 0
    assert "10.0.0.1" not in in_page(browser, "document.body.textContent")


def test_traffic_errors_and_nodes_appear_by_themselves(browser, admin, start_sandbox):
    open_page(browser, admin)
    expect(browser, "#latency .readout", "–")
    admin.put("web", address="127.0.0.1", ports={"3000": start_sandbox(handler=answer(b"")).port})
    admin.report("n1", cpus=4, memory_mib=8192, allocated=totals(4, 6144))
    client, markup = admin.gateway.client(), "/<img/src=x/onerror=alert(1)>"

    def traffic_shows():
        assert client.get(f"3000-web.{DOMAIN}").status == 200
        assert client.get(f"3001-web.{DOMAIN}", markup).status == 502
        return not {"0", "–"} & set(texts(browser, ".readout :not(.client) > b"))

    wait_for(traffic_shows, "a figure in each chart")
    expect(browser, "#errors tr", f"GET 3001-web{markup}")
    expect_routes(browser, "web")
    expect(browser, "#nodes li", "6 / 8 GiB")
    fill, bar = in_page(browser, """[' div', ''].map((inner) =>
        document.querySelector('[aria-label=Memory]' + inner).offsetWidth)""")
    assert fill / bar == pytest.approx(0.75, abs=0.02)


def test_search_among_many_takes_only_what_it_shows(browser, start_admin, start_redis):
    server = start_redis()
    server.client.mset({f"sandgate:route:r{number}": json.dumps(
        {"address": "10.0.0.1", "owner": f"team{number // 2}"}) for number in range(30000)})
    open_page(browser, start_admin(redis=server.url))
    expect(browser, "#route-count", "first 100")
    first = texts(browser, "#routes .link")
    browser.do("page.click('#more-routes')")
    expect(browser, "#route-count", "first 200")
    assert texts(browser, "#routes .link")[:100] == first
    assert sum("/v1/routes" in url for url in browser.evaluate("page.urls")) < 20
    type_in(browser, "/R2999")
    expect_routes(browser, "r2999", *(f"r2999{digit}" for digit in range(10)))
    for search, ids in ((f"https://80-r12345.{DOMAIN}/x", ["r12345"]),
                        ("owner:team7", ["r14", "r15"]), ("r15 owner: team7", ["r15"])):
        browser.do(f"page.fill('#search', '{search}')")
        expect_routes(browser, *ids)
    browser.do("page.fill('#search', '<b>')")
    expect(browser, "#routes .empty", "No route matches")


def test_a_route_explains_itself_and_keeps_the_focus(browser, admin, start_sandbox):
    app = start_sandbox(handler=answer(b""))
    record = {"address": "127.0.0.1", "ports": {"8000": app.port}, "token_sha256": digest("t0ken")}
    admin.put("web", **record)
    admin.put("app", **record)
    open_page(browser, admin)
    expect_routes(browser, "app", "web")
    type_in(browser, "/", "Tab")
    type_in(browser, "", "ArrowDown")
    admin.put("web", **record, owner="acme")
    admin.put("db", address="127.0.0.1", ports={"1": free_port()})
    expect_routes(browser, "app", "db", "web")
    browser.do("page.keyboard.press('Enter')")
    expect(browser, "#explanation", "It would get 403 token_missing")
    expect(browser, "#explanation", "port 8000 of sandbox web")
    browser.do("page.focus('#traffic-token')")
    type_in(browser, "t0ken", "Enter")
    expect(browser, "#explanation", "It gets through, and is answered with 200")
    browser.do("page.keyboard.press('Escape')")
    browser.do("page.focus('#rate .plot')")
    type_in(browser, "enot a url", "Enter")
    expect(browser, "#explanation", "must be like")


def test_an_owner_sees_only_its_own(browser, admin):
    for id, owner in ("mine", "acme"), ("theirs", "other"):
        admin.put(id, address="10.0.0.1", owner=owner, state="paused")
        admin.gateway.client().get(f"3000-{id}.{DOMAIN}")
    open_page(browser, admin, ACME_TOKEN)
    expect_routes(browser, "mine")
    expect(browser, "#errors tr", "3000-mine")
    assert texts(browser, "main h2") == ["Explain a URL", "Routes", "Recent errors"]
    assert "theirs" not in in_page(browser, "document.body.textContent")


def test_a_scan_for_ids_pushes_no_sandboxs_error_off_the_page(browser, admin):
    admin.put("real", address="10.0.0.1", state="paused")
    client = admin.gateway.client()
    for id in "real", *(f"absent{number}" for number in range(200)):
        client.get(f"3000-{id}.{DOMAIN}")
    open_page(browser, admin)
    expect(browser, "#errors tr", "3000-real")


def test_a_platforms_table_then_an_outage_then_no_gateway(browser, start_admin, start_redis):
    server = start_redis()
    server.client.set("sandbox:catalog:iabc", json.dumps(
        {"orchestrator_id": "n1", "orchestrator_ip": "10.0.0.7", "execution_id": "e1"}))
    admin = start_admin(redis=server.url, profile="e2b")
    open_page(browser, admin)
    expect(browser, "#routes tr", "10.0.0.7:5007")
    expect(browser, "#gateway", "read-only")
    assert texts(browser, "#nodes") == []
    server.stop()
    expect(browser, "#gateway", "unreachable")
    expect(browser, "#routes .empty", "cannot be reached")
    admin.gateway.stop()
    expect(browser, "#state", "does not answer")


def test_it_fits_a_phone_in_light_and_dark(browser, admin):
    long = "x" * 120
    admin.put(long, address=f"{'a' * 60}.{'b' * 60}.test", owner=long, state="paused")
    admin.report(long)
    admin.gateway.client().get(f"3000-{long}.{DOMAIN}", f"/{long}")
    browser.do("page.setViewportSize({width: 320, height: 640})")
    open_page(browser, admin)
    for part in "#routes tr", "#errors tr", "#nodes li":
        expect(browser, part, long)
    assert in_page(browser, "[...document.querySelectorAll('html, .card, .scroll')]"
                            ".filter((one) => one.scrollWidth > one.clientWidth).length") == 0
    brightness = {}
    for scheme in "light", "dark":
        browser.do(f"page.emulateMedia({{colorScheme: '{scheme}'}})")
        brightness[scheme] = in_page(
            browser, r"+getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)")
    assert brightness["dark"] < 50 and brightness["light"] > 200


def test_a_hidden_tab_asks_nothing(browser, admin):
    open_page(browser, admin)
    in_page(browser, """const real = fetch
        window.asked = 0
        window.fetch = (url, options) => (asked += url.includes('status'), real(url, options))
        void Object.defineProperty(document, 'hidden', {value: true, configurable: true})""")
    holds_for(lambda: in_page(browser, "asked") == 0, "no call", 1.5)
    in_page(browser, "delete document.hidden")
    wait_for(lambda: in_page(browser, "asked"), "a call")

"""A private sandbox in Chromium: opened by a signed link, and kept from other sandboxes' pages."""

import json
from urllib.parse import unquote

import pytest

from rig import DOMAIN, FOREIGN_DOMAIN
from rig.page import in_page, url, visit, wait_for_heading
from support.access import COOKIE, NEW_KEY, PRIVATE, link, mint
from support.exchanges import accept_websocket
from support.wait import wait_for

HTML = {"Content-Type": "text/html"}
SCRIPT = b"""
const reply = await fetch('/api', {method: 'POST'})
new WebSocket(`ws${location.origin.slice(4)}/socket`).onmessage = ({data}) =>
  document.body.innerHTML = `<h1>${reply.status} ${data}</h1>`"""
WORKS = "200 hello"


def serve_app(exchange):
    if exchange.head.headers.get("upgrade"):
        accept_websocket(exchange)
        exchange.send(b"\x81\x05hello")
    elif exchange.head.target == "/app.js":
        exchange.respond(200, {"Content-Type": "text/javascript"}, SCRIPT)
    else:
        exchange.respond(200, {**HTML, "Set-Cookie": "mine=1"},
                         b"<body><script type=module src=/app.js></script>")


def serve_other(exchange):
    _, redirects, to = exchange.head.target.partition("/redirect?")
    if redirects:
        exchange.respond(302, {"Location": unquote(to)})
    else:
        exchange.respond(200, HTML, b"<h1>other</h1>")


@pytest.fixture
def gateway(shared_gateway, certificate):
    return shared_gateway(domain=FOREIGN_DOMAIN, tls_cert=certificate.cert,
                          tls_key=certificate.key, link_secret=NEW_KEY, access_log="-")


@pytest.fixture
def app(start_sandbox):
    return start_sandbox(handler=serve_app)


@pytest.fixture
def other(start_sandbox):
    return start_sandbox(handler=serve_other)


@pytest.fixture
def private(redis, app):
    return redis.route(app, **PRIVATE)


@pytest.fixture
def origin(gateway, private):
    return url(gateway, private.id, domain=FOREIGN_DOMAIN)


@pytest.fixture
def elsewhere(other):
    """Another site, which browsers count as secure."""
    return f"http://dashboard.{DOMAIN}:{other.port}"


def assert_nothing_of_ours_arrived(app):
    assert "sandgate_pass" not in repr([request.head for request in app.requests])


def test_page_assets_and_websocket_work_at_a_clean_url(browser, app, private, origin):
    assert visit(browser, origin) == 403
    assert visit(browser, f"{origin}{link(mint(private.id), '/page')}&tab=2#part") == 200
    wait_for_heading(browser, WORKS)
    assert in_page(browser, "location.href") == f"{origin}/page?tab=2#part"
    assert browser.evaluate("page.reload().then((response) => response.status())") == 200
    wait_for_heading(browser, WORKS)
    assert_nothing_of_ours_arrived(app)


def test_scripts_cannot_read_or_replace_the_cookie(browser, private, origin):
    visit(browser, origin + link(mint(private.id)))
    assert COOKIE in [held["name"] for held in browser.evaluate("page.context().cookies()")]
    in_page(browser, f"document.cookie = '{COOKIE}=x; Secure; Path=/; SameSite=None; Partitioned'")
    assert in_page(browser, "document.cookie") == "mine=1"
    assert in_page(browser, "cookieStore.getAll().then((all) => all.map((c) => c.name))") == [
        "mine"]
    assert "sandgate_pass" not in in_page(
        browser, "JSON.stringify([document.referrer, performance.getEntries()])")
    assert visit(browser, origin) == 200


def test_a_link_on_another_site(browser, private, origin, elsewhere):
    visit(browser, elsewhere)
    browser.do(f"""page.setContent('<a href="{origin}{link(mint(private.id))}">open</a>')""")
    browser.do("page.click('a')")
    wait_for_heading(browser, WORKS)


def test_in_a_frame_of_another_sites_page(browser, app, private, origin, elsewhere):
    visit(browser, elsewhere)
    browser.do(f"""page.setContent('<iframe src="{origin}{link(mint(private.id))}"></iframe>')""")
    browser.do(f"page.frameLocator('iframe').getByRole('heading', {{name: '{WORKS}'}}).waitFor()")
    assert browser.evaluate("page.frames()[1].url()") == f"{origin}/"
    assert_nothing_of_ours_arrived(app)
    # The cookie belongs to the site that showed the link.
    assert visit(browser, origin) == 403


def test_another_sandboxs_page_cannot_ride_on_the_cookie(browser, gateway, redis, app, other,
                                                         private, origin, elsewhere):
    add = "document.body.appendChild(Object.assign(document.createElement('%s'), %s))"
    ways = {
        "fetch": "fetch(to, {credentials: 'include'})",
        "blind-fetch": "fetch(to, {credentials: 'include', mode: 'no-cors'})",
        "beacon": "navigator.sendBeacon(to, 'data')",
        "image": "new Image().src = to",
        "websocket": "new WebSocket(to.replace('http', 'ws'))",
        "frame": add % ("iframe", "{src: to}"),
        "redirected-frame": add % ("iframe", f"{{src: '{elsewhere}/redirect?' + to}}"),
        "prefetch": add % ("script", "{type: 'speculationrules', "
                                     "text: JSON.stringify({prefetch: [{urls: [to]}]})}"),
        "form": add % ("form", "{method: 'post', action: to}") + ".submit()",
        "navigation": "location = to",
    }

    def logged(path):
        lines = [json.loads(line) for line in gateway.log.splitlines() if f'"{path}"' in line]
        return lines and (lines[0]["status"], lines[0].get("error"))

    visit(browser, origin + link(mint(private.id)))
    wait_for_heading(browser, WORKS)
    neighbour, verdicts = url(gateway, redis.route(other).id, domain=FOREIGN_DOMAIN), {}
    for policy in "unsafe-url", "no-referrer":
        for name, script in ways.items():
            path = f"/ride/{private.id}/{name}/{policy}"
            if browser.evaluate("page.url()") != f"{neighbour}/{policy}":
                visit(browser, f"{neighbour}/{policy}")
                in_page(browser, "void " + add % ("meta", f"{{name: 'referrer', "
                                                          f"content: '{policy}'}}"))
            in_page(browser, f"void setTimeout((to) => {script}, 0, '{origin}{path}')")
            verdicts[name, policy] = wait_for(lambda: logged(path), f"the {name}")
            if name in ("form", "navigation"):
                browser.do(f"page.waitForURL('{origin}{path}')")
    # This reason shows that the browser did send the cookie.
    assert verdicts == dict.fromkeys(verdicts, (403, "link_invalid"))
    assert not [request for request in app.requests if "/ride/" in request.head.target]
    assert visit(browser, origin) == 200

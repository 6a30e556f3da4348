"""The error pages that wait for an app, in Chromium."""

import pytest

from rig.page import in_page, seen, url, visit, wait_for_heading
from support.access import NEW_KEY, PRIVATE, link, mint
from support.ports import free_port
from support.wait import wait_for


def serve_app(request):
    """Like many small servers, it knows no OPTIONS."""
    if request.head.method == "GET":
        request.respond(200, {"Content-Type": "text/html"},
                        b"<link rel=icon href=data:,><h1>the app</h1>")
    else:
        request.respond(501)


@pytest.fixture
def gateway(shared_gateway, common_settings):
    return shared_gateway(**common_settings, port_wait="0", link_secret=NEW_KEY)


@pytest.fixture
def closed(redis):
    return lambda **fields: redis.put(
        {"address": "127.0.0.1", "ports": {"3000": free_port()}, **fields})


def count_questions(browser):
    browser.do("""page.questions = 0,
        page.on('response', (reply) => page.questions += reply.request().method() === 'OPTIONS')""")
    return lambda: browser.evaluate("page.questions")


@pytest.mark.parametrize("scheme, private", [("http", False), ("https", True)])
def test_a_closed_port_reloads_once_when_the_app_is_up(browser, gateway, closed, start_sandbox,
                                                       scheme, private):
    route, questions = closed(**PRIVATE if private else {}), count_questions(browser)
    first = link(mint(route.id)) if private else "/"
    assert visit(browser, f"{url(gateway, route.id, scheme)}{first}#part") == 502
    wait_for(questions, "the page to ask")
    app = start_sandbox(handler=serve_app, port=route.record["ports"]["3000"])
    wait_for_heading(browser, "the app")
    assert [document["status"] for document in seen(browser, "documents")] == [502, 200]
    assert [request.head.method for request in app.requests] == ["OPTIONS", "GET"]
    assert in_page(browser, "location.hash") == "#part"


def skip_pauses(browser):
    """Each is noted in the page's `pauses`."""
    browser.do("""page.addInitScript(() => {
        const real = setTimeout
        window.pauses = []
        window.setTimeout = (then, ms) => real(then, 0 * pauses.push(ms))
    })""")


def wait_for_the_end(browser):
    browser.do("page.getByText('No longer checking').waitFor({timeout: 15000})")


def test_it_asks_ever_less_often_and_then_gives_up(browser, gateway, closed):
    skip_pauses(browser)
    visit(browser, url(gateway, closed().id))
    wait_for_the_end(browser)
    pauses = in_page(browser, "pauses")
    assert pauses == sorted(pauses) and (pauses[0], pauses[-1]) == (500, 5000)
    assert 500_000 < sum(pauses) <= 600_000


def test_reloads_that_lead_back_to_it_come_to_an_end(browser, gateway, closed):
    # As an ingress does that answers every OPTIONS itself, for CORS.
    browser.do("""page.route('**', (route) => route.request().method() === 'OPTIONS'
        ? route.fulfill({status: 204}) : route.continue())""")
    skip_pauses(browser)
    browser.do(f"page.goto('{url(gateway, closed().id)}', {{waitUntil: 'commit'}})")
    wait_for_the_end(browser)
    assert len(seen(browser, "documents")) == 4


def test_a_sandbox_that_ends_meanwhile_gets_that_page(browser, gateway, redis, closed):
    route = closed()
    visit(browser, url(gateway, route.id))
    redis.delete(route)
    wait_for_heading(browser, "The sandbox was not found")


def test_a_waking_sandbox_shows_a_page_and_then_the_app(browser, start_gateway, common_settings,
                                                        redis, start_sandbox):
    hook, app = start_sandbox(), start_sandbox(handler=serve_app)
    gateway = start_gateway(**common_settings, resume_url=f"http://127.0.0.1:{hook.port}/")
    route = redis.route(app, state="paused")
    assert visit(browser, url(gateway, route.id)) == 503
    wait_for_heading(browser, "The sandbox is waking up")
    call = hook.accept()
    redis.route(app, route.id)
    call.respond()
    wait_for_heading(browser, "the app")
    assert len(hook.requests) == 1

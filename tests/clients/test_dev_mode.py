"""The unmodified JS SDK and Chromium through `sandgate dev`, set up only by what it prints.

In remote mode a second sandgate is the platform's gateway, at a domain that does not resolve.
"""

import contextlib
import json
import subprocess

import pytest

from rig import HERE
from rig.e2b import ENVD_PORT, Guest, respond_json
from rig.node import Node
from rig.page import in_page, wait_for_heading
from support.dev import DEV_DOMAIN, dev_environment, start_dev
from support.environment import BINARY
from support.exchanges import accept_websocket
from support.gateway import clean_environment, flags
from support.ports import free_port
from support.process import run_tool, tool
from support.wait import PATIENCE

REMOTE_DOMAIN = "cube.test"
PAGE = b"""<body><script>
new WebSocket(`ws${location.origin.slice(4)}/socket`).onmessage = ({data}) =>
  document.body.innerHTML = `<h1>${data} ${document.cookie}</h1>`</script>"""


def serve_app(request):
    """As strict as Jupyter: it redirects to the name it was called by, and checks Origin."""
    head = request.head
    origin = f"{head.headers.get('X-Forwarded-Proto')}://{head.host}"
    if head.target == "/":
        cookie = f"session=1; Domain={head.host.partition(':')[0]}"
        request.respond(302, {"Location": f"{origin}/app", "Set-Cookie": cookie})
    elif head.target == "/socket" and head.headers.get("Origin") == origin:
        accept_websocket(request)
        request.send(b"\x81\x05hello")
    else:
        request.respond(200, {"Content-Type": "text/html"}, PAGE)


@pytest.fixture
def guest(cleanup):
    return cleanup.enter_context(contextlib.closing(Guest(sees_traffic_token=True)))


@pytest.fixture(params=["local", "remote"])
def settings(request, guest, redis, authority, start_sandbox, start_gateway):
    """Those of dev mode, for a platform whose one sandbox is `guest`."""
    created = {"sandboxID": guest.id, "envdVersion": "0.6.2", "envdAccessToken": guest.envd_token,
               "trafficAccessToken": guest.traffic_token}
    ports = {**guest.ports, 3000: start_sandbox(handler=serve_app).port}
    redis.put({"address": guest.address, "ports": ports}, guest.id)

    def create(request):
        request.read_body()
        respond_json(request, 201, created)

    api = f"http://127.0.0.1:{start_sandbox(handler=create).port}"
    if request.param == "local":
        return {"api": api, "redis": redis.url}
    created["domain"] = REMOTE_DOMAIN
    certificate = authority.issue(f"*.{REMOTE_DOMAIN}")
    remote = start_gateway(domain=REMOTE_DOMAIN, tls_cert=certificate.cert, tls_key=certificate.key)
    return {"api": api, "upstream": f"https://127.0.0.1:{remote.tls_port}",
            "upstream_domain": REMOTE_DOMAIN, "upstream_ca": authority.cert}


@pytest.fixture
def dev(start_gateway, settings):
    return start_dev(start_gateway, **settings)


@pytest.fixture
def sdk(dev, settings, cleanup):
    env = dev_environment(dev.directory, {"E2B_API_KEY": "e2b_0000"},
                          listen=f"localhost:{dev.port}", api=settings["api"])
    node = cleanup.enter_context(contextlib.closing(Node("./sdk.js", env)))
    node.define("sandbox", "Sandbox.create()")
    return node


def test_the_sdk_works(sdk, dev, guest):
    assert sdk.evaluate("sandbox.isRunning()") is True
    assert sdk.evaluate("protocols")[f"{ENVD_PORT}-{guest.id}.{DEV_DOMAIN}:{dev.port}"] == "h2"

    call = sdk.start("sandbox.commands.run('work', {onStdout: emit})")
    command = guest.accept_command()
    command.print("one")
    assert call.emitted() == "one"
    command.exit()
    assert call.value()["exitCode"] == 0

    call = sdk.start("sandbox.runCode('work()').then((execution) => execution.logs.stdout)")
    execution = guest.accept_execution()
    execution.send(type="stdout", text="two", timestamp=1)
    execution.stream.end()
    assert call.value() == ["two"]

    call = sdk.start("sandbox.files.write('/big', bigFile)")
    upload = guest.accept("/files")
    assert len(upload.read_body()) > 20_000_000
    respond_json(upload, 200, [{"name": "big", "type": "file", "path": "/big"}])
    assert call.value()["path"] == "/big"

    download = sdk.evaluate("sandbox.downloadUrl('/big')")
    assert download.startswith(f"https://{ENVD_PORT}-{guest.id}.{DEV_DOMAIN}:{dev.port}/files?")


def test_a_link_from_get_host_opens_in_a_browser(sdk, dev, cleanup):
    """Over HTTPS the browser checks the chain itself, once it trusts the CA as `dev ca` says."""
    env = clean_environment(dev.directory, {"CHROMIUM": tool("chromium"), "TRUSTED_KEY": ""})
    advice = subprocess.check_output([BINARY, "dev", "ca"], env=env, text=True).splitlines()
    steps = [line for line in advice if line.startswith("  CA=") or "$DB" in line]
    run_tool("env", f"HOME={dev.directory}", "sh", "-ec", "\n".join(steps))

    browser = cleanup.enter_context(contextlib.closing(Node("./browser.js", env)))
    cleanup.callback(browser.do, "browser.close()")
    host = sdk.evaluate("sandbox.getHost(3000)")
    for scheme in "http", "https":
        browser.define("page", "openPage()")
        browser.do(f"page.goto('{scheme}://{host}')")
        wait_for_heading(browser, "hello session=1")
        assert in_page(browser, "location.href") == f"{scheme}://{host}/app"


def test_a_script_needs_nothing_but_the_command(settings, guest, tmp_path):
    script = """import { Sandbox } from 'e2b'
        const sandbox = await Sandbox.create()
        console.log(JSON.stringify([await sandbox.isRunning(), sandbox.getHost(3000)]))
        process.exitCode = 3"""
    port = free_port()
    done = subprocess.run(
        [BINARY, "dev", *flags(settings), f"--listen=localhost:{port}", "--admin=off", "--",
         tool("node"), "--input-type=module", "-e", script], cwd=HERE.parent, capture_output=True,
        env=clean_environment(tmp_path, {"E2B_API_KEY": "e2b_0000"}), timeout=4 * PATIENCE)
    assert done.returncode == 3, done.stderr
    assert json.loads(done.stdout) == [True, f"3000-{guest.id}.{DEV_DOMAIN}:{port}"]

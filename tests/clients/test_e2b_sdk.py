"""The unmodified E2B JS SDK. In each test `sandbox` is a new sandbox, and `guest` plays it.

The ends take turns, so a gateway that holds anything back stalls the test. A test runs over each
kind of native route and under each other profile, unless it names its own `route_kind`.
"""

import base64
import contextlib
import functools
import hashlib
import random

import pytest

from rig import DOMAIN, HERE
from rig.e2b import ENVD_PORT, ControlApi, Rpc, respond_json
from rig.node import Node
from rig.platforms import PROFILES, adapter_of, native
from support.environment import MIB
from support.ports import free_port

BIG_FILE = random.Random(1).randbytes(20_000_000)

RUN = "sandbox.commands.run('work', {onStdout: emit})"
RUN_CODE = "sandbox.runCode('work()', {onStdout: (output) => emit(output.line)})"
READ = "sandbox.files.read('/big', {format: 'bytes'}).then(sha256)"
UPLOAD = "sandbox.files.write('/big', bigFile)"
LIST = "sandbox.commands.list()"
IS_RUNNING = "sandbox.isRunning()"

OTHER_PROFILES = [profile for profile in PROFILES if profile != "native"]

# For failures that come before any sandbox is reached.
any_route = pytest.mark.parametrize("route_kind", ["direct"])
any_route_of_each_profile = pytest.mark.parametrize("route_kind", ["direct", *OTHER_PROFILES])
# For slow tests of the relay, in which no profile has a part.
native_routes = pytest.mark.parametrize("route_kind", native.ROUTE_KINDS)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(params=["url-http1", "domain-h2"])
def recipe(request):
    return request.param


@pytest.fixture(params=[*native.ROUTE_KINDS, *OTHER_PROFILES])
def route_kind(request):
    return request.param


@pytest.fixture(scope="session")
def platform_named(redis, authority, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda profile: adapter_of(profile)(
            redis, authority, tmp_path_factory.mktemp(profile), stack))


@pytest.fixture
def platform(platform_named, route_kind):
    return platform_named("native" if route_kind in native.ROUTE_KINDS else route_kind)


@pytest.fixture
def gateway(shared_gateway, common_settings, platform):
    platform.gateway = shared_gateway(**common_settings | platform.settings())
    return platform.gateway


@pytest.fixture(scope="module")
def control_api():
    with contextlib.closing(ControlApi()) as api:
        yield api


@pytest.fixture(scope="module")
def shared_node():
    """shared_node(**environment): tests with the same one share the SDK and its connections."""
    nodes = {}

    def share(**env):
        key = repr(env)
        if key not in nodes or not nodes[key].running:
            nodes[key] = stack.enter_context(contextlib.closing(Node("./sdk.js", env)))
        return nodes[key]
    with contextlib.ExitStack() as stack:
        yield share


@pytest.fixture
def guest(platform, route_kind, cleanup):
    return cleanup.enter_context(contextlib.closing(platform.new_guest(route_kind)))


@pytest.fixture
def sdk(recipe, gateway, authority, control_api, platform, guest, shared_node):
    if recipe == "url-http1":
        env = {"E2B_SANDBOX_URL": f"http://127.0.0.1:{gateway.port}",
               "E2B_DOMAIN": f"{DOMAIN}:{gateway.port}"}
    else:
        env = {"E2B_DOMAIN": f"{DOMAIN}:{gateway.tls_port}",
               "NODE_EXTRA_CA_CERTS": str(authority.cert),
               "NODE_OPTIONS": f'--require "{HERE / "localhost.cjs"}"'}
    node = shared_node(E2B_API_URL=f"http://127.0.0.1:{control_api.port}", E2B_API_KEY="e2b_0000",
                       **env)
    control_api.platform, control_api.guest = platform, guest
    node.define("sandbox", "Sandbox.create()")
    return node


def assert_throws(call, name, text):
    thrown = call.error()
    assert thrown.name == name and text in thrown.message, thrown


# What works

def test_health(sdk, recipe, gateway, guest):
    assert sdk.evaluate(IS_RUNNING) is True
    assert [request.head.target for request in guest.servers[0].requests] == ["/health"]
    protocols = sdk.evaluate("protocols")
    if recipe == "url-http1":
        assert protocols[f"127.0.0.1:{gateway.port}"] == "http/1.1"
    else:
        assert protocols[f"{ENVD_PORT}-{guest.id}.{DOMAIN}:{gateway.tls_port}"] == "h2"


def test_output_is_streamed(sdk, guest):
    call = sdk.start(RUN)
    command = guest.accept_command()
    assert command.line == "work"
    for piece in "abc":
        command.print(piece)
        assert call.emitted() == piece
    command.exit()
    assert call.value() == {"exitCode": 0, "stdout": "abc", "stderr": ""}


def test_input_is_streamed(sdk, guest):
    sdk.define("input", "sandbox.commands.streamInput(7)")
    rpc = Rpc(guest.accept("/process.Process/StreamInput"))
    assert rpc.receive() == {"start": {"process": {"pid": 7}}}
    for piece in "abc":
        sdk.do(f"input.send('{piece}')")
        assert base64.b64decode(rpc.receive()["data"]["input"]["stdin"]) == piece.encode()
    closing = sdk.start("input.close()")
    assert rpc.stream.read_body() == b""
    rpc.start()
    rpc.send({})
    rpc.end()
    assert closing.value() is None


@pytest.mark.parametrize("data", ["bigFile", "new Blob([bigFile]).stream()"],
                         ids=["in-memory", "streamed"])
def test_big_upload(sdk, guest, data):
    call = sdk.start(f"sandbox.files.write('/big', {data})")
    request = guest.accept("/files")
    body = request.read_body()
    if data == "bigFile":
        boundary = request.head.headers.get("Content-Type").partition("boundary=")[2]
        body = body.partition(b"\r\n\r\n")[2].rpartition(f"\r\n--{boundary}--".encode())[0]
    respond_json(request, 200, [{"name": "big", "type": "file", "path": "/big"}])
    assert call.value()["path"] == "/big"
    assert sha256(body) == sdk.evaluate("sha256(bigFile)")


@pytest.mark.parametrize("headers", [{"Content-Length": str(len(BIG_FILE))}, {}],
                         ids=["known-length", "unknown-length"])
def test_big_download(sdk, guest, headers):
    call = sdk.start(READ)
    request = guest.accept("/files")
    request.start(200, headers)
    request.send(BIG_FILE)
    request.end()
    assert call.value() == sha256(BIG_FILE)


def test_150_commands_at_once(sdk, guest):
    call = sdk.start("""Promise.all(Array.from({length: 150},
        async (_, i) => (await sandbox.commands.run(`job ${i}`)).stdout))""")
    commands = [guest.accept_command() for _ in range(150)]
    for command in reversed(commands):
        command.print(command.line)
        command.exit()
    assert call.value() == [f"job {i}" for i in range(150)]


def test_cancel_reaches_the_sandbox(sdk, guest):
    call = sdk.start("""sandbox.commands.run('work', {background: true})
        .then((handle) => (globalThis.handle = handle).pid)""")
    command = guest.accept_command()
    assert call.value() == 7
    assert not command.stream.cut
    sdk.do("handle.disconnect()")
    assert command.stream.wait_cut() in ("CANCEL", "fin", "tcp-reset")


def test_run_code(sdk, guest):
    call = sdk.start(f"{RUN_CODE}.then((execution) => execution.text)")
    execution = guest.accept_execution()
    assert execution.code == "work()"
    execution.send(type="stdout", text="working")
    assert call.emitted() == "working"
    execution.send(type="result", text="42", is_main_result=True)
    execution.stream.end()
    assert call.value() == "42"


# Sandboxes that die

def assert_reported_gone(sdk):
    assert sdk.evaluate(IS_RUNNING) is False
    for expression in RUN, LIST, READ:
        assert_throws(sdk.start(expression), "SandboxNotRunningError", "The sandbox was not found")
    assert_throws(sdk.start(RUN_CODE), "TimeoutError", "The sandbox was not found")


def test_killed_sandbox(sdk):
    assert sdk.evaluate(IS_RUNNING) is True
    assert sdk.evaluate("sandbox.kill()") is True
    assert_reported_gone(sdk)


def test_killed_during_a_command(sdk, guest):
    call = sdk.start(RUN)
    guest.accept_command().print("half")
    assert call.emitted() == "half"
    sdk.do("sandbox.kill()")
    assert_throws(call, "SandboxNotRunningError", "was killed")


def test_killed_during_run_code(sdk, recipe, guest):
    call = sdk.start(RUN_CODE)
    guest.accept_execution().send(type="stdout", text="half")
    assert call.emitted() == "half"
    sdk.do("sandbox.kill()")
    thrown = call.error()
    # runCode asks whether the sandbox lives after a closed socket, but not after a reset stream.
    if "NGHTTP2_INTERNAL_ERROR" in thrown.cause:
        assert (recipe, thrown.message) == ("domain-h2", "terminated")
    else:
        assert thrown.name == "TimeoutError" and "was killed" in thrown.message, thrown
    assert sdk.evaluate(IS_RUNNING) is False


@pytest.mark.parametrize("route_kind, how", [("direct", "fin"), ("direct", "tcp-reset"),
                                             ("node", "fin"), ("node-h2c", "CANCEL"),
                                             ("node-h2c", "NO_ERROR"), ("node-h2c", "fin")])
class TestCutNeverLooksLikeSuccess:
    """The SDK takes RST_STREAM with CANCEL or NO_ERROR for a clean end."""

    @staticmethod
    def cut(stream, how):
        if how.isupper():
            stream.reset(how)
        else:
            stream.connection.close(reset=how == "tcp-reset")

    def test_run_code(self, sdk, guest, how):
        call = sdk.start(RUN_CODE)
        execution = guest.accept_execution()
        execution.send(type="stdout", text="half")
        assert call.emitted() == "half"
        self.cut(execution.stream, how)
        assert "terminated" in call.error().message

    def test_command(self, sdk, guest, how):
        call = sdk.start(RUN)
        command = guest.accept_command()
        command.print("half")
        assert call.emitted() == "half"
        self.cut(command.stream, how)
        assert "terminated" in call.error().message

    def test_download_of_unknown_length(self, sdk, guest, how):
        call = sdk.start("""sandbox.files.read('/big', {format: 'stream'}).then(async (pieces) => {
            for await (const piece of pieces) emit(piece.length)
        })""")
        request = guest.accept("/files")
        request.start()
        request.send(b"x")
        assert call.emitted() == 1
        self.cut(request, how)
        assert "terminated" in call.error().message


# Replies that overtake an upload

@any_route_of_each_profile
def test_gateway_error_during_a_big_upload(sdk, platform, guest):
    platform.withdraw(guest)
    assert_throws(sdk.start(UPLOAD), "SandboxNotRunningError", "The sandbox was not found")


@native_routes
@pytest.mark.parametrize("then", ["waits", "hangs-up"])
def test_early_reply_during_a_big_upload(sdk, guest, then):
    call = sdk.start(UPLOAD)
    request = guest.accept("/files")
    request.read_exactly(MIB)
    message = "The disk is full. " * 1000 + "That is all."
    respond_json(request, 507, {"code": 507, "message": message})
    if then == "hangs-up":
        request.reset("NO_ERROR") if request.version == "h2" else request.cancel()
    assert_throws(call, "NotEnoughSpaceError", message)


# The gateway's own errors, as exceptions

@any_route_of_each_profile
def test_unknown_sandbox(sdk, platform, guest):
    platform.withdraw(guest)
    assert_reported_gone(sdk)


@any_route
def test_closed_port_is_not_a_dead_sandbox(sdk, platform, guest):
    platform.publish(guest, ports={"3000": free_port()})
    for expression in RUN, LIST, READ:
        assert_throws(sdk.start(expression), "SandboxUnreachableError", "port is not open")


@pytest.mark.parametrize("route_kind", ["node"])
@pytest.mark.parametrize("trouble, message", [
    (lambda: {"state": "paused"}, "The sandbox is paused"),
    (lambda: {"node_port": free_port()}, "The sandbox's node cannot be reached"),
    (lambda: {"v": 99}, "The sandbox's route cannot be used"),
], ids=["paused", "node-down", "bad-record"])
def test_503_names_its_cause_and_is_not_a_dead_sandbox(sdk, platform, guest, trouble, message):
    platform.publish(guest, **trouble())
    for expression in IS_RUNNING, READ, UPLOAD:
        assert_throws(sdk.start(expression), "SandboxError", f"503: {message}")
    assert_throws(sdk.start(RUN_CODE), "SandboxError", "503")
    for expression in RUN, LIST:
        assert_throws(sdk.start(expression), "SandboxUnreachableError", message)


@any_route
def test_refusal_of_a_connect_stream_names_its_cause(sdk, platform, guest):
    platform.publish(guest, public_ports=[])
    for expression in RUN, LIST, READ:
        assert_throws(sdk.start(expression), "SandboxError", "e2b-traffic-access-token is missing")

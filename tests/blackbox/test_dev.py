"""`sandgate dev`: no Redis, no settings, and this machine only."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest

from support.command import run_sandgate
from support.environment import BINARY
from support.gateway import clean_environment
from support.ports import free_port, is_listening, listen
from support.process import run_tool
from support.sandbox import answer
from support.wait import PATIENCE, wait_for


def loopbacks():
    try:
        listen("::1").close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "::1"]


@pytest.fixture
def dev(start_gateway):
    port = free_port()
    gateway = start_gateway(command="dev", listen=f"localhost:{port}", listen_tls=None,
                            tls_cert=None, tls_key=None, domain=None, redis=None)
    gateway.port = port
    return gateway


@pytest.mark.parametrize("address", loopbacks())
def test_local_reaches_a_server_on_either_loopback(dev, start_sandbox, address):
    app = start_sandbox(handler=answer(b"mine"), address=address, port=free_port())
    for way_in in loopbacks():
        client = dev.client(address=way_in)
        assert client.get(f"{app.port}-local.sbx.localhost:{dev.port}").body == b"mine"


def test_the_banners_command_works(dev, start_sandbox):
    app = start_sandbox(handler=answer(b"mine"))
    dev.wait_until(lambda: "curl " in dev.log, "the banner")
    url = dev.log.split("curl ")[1].split()[0]
    assert url == f"http://3000-local.sbx.localhost:{dev.port}/"
    assert run_tool("curl", "-sS", url.replace("//3000-", f"//{app.port}-")) == b"mine"


def test_only_its_own_domain_and_route_are_served(dev):
    port = free_port()
    assert dev.client().get(f"{port}-local.example.test").error == (421, "wrong_domain")
    assert dev.client().get(f"{port}-other.sbx.localhost").error == (502, "sandbox_not_found")


def test_with_redis_it_writes_no_local_route_there(start_gateway, start_redis):
    server = start_redis()
    gateway = start_gateway(command="dev", redis=server.url)
    gateway.wait_until(lambda: "follows the routes in Redis" in gateway.log, "the banner")
    assert server.client.keys("sandgate:route:*") == []


def test_serve_has_no_local_route(start_gateway):
    reply = start_gateway(redis=None).client().get(f"{free_port()}-local.sbx.test")
    assert reply.error == (502, "sandbox_not_found")


@pytest.mark.parametrize("flag, words", [
    ("--listen=0.0.0.0:{}", "only on loopback"),
    ("--listen=*:{}", "only on loopback"),
    ("--admin=[::]:{}", "only on loopback"),
])
def test_it_stays_on_this_machine(tmp_path, flag, words):
    done = run_sandgate(tmp_path, "dev", flag.format(free_port()))
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize("name", ["listen", "admin"])
def test_a_taken_port_gets_a_hint(tmp_path, name):
    ports = {"listen": free_port(), "admin": free_port()}
    with listen(port=ports[name]):
        done = run_sandgate(tmp_path, "dev",
                            *(f"--{flag}=localhost:{port}" for flag, port in ports.items()))
    assert done.returncode == 1
    assert f"127.0.0.1:{ports[name]}" in done.stderr
    assert f"choose a free port with --{name} " in done.stderr


def test_it_has_only_the_native_profile(tmp_path):
    done = run_sandgate(tmp_path, "dev", "--profile=e2b", "--admin=off",
                        f"--listen=localhost:{free_port()}")
    assert done.returncode == 2
    assert "profile is only for `sandgate serve`" in done.stderr


def test_a_second_gateway_does_not_share_the_port(dev, tmp_path):
    done = run_sandgate(tmp_path, "dev", f"--listen=localhost:{dev.port}", "--admin=off")
    assert done.returncode == 1
    assert "Another program has that port" in done.stderr


def test_sigterm_has_no_delay(dev):
    dev.send_signal(signal.SIGTERM)
    assert dev.popen.wait(PATIENCE - 1) == 0  # `serve` would wait 15 s


def test_it_ends_with_its_terminal(tmp_path):
    terminal, device = pty.openpty()
    port = free_port()
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(
            [BINARY, "dev", f"--listen=127.0.0.1:{port}", "--admin=off"], stdout=device,
            env=clean_environment(tmp_path)))
        stack.callback(process.kill)
        os.close(device)
        wait_for(lambda: is_listening(port), "dev to listen")
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE) == 0

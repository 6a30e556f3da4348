"""`sandgate dev`: no Redis, no settings, and this machine only."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest

from support.command import run_sandgate
from support.dev import start_dev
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
    return start_dev(start_gateway)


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


def test_the_banners_eval_points_curl_at_https(dev, start_sandbox):
    app = start_sandbox(handler=answer(b"mine"))
    dev.wait_until(lambda: "eval " in dev.log, "the banner")
    line = next(line for line in dev.log.splitlines() if "eval " in line)
    done = subprocess.run(["sh", "-ec", f'{line}; curl -sS "https://{app.port}-local.$E2B_DOMAIN"'],
                          env=clean_environment(dev.directory), capture_output=True)
    assert done.stdout == b"mine", done.stderr


@pytest.mark.parametrize("address", loopbacks())
def test_a_named_route_reaches_either_loopback(dev, start_sandbox, address):
    app = start_sandbox(handler=answer(b"mine"), address=address, port=free_port())
    done = run_sandgate(dev.directory, "route", "set", "shop", "localhost",
                        f"--ports=80={app.port}", f"--admin=127.0.0.1:{dev.admin_port}")
    assert done.returncode == 0, done.stderr
    assert dev.client().get("80-shop.sbx.localhost").body == b"mine"


def test_a_banner_in_a_file_has_no_token_and_no_colour(dev):
    dev.wait_until(lambda: "eval " in dev.log, "the banner")
    assert f"http://127.0.0.1:{dev.admin_port}/\n" in dev.log and "\x1b" not in dev.log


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


@pytest.mark.parametrize("taken", [["listen"], ["admin"], ["listen", "admin"]])
def test_a_taken_port_gets_a_hint(tmp_path, cleanup, taken):
    ports = {"listen": free_port(), "admin": free_port()}
    for name in taken:
        cleanup.enter_context(listen(port=ports[name]))
    done = run_sandgate(tmp_path, "dev",
                        *(f"--{flag}=localhost:{port}" for flag, port in ports.items()))
    assert done.returncode == 1
    said, advice = done.stderr.split("start with:")
    assert [name for name, port in ports.items() if str(port) in said] == taken
    assert advice.split()[::2] == [f"--{name}" for name in taken]
    offered = {int(word.removeprefix("localhost:")) for word in advice.split()[1::2]}
    assert len(offered - set(ports.values())) == len(taken)


def test_a_taken_port_hides_no_other_error(tmp_path, cleanup):
    port = free_port()
    cleanup.enter_context(listen(port=port))
    done = run_sandgate(tmp_path, "dev", f"--listen=localhost:{port}", "--admin=off",
                        "--domain=localhost", "--listen-tls", f"localhost:{free_port()}")
    assert done.returncode == 1
    assert "another program" not in done.stderr and "localhost" in done.stderr


@pytest.mark.parametrize("words", [["npm", "test"], ["env", "--", "true"], ["--"]])
def test_a_slip_in_the_command_line_is_named(tmp_path, words):
    done = run_sandgate(tmp_path, "dev", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--" in done.stderr and "program" in done.stderr.lower()


def test_it_has_only_the_native_profile(tmp_path):
    done = run_sandgate(tmp_path, "dev", "--profile=e2b", "--admin=off",
                        f"--listen=localhost:{free_port()}")
    assert done.returncode == 2
    assert "profile is only for `sandgate serve`" in done.stderr


def test_a_second_gateway_does_not_share_the_port(dev, tmp_path):
    done = run_sandgate(tmp_path, "dev", f"--listen=localhost:{dev.port}", "--admin=off")
    assert done.returncode == 1
    assert f"another program has port {dev.port}." in done.stderr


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

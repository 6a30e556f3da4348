"""`sandgate tunnel`, with real ssh and redis-cli, and with a scripted server for the endings."""

import hashlib
import os
import pty
import random
import socket
import subprocess

import pytest

from support.admin import Admin
from support.command import run_sandgate
from support.environment import BINARY, MIB
from support.gateway import clean_environment
from support.ports import free_port
from support.process import Process, run_tool
from support.redis_server import DOMAIN
from support.sshd import Sshd
from support.wait import PATIENCE, holds_for
from support.wire import Wire

TOKEN = "traffic-token"
PRIVATE = {"token_sha256": hashlib.sha256(TOKEN.encode()).hexdigest()}
DATA = random.Random(1).randbytes(4 * MIB)


def tcp_record(port):
    return {"address": "127.0.0.1", "ports": {"3000": port}, "tcp_ports": [3000], **PRIVATE}


def way_to(gateway, host, scheme="http"):
    if scheme == "http":
        return [f"http://{host}", f"--gateway=127.0.0.1:{gateway.port}"]
    return [host, f"--gateway=127.0.0.1:{gateway.tls_port}", f"--ca={gateway.authority.cert}"]


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


@pytest.fixture
def host(redis, raw_sandbox):
    return redis.put(tcp_record(raw_sandbox.port)).host


@pytest.fixture(params=["direct", "through a node"])
def host_for(request, redis):
    def direct(port):
        return redis.put(tcp_record(port)).host

    def through_a_node(port):
        route = redis.put({"address": "127.0.0.1", "node_kind": "sandgate", "tcp_ports": [3000],
                           "node_port": request.getfixturevalue("node_gateway").port, **PRIVATE})
        redis.put({**tcp_record(port), "token_sha256": None}, route.id, database=1)
        return route.host
    return direct if request.param == "direct" else through_a_node


@pytest.fixture
def start_tunnel(tmp_path, cleanup):
    def start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE):
        tunnel = cleanup.enter_context(subprocess.Popen(
            [BINARY, "tunnel", f"--token={TOKEN}", *arguments], stdin=stdin, stdout=stdout,
            stderr=subprocess.PIPE, env=clean_environment(tmp_path), bufsize=0))
        cleanup.callback(tunnel.kill)
        return tunnel
    return start


def outcome(tunnel):
    return tunnel.wait(PATIENCE), tunnel.stderr.read().decode()


@pytest.fixture
def start_listening(tmp_path, cleanup):
    def start(*arguments, token=TOKEN):
        port = free_port()
        tunnel = Process([BINARY, "tunnel", *arguments, "--listen", port], tmp_path / "tunnel.log",
                         clean_environment(tmp_path, {"SANDGATE_TRAFFIC_TOKEN": token}))
        cleanup.callback(tunnel.end)
        tunnel.wait_until(lambda: f"listening on 127.0.0.1:{port}" in tunnel.log, "the port")
        return tunnel, port
    return start


@pytest.fixture
def dial(cleanup):
    return lambda port: Wire(cleanup.enter_context(
        socket.create_connection(("127.0.0.1", port), PATIENCE)))


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    yield server
    server.end()


def test_ssh_carries_bytes_and_an_exit_status(gateway, sshd, host_for, scheme, tmp_path):
    proxy = " ".join([str(BINARY), "tunnel", *way_to(gateway, "%h", scheme)])
    done = subprocess.run([*sshd.ssh_command(host_for(sshd.port), proxy), "cat; exit 7"],
                          input=DATA, capture_output=True, timeout=4 * PATIENCE,
                          env=clean_environment(tmp_path, {"SANDGATE_TRAFFIC_TOKEN": TOKEN}))
    assert done.returncode == 7, (done.stderr, sshd.log)
    assert done.stdout == DATA and b"Sanitizer" not in done.stderr


def test_ssh_shows_why_it_was_refused(gateway, sshd, host, tmp_path):
    proxy = " ".join([str(BINARY), "tunnel", *way_to(gateway, "%h")])
    done = subprocess.run([*sshd.ssh_command(host, proxy), "true"], stdin=subprocess.DEVNULL,
                          capture_output=True, env=clean_environment(tmp_path), timeout=PATIENCE)
    assert done.returncode == 255 and b"(403 " in done.stderr


def test_redis_cli_uses_a_local_port(gateway, start_redis, host_for, scheme, start_listening):
    server = start_redis()
    tunnel, port = start_listening(*way_to(gateway, host_for(server.port), scheme))
    assert run_tool("redis-cli", "-p", port, "set", "greeting", "hello") == b"OK\n"
    assert run_tool("redis-cli", "-p", port, "get", "greeting") == b"hello\n"
    assert server.client.get("greeting") == b"hello"
    assert tunnel.end() == 0, tunnel.log


def test_connections_are_kept_apart(gateway, host, raw_sandbox, start_listening, dial):
    tunnel, port = start_listening(*way_to(gateway, host))
    clients = [dial(port) for _ in range(50)]
    for number, client in enumerate(clients):
        client.send(f"{number:02}")
    servers = {int(wire.read_exactly(2)): wire for wire in (raw_sandbox.accept() for _ in clients)}
    servers.pop(0).reset()
    assert clients[0].read_to_close() == (b"", "tcp-reset")
    for number, server in servers.items():
        server.send(f"{number:03}")
        assert int(clients[number].read_exactly(3)) == number
    assert tunnel.end() == 0, tunnel.log
    assert clients[1].read_to_close() == servers[1].read_to_close() == (b"", "tcp-reset")


def test_a_local_port_outlives_refusals(gateway, host, start_listening):
    tunnel, port = start_listening(*way_to(gateway, host), token="wrong")
    for _ in range(2):
        with pytest.raises(ConnectionResetError):
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as sock:
                sock.recv(1)
    assert tunnel.log.count("(403 ") == 2 and tunnel.running


def test_the_reply_may_follow_the_end_of_input(gateway, host, raw_sandbox, scheme, start_tunnel,
                                               tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    with open(tmp_path / "in", "rb") as source, open(tmp_path / "out", "wb") as sink:
        tunnel = start_tunnel(*way_to(gateway, host, scheme), stdin=source, stdout=sink)
    server = raw_sandbox.accept()
    assert server.read_to_close()[0] == DATA
    server.send(DATA[::-1])
    server.close()
    assert outcome(tunnel) == (0, "")
    assert (tmp_path / "out").read_bytes() == DATA[::-1]


def test_input_may_follow_the_end_of_output(gateway, host, raw_sandbox, scheme, start_tunnel):
    tunnel = start_tunnel(*way_to(gateway, host, scheme))
    server = raw_sandbox.accept()
    server.send("first")
    server.half_close()
    assert tunnel.stdout.read() == b"first"
    tunnel.stdin.write(b"last")
    tunnel.stdin.close()
    assert server.read_to_close()[0] == b"last"
    assert outcome(tunnel) == (0, "")


def test_a_stalled_reader_holds_the_server_back(gateway, host, raw_sandbox, scheme, start_tunnel,
                                                background):
    tunnel = start_tunnel(*way_to(gateway, host, scheme), stdin=subprocess.DEVNULL)
    server = raw_sandbox.accept()
    sending = background(server.send, DATA * 32)
    holds_for(lambda: not sending.done(), "the server to wait", 1)
    received = background(tunnel.stdout.read)
    sending.result()
    server.close()
    assert received.result(PATIENCE) == DATA * 32
    assert outcome(tunnel) == (0, "")


def test_at_a_terminal_it_ends_with_the_server(gateway, host, raw_sandbox, start_tunnel, cleanup):
    ends = pty.openpty()
    for fd in ends:
        cleanup.callback(os.close, fd)
    tunnel = start_tunnel(*way_to(gateway, host), stdin=ends[1])
    raw_sandbox.accept().close()
    assert outcome(tunnel) == (0, "")


def test_a_cut_is_a_failure(gateway, host, raw_sandbox, scheme, start_tunnel):
    tunnel = start_tunnel(*way_to(gateway, host, scheme))
    server = raw_sandbox.accept()
    server.send("x")
    assert tunnel.stdout.read(1) == b"x"
    server.reset()
    status, errors = outcome(tunnel)
    assert status == 1 and errors.startswith("sandgate: the tunnel was cut at the gateway")


def test_losing_the_reader_cuts_the_tunnel(gateway, host, raw_sandbox, start_tunnel):
    tunnel = start_tunnel(*way_to(gateway, host))
    tunnel.stdout.close()
    server = raw_sandbox.accept()
    server.send("x")
    assert outcome(tunnel) == (1, "sandgate: cannot write standard output: Broken pipe\n")
    assert server.read_to_close() == (b"", "tcp-reset")


@pytest.mark.parametrize("change, words", [
    ({"tcp_ports": []}, "not among the route's tcp_ports (403 tcp_forbidden)"),
    ({"token_sha256": "0" * 64}, "(403 "),
    ({"state": "paused"}, "The sandbox is paused (503 sandbox_paused)"),
])
def test_a_refusal_shows_the_gateways_words(gateway, redis, raw_sandbox, start_tunnel, change,
                                            words):
    tunnel = start_tunnel(*way_to(gateway, redis.put(tcp_record(raw_sandbox.port) | change).host))
    status, errors = outcome(tunnel)
    assert status == 1 and words in errors and TOKEN not in errors
    assert tunnel.stdout.read() == b""


@pytest.mark.parametrize("reply, words", [
    ("HTTP/1.1 405 No\r\nContent-Length: 6\r\n\r\n<html>", "CONNECT was answered with 405"),
    ('HTTP/1.1 403 No\r\nContent-Length: 36\r\n\r\n{"message":"\\u001b[2J","reason":"r"}',
     "?[2J (403 r)"),
    ("SSH-2.0-not-a-gateway\r\n\r\n", "cut at the gateway"),
    ("", "did not answer in time"),
])
def test_other_servers_answers_are_reported(raw_sandbox, start_tunnel, reply, words):
    tunnel = start_tunnel(f"http://22-a.localhost:{raw_sandbox.port}",
                          *([] if reply else ["--timeout=1s"]))
    server = raw_sandbox.accept()
    assert server.read_through(b"\r\n\r\n").startswith(
        f"CONNECT 22-a.localhost:{raw_sandbox.port} HTTP/1.1\r\n".encode())
    server.send(reply)
    status, errors = outcome(tunnel)
    assert status == 1 and words in errors


def test_the_certificate_is_verified(gateway, host, start_tunnel):
    untrusted = way_to(gateway, host, "https")[:2]
    other_name = way_to(gateway, "3000-a.other.test", "https")
    for arguments in untrusted, other_name:
        status, errors = outcome(start_tunnel(*arguments))
        assert status == 1 and "cannot reach the gateway" in errors


def test_a_token_file_may_be_untidy_and_beats_the_variable(gateway, host, raw_sandbox, tmp_path,
                                                           start_listening, dial):
    (tmp_path / "token").write_bytes(f"\ufeff {TOKEN}\r\n\r\n".encode())
    _, port = start_listening(*way_to(gateway, host), "--token-file=token", token="wrong")
    dial(port).send("in")
    assert raw_sandbox.accept().read_exactly(2) == b"in"


def test_other_commands_do_not_mind_the_variable(gateway, tmp_path):
    done = run_sandgate(tmp_path, "route", "list", f"--admin=127.0.0.1:{gateway.admin_port}",
                        env={"SANDGATE_TRAFFIC_TOKEN": TOKEN,
                             "SANDGATE_ADMIN_TOKEN": Admin(gateway).token})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("arguments, words", [
    ([], "usage: sandgate tunnel URL"),
    (["abc"], "URL must name a sandbox's port"),
    ([f"ssh://22-a.{DOMAIN}"], "URL must name a sandbox's port"),
    (["22-a.localhost", "--admin=x"], "no such flag"),
    (["22-a.localhost", "--gateway=http://x"], "--gateway: expected HOST"),
    (["22-a.localhost", "--listen=*:2222"], "loopback"),
    (["22-a.localhost", "--token=a b"], "--token: expected one token"),
    (["22-a.localhost", "--token=a", "--token-file=b"], "not both"),
    (["22-a.localhost", "--token-file=missing"], "cannot read missing"),
    (["22-a.localhost", "--token-file=-"], "standard input carries the tunnel"),
    (["22-a.localhost", "--timeout=0"], "from 1s to 1h"),
    (["http://22-a.localhost", "--ca=x"], "--ca is for an https URL"),
])
def test_bad_arguments_are_named(tmp_path, arguments, words):
    done = run_sandgate(tmp_path, "tunnel", *arguments)
    assert done.returncode != 0 and words in done.stderr

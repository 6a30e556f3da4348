"""Reloads, renewals, drains and upgrades: none refuses a connection or cuts a stream."""

import contextlib
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from support.admin import Admin
from support.command import run_sandgate
from support.environment import BINARY, KIB, MIB
from support.exchanges import assert_flows, open_stream, open_tunnel
from support.gateway import clean_environment
from support.ports import free_port, is_listening, listen
from support.process import adopted
from support.sandbox import answer
from support.wait import PATIENCE, holds_for, wait_for

NO_TLS = {"listen_tls": None, "tls_cert": None, "tls_key": None}


def signal_and_wait(gateway, number, words, pid=None):
    """Returns what the gateway logged from the signal until the words appeared."""
    start = len(gateway.log)
    os.kill(pid or gateway.pid, number)
    wait_for(lambda: words in gateway.log[start:], f"the log to say {words!r}")
    return gateway.log[start:]


def reload(gateway):
    return signal_and_wait(gateway, signal.SIGHUP, "reloaded")


def assert_exits(gateway):
    assert gateway.popen.wait(PATIENCE) == 0


def finish(request, exchange):
    assert_flows(request, exchange)
    request.end()
    assert exchange.read_body() == b""
    exchange.end()
    assert request.read_body() == b""


def get(host):
    return f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "sandgate.conf"
    path.write_text("")
    return path


@pytest.fixture
def host(redis, start_sandbox):
    """Of a sandbox that answers "hello"."""
    return redis.route(start_sandbox(handler=answer(b"hello"))).host


@contextlib.contextmanager
def steady_requests(gateway, host, background):
    """Meanwhile, requests go out on new connections and probes are made. None may fail."""
    enough = threading.Event()

    def repeat(step):
        deadline = time.monotonic() + 4 * PATIENCE
        while time.monotonic() < deadline:
            step()
            if enough.is_set():
                return

    def request():
        with contextlib.closing(gateway.wire()) as wire:
            wire.send(get(host))
            assert wire.read_reply().body == b"hello"

    def probe():
        assert gateway.probe("/readyz") == 200

    loops = [background(repeat, step) for step in (request, request, probe)]
    try:
        yield
    finally:
        enough.set()
    for loop in loops:
        loop.result()


# Readiness

def test_it_is_unready_until_redis_is_reached_and_then_stays_ready(start_gateway, start_redis):
    server = start_redis()
    server.stop()
    gateway = start_gateway(redis=server.url, ready=False)
    gateway.wait_until(lambda: gateway.probe("/healthz") == 200, "the admin port")
    assert gateway.probe("/readyz") == 503
    server.start()
    gateway.wait_ready()
    server.stop()
    assert gateway.client().get("3000-unknown.sbx.test").status == 503
    assert gateway.probe("/readyz") == 200


# Reloading

def test_a_reload_reaches_every_worker_and_spares_open_streams(
        start_gateway, config, host, redis, start_sandbox, client_kind):
    config.write_text("domain = sbx.test\n")
    gateway = start_gateway(config=config, domain=None, workers=3)
    client, sandbox = gateway.client(client_kind), start_sandbox()
    tunnel = open_tunnel(client, sandbox, redis.route(sandbox).host)
    moved = host.replace("sbx.test", "new.test")
    assert client.get(moved).status == 421

    config.write_text("domain = new.test\nmax-head-fields = 20\n")
    reload(gateway)
    for each in [client, *(gateway.client(client_kind) for _ in range(12))]:
        assert each.get(moved).body == b"hello"
        assert each.get(host).status == 421
        assert each.get(moved, headers=[("x", "y")] * 30).status == 431
    assert_flows(*tunnel)


def test_reloads_fail_no_request(start_gateway, host, background):
    gateway = start_gateway(workers=2)
    with steady_requests(gateway, host, background):
        for _ in range(5):
            reload(gateway)


@pytest.mark.parametrize("mistake, words", [("max-hopps = 3", "sandgate.conf:2"),
                                            ("upstream-ca = absent.pem", "absent.pem")])
def test_a_bad_file_changes_nothing_and_says_why(start_gateway, config, host, mistake, words):
    gateway = start_gateway(config=config, domain=None)
    config.write_text(f"domain = new.test\n{mistake}\n")
    assert words in signal_and_wait(gateway, signal.SIGHUP, "old settings stay in force")
    assert gateway.client().get(host).body == b"hello"
    config.write_text("domain = new.test\n")
    reload(gateway)
    assert gateway.client().get(host).status == 421


def test_a_setting_that_needs_a_restart_says_so(start_gateway, config, host):
    gateway = start_gateway(config=config)
    config.write_text("profile = e2b\n")
    assert re.findall(r"(\S+) has changed, .* a restart", reload(gateway)) == ["profile"]
    assert gateway.client().get(host).body == b"hello"


def test_metrics_show_reloads_expiry_and_draining(start_gateway, config):
    def metric(name):
        wire = gateway.wire(gateway.admin_port)
        wire.send("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        lines = wire.read_reply().body.decode().splitlines()
        return int(dict(line.rsplit(" ", 1) for line in lines)[f"sandgate_{name}"])

    gateway = start_gateway(config=config)
    reload(gateway)
    reload(gateway)
    config.write_text("nonsense\n")
    signal_and_wait(gateway, signal.SIGHUP, "reload failed")
    assert metric('reloads_total{result="applied"}') == 2
    assert metric('reloads_total{result="failed"}') == 1
    with connect_tls(gateway, gateway.authority.client_context()) as tls:
        expiry = ssl.cert_time_to_seconds(tls.getpeercert()["notAfter"])
    assert metric("certificate_expiry_timestamp_seconds") == expiry
    assert metric("draining") == 0
    gateway.send_signal(signal.SIGTERM)
    wait_for(lambda: metric("draining") == 1, "the drain to show")


# Certificates and tickets

def connect_tls(gateway, context, session=None):
    return context.wrap_socket(socket.create_connection(("127.0.0.1", gateway.tls_port), PATIENCE),
                               server_hostname="any.sbx.test", session=session)


def presents(gateway, certificate):
    with connect_tls(gateway, gateway.authority.client_context()) as tls:
        return tls.getpeercert(True) == ssl.PEM_cert_to_DER_cert(certificate.cert.read_text())


def install(certificate, directory):
    directory.mkdir(exist_ok=True)
    shutil.copy(certificate.cert, directory / "tls.crt")
    shutil.copy(certificate.key, directory / "tls.key")


def test_a_renewed_certificate_is_used_once_its_key_has_come(
        start_gateway, authority, tmp_path, redis, start_sandbox):
    old, new = authority.issue("*.sbx.test"), authority.issue("*.sbx.test")
    install(old, tmp_path)
    gateway = start_gateway(tls_cert=tmp_path / "tls.crt", tls_key=tmp_path / "tls.key", workers=2)
    sandbox = start_sandbox()
    tunnel = open_tunnel(gateway.client("h2-tls"), sandbox, redis.route(sandbox).host)

    shutil.copy(new.cert, tmp_path / "tls.crt")
    gateway.wait_until(lambda: "old ones stay in force" in gateway.log, "the mismatch to be seen")
    assert presents(gateway, old)
    shutil.copy(new.key, tmp_path / "tls.key")
    gateway.wait_until(lambda: "loaded the changed" in gateway.log, "the renewal")
    assert all(presents(gateway, new) for _ in range(8))
    assert_flows(*tunnel)


def test_kubernetes_swap_of_a_mounted_secret_is_seen(start_gateway, authority, tmp_path):
    new = authority.issue("*.sbx.test")
    install(authority.issue("*.sbx.test"), tmp_path / "..1")
    install(new, tmp_path / "..2")
    (tmp_path / "..data").symlink_to("..1")
    for name in "tls.crt", "tls.key":
        (tmp_path / name).symlink_to(f"..data/{name}")
    gateway = start_gateway(tls_cert=tmp_path / "tls.crt", tls_key=tmp_path / "tls.key")
    assert not presents(gateway, new)
    (tmp_path / "..data_tmp").symlink_to("..2")
    (tmp_path / "..data_tmp").rename(tmp_path / "..data")
    wait_for(lambda: presents(gateway, new), "the new certificate")


class Visitor:
    """A TLS client that keeps the ticket from its first visit."""

    def __init__(self, gateway, version=ssl.TLSVersion.TLSv1_3):
        self.context = gateway.authority.client_context()
        self.context.maximum_version = version
        self.session = None
        self.session, _ = self.visit(gateway)

    def visit(self, gateway):
        with connect_tls(gateway, self.context, self.session) as tls:
            tls.sendall(get("localhost").encode())
            assert tls.recv(4) == b"HTTP"
            return tls.session, tls.session_reused

    def resumes_at(self, gateway):
        return self.visit(gateway)[1]


def new_secret(directory):
    path = directory / secrets.token_hex(4)
    path.write_text(secrets.token_hex(32))
    return path


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_sessions_survive_a_reload_but_stay_with_their_process(start_gateway, version):
    gateway = start_gateway(workers=2)
    visitor = Visitor(gateway, version)
    reload(gateway)
    assert all(visitor.resumes_at(gateway) for _ in range(4))
    assert not visitor.resumes_at(start_gateway())


def test_replicas_that_share_a_secret_resume_each_others_sessions(start_gateway, tmp_path):
    old, new, copy = new_secret(tmp_path), new_secret(tmp_path), tmp_path / "copy"
    copy.write_bytes(old.read_bytes() + b"\r\n")
    behind = start_gateway(tls_ticket_secret=old)
    changing = start_gateway(tls_ticket_secret=[new, copy])
    ahead = start_gateway(tls_ticket_secret=new)
    replicas = behind, changing, ahead
    assert [Visitor(behind).resumes_at(each) for each in replicas] == [True, True, False]
    assert [Visitor(changing).resumes_at(each) for each in replicas] == [False, True, True]


@pytest.mark.parametrize("shared", [False, True])
def test_a_ticket_outlives_one_rotation_but_not_two(start_gateway, tmp_path, shared):
    gateway = start_gateway(tls_ticket_rotation="1s",
                            tls_ticket_secret=new_secret(tmp_path) if shared else None)
    earliest = int(time.time())
    visitor = Visitor(gateway)
    wait_for(lambda: not visitor.resumes_at(gateway), "the ticket to expire")
    assert time.time() >= earliest + 2
    wait_for(lambda: Visitor(gateway).resumes_at(gateway), "a newer ticket to work")


# Draining

@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_during_the_delay_it_is_unready_but_serves(start_gateway, host, number):
    gateway = start_gateway(drain_delay="1h")
    signal_and_wait(gateway, number, "draining")
    assert (gateway.probe("/readyz"), gateway.probe("/healthz")) == (503, 200)
    holds_for(lambda: gateway.client().get(host).body == b"hello", "requests are served", 0.5)


def test_a_drain_waits_for_open_streams(start_gateway, sandbox, route, client_kind):
    gateway = start_gateway(drain_delay=0, workers=2)
    client = gateway.client(client_kind)
    tunnel = open_tunnel(client, sandbox, route.host)
    stream = open_stream(client, sandbox, route.host)
    pending = client.send("GET", route.host)
    unanswered = sandbox.accept()

    signal_and_wait(gateway, signal.SIGTERM, "no longer accepting")
    assert not is_listening(gateway.port) and not is_listening(gateway.tls_port)
    assert gateway.probe("/readyz") == 503
    unanswered.respond(body=b"late")
    assert pending.reply().body == b"late"
    if client.is_h2:
        wait_for(lambda: len(client.h2.goaways) == 2, "two GOAWAYs")
        assert client.h2.goaways == [(2**31 - 1, "NO_ERROR"), (5, "NO_ERROR")]
    else:
        assert pending.head.headers.get("connection") == "close"
    finish(*stream)
    finish(*tunnel)
    assert_exits(gateway)


def test_idle_clients_do_not_hold_up_a_drain(start_gateway, host):
    gateway = start_gateway(drain_delay=0)
    for kind in "http1", "h2-tls":
        assert gateway.client(kind).get(host).body == b"hello"
    gateway.wire(gateway.admin_port)
    gateway.send_signal(signal.SIGTERM)
    assert_exits(gateway)


def test_queued_connections_are_served(start_gateway, redis, start_sandbox):
    gateway = start_gateway(drain_delay=0, workers=2, max_connections=32, port_wait="1m")
    port = free_port()
    host = redis.put({"address": "127.0.0.1", "ports": {"3000": port}}).host
    gateway.send_signal(signal.SIGSTOP)
    wires = [gateway.wire() for _ in range(100)]
    for wire in wires:
        wire.send(get(host))
    gateway.send_signal(signal.SIGTERM)
    gateway.send_signal(signal.SIGCONT)
    gateway.wait_until(lambda: "have to wait" in gateway.log, "the connection limit")
    holds_for(lambda: "no longer accepting" not in gateway.log, "it waits for the queue", 0.5)
    start_sandbox(handler=answer(b"hello"), port=port)
    for wire in wires:
        assert wire.read_reply().error in [(200, None), (503, "overloaded")]
        wire.close()
    assert_exits(gateway)


def test_the_last_bytes_reach_a_slow_reader(start_gateway, redis, start_sandbox, background):
    gateway, sandbox = start_gateway(drain_delay=0), start_sandbox()
    wire = gateway.wire()
    wire.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
    wire.send(get(redis.route(sandbox).host))
    sent = background(sandbox.accept().respond, 200, (), bytes(12 * MIB))
    assert wire.read_head().status == 200
    signal_and_wait(gateway, signal.SIGTERM, "no longer accepting")
    for _ in range(12 * MIB // (64 * KIB)):
        wire.read_exactly(64 * KIB)
        time.sleep(0.005)
    assert wire.read_to_close() == (b"", "fin")
    sent.result()
    wire.close()
    assert_exits(gateway)


@pytest.mark.parametrize("upstream_kind", ["http1"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_deadline_and_sigint_cut_visibly(start_gateway, sandbox, route, client_kind, number):
    gateway = start_gateway(drain_delay=0, drain_timeout="300ms")
    request, exchange = open_stream(gateway.client(client_kind), sandbox, route.host)
    gateway.send_signal(number)
    assert request.wait_cut() and exchange.wait_cut()
    assert_exits(gateway)
    assert ("drain-timeout has passed" in gateway.log) == (number == signal.SIGTERM)


# Upgrading

@pytest.fixture
def upgrade(start_gateway, cleanup):
    """upgrade(gateway, pid=None) gives the new process's ID, and ends that process afterwards."""
    def run(gateway, pid=None):
        log = signal_and_wait(gateway, signal.SIGUSR2, "serves from now on", pid)
        successor = int(re.search(r"process (\d+) serves", log)[1])
        cleanup.enter_context(adopted(successor))
        return successor
    return run


@pytest.fixture
def program(tmp_path):
    """A link to the binary, and the wrapper that starts the gateway through it."""
    link = tmp_path / "sandgate"
    link.symlink_to(BINARY)
    return link, ["sh", "-c", 'shift; exec "$0" "$@"', link]


def test_an_upgrade_keeps_streams_and_sessions(
        start_gateway, upgrade, host, redis, start_sandbox, client_kind):
    gateway, sandbox = start_gateway(), start_sandbox()
    tunnel = open_tunnel(gateway.client(client_kind), sandbox, redis.route(sandbox).host)
    visitor = Visitor(gateway)
    upgrade(gateway)
    finish(*tunnel)
    assert_exits(gateway)
    assert gateway.client(client_kind).get(host).body == b"hello"
    assert visitor.resumes_at(gateway)
    assert gateway.probe("/readyz") == 200


def test_upgrades_fail_no_request_whatever_the_number_of_workers(
        start_gateway, upgrade, config, host, background):
    config.write_text("workers = 3\n")
    gateway, pid = start_gateway(config=config, workers=None), None
    with steady_requests(gateway, host, background):
        for workers in 1, 4, 2:
            config.write_text(f"workers = {workers}\n")
            pid = upgrade(gateway, pid)
            assert f"workers {workers}," in gateway.log
            assert all(gateway.client().get(host).body == b"hello" for _ in range(12))


def test_an_upgrade_runs_the_new_file_and_can_move_a_port(
        start_gateway, upgrade, program, config, tmp_path):
    (link, wrapper), old_port, new_port = program, free_port(), free_port()
    config.write_text(f"listen = 127.0.0.1:{old_port}\n")
    gateway = start_gateway(config=config, listen=None, wrapper=wrapper)
    config.write_text(f"listen = 127.0.0.1:{new_port}\n")
    newer = shutil.copy(BINARY, tmp_path / "newer")
    link.unlink()
    link.symlink_to(newer)
    assert Path(f"/proc/{upgrade(gateway)}/exe").samefile(newer)
    assert_exits(gateway)
    assert (is_listening(old_port), is_listening(new_port)) == (False, True)


def test_an_upgrade_keeps_the_admin_token_and_the_probe_listener(start_gateway, upgrade):
    port = free_port()
    gateway = start_gateway(probes=f"127.0.0.1:{port}")
    admin = Admin(gateway)
    upgrade(gateway)
    assert_exits(gateway)
    assert admin.get("absent").error == (404, "not_found")
    assert Admin(gateway, "", port).call("GET", "/readyz").status == 200


def test_a_failed_upgrade_changes_nothing(start_gateway, program, config, host):
    link, wrapper = program
    gateway = start_gateway(config=config, wrapper=wrapper)
    config.write_text("wrokers = 2\n")
    assert "mean workers?" in signal_and_wait(gateway, signal.SIGUSR2, "upgrade failed")
    link.unlink()
    assert "No such file" in signal_and_wait(gateway, signal.SIGUSR2, "upgrade failed")
    assert gateway.client().get(host).body == b"hello"
    assert gateway.probe("/readyz") == 200


def test_a_successor_without_redis_takes_no_traffic(start_gateway, config, redis, host):
    config.write_text(f"redis = {redis.url}\n")
    gateway = start_gateway(config=config, redis=None, drain_delay=0)
    with listen() as silent:
        silent.settimeout(PATIENCE)
        config.write_text(f"redis = redis://127.0.0.1:{silent.getsockname()[1]}\n")
        gateway.send_signal(signal.SIGUSR2)
        with silent.accept()[0]:
            holds_for(lambda: gateway.client().get(host).body == b"hello", "it still serves", 0.5)
    gateway.send_signal(signal.SIGTERM)
    assert_exits(gateway)
    assert not is_listening(gateway.port)


def test_the_embedded_store_cannot_be_upgraded(start_gateway):
    gateway = start_gateway(redis=None)
    assert "embedded store" in signal_and_wait(gateway, signal.SIGUSR2, "upgrade failed")


# Service managers and root

@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_is_kept_informed(start_gateway, upgrade, cleanup, tmp_path, abstract):
    path = f"@sandgate-{secrets.token_hex(8)}" if abstract else str(tmp_path / "n")
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(path.replace("@", "\0"))
    manager.settimeout(PATIENCE)
    gateway = start_gateway(env={"NOTIFY_SOCKET": path})
    assert manager.recv(200) == b"READY=1"
    gateway.send_signal(signal.SIGHUP)
    assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", manager.recv(200))
    assert manager.recv(200) == b"READY=1"
    successor = upgrade(gateway)
    assert manager.recv(200) == f"MAINPID={successor}".encode()
    os.kill(successor, signal.SIGTERM)
    assert manager.recv(200) == b"STOPPING=1"


ACTIVATE = """
import os, socket, sys
with socket.socket(socket.AF_UNIX) as manager:
    manager.connect("\\0" + sys.argv[1])
    [passed] = socket.recv_fds(manager, 1, 1)[1]
os.dup2(passed, 3)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1")
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture
def activate(start_gateway):
    """activate(socket, **settings) starts a gateway as systemd would, and keeps the socket."""
    def start(passed, **settings):
        name = f"sandgate-{secrets.token_hex(8)}"
        with socket.create_server("\0" + name, family=socket.AF_UNIX) as manager:
            manager.settimeout(PATIENCE)
            gateway = start_gateway(wrapper=[sys.executable, "-c", ACTIVATE, name], ready=False,
                                    **settings)
            with manager.accept()[0] as child:
                socket.send_fds(child, [b"."], [passed.fileno()])
        return gateway
    return start


def test_with_socket_activation_clients_wait_through_a_restart(activate, upgrade, cleanup, host):
    passed = cleanup.enter_context(listen(port=free_port()))
    port = passed.getsockname()[1]
    settings = {"listen": f"127.0.0.1:{port}", "workers": 2, "drain_delay": 0}
    first = activate(passed, **settings)
    first.wait_ready()
    successor = upgrade(first)
    assert_exits(first)
    signal_and_wait(first, signal.SIGTERM, "no longer accepting", successor)

    wire = first.wire(port)
    wire.send(get(host))
    activate(passed, **settings)
    assert wire.read_reply().body == b"hello"


def test_a_passed_socket_must_be_named_in_the_settings(tmp_path):
    with listen() as passed:
        done = subprocess.run(
            ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0', "sh", BINARY, "serve",
             f"--listen=127.0.0.1:{free_port()}", "--admin=off"], stdin=passed,
            env=clean_environment(tmp_path), capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 1
        assert f"passed a socket on 127.0.0.1:{passed.getsockname()[1]}" in done.stderr


def test_root_is_given_up_in_every_thread(start_gateway, host, tmp_path):
    nobody = pwd.getpwnam("nobody")
    if os.geteuid() not in (0, nobody.pw_uid):
        done = run_sandgate(tmp_path, "serve", "--user=nobody", "--admin=off",
                            f"--listen=127.0.0.1:{free_port()}")
        assert (done.returncode, "cannot become the user nobody" in done.stderr) == (1, True)
        return
    gateway = start_gateway(user="nobody", **NO_TLS)
    for path in Path(f"/proc/{gateway.pid}/task").glob("*/status"):
        status = dict(line.split(":", 1) for line in path.read_text().splitlines())
        assert status["Uid"].split() == [str(nobody.pw_uid)] * 4
        assert status["Gid"].split() == [str(nobody.pw_gid)] * 4
        assert "0" not in status["Groups"].split()
    assert gateway.client().get(host).body == b"hello"

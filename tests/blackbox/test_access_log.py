"""The access log: what a line says, what it never says, and what happens when nobody reads it."""

import datetime
import json
import os
import re
import signal
import threading
import time

import pytest

from support.environment import KIB, MIB, ROOT
from support.exchanges import (TOKEN_HEADER, assert_flows, digest, forwarded_head, open_stream,
                               open_tunnel)
from support.metrics import scrape, wait_metrics
from support.ports import free_port
from support.redis_server import Route, new_id
from support.sandbox import answer
from support.wait import wait_for

TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
SECRET = "hunter2"


def parse(data):
    """The complete lines, each of which must be ASCII and JSON."""
    return [json.loads(line.decode("ascii")) for line in data.split(b"\n")[:-1]]


def wait_lines(path, count):
    wait_for(lambda: path.read_bytes().count(b"\n") >= count, f"{count} lines")
    lines = parse(path.read_bytes())
    assert len(lines) == count
    return lines


def reload(gateway):
    reloads = scrape(gateway)["reloads_total{result=applied}"]
    gateway.send_signal(signal.SIGHUP)
    wait_metrics(gateway, {"reloads_total{result=applied}": reloads + 1})


@pytest.fixture
def log(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture
def gateway(start_gateway, log):
    return start_gateway(access_log=log, gone_grace="10ms")


@pytest.fixture
def host(redis, start_sandbox):
    return redis.route(start_sandbox(handler=answer(b"hello"))).host


def test_a_line_for_a_whole_exchange(gateway, client, redis, start_sandbox, log):
    sandbox, began = start_sandbox(), time.time()
    route = redis.route(sandbox, owner="team-7", node="node-3")
    request = client.send("POST", route.host, "/files?a=b", {"traceparent": TRACEPARENT}, b"abc")
    exchange = sandbox.accept()
    assert (exchange.head.headers.get("traceparent"), exchange.read_body()) == (TRACEPARENT, b"abc")
    time.sleep(0.1)
    exchange.start(201)
    assert request.head.status == 201
    time.sleep(0.1)
    exchange.send(b"created")
    exchange.end()
    [line] = wait_lines(log, 1)
    first_byte, duration = line.pop("first_byte_us") / 1e6, line.pop("duration_us") / 1e6
    assert 0.09 < first_byte < duration - 0.09 and duration < time.time() - began
    assert began < datetime.datetime.fromisoformat(line.pop("time")).timestamp() <= time.time()
    assert re.fullmatch("[0-9a-f]{16}", line.pop("id"))
    assert line == {
        "client": "127.0.0.1", "scheme": "https" if client.is_tls else "http",
        "http": "2" if client.is_h2 else "1.1", "method": "POST", "host": route.host,
        "path": "/files", "traceparent": TRACEPARENT, "sandbox": route.id, "port": 3000,
        "owner": "team-7", "node": "node-3", "address": "127.0.0.1", "status": 201,
        "bytes_in": 3, "bytes_out": 7}


def test_the_manual_lists_exactly_the_fields(gateway, redis, start_sandbox, log):
    route = redis.route(start_sandbox(handler=lambda stream: stream.reset()), owner="o", node="n")
    gateway.client().get(route.host, headers={"traceparent": TRACEPARENT})
    section = (ROOT / "docs" / "observability.md").read_text().split("## The access log")[1]
    cells = re.findall(r"^\| (`.*?) \|", section.split("\n#")[0], re.M)
    assert set(re.findall(r"\w+", " ".join(cells))) == wait_lines(log, 1)[0].keys()


def test_the_client_is_the_one_that_the_balancer_names(start_gateway, host, log):
    gateway = start_gateway(access_log=log, proxy_protocol=True)
    gateway.client(preamble=b"PROXY TCP6 2001:db8::7 2001:db8::1 1 2\r\n").get(host)
    assert wait_lines(log, 1)[0]["client"] == "2001:db8::7"


def test_bytes_of_large_bodies_and_tunnels(gateway, client, sandbox, route, log):
    request, exchange = open_tunnel(client, sandbox, route.host)
    assert_flows(request, exchange)
    request.end()
    exchange.end()
    wait_lines(log, 1)
    sandbox.handler = answer(bytes(2 * MIB))
    client.request("POST", route.host, body=bytes(MIB))
    assert [(line["bytes_in"], line["bytes_out"], line.get("ended_by"))
            for line in wait_lines(log, 2)] == [(4, 4, None), (MIB, 2 * MIB, None)]


def test_an_error_shows_the_id_of_its_line(client, log):
    missing = Route(new_id(), {})
    reply, page = client.get(missing.host), client.get(missing.host, headers={
        "accept": "text/html", "sec-fetch-mode": "navigate", "user-agent": "Mozilla/5.0"})
    first, second = wait_lines(log, 2)
    assert first["id"] == reply.json()["requestId"] == reply.headers.get("x-request-id")
    assert first["id"] != second["id"] == page.headers.get("x-request-id")
    assert page.body.startswith(b"<!") and second["id"].encode() in page.body
    assert (first["status"], first["error"], first["sandbox"]) == (502, "sandbox_not_found",
                                                                   missing.id)


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
@pytest.mark.parametrize("ender", ["client", "upstream", "gateway"])
def test_who_ended_a_stream_and_why(client, redis, sandbox, route, log, ender):
    request, exchange = open_stream(client, sandbox, route.host)
    assert_flows(request, exchange)
    {"client": request.cancel, "upstream": exchange.reset,
     "gateway": lambda: redis.delete(route)}[ender]()
    [line] = wait_lines(log, 1)
    assert (line["status"], line["ended_by"], line["bytes_out"]) == (200, ender, 4)
    assert re.search("not found" if ender == "gateway" else "closed|reset", line["why"])


def test_a_client_that_leaves_before_the_reply(client, sandbox, route, log):
    request = client.send("GET", route.host)
    sandbox.accept()
    request.cancel()
    [line] = wait_lines(log, 1)
    assert line["ended_by"] == "client" and "status" not in line


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["at once", "drained"])
def test_streams_that_an_exit_cuts(start_gateway, redis, start_sandbox, log, client_kind, number):
    gateway = start_gateway(access_log=log, drain_delay=0, drain_timeout="50ms")
    sandbox = start_sandbox()
    open_stream(gateway.client(client_kind), sandbox, redis.route(sandbox).host)
    assert gateway.end(number) == 0
    [line] = parse(log.read_bytes())
    assert (line["ended_by"], line["why"]) == ("gateway", "the gateway is stopping")


def test_no_secret_of_a_sound_request(gateway, client, redis, start_sandbox, log):
    sandbox = start_sandbox()
    route = redis.route(sandbox, token_sha256=digest(SECRET))
    headers = {name: f"a={SECRET}" for name in (
        "cookie", "authorization", "proxy-authorization", "x-access-token", "referer")}
    forwarded_head(client, sandbox, route.host, f"/?key={SECRET}",
                   {**headers, TOKEN_HEADER: SECRET})
    assert client.get(route.host, f"/?{SECRET}", {TOKEN_HEADER: f"{SECRET}x"}).status == 403
    wait_lines(log, 2)
    assert not re.search(f"{SECRET}|{digest(SECRET)}", log.read_text() + gateway.log)


ODD_HEADS = [
    "GET http://user:{secret}@{host}/ HTTP/1.1\r\nHost: {host}",
    "GET http://{host}?key={secret} HTTP/1.1\r\nHost: {host}",
    "GET http://{host}/?key={secret} HTTP/1.1\r\nHost: {host}",
    "GET user:{secret}@{host} HTTP/1.1\r\nHost: {host}",
    "CONNECT user:{secret}@{host}:80 HTTP/1.1\r\nHost: {host}",
    "GET / HTTP/1.1\r\nHost: user:{secret}@{host}",
    "GET / HTTP/1.1\r\nHost: {host}/?key={secret}",
    "GET /#access_token={secret} HTTP/1.1\r\nHost: {host}",
    "GET /?key={secret} x HTTP/1.1\r\nHost: {host}",
    "GET/?key={secret} HTTP/1.1\r\nHost: {host}",
    "GET /?key={secret}" + "x" * 70 * KIB + " HTTP/1.1\r\nHost: {host}",
    "GET / HTTP/1.1\r\nHost: {host}\r\nCookie : {secret}",
]


def test_no_secret_of_an_odd_request(gateway, host, log):
    for head in ODD_HEADS:
        wire = gateway.wire()
        wire.send(head.format(host=host, secret=SECRET) + "\r\n\r\n")
        wire.read_reply()
    assert [line for line in wait_lines(log, len(ODD_HEADS)) if SECRET in str(line)] == []
    assert SECRET not in gateway.log


def test_any_bytes_stay_text(gateway, redis, start_sandbox, log):
    forged = '"},{"status":200,"\\'
    route = redis.route(start_sandbox(handler=answer(b"")), owner=forged)
    high = bytes(range(128, 256)).decode("latin-1")
    gateway.client().get(route.host, f"/{forged}", {"traceparent": f"{forged}\t{high}"})
    [line] = wait_lines(log, 1)
    assert (line["owner"], line["path"]) == (forged, f"/{forged}")
    assert line["traceparent"] == f"{forged}\t{high}"
    for byte in map(chr, range(256)):
        wire = gateway.wire()
        wire.send(f"G{byte}T /{byte} HTTP/1.1\r\nHost: {byte}\r\ntraceparent: {byte}.\r\n\r\n")
        wire.read_reply()
        wire.close()
    wait_lines(log, 257)


@pytest.mark.parametrize("client_kind", ["http1", "h2c"])
def test_long_texts_are_cut(client, redis, start_sandbox, log):
    quotes = '"' * 253
    route = redis.route(start_sandbox(handler=answer(b"")), owner=quotes, node=quotes)
    client.request("M" * 5000, route.host, "/" + '"' * 5000, {"traceparent": "\xff" * 5000})
    [line] = wait_lines(log, 1)
    assert [len(line[name]) for name in ("method", "path", "traceparent")] == [1024] * 3


def test_rotation_loses_no_line(start_gateway, redis, start_sandbox, host, log, background):
    gateway, sandbox = start_gateway(access_log=log, workers=2), start_sandbox()
    held, _ = open_stream(gateway.client(), sandbox, redis.route(sandbox).host, "/held")
    over = threading.Event()

    def send_requests(client):
        count = 0
        while not over.is_set():
            count += client.get(host).status == 200
        return count

    senders = [background(send_requests, gateway.client()) for _ in range(3)]
    try:
        for index in range(3):
            wait_for(lambda: log.stat().st_size, "a line in the new file")
            log.rename(log.with_suffix(f".{index}"))
            reload(gateway)
    finally:
        over.set()
    sent = sum(sender.result() for sender in senders)
    held.cancel()
    wait_for(lambda: "/held" in log.read_text(), "the stream's line in the newest file")
    gateway.stop()
    lines = [line for path in log.parent.glob("access.*") for line in parse(path.read_bytes())]
    assert len({line["id"] for line in lines}) == len(lines) == sent + 1


def test_standard_output(start_gateway, host, log):
    gateway = start_gateway(access_log="-", wrapper=["sh", "-c", 'exec "$@" >"$0"', log])
    gateway.client().get(host)
    assert wait_lines(log, 1)[0]["host"] == host


def test_a_full_disk_is_counted(start_gateway, host):
    gateway = start_gateway(access_log="/dev/full")
    assert [gateway.client().get(host).status for _ in range(3)] == [200] * 3
    wait_metrics(gateway, {"log_lines_dropped_total": 3})


class TestNobodyReads:
    @pytest.fixture
    def pipe(self, log, cleanup):
        """The reading end of a named pipe at the log's path."""
        os.mkfifo(log)
        return cleanup.enter_context(open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb", 0))

    @staticmethod
    def overflow(gateway, host):
        """Lines of 12 KiB, until some are dropped. Returns how many requests that took."""
        client, sent = gateway.client(), 0
        while not scrape(gateway)["log_lines_dropped_total"]:
            assert sent < 2000, "the backlog has no bound"
            for _ in range(50):
                sent += 1
                assert client.get(host, "/" + '"' * KIB, {"traceparent": '"' * KIB}).status == 200
        return sent

    @pytest.mark.parametrize("blocking", [False, True], ids=["a named pipe", "standard output"])
    def test_each_line_is_written_or_counted(self, start_gateway, host, log, pipe, blocking):
        gateway = (start_gateway(access_log="-", wrapper=["sh", "-c", 'exec "$@" >"$0"', log])
                   if blocking else start_gateway(access_log=log))
        sent, data = self.overflow(gateway, host), bytearray()

        def accounted_for():
            data.extend(pipe.readall() or b"")
            return data.count(b"\n") + scrape(gateway)["log_lines_dropped_total"] == sent

        wait_for(accounted_for, "every line")
        assert {line["status"] for line in parse(data)} == {200}

    def test_reload_and_exit_go_on(self, start_gateway, host, log, pipe):
        gateway = start_gateway(access_log=log)
        self.overflow(gateway, host)
        reload(gateway)
        assert gateway.client().get(host).status == 200
        gateway.stop()

    def test_a_reader_that_leaves(self, start_gateway, host, log, pipe):
        gateway = start_gateway(access_log=log)
        pipe.close()
        assert [gateway.client().get(host).status for _ in range(3)] == [200] * 3
        wait_metrics(gateway, {"log_lines_dropped_total": 3})

    def test_standard_error(self, start_gateway, redis, host, log, pipe):
        gateway = start_gateway(wrapper=["sh", "-c", 'exec "$@" 2>"$0"', log])
        with open(os.open(log, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as filler:
            while filler.write(b"\n"):
                continue
        # The worker, the lookup thread and the main thread each have something to say.
        client, closed = gateway.client(), redis.put({"address": "127.0.0.1",
                                                      "node_port": free_port()})
        assert client.get(closed.host).error == (503, "node_unreachable")
        assert client.get(redis.put({"v": 2}).host).error == (503, "record_unreadable")
        reload(gateway)
        assert client.get(host).status == 200
        said = bytearray()
        wait_for(lambda: said.extend(pipe.readall() or b"") or all(
            words in said for words in (b"cannot connect", b"unreadable", b"reloaded")), "the log")

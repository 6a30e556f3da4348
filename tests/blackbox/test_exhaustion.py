"""When connections, descriptors or memory run out, whoever took them is the one who suffers."""

import contextlib
import itertools
import os
import resource
import select

import pytest

from support import frames
from support.environment import KIB, MIB
from support.exchanges import assert_flows, open_stream
from support.message import Cut
from support.process import tool
from support.sandbox import answer
from support.wait import wait_for

OVERLOADED = (503, "overloaded")
CONNECTION_LIMITS = {"max-connections": {"max_connections": 64},
                     "descriptor-limit": {"wrapper": [tool("prlimit"), "--nofile=200"]}}


def offer(client, sandbox, host):
    """Both ends of a new exchange, or None if the gateway refuses it as overloaded."""
    before, request = len(sandbox.requests), client.send("GET", host)
    wait_for(lambda: len(sandbox.requests) > before or request.received_head, "an outcome")
    if len(sandbox.requests) > before:
        return request, sandbox.accept()
    assert request.reply().error == OVERLOADED
    return None


def fill(sender, size=64 * KIB - 1):
    """Sends what the gateway will take of so many bytes. It may prefer to cut the stream."""
    with contextlib.suppress(Cut):
        while size and (sent := sender.offer(bytes(size), 0.05)):
            size -= sent


@pytest.mark.parametrize("limit", CONNECTION_LIMITS.values(), ids=CONNECTION_LIMITS)
class TestConnections:
    @pytest.mark.parametrize("sent", [b"", b"GET / HT", frames.PREFACE + frames.settings()],
                             ids=["silent", "half-a-head", "idle-http2"])
    def test_idle_connections_give_way(self, start_scene, limit, sent):
        scene = start_scene(**limit, head_timeout="1m")
        wires = [scene.gateway.wire() for _ in range(140)]
        for wire in wires:
            wire.send(sent)
        scene.assert_neighbour_served()
        wires[0].read_to_close()

    @pytest.mark.parametrize("sent", [
        frames.PREFACE + frames.settings(INITIAL_WINDOW_SIZE=0)
        + frames.headers(1, frames.request_block("nowhere")),
        b"GET / HTTP/1.1\r\nHost: nowhere\r\n\r\n" * 1000,
    ], ids=["http2", "http1"])
    def test_clients_that_leave_their_replies_unread_give_way(self, start_scene, limit, sent):
        scene = start_scene(**limit)
        for _ in range(140):
            scene.narrow_wire().send(sent)
        scene.assert_neighbour_served()

    @pytest.mark.parametrize("client_kind", ["http1", "h2c"])
    def test_a_hanging_sandbox_cannot_take_them_all(self, start_scene, redis, start_sandbox, limit,
                                                    client_kind):
        scene, hog = start_scene(**limit), start_sandbox()
        client, host = scene.gateway.client(client_kind), redis.route(hog).host
        admitted = list(iter(lambda: offer(client, hog, host), None))
        assert len(admitted) > 16
        assert not any(offer(client, hog, host) for _ in range(10))
        scene.assert_neighbour_served()
        other = redis.route(start_sandbox(handler=answer(b"newly dialled")))
        assert scene.gateway.client().get(other.host).body == b"newly dialled"
        for request, exchange in admitted:
            exchange.respond(body=b"late")
            assert request.reply().body == b"late"
        assert offer(client, hog, host)


def test_at_the_limit_newcomers_wait_and_open_streams_go_on(start_scene, redis, start_sandbox):
    scene, sandbox = start_scene(max_connections=32), start_sandbox()
    streams = list(iter(lambda: offer(scene.client, sandbox, redis.route(sandbox).host), None))
    assert 20 < len(streams) < 32
    newcomer = scene.gateway.client().send("GET", "nowhere")
    scene.assert_at_rest()
    scene.assert_stream_flows()
    assert scene.gateway.probe("/healthz") == 200
    assert not newcomer.received_head
    for request, _ in streams:
        request.cancel()
    assert newcomer.reply().error == (421, "wrong_domain")


def test_a_reader_that_loses_its_place_can_see_the_cut(start_scene, redis, start_sandbox):
    """Only the close ends this reply, and its last bytes are still with the gateway."""
    scene, sandbox = start_scene(max_connections=32), start_sandbox("h2c")
    wire = scene.narrow_wire()
    wire.send(f"GET / HTTP/1.0\r\nHost: {redis.route(sandbox).host}\r\n\r\n")
    exchange = sandbox.accept()
    exchange.start()
    size = exchange.send_until_stalled(48 * MIB)
    exchange.end()
    broken = select.poll()
    broken.register(wire.sock, select.POLLERR)

    def crowded_out():
        newcomers = [scene.gateway.wire() for _ in range(32)]
        newcomers[0].read_to_close()
        return broken.poll(0)

    wait_for(crowded_out, "the reader's connection to be reset")
    wire.read_head()
    body, ending = wire.read_to_close()
    assert len(body) < size and ending == "tcp-reset"


def test_descriptors_run_out_unforeseen(start_scene, redis, start_sandbox):
    scene, sandbox = start_scene(), start_sandbox()
    gateway, host = scene.gateway, redis.route(sandbox).host
    spliceable = open_stream(gateway.client(), sandbox, host)
    usual = resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE)
    used = set(map(int, os.listdir(f"/proc/{gateway.pid}/fd")))
    resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE,
                     (min(set(range(len(used) + 1)) - used), usual[1]))
    try:
        newcomer = gateway.client().send("GET", "nowhere")
        assert scene.client.get(host).error == OVERLOADED
        scene.assert_at_rest()
        scene.assert_stream_flows()
        spliceable[1].send(bytes(200 * KIB))
        assert spliceable[0].read_exactly(200 * KIB) == bytes(200 * KIB)
    finally:
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, usual)
    assert newcomer.reply().error == (421, "wrong_domain")
    scene.assert_neighbour_served()
    assert_flows(*open_stream(scene.client, sandbox, host))


def test_stalled_uploads_cannot_take_a_shared_connections_whole_window(start_scene, redis,
                                                                       start_sandbox):
    scene = start_scene(h2_connection_memory="2m")
    host = redis.route(start_sandbox("h2c", settings={"INITIAL_WINDOW_SIZE": 0})).host
    for _ in range(40):
        fill(scene.client.start("POST", host))
    scene.assert_neighbour_served()
    scene.assert_growth_under(8 * MIB)


class TestBufferMemory:
    """A sandbox that gives no window, and clients that give none, park their bytes with us."""

    @pytest.fixture
    def scene(self, start_scene):
        return start_scene(max_buffered="4m")

    @pytest.fixture(params=["uploads", "downloads"])
    def begin(self, request, scene, redis, start_sandbox):
        """begin() gives the sending end of a new stream that nobody reads, or None."""
        closed = {"INITIAL_WINDOW_SIZE": 0}
        hog, uploads = start_sandbox("h2c", settings=closed), request.param == "uploads"
        client = scene.gateway.client("h2c", settings=None if uploads else closed)
        host = redis.route(hog).host

        def one_more():
            before, sender = len(hog.requests), client.start("POST", host)
            wait_for(lambda: client.h2.ping() or len(hog.requests) > before or sender.received_head,
                     "the request to be passed on or refused")
            if len(hog.requests) == before:
                assert sender.head.status == 503
                return None
            if not uploads:
                sender = hog.accept()
                sender.start()
            return sender
        return one_more

    def test_a_sandbox_that_holds_most_of_it_gets_no_more(self, scene, begin):
        count = 0
        while sender := begin():
            fill(sender)
            count += 1
            assert count < 200
        scene.assert_neighbour_served()
        scene.assert_neighbour_served_in_parallel(5)
        scene.assert_growth_under(12 * MIB)

    def test_streams_that_are_all_opened_first_and_filled_later(self, scene, begin):
        for sender in list(itertools.islice(iter(begin, None), 400)):
            fill(sender)
        scene.assert_neighbour_served()
        scene.assert_neighbour_served_in_parallel(10)
        scene.assert_growth_under(16 * MIB)

    def test_windows_that_grew_before_the_sandbox_stopped_reading(self, scene, redis,
                                                                  start_sandbox):
        hog = start_sandbox("h2c")
        host = redis.route(hog).host
        senders = []
        for _ in range(16):
            sender, exchange = open_stream(scene.gateway.client("h2c"), hog, host)
            for _ in range(8):
                sender.send(bytes(128 * KIB))
                exchange.read_exactly(128 * KIB)
            senders.append(sender)
        for sender in senders:
            fill(sender, 3 * MIB)
        scene.assert_neighbour_served()
        scene.assert_neighbour_served_in_parallel(5)
        scene.assert_growth_under(16 * MIB)

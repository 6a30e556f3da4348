"""A sandbox that floods, crawls or talks out of turn loses its own exchange and nothing else.

Its client shares one HTTP/2 connection with the neighbour, as a browser's tabs do.
"""

import socket

import pytest

from support import frames
from support.environment import KIB, MIB
from support.floods import CONTINUATIONS, ENDLESS_CHUNK_FRAMING, FLOOD, FRAME_FLOODS, HEADER_BOMBS
from support.frames import CONTINUATION, DATA, HEADERS, frame, headers, reply_block
from support.scene import send_regardless

BAD_REPLY = (502, "bad_upstream_reply")
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwhole"


@pytest.fixture
def ask(redis, raw_sandbox):
    """ask(scene, protocol) gives a request, and the sandbox's wire once the request is on it."""
    def start(scene, protocol):
        request = scene.client.send("GET", redis.route(raw_sandbox, protocol=protocol).host)
        wire = raw_sandbox.accept()
        if protocol == "http1":
            wire.read_head()
        else:
            assert wire.read_exactly(len(frames.PREFACE)) == frames.PREFACE
            wire.send(frames.settings() + frame(frames.SETTINGS, frames.ACK))
            assert frames.read_until(wire, HEADERS).stream == 1
        return request, wire
    return start


@pytest.mark.parametrize("flood", FRAME_FLOODS.values(), ids=FRAME_FLOODS)
def test_a_flood_of_frames_ends_its_connection(start_scene, ask, flood):
    scene = start_scene()
    request, wire = ask(scene, "h2c")
    wire.send(headers(1, reply_block(200), end=False))
    assert request.head.status == 200
    with scene.neighbour_at_work():
        send_regardless(wire, flood * FLOOD)
        assert request.wait_cut() == "INTERNAL_ERROR"
        wire.read_to_close()
    scene.assert_growth_under(4 * MIB)


H2_BAD_HEADS = {
    **{f"continuation-{name}": frame(HEADERS, 0, 1, reply_block(200))
       + frame(CONTINUATION, 0, 1, piece) * FLOOD for name, piece in CONTINUATIONS.items()},
    **{f"bomb-of-{name}": headers(1, reply_block(200) + fields)
       for name, fields in HEADER_BOMBS.items()},
    "interim-heads": headers(1, reply_block(103), end=False) * FLOOD,
    "resets-of-unknown-streams": frames.reset(3) * FLOOD,
    "push": frame(5, frames.END_HEADERS, 1, b"\0\0\0\2" + frames.request_block("pushed")) * 1000,
}
H1_BAD_HEADS = {
    "continue": b"HTTP/1.1 100 Continue\r\n\r\n" * FLOOD,
    "early-hints": b"HTTP/1.1 103 \r\nLink: <%b>\r\n\r\n" % (b"l" * 8000) * 1000,
    "fields": b"HTTP/1.1 200 OK\r\n" + b"X-More: m\r\n" * FLOOD,
    "one-field": b"HTTP/1.1 200 OK\r\nX-More: " + b"m" * 8 * MIB,
    "blank-lines": b"\r\n" * FLOOD,
}


@pytest.mark.parametrize("protocol, sent", [
    pytest.param(protocol, sent, id=f"{protocol}-{name}")
    for protocol, cases in [("h2c", H2_BAD_HEADS), ("http1", H1_BAD_HEADS)]
    for name, sent in cases.items()])
def test_a_reply_that_never_gets_past_its_head(start_scene, ask, protocol, sent):
    scene = start_scene(upstream_idle_timeout="200ms")
    request, wire = ask(scene, protocol)
    with scene.neighbour_at_work():
        send_regardless(wire, sent)
        assert request.reply().error == BAD_REPLY
        wire.read_to_close()
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("status", [b"000", b"099"])
def test_a_status_below_100_is_no_reply(gateway, client, redis, raw_sandbox, status):
    request = client.send("GET", redis.route(raw_sandbox, protocol="h2c").host)
    wire = raw_sandbox.accept()
    wire.read_exactly(len(frames.PREFACE))
    wire.send(frames.settings())
    frames.read_until(wire, HEADERS)
    wire.send(headers(1, frames.literals([(b":status", status)]), end=False)
              + frame(DATA, frames.END_STREAM, 1, b"body"))
    assert request.reply().error == BAD_REPLY


@pytest.mark.parametrize("head", [b"HTTP/1.1 101 \r\nUpgrade: unasked\r\n\r\n", b"garbage\r\n\r\n"])
def test_a_sandbox_sees_that_its_reply_was_refused(start_scene, ask, head):
    request, wire = ask(start_scene(), "http1")
    wire.send(head)
    assert request.reply().error == BAD_REPLY
    assert wire.read_to_close() == (b"", "tcp-reset")


@pytest.mark.parametrize("closes", [False, True], ids=["stays", "closes"])
def test_an_urgent_byte_neither_stops_nor_ends_a_spliced_reply(start_scene, redis, raw_sandbox,
                                                               closes):
    scene, half = start_scene(), b"x" * 20 * KIB
    request = scene.gateway.client().send("GET", redis.route(raw_sandbox).host)
    wire = raw_sandbox.accept()
    wire.read_head()
    wire.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (2 * len(half)) + half)
    assert request.read_exactly(len(half)) == half
    with scene.gateway.paused():
        wire.sock.send(b"!", socket.MSG_OOB)
        wire.send(half)
        if closes:
            wire.half_close()
    assert request.read_exactly(len(half)) == half


def test_interim_heads_on_many_streams_are_not_blamed_on_their_client(start_scene, ask):
    scene = start_scene()
    asked = [ask(scene, "http1") for _ in range(8)]

    def flood():
        for _, wire in asked:
            wire.send(b"HTTP/1.1 103 \r\n\r\n" * 3000)
        with scene.client.h2.acting() as state:
            state.ping(b"meantime")

    scene.all_in_one_turn(flood)
    scene.assert_neighbour_served()
    assert scene.client.h2.goaways == []
    scene.assert_growth_under(8 * MIB)


@pytest.mark.parametrize("body", ENDLESS_CHUNK_FRAMING.values(), ids=ENDLESS_CHUNK_FRAMING)
def test_endless_chunk_framing_in_a_reply(start_scene, ask, body):
    scene = start_scene()
    request, wire = ask(scene, "http1")
    wire.send(CHUNKED)
    assert request.head.status == 200
    with scene.neighbour_at_work():
        send_regardless(wire, body)
        assert request.wait_cut() == "INTERNAL_ERROR"
        wire.read_to_close()
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("pause", [False, True], ids=["at-once", "later"])
@pytest.mark.parametrize("protocol, reply, surplus", [
    ("http1", WHOLE, WHOLE * FLOOD),
    ("http1", CHUNKED + b"5\r\nwhole\r\n0\r\n\r\n", b"1\r\nx\r\n" * FLOOD),
    ("h2c", headers(1, reply_block(200), end=False) + frame(DATA, frames.END_STREAM, 1, b"whole"),
     frame(DATA, 0, 1, b"surplus") * FLOOD),
], ids=["sized", "chunked", "h2c"])
def test_bytes_after_a_finished_reply_end_the_connection(start_scene, ask, protocol, reply, surplus,
                                                         pause):
    scene = start_scene()
    request, wire = ask(scene, protocol)
    with scene.neighbour_at_work():
        send_regardless(wire, reply if pause else reply + surplus)
        assert request.reply().body == b"whole"
        send_regardless(wire, surplus)
        wire.read_to_close()
    scene.assert_growth_under(4 * MIB)


def test_data_beyond_the_window(start_scene, ask):
    scene = start_scene()
    request, wire = ask(scene, "h2c")
    with scene.neighbour_at_work():
        send_regardless(wire, headers(1, reply_block(200), end=False)
                        + frame(DATA, 0, 1, bytes(frames.FRAME_MAX)) * 2000)
        assert request.wait_cut() == "INTERNAL_ERROR"
    scene.assert_growth_under(8 * MIB)


def test_a_reply_in_one_byte_pieces_arrives_whole(start_scene, ask, background):
    scene = start_scene()
    request, wire = ask(scene, "http1")
    with scene.neighbour_at_work():
        background(wire.send, CHUNKED + b"1\r\nx\r\n" * 500 * KIB + b"0\r\n\r\n")
        assert request.reply().body == b"x" * 500 * KIB
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("protocol, start", [
    ("http1", b"HTTP/1.1 200 OK\r\nX-Slow: " + b"s" * 9000),
    ("h2c", frame(HEADERS, 0, 1, reply_block(200))),
], ids=["http1", "h2c"])
def test_heads_that_stop_halfway(start_scene, ask, protocol, start):
    scene = start_scene(stream_idle_timeout="2s")
    asked = []
    with scene.neighbour_at_work():
        for _ in range(20):
            asked.append(ask(scene, protocol))
            asked[-1][1].send(start)
        assert {request.reply().error for request, _ in asked} == {(504, "upstream_silent")}
    scene.assert_growth_under(4 * MIB)


def test_a_sandbox_that_never_sends_its_settings(start_scene, redis, raw_sandbox):
    scene, route = start_scene(connect_timeout="500ms"), redis.route(raw_sandbox, protocol="h2c")
    with scene.neighbour_at_work():
        request = scene.client.send("GET", route.host)
        raw_sandbox.accept().read_to_close()
        assert request.reply().error == BAD_REPLY


def test_a_sandbox_that_refuses_every_stream_is_not_hammered(start_scene, redis, start_sandbox):
    scene = start_scene()
    sandbox = start_sandbox("h2c", lambda exchange: exchange.reset("REFUSED_STREAM"))
    with scene.neighbour_at_work():
        assert scene.client.get(redis.route(sandbox).host).error == (502, "upstream_broke")
    assert len(sandbox.requests) == 2

"""A client that floods, crawls or stops reading is dealt with, and costs its neighbours nothing."""

import contextlib
import select

import pytest

from support import frames, tls12
from support.environment import KIB, MIB
from support.floods import (CONTINUATIONS, ENDLESS_CHUNK_FRAMING, FLOOD, FRAME_FLOODS, HEADER_BOMBS,
                            LARGE_FIELD)
from support.frames import (CONTINUATION, HEADERS, LAST_REMEMBERED, PING, RST_STREAM, frame,
                            headers, request_block)
from support.sandbox import answer
from support.scene import send_regardless
from support.wait import wait_for


@pytest.fixture
def app(start_sandbox):
    """A sandbox that answers nothing unless the test does."""
    return start_sandbox("h2c")


@pytest.fixture
def host(redis, app):
    return redis.route(app).host


def odd(count):
    return range(1, 2 * count, 2)


def has_input(wire):
    poll = select.poll()
    poll.register(wire.sock, select.POLLIN)
    return bool(poll.poll(0))


def trickle_until_answered(wires, piece):
    def all_answered():
        waiting = [wire for wire in wires if not has_input(wire)]
        for wire in waiting:
            send_regardless(wire, piece)
        return not waiting
    wait_for(all_answered, "the gateway to lose patience")


@pytest.mark.parametrize("flood", FRAME_FLOODS.values(), ids=FRAME_FLOODS)
def test_a_flood_of_frames_ends_its_connection(start_scene, app, host, flood):
    scene = start_scene()
    wire = scene.h2_wire()
    wire.send(headers(1, request_block(host, b"POST"), end=False))
    exchange = app.accept()
    with scene.neighbour_at_work():
        send_regardless(wire, flood * FLOOD)
        assert frames.last_goaway(wire) == "ENHANCE_YOUR_CALM"
    assert exchange.wait_cut() and not exchange.ended
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("piece", CONTINUATIONS.values(), ids=CONTINUATIONS)
def test_a_flood_of_continuation_frames(start_scene, app, host, piece):
    scene = start_scene()
    wire = scene.h2_wire()
    with scene.neighbour_at_work():
        send_regardless(wire, frame(HEADERS, 0, 1, request_block(host))
                        + frame(CONTINUATION, 0, 1, piece) * FLOOD)
        assert frames.last_goaway(wire) == "ENHANCE_YOUR_CALM"
    assert app.requests == []
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("undo", [frames.reset, lambda id: frames.window_update(id, 2**31 - 1)],
                         ids=["by-the-client", "provoked-from-the-gateway"])
def test_a_flood_of_resets(start_scene, app, host, undo):
    scene, block = start_scene(), request_block(host)
    wire = scene.h2_wire()
    with scene.neighbour_at_work():
        send_regardless(wire, b"".join(headers(id, block) + undo(id) for id in odd(30_000)))
        # The second is how nghttp2 words its own limit on resets.
        assert frames.last_goaway(wire) in ("ENHANCE_YOUR_CALM", "INTERNAL_ERROR",
                                            "FLOW_CONTROL_ERROR")
    assert len(app.requests) < 300
    scene.assert_growth_under(16 * MIB)


def test_more_streams_than_were_allowed(start_scene, app, host):
    scene, block = start_scene(h2_max_streams=20), request_block(host)
    wire = scene.h2_wire()
    with scene.neighbour_at_work():
        send_regardless(wire, b"".join(headers(id, block) for id in odd(30_000)))
        assert frames.last_goaway(wire) in ("PROTOCOL_ERROR", "ENHANCE_YOUR_CALM")
    assert len(app.requests) <= 20
    scene.assert_growth_under(4 * MIB)


@pytest.mark.parametrize("fields", HEADER_BOMBS.values(), ids=HEADER_BOMBS)
def test_a_header_bomb_is_refused_unexpanded(start_scene, app, host, fields):
    scene = start_scene()
    wire, block = scene.h2_wire(), request_block(host) + fields
    with scene.neighbour_at_work():
        for id in odd(50):
            wire.send(headers(id, block))
            assert frames.read_until(wire, HEADERS, RST_STREAM).stream == id
    assert app.requests == []
    scene.assert_growth_under(4 * MIB)


def test_header_bombs_just_under_the_limit_stay_within_the_budget(start_scene, redis, raw_sandbox):
    scene = start_scene(max_buffered="8m")
    block = request_block(redis.route(raw_sandbox).host)
    bombs = headers(1, block + LARGE_FIELD) + b"".join(
        headers(id + 2, block + LAST_REMEMBERED * 15) for id in odd(250))
    wires = [scene.h2_wire() for _ in range(10)]
    scene.all_in_one_turn(lambda: [wire.send(bombs) for wire in wires])
    raw_sandbox.accept()
    scene.assert_neighbour_served()
    scene.assert_growth_under(40 * MIB)


@pytest.mark.parametrize("after_a_request", [False, True], ids=["first", "later"])
def test_slow_http1_heads(start_scene, app, host, after_a_request):
    scene, app.handler = start_scene(head_timeout="700ms"), answer(b"ok")
    wires = []
    with scene.neighbour_at_work():
        for _ in range(100):
            wires.append(wire := scene.gateway.wire())
            wire.send(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n" * after_a_request
                      + f"GET / HTTP/1.1\r\nHost: {host}\r\nX-Slow: ")
            assert not after_a_request or wire.read_reply().body == b"ok"
        trickle_until_answered(wires, b"s")
        assert {wire.read_reply().error for wire in wires} == {(408, "request_timeout")}
    scene.assert_growth_under(4 * MIB)


def test_endless_blank_lines_are_no_way_to_keep_a_connection(start_scene):
    scene = start_scene(head_timeout="500ms")
    wire = scene.gateway.wire()
    with scene.neighbour_at_work():
        trickle_until_answered([wire], b"\r\n")
        assert not wire.read_to_close()[0].startswith(b"HTTP/1.1 2")


def test_slow_http2_heads(start_scene, app, host):
    scene = start_scene(head_timeout="700ms")
    unfinished = headers(1, request_block(host) + frames.literals([(b"x-slow", b"s" * 9000)]))
    wires = []
    with scene.neighbour_at_work():
        for _ in range(100):
            wires.append(wire := scene.h2_wire())
            wire.send(frame(PING, payload=bytes(8)) + unfinished[:200])
            frames.read_until(wire, PING)
        trickle_until_answered(wires, b"s")
        assert {frames.last_goaway(wire) for wire in wires} == {"NO_ERROR"}
    assert app.requests == []
    scene.assert_growth_under(8 * MIB)


@pytest.mark.parametrize("body", ENDLESS_CHUNK_FRAMING.values(), ids=ENDLESS_CHUNK_FRAMING)
def test_endless_chunk_framing_in_a_request(start_scene, app, host, body):
    scene = start_scene()
    wire = scene.gateway.wire()
    wire.send(f"POST / HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\n\r\n")
    exchange = app.accept()
    with scene.neighbour_at_work():
        send_regardless(wire, body)
        assert wire.read_reply().error == (400, "bad_request")
    assert exchange.wait_cut() and not exchange.ended
    scene.assert_growth_under(4 * MIB)


def send_until_stalled(wire, piece, limit):
    wire.sock.settimeout(0.3)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while True:
            sent += wire.sock.send(piece[sent % len(piece):])
            assert sent < limit, "the gateway keeps reading"


@pytest.mark.parametrize("first_is_answered", [True, False], ids=["unread", "unanswered"])
def test_pipelining_without_end_meets_back_pressure(start_scene, host, first_is_answered):
    scene = start_scene()
    wire = scene.narrow_wire()
    request = f"GET / HTTP/1.1\r\nHost: {'nowhere' if first_is_answered else host}\r\n\r\n"
    with scene.neighbour_at_work():
        send_until_stalled(wire, request.encode() * 1000, 48 * MIB)
    scene.assert_at_rest()
    scene.assert_growth_under(4 * MIB)


def test_http2_requests_without_end_from_a_client_that_reads_nothing(start_scene):
    scene, block = start_scene(), request_block("nowhere")
    wire = scene.h2_wire(narrow=True)
    with scene.neighbour_at_work():
        send_regardless(wire, b"".join(headers(id, block) for id in odd(FLOOD)))
        assert frames.last_goaway(wire) in ("PROTOCOL_ERROR", "ENHANCE_YOUR_CALM")
    scene.assert_growth_under(8 * MIB)


@pytest.mark.parametrize("protocol", ["http1", "h2", "h2-no-window"])
def test_readers_that_stop(start_scene, redis, sandbox, background, protocol):
    scene, host = start_scene(), redis.route(sandbox).host
    exchanges, wires = [], []
    for _ in range(10):
        if protocol == "http1":
            wires.append(scene.narrow_wire())
            wires[-1].send(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n")
        else:
            window = 2**30 if protocol == "h2" else 0
            wires.append(scene.h2_wire(narrow=True, INITIAL_WINDOW_SIZE=window))
            wires[-1].send(frames.window_update(0, 2**30) + headers(1, request_block(host)))
        exchanges.append(sandbox.accept())
        exchanges[-1].start()
    with scene.neighbour_at_work():
        for job in [background(exchange.send_until_stalled, 48 * MIB) for exchange in exchanges]:
            job.result()
    scene.assert_at_rest()
    scene.assert_growth_under(24 * MIB)
    for wire, exchange in zip(wires, exchanges):
        wire.reset()
        exchange.wait_cut()


def test_large_reply_heads_for_a_client_that_reads_nothing(start_scene, redis, raw_sandbox):
    """Each request is cancelled once it is answered, so the stream limit does not stop it."""
    scene = start_scene(h2_connection_memory="4m")
    block = request_block(redis.route(raw_sandbox).host)
    reply = b"HTTP/1.1 204 \r\nConnection: close\r\nX-Large: %b\r\n\r\n" % (b"~" * 60 * KIB)
    wire = scene.h2_wire(narrow=True)
    with scene.neighbour_at_work():
        for id in odd(500):
            send_regardless(wire, headers(id, block))
            if not (upstream := raw_sandbox.accept_within(1)):
                break
            upstream.read_head()
            upstream.send(reply)
            upstream.read_to_close()
            send_regardless(wire, frames.reset(id))
    scene.assert_growth_under(16 * MIB)


def test_renegotiations_whose_refusals_are_never_read(start_scene, app, host, tmp_path):
    scene = start_scene()
    wire = scene.narrow_wire(scene.gateway.tls_port)
    sealer = tls12.Sealer(wire, scene.gateway.authority.client_context("http/1.1"), host,
                          tmp_path / "keys")
    wire.send(sealer.seal(tls12.APPLICATION_DATA,
                          b"GET / HTTP/1.1\r\nHost: %b\r\n\r\n" % host.encode()))
    app.accept()
    empty_hellos = b"\1\0\0\0" * 4000
    with pytest.raises(ConnectionError):
        for _ in range(500):
            wire.send(sealer.seal(tls12.HANDSHAKE, empty_hellos))
    scene.assert_neighbour_served()
    scene.assert_growth_under(4 * MIB)

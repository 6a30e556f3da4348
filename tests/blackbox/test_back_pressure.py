"""Huge bodies and stalled streams: everything arrives, and memory stays bounded."""

import os
import time
import zlib

import pytest

from support.environment import MIB, scaled
from support.exchanges import open_stream, open_tunnel
from support.sandbox import answer
from support.wait import PATIENCE

HUGE = scaled(24, 2048) * MIB
BLOCK = os.urandom(MIB - 8)


def send_huge(stream):
    checksum = 0
    for number in range(HUGE // MIB):
        block = number.to_bytes(8, "big") + BLOCK
        checksum = zlib.crc32(block, checksum)
        stream.send(block)
    stream.end()
    return HUGE, checksum


def read_slowly(stream):
    """Stalls at the start and after every 16 MiB, so that the sender has to wait."""
    size = checksum = next_stall = 0
    while piece := stream.read():
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size >= next_stall:
            next_stall += 16 * MIB
            time.sleep(0.1)
    return size, checksum


@pytest.mark.parametrize("length", [{}, {"content-length": str(HUGE)}],
                         ids=["unknown-length", "known-length"])
def test_a_huge_upload_and_download(start_gateway, client_kind, sandbox, route, background, length):
    gateway = start_gateway()
    before = gateway.memory()
    request = gateway.client(client_kind).start("POST", route.host, "/", length)
    sent = background(send_huge, request)
    exchange = sandbox.accept()
    assert read_slowly(exchange) == sent.result()
    exchange.start(200, length)
    sent = background(send_huge, exchange)
    assert read_slowly(request) == sent.result()
    gateway.assert_growth_under(16 * MIB, before)


def test_a_tunnel_carries_as_much_in_both_directions_at_once(start_gateway, client_kind, redis,
                                                             start_sandbox, background):
    gateway, sandbox = start_gateway(), start_sandbox()
    before = gateway.memory()
    ends = open_tunnel(gateway.client(client_kind), sandbox, redis.route(sandbox).host)
    jobs = [background(job, end) for job in (send_huge, read_slowly) for end in ends]
    assert len({job.result() for job in jobs}) == 1
    gateway.assert_growth_under(16 * MIB, before)


def test_a_reader_that_stops_stops_the_sender(client, sandbox, route, background):
    request, exchange = open_stream(client, sandbox, route.host)
    up, down = (background(end.send_until_stalled, 48 * MIB, 0.2) for end in (request, exchange))
    assert exchange.read_exactly(up.result()) == bytes(up.result())
    assert request.read_exactly(down.result()) == bytes(down.result())
    assert request.offer(b"more", PATIENCE) and exchange.offer(b"more", PATIENCE)


@pytest.mark.parametrize("direction", ["uploads", "downloads"])
@pytest.mark.parametrize("protocol", ["http1", "h2c", "h2c-shared"])
def test_stalled_streams_spare_a_neighbour_on_their_connection(start_gateway, redis, start_sandbox,
                                                               background, direction, protocol):
    gateway, node = start_gateway(), start_sandbox(protocol)
    before, client = gateway.memory(), gateway.client("h2c")
    a, b = redis.node_route(node), redis.node_route(node)

    def stall_twenty():
        node.handler = None
        pairs = [open_stream(client, node, a.host) for _ in range(20)]
        senders = [pair[direction == "downloads"] for pair in pairs]
        for job in [background(sender.send_until_stalled, 48 * MIB) for sender in senders]:
            job.result()
        return [request for request, _ in pairs]

    for _ in range(scaled(2, 10)):
        stalled = stall_twenty()
        node.handler = answer(bytes(MIB))
        assert len(client.request("POST", b.host, body=bytes(MIB)).body) == MIB
        for request in stalled:
            request.cancel()
    gateway.assert_growth_under(48 * MIB, before)
    assert client.h2.goaways == []


def test_cancelled_uploads_return_the_connections_window(start_gateway, redis, start_sandbox):
    client = start_gateway(h2_connection_memory="1m").client("h2c")
    sandbox = start_sandbox("h2c", settings={"INITIAL_WINDOW_SIZE": 0})
    host = redis.route(sandbox).host
    for _ in range(40):
        request = client.start("POST", host)
        request.send(bytes(60_000))
        request.cancel()
    neighbour = redis.route(start_sandbox(handler=answer(b"ok")))
    assert client.request("POST", neighbour.host, body=bytes(MIB)).body == b"ok"

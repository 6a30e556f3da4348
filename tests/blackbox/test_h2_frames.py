"""Frames for closed streams, and faulty priorities."""

import pytest
from hyperframe.frame import DataFrame, HeadersFrame

pytestmark = pytest.mark.parametrize("client_kind, upstream_kind", [("h2c", "http1")])


def priority(id, depends_on):
    return b"\0\0\5\2\0" + id.to_bytes(4, "big") + depends_on.to_bytes(4, "big") + b"\0"


def finish_exchange(client, sandbox, route):
    request = client.start("GET", route.host, end=True)
    sandbox.accept().respond()
    assert request.reply().status == 200
    return request


@pytest.mark.parametrize("frame", [priority(0, 1), priority(3, 3),
                                   HeadersFrame(1, b"\x82", flags=["END_HEADERS"]).serialize()],
                         ids=["priority-of-stream-0", "priority-on-itself", "head-after-the-end"])
def test_fatal_frame(client, sandbox, route, frame):
    connection = finish_exchange(client, sandbox, route).connection
    connection.write(frame)
    connection.wait(lambda: client.h2.goaways, "a GOAWAY")
    assert client.h2.goaways == [(1, "PROTOCOL_ERROR")]


@pytest.mark.parametrize("frame", [priority(1, 0), DataFrame(1, b"late").serialize()],
                         ids=["priority", "data"])
def test_late_frame_spares_the_connection(client, sandbox, route, frame):
    connection = finish_exchange(client, sandbox, route).connection
    connection.write(frame)
    assert finish_exchange(client, sandbox, route).connection is connection


def test_trailers_that_cross_our_reset_spare_the_connection(client, sandbox, route):
    request = client.start("POST", route.host)
    exchange = sandbox.accept()
    exchange.start()
    assert request.head.status == 200
    exchange.reset()
    assert request.wait_cut() == "INTERNAL_ERROR"
    trailers = HeadersFrame(request.id, b"\0\1a\1b", flags=["END_HEADERS", "END_STREAM"])
    request.connection.write(trailers.serialize())
    assert finish_exchange(client, sandbox, route).connection is request.connection

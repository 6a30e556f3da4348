"""The order in which large replies share one HTTP/2 connection."""

import itertools

import pytest

from support import frames

pytestmark = pytest.mark.parametrize("upstream_kind", ["h2c"])

# Four frames, which the sandbox can send in full while the client's windows are shut.
BODY = bytes(60000)
FIRST, SECOND, LAST = 1, 3, 5


def order_of_data(gateway, sandbox, route, first_priority, second_priority):
    """Has both replies wait whole in the gateway, and tells whose turn each run of DATA was."""
    wire = gateway.wire()
    wire.send(frames.PREFACE + frames.settings(INITIAL_WINDOW_SIZE=0)
              + frames.window_update(0, 2 * len(BODY)))
    for stream, values, body in [(FIRST, first_priority, BODY), (SECOND, second_priority, BODY),
                                 (LAST, [], b"")]:
        priority = frames.literals((b"priority", value.encode()) for value in values)
        wire.send(frames.headers(stream, frames.request_block(route.host) + priority))
        sandbox.accept().respond(body=body)
    # The last head came behind both bodies, on the same connection.
    while frames.read_until(wire, frames.HEADERS).stream != LAST:
        pass
    assert len(sandbox.connections) == 1
    wire.send(frames.settings(INITIAL_WINDOW_SIZE=len(BODY)))
    order, size = [], 0
    while size < 2 * len(BODY):
        data = frames.read_until(wire, frames.DATA)
        size += len(data.payload)
        if data.payload:
            order.append(data.stream)
    return [stream for stream, _ in itertools.groupby(order)]


@pytest.mark.parametrize("priority", [[], ["u=2, i"], ["i=?1"], ["u=2", "i"], ["i;x=y"]], ids=str)
def test_large_replies_take_turns(gateway, sandbox, route, priority):
    order = order_of_data(gateway, sandbox, route, priority, priority)
    assert order in ([FIRST, SECOND] * 4, [SECOND, FIRST] * 4)


@pytest.mark.parametrize("first, second", [([], ["u=2"]), (["u=4, i"], []), (["u=8"], ["u=0"]),
                                           (["u=3"], ["u=2;x=y"]), (["i"], ["i", "u=2"])], ids=str)
def test_the_more_urgent_reply_goes_first(gateway, sandbox, route, first, second):
    assert order_of_data(gateway, sandbox, route, first, second) == [SECOND, FIRST]


@pytest.mark.parametrize("priority", [["u=3"], ["i=?0"], ["i=7"]], ids=str)
def test_replies_not_marked_incremental_go_whole(gateway, sandbox, route, priority):
    assert len(order_of_data(gateway, sandbox, route, priority, priority)) == 2

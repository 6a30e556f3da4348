"""The JSON log copies text and writes numbers several bytes at a time: these try each seam."""

import json

import pytest

from support.redis_server import DOMAIN
from support.wait import wait_for


@pytest.fixture
def gateway(start_gateway, tmp_path):
    return start_gateway(access_log=tmp_path / "log")


@pytest.fixture
def lines(tmp_path):
    def read(count):
        wait_for(lambda: (tmp_path / "log").read_text().count("\n") == count, f"{count} lines")
        return [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    return read


def test_an_odd_byte_is_noticed_at_every_place_of_every_length(gateway, lines):
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    sent = [(letters[:place] + odd + letters[place + 1:size])
            for size in range(1, 35) for place in range(size) for odd in '"\\\xff?z']
    wire = gateway.wire()
    for text in sent:
        wire.send(f"GET /{text} HTTP/1.1\r\nHost: a.{DOMAIN}\r\ntraceparent: {text}\r\n\r\n"
                  .encode("latin-1"))
        wire.read_reply()
    assert [(line["path"], line["traceparent"]) for line in lines(len(sent))] == [
        ("/" + text.partition("?")[0], text) for text in sent]


def test_numbers_keep_their_zeros(gateway, lines, redis, start_sandbox):
    sizes = [0, 9, 10, 99, 100, 909, 1000, 9999, 10000, 10001, 100200, 1234567]
    route = redis.route(start_sandbox(
        handler=lambda request: request.respond(body=bytes(int(request.head.target[1:])))))
    client = gateway.client()
    for size in sizes:
        client.get(route.host, f"/{size}")
    assert [line["bytes_out"] for line in lines(len(sizes))] == sizes


def test_each_line_has_its_own_client_and_id(gateway, lines, redis, start_sandbox):
    route = redis.route(start_sandbox(handler=lambda request: request.respond()))
    sources = ["127.100.100.100", "127.0.0.2", "127.0.0.2", "127.0.0.3"]
    for source in sources:
        gateway.client(source=source).get(route.host)
    assert [line["client"] for line in lines(4)] == sources
    assert len({int(line["id"], 16) for line in lines(4)}) == 4

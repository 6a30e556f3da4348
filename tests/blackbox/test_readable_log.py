"""The access log for people, which `sandgate dev` writes unless it is told otherwise."""

import json
import re
import signal

import pytest

from support.ports import free_port
from support.process import tool
from support.redis_server import DOMAIN
from support.sandbox import answer
from support.wait import wait_for

# Runs its arguments with a terminal as their output, and copies that to its own.
ON_A_TERMINAL = """
import os, sys
ours, theirs = os.openpty()
if os.fork() == 0:
    os.close(theirs)
    try:
        while True:
            os.write(1, os.read(ours, 4096))
    except OSError:
        os._exit(0)
os.dup2(theirs, 1)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def start_dev(start_gateway):
    return lambda **settings: start_gateway(command="dev", redis=None, port_wait="0", **settings)


@pytest.fixture
def app(start_sandbox):
    return start_sandbox(handler=answer(b"x" * 5120))


def line_with(gateway, text):
    return wait_for(lambda: re.search(rf"^.*{re.escape(text)}.*\n", gateway.log, re.M),
                    f"a line with {text}")[0].rstrip()


def test_a_request_is_one_line_without_its_secrets(start_dev, app):
    dev = start_dev()
    dev.client().get(f"{app.port}-local.{DOMAIN}", "/a/b?token=secret",
                     {"Authorization": "Bearer secret", "Cookie": "a=secret"})
    assert re.fullmatch(rf"\d\d:\d\d:\d\d  200 +[\d.]+ m?s +5.1 kB  GET     {app.port}-local /a/b",
                        line_with(dev, "/a/b"))
    dev.client().get("user:secret@host", "/last")
    line_with(dev, "bad_")
    assert "secret" not in dev.log


def test_an_error_and_a_cut_say_why(start_dev, start_sandbox):
    dev, app = start_dev(), start_sandbox()
    client, closed = dev.client(), f"{free_port()}-local.{DOMAIN}"
    client.request("OPTIONS", closed, "/asking", {"Sandgate-Waiting": "1"})
    client.get(closed, "/closed")
    assert re.search(r"  502 .* /closed  port_not_open$", line_with(dev, "/closed"))
    assert "/asking" not in dev.log
    client.send("GET", f"{app.port}-local.{DOMAIN}", "/cut")
    request = app.accept()
    request.start()
    request.send(b"some")
    request.reset()
    assert "/cut  ended by the upstream" in line_with(dev, "/cut")


def test_a_clients_text_cannot_steer_the_terminal(start_dev):
    dev = start_dev()
    for target in b"/csi\x9b2J\\", b"/escape\x1b[2J", b"/long" + b"a" * 5000:
        dev.wire().send(b"GET " + target + b" HTTP/1.1\r\nHost: 1-absent.sbx.test\r\n\r\n")
    assert r"/csi\x9b2J\x5c" in line_with(dev, "/csi")
    assert len(line_with(dev, "/long")) < 400
    line_with(dev, "bad_request")
    assert "\x1b" not in dev.log


@pytest.mark.parametrize("env, coloured", [
    ({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_a_terminal_gets_colour_unless_it_declines(start_dev, app, env, coloured):
    dev = start_dev(wrapper=[tool("python3"), "-c", ON_A_TERMINAL],
                    env={"TERM": "xterm", "NO_COLOR": "", **env})
    dev.client().get(f"{app.port}-local.{DOMAIN}", "/hello")
    line = line_with(dev, "/hello")
    assert ("\x1b[32m200" in line, "\x1b" in line) == (coloured, coloured)


def test_a_stream_from_before_a_reload_puts_no_readable_line_among_json(start_dev, start_sandbox,
                                                                        tmp_path):
    config, log, app = tmp_path / "conf", tmp_path / "log", start_sandbox()
    config.write_text("")
    dev, host = start_dev(arguments=["-c", config]), f"{app.port}-local.{DOMAIN}"
    old = dev.client().send("GET", host, "/old")
    request = app.accept()
    request.start()
    assert old.head.status == 200
    config.write_text(f"access-log = {log}\n")
    dev.send_signal(signal.SIGHUP)
    line_with(dev, "reloaded")
    request.end()
    old.reply()
    dev.client().get(f"1-absent.{DOMAIN}", "/new")
    wait_for(log.read_text, "a line")
    assert [json.loads(line)["path"] for line in log.read_text().splitlines()] == ["/new"]

"""`sandgate dev -- PROGRAM`, which should behave as the program alone would."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.environment import BINARY
from support.gateway import clean_environment
from support.ports import free_port, is_listening, listen
from support.sandbox import answer
from support.wait import PATIENCE, becomes_readable, wait_for

REPORTER = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1,
          signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getppid(), os.isatty(0), os.isatty(1), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
sys.exit(42)
"""


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def start(tmp_path, port, cleanup):
    def popen(*words, before=(), **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = cleanup.enter_context(subprocess.Popen(
            [*before, BINARY, "dev", f"--listen=127.0.0.1:{port}", "--admin=off", "--workers=1",
             "--", *words], env=clean_environment(tmp_path), text=True, **{**pipes, **options}))
        cleanup.callback(process.kill)
        return process
    return popen


def finish(process, given=""):
    out, err = process.communicate(given, 2 * PATIENCE)
    assert "Sanitizer" not in err and "runtime error" not in err, err
    return process.returncode, out, err


def read_until(descriptor, text):
    seen = ""
    while text not in seen:
        assert becomes_readable(descriptor, 2 * PATIENCE), f"no {text!r} in {seen!r}"
        piece = os.read(descriptor, 4096)
        assert piece, f"no {text!r} in {seen!r}"
        seen += piece.decode()
    return seen


def test_the_program_has_the_gateway_and_the_output_to_itself(start, start_sandbox, port):
    app = start_sandbox(handler=answer(b"mine"))
    script = f'cat; curl -sS "https://{app.port}-local.$E2B_DOMAIN"; exit 7'
    status, out, err = finish(start("sh", "-c", script), "given ")
    assert (status, out) == (7, "given mine")
    assert "sandgate dev is running" in err
    assert not is_listening(port)


def test_its_words_are_not_ours(start):
    assert finish(start("echo", "-h", "--help", "--", "a  b"))[:2] == (0, "-h --help -- a  b\n")


def test_a_program_that_cannot_run(start, tmp_path):
    status, _, err = finish(start("no-such-program"))
    assert status == 127 and "cannot run no-such-program: No such file" in err
    (tmp_path / "text").touch()
    assert finish(start(tmp_path / "text"))[0] == 126


def test_without_a_gateway_the_program_does_not_run(start, port):
    with listen(port=port):
        status, out, err = finish(start("echo", "ran"))
    assert (status, out) == (125, "") and f"another program has port {port}" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGPIPE])
def test_a_signal_that_kills_it_kills_us(start, number):
    assert finish(start("sh", "-c", f"kill -{int(number)} $$"))[0] == -number


def test_it_inherits_nothing_of_the_gateway(start):
    script = "ulimit -n; ls /proc/$$/fd; true"
    limited = ["sh", "-c", 'ulimit -Sn 300; exec "$@"', "-"]
    alone = subprocess.check_output([*limited, "sh", "-c", script], text=True)
    assert finish(start("sh", "-c", script, before=limited))[1] == alone


def test_signals_go_to_the_program_while_the_gateway_serves(start, port):
    process = start(sys.executable, "-c", REPORTER)
    read_until(process.stdout.fileno(), "ready")
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2:
        process.send_signal(number)
        read_until(process.stdout.fileno(), number.name)
        assert is_listening(port)
    process.terminate()
    assert finish(process)[0] == 42


def test_the_program_does_not_outlive_a_killed_gateway(start):
    process = start(sys.executable, "-c", REPORTER)
    read_until(process.stdout.fileno(), "ready")
    process.kill()
    assert finish(process)[0] == -signal.SIGKILL  # the pipes close only when both have ended


def test_on_a_terminal_it_gets_each_key_once_and_job_control_works(tmp_path, port, cleanup):
    (tmp_path / "reporter.py").write_text(REPORTER)
    terminal, device = os.openpty()
    shell = cleanup.enter_context(subprocess.Popen(
        ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"], stdin=device, stdout=device,
        stderr=device, cwd=tmp_path, env=clean_environment(tmp_path)))
    cleanup.callback(shell.send_signal, signal.SIGHUP)
    cleanup.callback(os.close, terminal)
    os.close(device)

    def type_and_await(keys, text):
        os.write(terminal, keys.encode())
        return read_until(terminal, text)

    seen = type_and_await(f"{shlex.quote(str(BINARY))} dev --listen=127.0.0.1:{port} --admin=off "
                          f"-- {sys.executable} reporter.py\n", "True True")
    gateway = int(seen.split("ready")[-1].split()[0])
    type_and_await("\x1a", "Stopped")
    type_and_await("fg\n", "reporter.py")
    wait_for(lambda: ") T " not in Path(f"/proc/{gateway}/stat").read_text(), "it to go on")
    seen = type_and_await("\x03", "SIGINT")
    os.kill(gateway, signal.SIGUSR1)
    assert (seen + read_until(terminal, "SIGUSR1")).count("SIGINT") == 1
    os.kill(gateway, signal.SIGTERM)
    type_and_await("echo status=$?\n", "status=42")

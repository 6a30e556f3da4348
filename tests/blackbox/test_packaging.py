"""The man page, the completions in real shells, and the files for containers."""

import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
import yaml

from support.command import run_sandgate
from support.environment import BINARY, ROOT
from support.gateway import clean_environment
from support.ports import free_port
from support.wait import becomes_readable, wait_for

CONF = ROOT / "conf"
COMPLETIONS = CONF / "completions"


def flags_in(text):
    return set(re.findall(r"^ +(--[a-z0-9-]+)", text, re.M))


def test_bootstrap_runs_the_gateway_where_it_was_called(tmp_path):
    """In a tree that is built already, so the tools have nothing to do."""
    tree, tools = tmp_path / "tree", tmp_path / "tools"
    for path, text in {tools / "dpkg-query": "echo installed", tools / "make": "",
                       tree / "configure": "", tree / "build/Makefile": "",
                       tree / "build/sandgate": 'pwd; echo "$0" "$@"'}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
    shutil.copy(ROOT / "bootstrap", tree)
    said = subprocess.check_output(["tree/bootstrap", "run", "--upstream-ca", "ca.pem"], text=True,
                                   cwd=tmp_path, env={"PATH": f"{tools}:{os.defpath}"})
    assert said.splitlines() == [str(tmp_path), "tree/build/sandgate dev --upstream-ca ca.pem"]


def candidates(directory, *words):
    done = run_sandgate(directory, "--help=complete", *words)
    assert done.returncode == 0
    return [line.split("\t")[0] for line in done.stdout.splitlines()]


def test_the_man_page_has_all_that_the_help_has(tmp_path):
    source = run_sandgate(tmp_path, "--help=man").stdout.encode()
    page = subprocess.run(["mandoc", "-Werror", "-Tascii"], input=source, capture_output=True)
    assert (page.returncode, page.stderr) == (0, b"")
    text = re.sub(".\b", "", page.stdout.decode())
    usage = run_sandgate(tmp_path, "--help").stdout
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", usage, re.M)
    assert {"serve", "route set"} <= set(commands)
    for command in commands:
        assert re.search(rf"^ +{command}\b", text, re.M)
        assert flags_in(run_sandgate(tmp_path, *command.split(), "--help").stdout) <= flags_in(text)


def test_each_command_is_offered_only_its_own_flags(tmp_path):
    serve, dev = (set(candidates(tmp_path, command, "--")) for command in ("serve", "dev"))
    assert serve | dev == flags_in(run_sandgate(tmp_path, "--help").stdout) | {"--help", "--config"}
    assert "--allow-origin" in dev - serve
    for command in (["route", "set"], ["tunnel"]):
        listed = flags_in(run_sandgate(tmp_path, *command, "--help").stdout)
        assert set(candidates(tmp_path, *command, "--")) == listed | {"--help"}


@pytest.mark.parametrize("words, expected", [
    (["ro"], ["route"]),
    (["route", "e"], ["export"]),
    (["serve", "--node-protocol", ""], ["auto", "http1", "h2c", "h2c-shared"]),
    (["serve", "--path-routing=t"], ["--path-routing=true"]),
    (["serve", "--path-routing", "--max-ho"], ["--max-hops"]),
    (["serve", "--workers", ""], []),
    (["serve", "--absent="], []),
    (["absent", ""], []),
])
def test_what_may_come_next(tmp_path, words, expected):
    assert candidates(tmp_path, *words) == expected


SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source {COMPLETIONS}/sandgate.bash"),
    "zsh": (["zsh", "-f", "-i"],
            f"cp {COMPLETIONS}/sandgate.zsh _sandgate; fpath+=$PWD; bindkey -e; "
            "autoload compinit; compinit -uD"),
}
TYPED = {
    "route imp": "route import",
    "serve --max-ho": "serve --max-hops",
    "serve --listen *:80 --node-protocol au": "serve --listen *:80 --node-protocol auto",
    "serve --node-protocol=au": "serve --node-protocol=auto",
    "serve -c my": "serve -c my.conf",
    "serve --tls-cert=my": "serve --tls-cert=my.conf",
    "serve --workers my": "serve --workers my",
}


@pytest.fixture
def shell_environment(tmp_path):
    (tmp_path / "my.conf").touch()
    return clean_environment(tmp_path, {"PATH": f"{BINARY.parent}:{os.environ['PATH']}",
                                        "TERM": "vt100"})


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_on_a_terminal(tmp_path, shell_environment, cleanup, shell):
    command, setup = SHELLS[shell]
    terminal, far_end = pty.openpty()
    process = subprocess.Popen(["setsid", "--ctty", *command], cwd=tmp_path, env=shell_environment,
                               stdin=far_end, stdout=far_end, stderr=far_end)
    for undo in (lambda: os.close(terminal), lambda: os.close(far_end), process.wait, process.kill):
        cleanup.callback(undo)

    def enter(keys):
        """Returns what the shell wrote before its next prompt."""
        os.write(terminal, keys.encode() + b"\n")
        screen = b""
        while not re.search(rb"\n[^\n]*ready>", screen):
            assert becomes_readable(terminal), screen
            screen += os.read(terminal, 4096)
        return screen.decode()

    enter(f"{setup}; set -o noglob; PS1=ready'>'")
    for typed, completed in TYPED.items():
        # Control-A goes to the start of the line.
        screen = enter(f"sandgate {typed}\t\x01echo got''ten ")
        assert f"gotten sandgate {completed}\r" in screen


def test_fish_completes(tmp_path, shell_environment):
    for typed, completed in TYPED.items():
        script = f"source {COMPLETIONS}/sandgate.fish; complete -C 'sandgate {typed}'"
        offered = subprocess.check_output(["fish", "--no-config", "-c", script], cwd=tmp_path,
                                          env=shell_environment, text=True)
        expected = [] if typed == completed else completed.split()[-1:]
        assert [line.split("\t")[0] for line in offered.splitlines()] == expected


def seconds(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600}[duration[-1]]


def checked_settings(directory, redis, *flags, env=None):
    done = run_sandgate(directory, "check", *flags, "--redis", redis.url, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(re.findall(r"^(\S+) = (.*)  # ", done.stdout, re.M))


def longest_drain(settings):
    return seconds(settings["drain-delay"]) + seconds(settings["drain-timeout"])


def test_systemd_outwaits_a_drain(tmp_path, redis):
    unit = (CONF / "systemd" / "sandgate.service.in").read_text()
    patience = seconds(re.search(r"^TimeoutStopSec=(\d+m)in$", unit, re.M)[1])
    assert patience > longest_drain(checked_settings(tmp_path, redis, "-c", CONF / "sandgate.conf"))


def test_the_kubernetes_objects_agree_with_their_settings(tmp_path, redis):
    objects = {each["kind"]: each
               for each in yaml.safe_load_all((CONF / "kubernetes.yaml").read_text())}
    (tmp_path / "pod.conf").write_text(objects["ConfigMap"]["data"]["sandgate.conf"])
    settings = checked_settings(tmp_path, redis, "-c", "pod.conf")
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    container, = pod["containers"]
    assert {port["name"]: f"*:{port['containerPort']}" for port in container["ports"]} == {
        "http": settings["listen"], "admin": settings["admin"], "probes": settings["probes"]}
    assert pod["terminationGracePeriodSeconds"] > longest_drain(settings)
    probe = container["readinessProbe"]
    assert (probe["failureThreshold"] - 1) * probe["periodSeconds"] >= seconds(
        settings["drain-delay"])


def test_a_compose_replica_is_healthy_until_it_drains(tmp_path, redis, start_gateway):
    replica = yaml.safe_load((CONF / "compose.yaml").read_text())["services"]["a"]
    env = replica["environment"] | {"SANDGATE_DOMAIN": "a.test"}
    settings = checked_settings(tmp_path, redis, env=env)
    assert seconds(replica["stop_grace_period"]) > longest_drain(settings)
    port = free_port()
    probe = [word.replace(settings["probes"].removeprefix("*:"), str(port))
             for word in replica["healthcheck"]["test"][1:]]
    gateway = start_gateway(env=env, probes=f"127.0.0.1:{port}")
    assert subprocess.run(probe).returncode == 0
    os.kill(gateway.pid, signal.SIGTERM)
    wait_for(lambda: gateway.probe("/readyz") == 503, "the drain to begin")
    assert subprocess.run(probe).returncode != 0


@pytest.mark.parametrize("name, form", [("debian/changelog", "sandgate ({}-"),
                                        ("Containerfile", "-t sandgate:{} "),
                                        ("kubernetes.yaml", "image: sandgate:{}\n")])
def test_the_version_is_the_same_everywhere(tmp_path, name, form):
    version = run_sandgate(tmp_path, "--version").stdout.split()[1]
    assert form.format(version) in (CONF / name).read_text()

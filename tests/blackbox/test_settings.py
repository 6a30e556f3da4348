"""Where settings come from, how mistakes are reported, and `sandgate check`."""

import os
import re
from pathlib import Path

import pytest

from support.command import run_sandgate
from support.environment import ROOT
from support.ports import free_port

CLEAN = "domain = a.test\nmax-hops = 3\nidle-timeout = 5m\n"


@pytest.fixture
def check(tmp_path):
    def run(*flags, file=None, env=None):
        if file is not None:
            (tmp_path / "my.conf").write_bytes(file if isinstance(file, bytes) else file.encode())
            flags = ("-c", "my.conf", *flags)
        return run_sandgate(tmp_path, "check", *flags, env=env)
    return run


def shown(done):
    """The (name, value, place) of each setting that a successful check lists."""
    assert done.returncode == 0, done.stderr
    return re.findall(r"^(\S+) = (.*)  # (.*)$", done.stdout, re.MULTILINE)


def assert_refused(done, *words, status=2):
    assert done.returncode == status, done.stdout + done.stderr
    for word in words:
        assert word in done.stderr


def test_a_flag_beats_a_variable_which_beats_the_file(check):
    done = check("--max-hops", "1", "--path-routing",
                 env={"SANDGATE_MAX_HOPS": "2", "SANDGATE_PORT_WAIT": "2s", "SANDGATE_WORKERS": ""},
                 file="max-hops = 3\nport-wait = 3s\nworkers = 3\npath-routing = off\n")
    assert sorted(shown(done)) == [("max-hops", "1", "--max-hops"),
                                   ("path-routing", "true", "--path-routing"),
                                   ("port-wait", "2s", "SANDGATE_PORT_WAIT"),
                                   ("workers", "3", "my.conf:3")]


def test_a_list_comes_whole_from_its_strongest_source(check):
    file = "domain = a.test, b.test\ndomain = c.test\n"
    assert [row[1] for row in shown(check(file=file))] == ["a.test", "b.test", "c.test"]
    done = check("--domain=d.test", "--domain", "e.test", file=file)
    assert [row[1] for row in shown(done)] == ["d.test", "e.test"]


@pytest.mark.parametrize("file", [
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    "\ufeff" + CLEAN,
    CLEAN.rstrip(),
    "\n\n" + CLEAN.replace("\n", " \t\n\n    "),
    CLEAN.replace(" = ", "="),
    CLEAN.replace(" = ", ": "),
    "\xa0" + CLEAN.replace(" ", "\xa0"),
    CLEAN.replace("max-hops", "MAX_HOPS"),
    "# one\n; two\n[sandgate]\n" + CLEAN.replace("\n", "  # why = so\n"),
    CLEAN.replace("a.test", '"a.test" # quoted').replace("5m", "'5m' ; too"),
], ids=["crlf", "cr", "bom", "no-last-newline", "indented", "tight", "colon", "no-break-spaces",
        "capitals", "comments", "quotes"])
def test_a_file_reads_the_same_however_it_was_saved(check, file):
    assert [row[:2] for row in shown(check(file=file))] == [
        ("domain", "a.test"), ("max-hops", "3"), ("idle-timeout", "5m")]


@pytest.mark.parametrize("file, words", [
    ("\n# note\nidle-timeuot = 5m\n", ["my.conf:3", "idle-timeuot", "mean idle-timeout?"]),
    ("redis-url = redis://x\n", ["my.conf:1", "mean redis?"]),
    ("max-hops = 3\r\nidle-timeout = 5\r\n", ["my.conf:2", '"5"', "with a unit"]),
    ("workers = 0\n", ["my.conf:1", "from 1 to 1024"]),
    ("workers = 1\n\nworkers = 2\n", ["my.conf:3", "already set at my.conf:1"]),
    ("workers =\n", ["my.conf:1", "needs a value"]),
    ("\nworkers 2\n", ["my.conf:2", "name = value"]),
    ("listen 127.0.0.1:80\n", ["my.conf:1", "name = value"]),
    ("listen-tls = *:443\n", ["my.conf:1", "needs tls-cert"]),
    ("tls-cert = a, b\ntls-key = c\n", ["my.conf:2", "its own tls-key"]),
    ("listen = localhost:9901\n", ["my.conf:1", "also the address of admin"]),
    ("redis-ca = ca.pem\n", ["my.conf:1", "rediss"]),
    ("allow-origin = http://a.test\n", ["my.conf:1", "only for `sandgate dev`"]),
    pytest.param(CLEAN.encode("utf-16"), ["my.conf:1", "UTF-16"], id="utf-16"),
    pytest.param("\ndomain = " + "a" * 10000, ["my.conf:2", "too long"], id="long"),
])
def test_a_mistake_in_the_file_is_named_with_its_line(check, file, words):
    assert_refused(check(file=file), *words)


@pytest.mark.parametrize("flags, words", [
    (["--lisen", ":80"], ["--lisen", "mean --listen?"]),
    (["--confg=x"], ["mean --config?"]),
    (["--workers"], ["--workers needs a value"]),
    (["--domain", "--workers", "1"], ["--domain needs a value"]),
    (["--listen", "8080"], ["--listen", "HOST:PORT"]),
    (["--profile", "other"], ["native", "e2b"]),
    (["my.conf"], ["--name VALUE"]),
    (["-c", "absent.conf"], ["absent.conf", "No such file"]),
    (["-c", "."], ["Is a directory"]),
])
def test_a_mistake_in_a_flag_is_named(check, flags, words):
    assert_refused(check(*flags), *words)


def test_a_mistake_in_a_variable_is_named(check):
    assert_refused(check(env={"SANDGATE_WORKER": "2"}), "SANDGATE_WORKER:", "mean workers?")
    assert_refused(check(env={"SANDGATE_WORKERS": "many"}), "SANDGATE_WORKERS:", "whole number")
    assert_refused(check(env={"SANDGATE_REDIS_URL": "x"}), "ignored", "mean redis?", status=0)


def test_the_variables_of_a_kubernetes_service_are_not_settings(check):
    done = check(env={"SANDGATE_PORT": "tcp://10.0.0.1:80", "SANDGATE_SERVICE_HOST": "10.0.0.1",
                      "SANDGATE_NODE_PORT": "tcp://10.0.0.2:80", "SANDGATE_PORT_80_TCP_PORT": "80"})
    assert (shown(done), done.stderr) == ([], "")


def test_paths_in_the_file_start_from_its_directory(check, tmp_path, authority):
    directory = tmp_path / "etc"
    directory.mkdir()
    (directory / "ca.pem").write_bytes(authority.cert.read_bytes())
    (directory / "my.conf").write_text("upstream-ca = ca.pem\n")
    done = check(env={"SANDGATE_CONFIG": "etc/my.conf"})
    assert shown(done) == [("upstream-ca", "etc/ca.pem", "etc/my.conf:1")]


@pytest.mark.parametrize("given, taken", [("off", "off"), ("-", "-"), ("a.log", "./a.log")])
def test_check_creates_no_access_log(check, tmp_path, given, taken):
    (tmp_path / "log.conf").write_text(f"access-log = {given}\n")
    assert shown(check("-c", "./log.conf"))[0][1] == taken
    assert not (tmp_path / "a.log").exists()


def test_check_loads_the_files_that_settings_name(check, tmp_path, authority):
    one, other = authority.issue("a.test"), authority.issue("b.test")
    assert check("--tls-cert", one.cert, "--tls-key", one.key).returncode == 0
    assert_refused(check("--tls-cert", one.cert, "--tls-key", other.key), other.key.name, status=1)
    (tmp_path / "secret").write_text("short\n")
    assert_refused(check("--tls-ticket-secret=secret"), "fewer than 32 bytes", status=1)
    assert_refused(check("--user=no-such-user"), "no-such-user", status=1)


def test_check_says_which_notice_mode_is_in_force(check, start_redis):
    server = start_redis()
    assert "sends change notices: route-max-age (60s)" in check("--redis", server.url).stdout
    server.client.execute_command("ACL", "SETUSER", "default", "-client|tracking")
    done = check("--redis", server.url)
    assert done.returncode == 0
    assert "refuses change notices: route-max-age-unwatched (1s)" in done.stdout


def test_check_fails_without_redis_and_never_shows_its_password(check, start_redis):
    server = start_redis(password="right")
    for url, status in [(f"redis://:hunter2@127.0.0.1:{server.port}", 1),
                        (f"redis://:hunter2@127.0.0.1:{free_port()}", 1),
                        ("redis://:hunter2@127.0.0.1:port", 2)]:
        done = check("--redis", url)
        assert done.returncode == status
        assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["api", "admin-url", "resume-url"])
def test_a_refused_url_is_not_repeated_with_its_password(check, name):
    done = check(f"--{name}", "https://me:hunter2@control.test")
    assert_refused(done, f"{name} is not valid")
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("example", ["sandgate.conf", "e2b.conf"])
def test_the_examples_are_valid(check, redis, example):
    assert shown(check("-c", ROOT / "conf" / example, "--redis", redis.url))


def test_the_reference_page_is_current(tmp_path):
    page = run_sandgate(tmp_path, "--help=markdown").stdout
    assert page == (ROOT / "docs" / "settings.md").read_text(), "run `make -C build docs`"


def test_help_lists_every_setting(tmp_path):
    names = re.findall(r"^\| `([a-z0-9-]+)` ", (ROOT / "docs" / "settings.md").read_text(), re.M)
    done = run_sandgate(tmp_path, "serve", "--help")
    assert "listen" in names
    assert re.findall(r"^  --([a-z0-9-]+)", done.stdout, re.M) == names


def test_a_mistyped_command_gets_a_suggestion(tmp_path):
    assert_refused(run_sandgate(tmp_path, "sevre"), "mean `sandgate serve`?")
    assert_refused(run_sandgate(tmp_path), "Usage:")


def worker_count(gateway):
    names = [path.read_text() for path in Path(f"/proc/{gateway.pid}/task").glob("*/comm")]
    return names.count("sandgate-worker\n")


def test_there_is_a_worker_for_each_usable_cpu(start_gateway):
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    assert worker_count(start_gateway(workers=None, wrapper=one_cpu)) == 1
    assert worker_count(start_gateway(workers=3, wrapper=one_cpu)) == 3


def test_the_descriptor_limit_is_raised_and_bounds_connections(start_gateway):
    gateway = start_gateway(wrapper=["prlimit", "--nofile=100:1000"])
    limits = Path(f"/proc/{gateway.pid}/limits").read_text()
    assert re.search(r"Max open files +1000 +1000 ", limits)
    gateway.wait_until(lambda: "max-connections" in gateway.log, "the start to be logged")
    assert f"max-connections {1000 - 96 - 76 - 3}," in gateway.log

"""The cube profile reads CubeProxy's own configuration."""

import json
import re
import signal
from types import SimpleNamespace

import pytest
from redis import RedisCluster

from support import cube
from support.command import run_sandgate, settings_shown
from support.environment import ROOT
from support.ports import free_port
from support.process import adopted
from support.redis_groups import NAME, Cluster, Sentinel
from support.wait import holds_for, wait_for

PASSWORD = "p@ss/w%rd?; #\"'"
QUOTED = '"' + PASSWORD.replace('"', '\\"') + '"'


@pytest.fixture
def conf(tmp_path):
    return tmp_path / "global.conf"


@pytest.fixture
def check(tmp_path, conf):
    """Runs `sandgate check`, which binds no port."""
    def run(text, *flags, **env):
        conf.write_bytes(text.encode())
        return run_sandgate(tmp_path, "check", "--profile=cube", f"--cube-global-conf={conf}",
                            *flags, env=env)
    return run


@pytest.fixture
def redis_lines(redis):
    return f'set $redis_ip "127.0.0.1";\nset $redis_port "{redis.port}";\n'


def test_the_defaults_are_those_of_cubeproxys_image(check, redis_lines):
    settings = settings_shown(check(redis_lines))
    assert settings >= {"listen = *:8081", "listen = *:9090", "platform-listen = 127.0.0.1:8082",
                        "resume-url = http://127.0.0.1:8083/internal/resume", "drain-delay = 0",
                        "path-routing = true", "connect-timeout = 3s"}
    assert not any(line.startswith(("listen-tls", "cube-proxy-id")) for line in settings)


def test_a_certificate_opens_the_tls_port_and_a_token_the_admin_port(check, redis_lines, authority):
    pair = authority.issue("*.cube.app")
    done = check(redis_lines + "set $cube_admin_token hidden;", f"--tls-cert={pair.cert}",
                 f"--tls-key={pair.key}")
    assert settings_shown(done) >= {"listen-tls = *:8080", "platform-listen = *:8082"}
    assert "hidden" not in done.stdout


def test_a_blank_token_opens_nothing(check, redis_lines):
    settings = settings_shown(check(redis_lines + 'set $cube_admin_token "";',
                                    CUBE_PROXY_ADMIN_TOKEN=" "))
    assert "platform-listen = 127.0.0.1:8082" in settings
    assert not any(line.startswith("cube-admin-token") for line in settings)


def test_variables_move_the_ports_and_our_own_settings_win(check, redis_lines):
    settings = settings_shown(check(
        redis_lines + 'set $cube_sidecar_addr "";', "--path-routing=false",
        CUBE_PROXY_HTTP_PORT="80", CUBE_PROXY_GRPC_PORT=" 9091",
        CUBE_PROXY_REGISTRY_ENABLE="1", CUBE_PROXY_ID="a", CUBE_PROXY_ADMIN_URL="http://a:82",
        CUBE_PROXY_HEARTBEAT_INTERVAL_MS="5"))
    assert settings >= {"listen = *:80", "listen = *:9091", "platform-listen = *:82",
                        "path-routing = false", "cube-heartbeat-interval = 1000ms"}
    assert not any(line.startswith("resume-url") for line in settings)


def test_the_helm_charts_variables_do_without_global_conf(tmp_path, start_redis, authority):
    redis, pair = start_redis(password=PASSWORD), authority.issue("*.cube.app")
    assert settings_shown(run_sandgate(
        tmp_path, "check", "--profile=cube", f"--tls-cert={pair.cert}", f"--tls-key={pair.key}",
        env={"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(redis.port), "REDIS_DB": "0",
             "REDIS_PASSWORD": PASSWORD, "REDIS_MASTER_NAME": "", "NODE_IP": "10.0.0.1",
             "CUBE_SIDECAR_LISTEN_ADDR": "manager:8083", "CUBE_PROXY_ADMIN_TOKEN": "shared",
             "CUBE_PROXY_HTTP_LISTEN_PORT": "80", "CUBE_PROXY_HTTPS_LISTEN_PORT": "443",
             "CUBE_PROXY_GRPC_LISTEN_PORT": "90", "CUBE_PROXY_ADMIN_LISTEN": "0.0.0.0",
             "CUBE_PROXY_ADMIN_PORT": "82"})) >= {
        "listen = *:80", "listen = *:90", "listen-tls = *:443", "platform-listen = 0.0.0.0:82",
        "cube-host-ip = 10.0.0.1", "cube-admin-token = (not shown)",
        "resume-url = http://manager:8083/internal/resume"}


@pytest.mark.parametrize("text, flags, env, words", [
    ("", [], {}, "needs CubeSandbox's Redis"),
    ('\nset $redis_pd "hidden;\n', [], {}, "global.conf:3: a quote is not closed"),
    ("set $redis_pd hidden\nset $redis_ip a;", [], {}, "global.conf:2: expected `set $name"),
    ("set $redis_pd hidden", [], {}, "global.conf:1: the last directive has no semicolon"),
    ("set $redis_ip a; set $redis_port x; set $redis_pd hidden;", [], {}, "global.conf: redis"),
    ("{redis}set $cube_proxy_host_ip __IP__;", [], {}, "expected an IP address"),
    ("{redis}", ["--cube-global-conf=missing"], {}, "missing"),
    ("{redis}", ["--activity-interval=1s"], {}, "lifecycle manager"),
    ("{redis}", [], {"CUBE_PROXY_HTTP_PORT": "http"}, "CUBE_PROXY_HTTP_PORT"),
    ("{redis}", [], {"CUBE_PROXY_REGISTRY_ENABLE": "1"}, "needs CUBE_PROXY_ID"),
    ("{redis}", [], {"CUBE_PROXY_REGISTRY_ENABLE": "1", "CUBE_PROXY_ID": "a"}, "cube-admin-url"),
])
def test_a_mistake_is_named(check, redis_lines, text, flags, env, words):
    done = check(text.format(redis=redis_lines), *flags, **env)
    assert done.returncode != 0 and words in done.stderr
    assert "hidden" not in done.stderr


def test_global_conf_alone_configures_a_replica(
        start_gateway, start_redis, start_sandbox, conf, old):
    redis, resumer, port = start_redis(password=PASSWORD), start_sandbox(), free_port()
    conf.write_bytes(f"""\ufeff# Written by the installer; don't "edit.
        set $redis_ip "127.0.0.9"; set  $REDIS_IP\t'127.0.0.1' ;
        set $redis_port {redis.port}; # set $redis_port 1;

        set $redis_pd {QUOTED};
        set $redis_index 2; set $timeout_min 500; set $redis_master_name "";
        resolver 127.0.0.1 valid=5s;
        set $cube_proxy_host_ip "{cube.THIS_NODE}";
        set $cube_sidecar_addr "127.0.0.1:{resumer.port}";
        set $cube_admin_token "shared";
        """.replace("\n", "\r\n").encode())
    gateway = start_gateway(profile="cube", cube_global_conf=conf, redis=None,
                            platform_listen=f"127.0.0.1:{port}")
    redis.client = redis.database(2)
    record = cube.put(redis, old, ports=(old.port,), HostIP=cube.THIS_NODE, SandboxIP=old.address)
    assert cube.Manager(gateway, port).call("GET", "healthz").status == 403
    cube.Manager(gateway, port, "shared").push(record, "paused")
    stream = gateway.client().send("GET", record.host_at(old.port))
    call = resumer.accept()
    assert call.head.target == f"/internal/resume?sandbox_id={record.id}"
    call.respond()
    assert stream.reply().body == b"old"


def test_redis_may_be_behind_sentinels(check, redis, tmp_path, cleanup):
    sentinel = Sentinel(tmp_path, redis.port, password="a&b")
    cleanup.callback(sentinel.stop)
    done = check(f"""set $redis_master_name {NAME}; set $redis_index 0; set $redis_sentinel_pd a&b;
                     set $redis_sentinel_nodes "127.0.0.1:{free_port()}, {sentinel.endpoint},";""")
    assert "Redis sends change notices" in done.stdout, done.stderr


def test_redis_may_be_a_cluster(start_gateway, start_redis, conf, old):
    nodes, port = Cluster(start_redis).primaries, free_port()
    conf.write_text(f"set $redis_cluster_nodes 127.0.0.1:{nodes[0].port}; set $redis_index 0;")
    gateway = start_gateway(**cube.settings(cube_global_conf=conf, redis=None,
                                            platform_listen=f"127.0.0.1:{port}",
                                            cube_proxy_id="a", cube_admin_url="http://a"))
    manager, http = cube.Manager(gateway, port), gateway.client()
    cluster = SimpleNamespace(client=RedisCluster("127.0.0.1", nodes[0].port))
    for prefix in [cube.KEY, cube.OLD_KEY] * 3:
        record = cube.put(cluster, old, prefix=prefix)
        assert http.get(record.host).body == b"old"
        manager.push(record, "pausing")
        assert http.get(record.host).status == 503
    wait_for(lambda: "heartbeat_last_pushed_ms" in manager.call("GET", "healthz").json(),
             "a heartbeat")


def test_the_registrys_variables_name_redis_when_nothing_else_does(check, start_redis):
    redis = start_redis(password=PASSWORD)
    done = check("", CUBE_PROXY_REGISTRY_REDIS_HOST="127.0.0.1", CUBE_PROXY_REGISTRY_REDIS_DB="1",
                 CUBE_PROXY_REGISTRY_REDIS_PORT=str(redis.port),
                 CUBE_PROXY_REGISTRY_REDIS_PASSWORD=PASSWORD)
    assert "Redis sends change notices" in done.stdout, done.stderr


def test_the_sample_file_is_valid(tmp_path, conf, redis_lines):
    conf.write_text(redis_lines)
    assert "listen = *:80" in settings_shown(run_sandgate(
        tmp_path, "check", "-c", ROOT / "conf" / "cube.conf", f"--cube-global-conf={conf}"))


def test_after_an_upgrade_only_the_successor_announces_itself(
        start_gateway, start_redis, start_sandbox, cleanup):
    def started_at():
        return json.loads(redis.client.hget("cube:v1:shared:cube_proxy:registry", "a") or "{}").get(
            "started_at")
    redis, sandbox = start_redis(), start_sandbox()
    gateway = start_gateway(**cube.settings(redis=redis.url, cube_proxy_id="a",
                                            cube_admin_url="http://a",
                                            cube_heartbeat_interval="10ms"))
    first = wait_for(started_at, "the announcement")
    gateway.client().send("GET", cube.put(redis, sandbox).host)
    sandbox.accept().start()
    gateway.send_signal(signal.SIGUSR2)
    successor = wait_for(lambda: re.search(r"process (\d+) serves", gateway.log), "the upgrade")
    cleanup.enter_context(adopted(int(successor[1])))
    wait_for(lambda: "no longer accepting" in gateway.log and started_at() != first, "the change")
    holds_for(lambda: started_at() != first, "the successor's row", 0.3)

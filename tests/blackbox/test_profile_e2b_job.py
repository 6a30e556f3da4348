"""The e2b profile as client-proxy's job starts and stops it: by variables alone."""

import base64
import contextlib
import re
import signal
from pathlib import Path

import pytest

from support.certificates import Authority
from support.client import Client
from support.command import run_sandgate, settings_shown
from support.e2b import catalog, unlisted
from support.environment import ROOT
from support.exchanges import assert_flows, forwarded_head, open_stream
from support.ports import free_port, is_listening
from support.process import adopted
from support.redis_groups import SLOTS, Cluster
from support.wait import PATIENCE, holds_for, wait_for

# What E2B's deployments set besides, and what they leave empty.
JOB = {"SANDGATE_PROFILE": "e2b", "NODE_ID": "4b1e", "NODE_IP": "10.0.0.7", "ENVIRONMENT": "prod",
       "REDIS_POOL_SIZE": "40", "REDIS_CLUSTER_URL": "", "REDIS_TLS_CA_BASE64": "",
       "REDIS_TLS_ENABLED": "false", "OTEL_COLLECTOR_GRPC_ENDPOINT": "localhost:4317"}
NO_FLAGS = dict.fromkeys(["listen", "listen_tls", "tls_cert", "tls_key", "domain", "workers",
                          "redis"])
PASSWORD = "p@ss:/%41 ?&#,word"


@pytest.fixture
def node(start_sandbox):
    return start_sandbox()


@pytest.fixture
def start_job(start_gateway, redis, node, cleanup):
    """Gives the gateway and a client of its health port."""
    def start(variables={}, **settings):
        port, health_port = free_port(), free_port()
        gateway = start_gateway(**NO_FLAGS | settings, node_port=node.port, env={
            **JOB, "PROXY_PORT": str(port), "HEALTH_PORT": str(health_port),
            "REDIS_URL": f"127.0.0.1:{redis.port}", **variables})
        gateway.port, gateway.health_port = port, health_port
        gateway.wait_until(lambda: is_listening(health_port), "the health port")
        return gateway, cleanup.enter_context(contextlib.closing(Client("http1", health_port)))
    return start


def health(client, method="GET", path="/health"):
    reply = client.request(method, "10.0.0.7", path)
    return reply.status, reply.body


def check(directory, variables, *flags):
    return run_sandgate(directory, "check", *flags, env={**JOB, **variables})


def test_variables_alone_start_it(start_job, redis, node):
    gateway, probe = start_job()
    for kind in "http1", "h2c":
        forwarded_head(gateway.client(kind), node, catalog(redis).host)
    for method, path in ("GET", "/health"), ("POST", "/"), ("PURGE", "/v1/routes?x=1"):
        assert health(probe, method, path) == (200, b"healthy")


@pytest.mark.parametrize("sign", ["NODE_ID", "REDIS_URL"])
def test_the_jobs_defaults(tmp_path, redis, sign):
    variables = ({"NODE_ID": "4b1e", "SANDGATE_REDIS": redis.url} if sign == "NODE_ID"
                 else {"NODE_ID": "", "REDIS_URL": f"127.0.0.1:{redis.port}"})
    done = check(tmp_path, variables | {"API_INTERNAL_GRPC_ADDRESS": "localhost:5009"})
    assert settings_shown(done) >= {
        "listen = *:3002", "platform-listen = *:3003", "drain-timeout = 24h",
        "max-buffered = 256m", "wake-timeout = 90s"}


def test_a_drain(start_job, redis, node):
    gateway, probe = start_job(drain_delay="3s")
    stream = open_stream(gateway.client(), node, catalog(redis).host)
    gateway.send_signal(signal.SIGTERM)
    wait_for(lambda: health(probe) == (503, b"unhealthy"), "health to fail")
    forwarded_head(gateway.client(), node, catalog(redis).host)
    gateway.wait_until(lambda: "no longer accepting" in gateway.log, "the delay to pass")
    assert_flows(*stream)
    assert health(probe) == (503, b"unhealthy")
    gateway.close_clients()
    wait_for(lambda: not gateway.running, "the exit")


def test_healthy_from_the_first_contact_with_redis_on(start_job, start_redis):
    redis = start_redis()
    redis.stop()
    gateway, probe = start_job({"REDIS_URL": f"127.0.0.1:{redis.port}"}, ready=False)
    assert health(probe) == (503, b"unhealthy")
    redis.start()
    wait_for(lambda: health(probe) == (200, b"healthy"), "health")
    redis.stop()
    assert gateway.client().get(unlisted().host).status == 503
    assert health(probe) == (200, b"healthy")


def test_a_successor_takes_the_ports_only_once_it_is_healthy(start_job, start_redis, cleanup):
    redis = start_redis()
    gateway, _ = start_job({"REDIS_URL": f"127.0.0.1:{redis.port}"})

    def is_healthy():
        with contextlib.closing(Client("http1", gateway.health_port)) as fresh:
            return health(fresh) == (200, b"healthy")

    redis.stop()
    gateway.send_signal(signal.SIGUSR2)
    children = Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children")
    cleanup.enter_context(adopted(int(wait_for(children.read_text, "a successor"))))
    holds_for(lambda: is_healthy() and "upgraded" not in gateway.log, "the old one to serve", 1)
    redis.start()
    assert gateway.popen.wait(2 * PATIENCE) == 0
    assert is_healthy()
    assert gateway.client().get(unlisted().host).error == (502, "sandbox_not_found")


@pytest.fixture
def start_tls_redis(start_redis, authority):
    """The server, which the test reaches in cleartext, and its port for TLS."""
    def start(*options):
        port, certificate = free_port(), authority.issue("localhost")
        return start_redis("--tls-port", port, "--tls-cert-file", certificate.cert,
                           "--tls-key-file", certificate.key, "--tls-auth-clients", "no",
                           "--tls-ca-cert-file", authority.cert, *options, password=PASSWORD), port
    return start


def tls_variables(*authorities, encode=base64.b64encode):
    pem = b"".join(authority.cert.read_bytes() for authority in authorities)
    return {"REDIS_TLS_ENABLED": "True", "REDIS_PASSWORD": PASSWORD,
            "REDIS_TLS_CA_BASE64": encode(pem).decode()}


def test_redis_with_tls_and_a_password(start_tls_redis, authority, tmp_path):
    address, other = {"REDIS_URL": f"localhost:{start_tls_redis()[1]}"}, Authority(tmp_path)
    system = {"SSL_CERT_FILE": str(authority.cert)}
    for trust in (tls_variables(other, authority), tls_variables() | system,
                  tls_variables(authority, encode=base64.encodebytes)):
        done = check(tmp_path, address | trust)
        assert done.returncode == 0, done.stderr
    done = check(tmp_path, address | tls_variables(other) | system)
    assert done.returncode != 0 and "certificate" in done.stderr


def test_a_cluster_wins_and_its_nodes_bear_the_seeds_name(start_job, start_tls_redis, authority,
                                                          node):
    redis, port = start_tls_redis("--cluster-enabled", "yes", "--tls-cluster", "yes",
                                  "--cluster-port", free_port(),
                                  "--cluster-announce-ip", "127.0.0.1")
    Cluster.command(redis, "ADDSLOTSRANGE", 0, SLOTS - 1)
    gateway, _ = start_job({"REDIS_CLUSTER_URL": f"localhost:{port}", **tls_variables(authority)})
    wait_for(lambda: b"cluster_state:ok" in Cluster.command(redis, "INFO"), "the cluster")
    forwarded_head(gateway.client(), node, catalog(redis).host)


EDGE = {"API_EDGE_GRPC_ADDRESS": "localhost:5109"}


@pytest.mark.parametrize("variables, message", [
    ({"REDIS_URL": ""}, "needs REDIS_URL, REDIS_CLUSTER_URL or redis"),
    ({"REDIS_URL": "redis://:secret@localhost:1"}, "REDIS_URL: expected HOST:PORT, and not a URL"),
    ({"REDIS_CLUSTER_URL": "localhost:1/2"}, "REDIS_CLUSTER_URL: expected HOST:PORT"),
    ({"REDIS_TLS_ENABLED": "maybe"}, "REDIS_TLS_ENABLED: expected true or false"),
    ({"REDIS_PASSWORD": "secret"}, "REDIS_PASSWORD needs REDIS_TLS_ENABLED"),
    ({"REDIS_TLS_CA_BASE64": "eA=="}, "REDIS_TLS_CA_BASE64 needs REDIS_TLS_ENABLED"),
    ({"REDIS_TLS_ENABLED": "1", "REDIS_TLS_CA_BASE64": "eA=="}, "expected base64 of PEM"),
    ({"REDIS_TLS_ENABLED": "1", "REDIS_TLS_CA_BASE64": "*"}, "expected base64 of PEM"),
    ({"PROXY_PORT": "70000"}, "PROXY_PORT: expected a port"),
    ({"HEALTH_PORT": "http"}, "HEALTH_PORT: expected a port"),
    ({"PROXY_PORT": "3003"}, "PROXY_PORT: *:3003 is also the address of platform-listen"),
    ({"HEALTH_PORT": "3002"}, "PROXY_PORT: *:3002 is also the address of platform-listen"),
    ({"API_INTERNAL_GRPC_ADDRESS": "unix:///api"}, "API_INTERNAL_GRPC_ADDRESS: expected HOST:PORT"),
    (EDGE | {"API_EDGE_GRPC_OAUTH_CLIENT_ID": "e", "API_EDGE_GRPC_OAUTH_CLIENT_SECRET": "secret"},
     "needs API_EDGE_GRPC_OAUTH_TOKEN_URL as well"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_mistakes_are_named(tmp_path, redis, variables, message):
    done = check(tmp_path, {"REDIS_URL": f"127.0.0.1:{redis.port}", **variables})
    assert done.returncode != 0 and message in done.stderr and "secret" not in done.stderr


def test_our_own_settings_win(tmp_path, redis):
    done = check(tmp_path, {"REDIS_URL": "not even an address", "PROXY_PORT": "3003"},
                 f"--redis={redis.url}", "--listen=localhost:3002")
    assert done.returncode == 0, done.stderr


def test_the_admin_port_may_be_the_health_port(tmp_path, redis):
    done = check(tmp_path, {"HEALTH_PORT": "3003"}, f"--redis={redis.url}", "--admin=*:3003")
    assert done.returncode == 0, done.stderr


def test_outside_the_job_no_port_is_opened_unasked(start_gateway):
    gateway = start_gateway(profile="e2b")
    gateway.wait_until(lambda: "started" in gateway.log, "the log")
    assert f":{gateway.admin_port}" in gateway.log and not re.search(r":3003\b", gateway.log)


def test_the_example_answers_the_balancer(start_gateway, cleanup):
    port = free_port()
    start_gateway(config=ROOT / "conf" / "e2b.conf", platform_listen=f"127.0.0.1:{port}")
    probe = cleanup.enter_context(contextlib.closing(Client("http1", port)))
    assert health(probe) == health(probe, path="/readyz") == (200, b"healthy")

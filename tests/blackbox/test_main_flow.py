"""The main job with real parts only: Redis, redis-cli, two replicas, curl, nghttp and nginx."""

import json
import os

import pytest

from support.process import run_tool
from support.redis_server import DOMAIN, new_id


@pytest.fixture
def host(redis, nginx, upstream_kind):
    id = new_id()
    record = {"address": "127.0.0.1", "ports": {"3000": nginx.ports[upstream_kind]},
              "protocol": upstream_kind}
    assert run_tool("redis-cli", "-p", redis.port, "SET", f"sandgate:route:{id}",
                    json.dumps(record)) == b"OK\n"
    return f"3000-{id}.{DOMAIN}"


def curl(gateway, kind, host, path, *options):
    scheme, port = ("https", gateway.tls_port) if kind.endswith("tls") else ("http", gateway.port)
    version = {"h2c": "--http2-prior-knowledge", "h2-tls": "--http2"}.get(kind, "--http1.1")
    return run_tool("curl", "-q", "-sS", version, "--cacert", gateway.authority.cert, *options,
                    "--connect-to", f"::127.0.0.1:{port}", f"{scheme}://{host}:8443{path}")


def test_curl_reaches_nginx_through_either_replica(gateway, shared_gateway, client_kind, host,
                                                   upstream_kind):
    seen = "HTTP/2.0" if upstream_kind == "h2c" else "HTTP/1.1"
    spoken = "2" if client_kind.startswith("h2") else "1.1"
    for replica in gateway, shared_gateway(workers=2):
        output = curl(replica, client_kind, host, "/request?a=%20b", "-w", " via %{http_version}")
        assert output.decode() == f"{seen} {host}:8443 /request?a=%20b via {spoken}"


def test_curl_downloads_a_file_and_a_range_of_it(gateway, client_kind, host, tmp_path):
    content = os.urandom(3_000_000)
    (tmp_path / "file").write_bytes(content)
    assert curl(gateway, client_kind, host, "/file") == content
    assert curl(gateway, client_kind, host, "/file", "-r", "1000-1999") == content[1000:2000]


def test_nghttp_fetches_several_streams_at_once(gateway, host, tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 100_000)
    for url in f"http://127.0.0.1:{gateway.port}", f"https://127.0.0.1:{gateway.tls_port}":
        output = run_tool("nghttp", "-m", 20, "-H", f":authority: {host}", f"{url}/file")
        assert output == b"x" * 2_000_000


def test_probes_need_no_token(gateway):
    assert gateway.probe("/healthz") == 200
    assert gateway.probe("/readyz") == 200

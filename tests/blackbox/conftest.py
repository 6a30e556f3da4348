"""Fixtures. `gateway` and `redis` are shared between tests; the `start_*` ones make private ones.

A test that takes `client` runs once per client protocol, and one that takes `sandbox` or `route`
once per upstream protocol. Narrow either with parametrize("client_kind" or "upstream_kind", ...).
"""

import concurrent.futures
import contextlib
import resource

import pytest

pytest.register_assert_rewrite("support")

from support.certificates import Authority  # noqa: E402
from support.client import CLIENT_KINDS  # noqa: E402
from support.gateway import Gateway  # noqa: E402
from support.nginx import Nginx  # noqa: E402
from support.redis_server import RedisServer  # noqa: E402
from support.sandbox import UPSTREAM_KINDS, Sandbox, answer  # noqa: E402
from support.scene import Scene  # noqa: E402
from support.wire import RawSandbox  # noqa: E402


def pytest_configure():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture
def start_redis(tmp_path_factory, cleanup):
    """start_redis(*options, password=None), for tests that disturb Redis."""
    def start(*options, **keywords):
        server = RedisServer(tmp_path_factory.mktemp("redis"), *options, **keywords)
        cleanup.callback(server.stop)
        return server
    return start


@pytest.fixture
def start_gateway(tmp_path_factory, authority, redis, cleanup):
    """start_gateway(head_timeout="200ms", ...): on the shared Redis unless redis=URL or None."""
    def start(ready=True, **settings):
        gateway = Gateway(tmp_path_factory.mktemp("gateway"), authority,
                          **{"redis": redis.url, **settings})
        cleanup.callback(lambda: print(gateway.log))
        cleanup.callback(gateway.stop)
        if ready:
            gateway.wait_ready()
        return gateway
    return start


@pytest.fixture(scope="session")
def gateway_pool():
    pool = {}
    yield pool
    with contextlib.ExitStack() as stack:
        for gateway in pool.values():
            stack.callback(gateway.stop)


@pytest.fixture
def shared_gateway(gateway_pool, tmp_path_factory, authority, redis, cleanup):
    """Like start_gateway, but tests that ask for the same settings share one process."""
    def check(key, log_start):
        gateway = gateway_pool[key]
        gateway.close_clients()
        print(gateway.log[log_start:])
        try:
            assert gateway.probe("/healthz") == 200, "the gateway did not survive the test"
            gateway.assert_no_report()
        except (AssertionError, OSError):
            gateway_pool.pop(key).stop()
            raise

    def share(**settings):
        key = repr(sorted(settings.items()))
        is_new = key not in gateway_pool
        if is_new:
            gateway_pool[key] = Gateway(tmp_path_factory.mktemp("gateway"), authority,
                                        **{"redis": redis.url, **settings})
        cleanup.callback(check, key, len(gateway_pool[key].log))
        if is_new:
            gateway_pool[key].wait_ready()
        return gateway_pool[key]
    return share


@pytest.fixture
def gateway(shared_gateway, authority):
    """Default settings and one worker, so that which connection gets reused is predictable."""
    return shared_gateway(upstream_ca=authority.cert)


@pytest.fixture
def node_gateway(shared_gateway, redis):
    """A second gateway to stand behind the first. Its routes are those put in database 1."""
    return shared_gateway(redis=f"{redis.url}/1", trusted_proxy="127.0.0.1/32")


@pytest.fixture
def start_sandbox(cleanup):
    """start_sandbox(protocol="http1", handler=None, ...): see Sandbox."""
    return lambda *arguments, **options: cleanup.enter_context(
        contextlib.closing(Sandbox(*arguments, **options)))


@pytest.fixture
def raw_sandbox(cleanup):
    return cleanup.enter_context(contextlib.closing(RawSandbox()))


@pytest.fixture(params=CLIENT_KINDS)
def client_kind(request):
    return request.param


@pytest.fixture(params=UPSTREAM_KINDS)
def upstream_kind(request):
    return request.param


@pytest.fixture
def client(gateway, client_kind):
    return gateway.client(client_kind)


@pytest.fixture
def sandbox(start_sandbox, upstream_kind):
    return start_sandbox(upstream_kind)


@pytest.fixture
def route(redis, sandbox):
    return redis.route(sandbox)


@pytest.fixture
def nginx(tmp_path, cleanup):
    server = Nginx(tmp_path)
    cleanup.callback(server.end)
    return server


@pytest.fixture
def background():
    """background(function, *arguments) gives a Future."""
    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        yield pool.submit


@pytest.fixture
def start_scene(start_gateway, redis, cleanup):
    """start_scene(**settings): a private gateway with a well-behaved neighbour on it."""
    return lambda **settings: cleanup.enter_context(
        contextlib.closing(Scene(start_gateway(**settings), redis)))


@pytest.fixture
def old(start_sandbox):
    """With `new`, the two ends of a move."""
    return start_sandbox(handler=answer(b"old"))


@pytest.fixture
def new(start_sandbox):
    return start_sandbox(handler=answer(b"new"))

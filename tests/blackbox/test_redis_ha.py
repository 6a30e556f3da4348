"""Redis under Sentinel, as a cluster, and over TLS."""

import contextlib
import signal
import threading
from urllib.parse import urlsplit

import pytest

from support.certificates import Authority
from support.exchanges import assert_flows, open_stream
from support.ports import free_port
from support.redis_groups import (NAME, QUICK_SYNC, SLOTS, Cluster, Sentinel, is_primary,
                                  wait_replicated)
from support.redis_server import Route, new_id
from support.wait import holds_for, wait_for

UNAVAILABLE = (503, "store_unavailable")
NOT_FOUND = (502, "sandbox_not_found")


@pytest.fixture
def start_sentinel(tmp_path, cleanup):
    def start(*arguments, **keywords):
        sentinel = Sentinel(tmp_path, *arguments, **keywords)
        cleanup.callback(sentinel.stop)
        return sentinel
    return start


def wait_answer(client, route, body):
    wait_for(lambda: client.get(route.host).body == body, f"{body} to answer")


def assert_follows(client, server, old, new, id=None):
    """The gateway watches this server, reads from it, and sees a change on it."""
    wait_for(lambda: b"__redis__:invalidate" in server.client.pubsub_channels(), "a subscriber")
    route = server.route(old, id)
    wait_answer(client, route, b"old")
    holds_for(lambda: client.get(route.host).body == b"old", "the route is served", 0.2)
    server.route(new, route.id)
    wait_answer(client, route, b"new")


def wait_unready(gateway, cause):
    gateway.wait_until(lambda: cause in gateway.log, f"{cause!r} to be logged")
    gateway.wait_until(lambda: gateway.probe("/readyz") == 503, "/readyz to give 503")


@contextlib.contextmanager
def never_failing(gateway, route, background):
    """Requests the route throughout the block."""
    client, done = gateway.client(), threading.Event()
    assert client.get(route.host).status == 200

    def request():
        while not done.wait(0.005):
            assert client.get(route.host).error == (200, None)
    requests = background(request)
    try:
        yield
    finally:
        done.set()
    requests.result()


class TestSentinel:
    @pytest.fixture
    def primary(self, start_redis):
        return start_redis(*QUICK_SYNC)

    @pytest.fixture
    def replica(self, start_redis, primary):
        replica = start_redis("--replicaof", "127.0.0.1", primary.port, *QUICK_SYNC)
        wait_replicated(primary, replica)
        return replica

    def test_two_passwords_and_a_dead_sentinel(self, start_redis, start_sentinel, start_gateway,
                                               old, new):
        primary = start_redis(password="secret-one")
        sentinel = start_sentinel(primary.port, f"sentinel auth-pass {NAME} secret-one",
                                  password="secret-two")
        gateway = start_gateway(redis=f"redis+sentinel://:secret-one@127.0.0.1:{free_port()},"
                                      f"{sentinel.endpoint}/{NAME}?sentinel_password=secret-two")
        assert_follows(gateway.client(), primary, old, new)
        assert "secret" not in gateway.log

    def test_an_unknown_name_is_reported(self, primary, start_sentinel, start_gateway):
        url = f"redis+sentinel://{start_sentinel(primary.port).endpoint}/other"
        wait_unready(start_gateway(redis=url, ready=False), "No such master")

    @pytest.mark.parametrize("fault", ["planned", "killed", "frozen"])
    def test_a_failover(self, primary, replica, start_sentinel, start_gateway, start_sandbox, old,
                        new, background, fault):
        sentinel = start_sentinel(primary.port, down_after_ms=60000 if fault == "planned" else 1500)
        sentinel.wait_knows_replica()
        gateway = start_gateway(redis=f"redis+sentinel://{sentinel.endpoint}/{NAME}",
                                gone_grace="100ms")
        client, sandbox, known = gateway.client(), start_sandbox(), primary.node_route(old)
        unreplicated = primary.route(sandbox)
        wait_replicated(primary, replica)
        replica.client.config_set("replica-read-only", "no")
        replica.delete(unreplicated)
        streams = open_stream(client, sandbox, unreplicated.host)

        with never_failing(gateway, known, background):
            if fault == "planned":
                sentinel.client.sentinel_failover(NAME)
            else:
                primary.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            sentinel.wait_names(replica)
            assert_follows(client, replica, old, new)
            assert client.get(unreplicated.host).error == NOT_FOUND
            holds_for(lambda: not streams[0].cut, "the stream lives", 0.5)
        assert_flows(*streams)

    @pytest.mark.parametrize("frozen_peer", [False, True], ids=["alone", "with a frozen peer"])
    def test_a_route_on_a_primary_just_named_is_found(self, start_redis, primary, start_sentinel,
                                                      start_gateway, old, frozen_peer):
        other, sentinel = start_redis(), start_sentinel(primary.port)
        peers = [start_sentinel(primary.port)] if frozen_peer else []
        endpoints = ",".join(each.endpoint for each in [sentinel, *peers])
        client = start_gateway(redis=f"redis+sentinel://{endpoints}/{NAME}",
                               lookup_timeout="10s").client()
        for peer in peers:
            peer.send_signal(signal.SIGSTOP)
        for server in [other, primary] * 3:
            route = server.route(old)
            sentinel.switch_to(server)
            assert client.get(route.host).error == (200, None)
            assert client.get(Route(new_id(), {}).host).error == NOT_FOUND

    def test_no_route_leads_to_a_replica(self, primary, replica, start_sentinel, start_gateway):
        sentinel = start_sentinel(primary.port)
        sentinel.wait_knows_replica()
        client = start_gateway(redis=f"redis+sentinel://{sentinel.endpoint}/{NAME}").client()
        route = primary.put({"address": "127.0.0.1", "node_port": replica.port})
        assert client.get(route.host).error == (403, "address_forbidden")

    def test_a_sentinel_that_lags_is_outvoted(self, start_redis, primary, start_sentinel,
                                              start_gateway, old, new):
        successor = start_redis()
        lagging = start_sentinel(primary.port)
        current = start_sentinel(successor.port, f"sentinel config-epoch {NAME} 5")
        client = start_gateway(
            redis=f"redis+sentinel://{lagging.endpoint},{current.endpoint}/{NAME}").client()
        assert_follows(client, successor, old, new)
        assert client.get(primary.route(old).host).error == NOT_FOUND

    def test_a_primary_that_nobody_confirms_is_an_outage(self, primary, start_sentinel,
                                                         start_gateway, old):
        sentinel = start_sentinel(primary.port)
        gateway = start_gateway(redis=f"redis+sentinel://{sentinel.endpoint}/{NAME}",
                                lookup_timeout="300ms")
        client, direct, via_node = gateway.client(), primary.route(old), primary.node_route(old)
        wait_answer(client, direct, b"old")
        wait_answer(client, via_node, b"old")
        sentinel.send_signal(signal.SIGSTOP)
        wait_for(lambda: client.get(direct.host).error == UNAVAILABLE, "the outage")
        assert client.get(Route(new_id(), {}).host).error == UNAVAILABLE
        assert client.get(via_node.host).body == b"old"
        assert gateway.probe("/readyz") == 200
        sentinel.send_signal(signal.SIGCONT)
        wait_answer(client, direct, b"old")

    def test_roles_swap_without_sentinel(self, primary, replica, start_gateway, old, new):
        client = start_gateway(redis=primary.url).client()
        assert_follows(client, primary, old, new)
        replica.client.replicaof("NO", "ONE")
        primary.client.replicaof("127.0.0.1", replica.port)
        route = replica.route(old)
        wait_answer(client, route, b"old")
        replica.route(new, route.id)
        wait_answer(client, route, b"new")


class TestCluster:
    @pytest.fixture
    def cluster(self, start_redis):
        return Cluster(start_redis)

    def test_each_primary_is_read_and_watched(self, cluster, start_gateway, old, new):
        client = start_gateway(redis=cluster.url).client()
        for index, primary in enumerate(cluster.primaries):
            assert client.get(Route(cluster.id_on(index), {}).host).error == NOT_FOUND
            assert_follows(client, primary, old, new, cluster.id_on(index))
            assert "errorstat_MOVED" not in primary.client.info("errorstats")

    @pytest.mark.parametrize("to_new_node", [False, True], ids=["to a peer", "to a new node"])
    def test_a_slot_moves(self, cluster, start_gateway, start_sandbox, old, new, background,
                          to_new_node):
        source = cluster.primaries[0]
        target = cluster.add_node() if to_new_node else cluster.primaries[1]
        gateway, sandbox = start_gateway(redis=cluster.url, gone_grace="100ms"), start_sandbox()
        client = gateway.client()
        busy, held = source.route(old, cluster.id_on(0)), source.route(sandbox, cluster.id_on(0))
        streams = open_stream(client, sandbox, held.host)
        with never_failing(gateway, busy, background):
            for route in busy, held:
                cluster.begin_move(route, source, target)
                wait_for(lambda: "errorstat_ASK" in source.client.info("errorstats"), "an ASK")
                holds_for(lambda: not streams[0].cut, "the stream lives", 0.3)
                cluster.end_move(route, source, target)
            assert_follows(client, target, old, new, busy.id)
        assert_flows(*streams)

    def test_the_seed_fails_over(self, cluster, start_gateway, old, new, background):
        seed, other = cluster.primaries
        replica = cluster.add_replica(seed)
        known, ids = seed.node_route(old, cluster.id_on(0)), [cluster.id_on(i) for i in (0, 1)]
        wait_replicated(seed, replica)
        gateway = start_gateway(redis=cluster.url)
        client = gateway.client()
        with never_failing(gateway, known, background):
            seed.stop()
            assert client.get(Route(ids[0], {}).host).error == UNAVAILABLE
            assert client.get(other.route(old, ids[1]).host).body == b"old"
            cluster.command(replica, "FAILOVER", "TAKEOVER")
            wait_for(lambda: is_primary(replica), "the takeover")
            assert_follows(client, replica, old, new, ids[0])

    def test_a_primary_steps_down(self, cluster, start_gateway, old, new):
        primary = cluster.primaries[1]
        replica = cluster.add_replica(primary)
        client, id = start_gateway(redis=cluster.url).client(), cluster.id_on(1)
        assert_follows(client, primary, old, new, id)
        wait_replicated(primary, replica)
        cluster.command(replica, "FAILOVER", "FORCE")
        wait_for(lambda: not is_primary(primary), "the primary to step down")
        assert_follows(client, replica, old, new, id)

    def test_a_server_that_is_no_cluster_is_reported(self, redis, start_gateway):
        url = f"redis+cluster://127.0.0.1:{redis.port}"
        wait_unready(start_gateway(redis=url, ready=False), "cluster support disabled")


class TestTls:
    @pytest.fixture
    def start_tls_redis(self, start_redis, authority):
        """The server, which the test reaches in cleartext, and its URL for TLS."""
        def start(name="127.0.0.1", *options, clients="no"):
            port, certificate = free_port(), authority.issue(name)
            server = start_redis("--tls-port", port, "--tls-cert-file", certificate.cert,
                                 "--tls-key-file", certificate.key, "--tls-auth-clients", clients,
                                 "--tls-ca-cert-file", authority.cert, *options)
            return server, f"rediss://127.0.0.1:{port}"
        return start

    def test_a_client_certificate(self, start_tls_redis, start_gateway, authority, old, new):
        server, url = start_tls_redis(clients="yes")
        wait_unready(start_gateway(redis=url, redis_ca=authority.cert, ready=False), "Redis at")
        identity = authority.issue("gateway")
        gateway = start_gateway(redis=url, redis_ca=authority.cert, redis_cert=identity.cert,
                                redis_key=identity.key)
        assert_follows(gateway.client(), server, old, new)

    def test_another_authority_is_refused(self, start_tls_redis, start_gateway, tmp_path):
        _, url = start_tls_redis()
        for trusted in None, Authority(tmp_path).cert:
            wait_unready(start_gateway(redis=url, redis_ca=trusted, ready=False), "certificate")

    def test_the_name_is_verified(self, start_tls_redis, start_gateway, authority, old):
        server, url = start_tls_redis("cache.test")
        wait_unready(start_gateway(redis=url, redis_ca=authority.cert, ready=False), "mismatch")
        gateway = start_gateway(redis=url, redis_ca=authority.cert, redis_server_name="cache.test")
        assert gateway.client().get(server.route(old).host).body == b"old"

    def test_a_clusters_nodes_bear_the_seeds_name(self, start_tls_redis, start_gateway, authority,
                                                  old, new):
        server, url = start_tls_redis("localhost", "--cluster-enabled", "yes", "--tls-cluster",
                                      "yes", "--cluster-port", free_port(),
                                      "--cluster-announce-ip", "127.0.0.1")
        Cluster.command(server, "ADDSLOTSRANGE", 0, SLOTS - 1)
        gateway = start_gateway(redis=url.replace("://127.0.0.1", "+cluster://localhost"),
                                redis_ca=authority.cert)
        assert_follows(gateway.client(), server, old, new)

    def test_sentinel(self, start_tls_redis, start_sentinel, start_gateway, authority, old, new):
        server, url = start_tls_redis()
        port, certificate = free_port(), authority.issue("127.0.0.1")
        start_sentinel(urlsplit(url).port, f"tls-port {port}", f"tls-cert-file {certificate.cert}",
                       f"tls-key-file {certificate.key}", f"tls-ca-cert-file {authority.cert}",
                       "tls-auth-clients no", "tls-replication yes")
        gateway = start_gateway(redis=f"rediss+sentinel://127.0.0.1:{port}/{NAME}",
                                redis_ca=authority.cert)
        assert_follows(gateway.client(), server, old, new)

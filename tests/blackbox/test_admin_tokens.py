"""Who may call the admin API, and what a limited token can do."""

import json
import signal
import stat

import pytest

from support.admin import TOKEN_PATH, Admin
from support.command import run_sandgate
from support.environment import MIB
from support.ports import free_port
from support.redis_server import DOMAIN, new_id
from support.wait import wait_for

TOKENS = ("\ufeff# Saved on Windows\r\n\r\nroot-token\r\n"
          "  acme-token\tOwner=acme  networks=10.1.0.0/16,fd00:1::/32 # a tenant\r\n"
          "zeta-token owner=zeta")


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "tokens"
    path.write_bytes(TOKENS.encode())
    return path


@pytest.fixture
def gateway(shared_gateway, token_file):
    return shared_gateway(admin_token_file=token_file)


def status_with(gateway, token):
    return Admin(gateway, token).call("GET", "/v1/routes?limit=1").status


@pytest.mark.parametrize("token", ["", "root", "root-token2", "ROOT-TOKEN", "#", "owner=zeta"])
def test_a_wrong_token_does_nothing(gateway, token):
    id = new_id()
    reply = Admin(gateway, token).put(id, address="10.0.0.1")
    assert reply.error == (401, "unauthorized") and reply.headers["WWW-Authenticate"] == "Bearer"
    assert Admin(gateway, token).call("GET", "/v1/anything").status == 401
    assert Admin(gateway, "root-token").get(id).status == 404


def test_the_probe_listener_has_no_api_and_no_route_reaches_it(start_gateway, redis):
    port = free_port()
    gateway = start_gateway(probes=f"127.0.0.1:{port}", admin_token="t")
    for path in ("/healthz", "/readyz?from=balancer", "/metrics"):
        assert Admin(gateway, "", port).call("GET", path).status == 200
        assert Admin(gateway, "").call("GET", path).status == 200
    assert Admin(gateway, "t", port).get("a").error == (404, "no_such_endpoint")
    route = redis.put({"address": "127.0.0.1", "ports": {"3000": port}})
    assert gateway.client().get(route.host, "/healthz").error == (403, "address_forbidden")


def test_a_changed_file_takes_effect_and_a_broken_one_does_not(start_gateway, tmp_path):
    path = tmp_path / "tokens"
    path.write_text("old\n")
    gateway = start_gateway(admin_token_file=path, admin_token="flag")
    path.write_text("new\n")
    wait_for(lambda: status_with(gateway, "new") == 200, "the new token")
    assert (status_with(gateway, "old"), status_with(gateway, "flag")) == (401, 200)
    path.write_text("newer owner=\n")
    wait_for(lambda: "tokens:1: expected one owner" in gateway.log, "the complaint")
    assert (status_with(gateway, "new"), status_with(gateway, "newer")) == (200, 401)
    assert not (gateway.directory / TOKEN_PATH).exists()


@pytest.mark.parametrize("content, words", [
    (b"# none\n", "holds no token"),
    (b"a\ns3cret tenant=acme\n", "tokens:2: expected TOKEN [owner=NAME]"),
    (b"s3cret owner = acme\n", "expected one owner"),
    (b"s3cret networks=\n", "expected networks"),
    (b"s3cret networks=example.com\n", "expected networks"),
    (b"s3cret\n  owner=acme\n", "tokens:2: the line must begin with its token"),
    (b"s3cret\ns3cret owner=acme\n", "tokens:2: this token is given twice"),
    ("s3cret".encode("utf-16"), "UTF-16"),
])
def test_a_bad_token_file_is_named_but_not_quoted(tmp_path, content, words):
    (tmp_path / "tokens").write_bytes(content)
    done = run_sandgate(tmp_path, "check", "--admin-token-file", "tokens")
    assert done.returncode != 0 and words in done.stderr and "s3cret" not in done.stderr


class TestGenerated:
    @staticmethod
    def lists_routes(gateway, env):
        return run_sandgate(gateway.directory, "route", "list", "--prefix=none",
                            f"--admin=127.0.0.1:{gateway.admin_port}", env=env).returncode == 0

    def test_gateways_that_start_together_share_one_private_file(self, start_gateway, tmp_path):
        env = {"HOME": str(tmp_path)}
        gateways = [start_gateway(env=env, ready=False) for _ in range(4)]
        for gateway in gateways:
            gateway.wait_ready()
        path = tmp_path / TOKEN_PATH
        token = path.read_text().strip()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600 and len(token) == 64
        assert list(path.parent.iterdir()) == [path]
        for gateway in gateways:
            assert self.lists_routes(gateway, env)
            wait_for(lambda: str(path) in gateway.log, "the log to name the file")
            assert token not in gateway.log

    def test_a_home_that_cannot_be_written(self, start_gateway, tmp_path):
        env = {"HOME": "/dev/null", "XDG_RUNTIME_DIR": "", "TMPDIR": str(tmp_path)}
        assert self.lists_routes(start_gateway(env=env), env)

    def test_with_nowhere_to_write_sandboxes_are_served_and_the_api_is_shut(self, start_gateway):
        env = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "TMPDIR"), "/dev/null")
        gateway = start_gateway(env=env)
        wait_for(lambda: "until admin-token is set" in gateway.log, "the warning")
        assert status_with(gateway, "") == status_with(gateway, " ") == 401

    @pytest.mark.parametrize("file_mode, directory_mode", [(0o644, 0o700), (0o600, 0o777)])
    def test_a_file_that_others_could_know_is_not_used(self, start_gateway, tmp_path, file_mode,
                                                       directory_mode):
        path, env = tmp_path / TOKEN_PATH, {"HOME": str(tmp_path)}
        path.parent.mkdir(parents=True)
        path.write_text("planted\n")
        path.chmod(file_mode)
        path.parent.chmod(directory_mode)
        gateway = start_gateway(env=env)
        assert status_with(gateway, "planted") == 401 and self.lists_routes(gateway, env)

    def test_deleting_the_file_and_reloading_replaces_the_token(self, start_gateway):
        gateway = start_gateway()
        old = Admin(gateway).token
        (gateway.directory / TOKEN_PATH).unlink()
        gateway.send_signal(signal.SIGHUP)
        wait_for(lambda: status_with(gateway, old) == 401, "the old token to lapse")
        assert status_with(gateway, None) == 200


class TestLimited:
    @pytest.fixture(params=["redis", "embedded"])
    def gateway(self, request, shared_gateway, token_file):
        store = {} if request.param == "redis" else {"redis": None}
        return shared_gateway(admin_token_file=token_file, **store)

    @pytest.fixture
    def acme(self, gateway):
        return Admin(gateway, "acme-token")

    @pytest.fixture
    def root(self, gateway):
        return Admin(gateway, "root-token")

    def test_it_manages_its_own_routes(self, acme):
        id = new_id()
        assert acme.put(id, address="10.1.0.1").json["owner"] == "acme"
        assert acme.put(id, address="fd00:1::5", owner="acme").status == 200
        assert acme.routes(f"prefix={id}") == {id: acme.get(id).json}
        assert acme.delete(id).status == 204

    @pytest.mark.parametrize("owner", ["zeta", "ACME", "acme2", None])
    def test_anothers_route_is_out_of_sight_and_reach(self, acme, root, owner):
        id = new_id()
        absent = acme.get(id).json, acme.delete(id).json, acme.explain(f"80-{id}.{DOMAIN}")
        route = root.put(id, address="10.1.0.1", execution="e", state="paused",
                         **({"owner": owner} if owner else {})).json
        assert (acme.get(id).json, acme.delete(id).json,
                acme.explain(f"80-{id}.{DOMAIN}")) == absent
        assert {acme.delete(id, f"?execution={run}").status for run in "ef"} == {404}
        assert id not in acme.routes("limit=1000") | acme.routes(f"prefix={id}&owner={owner}")
        assert acme.put(id, address="10.1.0.2").error == (403, "forbidden")
        assert root.get(id).json == route

    @pytest.mark.parametrize("owner", ["zeta", ""])
    def test_it_cannot_give_a_route_away(self, acme, owner):
        assert acme.put(new_id(), address="10.1.0.1", owner=owner).error == (403, "forbidden")

    @pytest.mark.parametrize("address", ["10.2.0.1", "127.0.0.1", "::ffff:10.2.0.1", "fd00:2::1",
                                         "localhost", "10.1.0.1.example.test"])
    def test_addresses_outside_its_networks_and_names_are_refused(self, acme, root, address):
        id = new_id()
        assert "networks" in acme.put(id, address=address).message
        assert root.get(id).status == 404

    def test_it_cannot_tie_up_the_gateway_with_slow_calls(self, gateway, start_sandbox):
        zeta, sandbox, id = Admin(gateway, "zeta-token"), start_sandbox(), new_id()
        zeta.put(id, address="127.0.0.1", ports={"80": sandbox.port})
        client, question = gateway.admin_client("h2c"), {"url": f"80-{id}.{DOMAIN}"}
        streams = [client.send("POST", "a", "/v1/explain", [("Authorization", "Bearer zeta-token")],
                               json.dumps(question).encode()) for _ in range(8)]
        exchanges = [sandbox.accept() for _ in streams]
        assert zeta.call("POST", "/v1/explain", question).error == (503, "overloaded")
        assert zeta.call("GET", "/v1/placements").error == (503, "overloaded")
        assert zeta.get(id).status == status_with(gateway, "acme-token") == 200
        for exchange in exchanges:
            exchange.respond()
        assert all(stream.reply().json()["ok"] for stream in streams)
        assert status_with(gateway, "zeta-token") == 200

    def test_an_outage_does_not_tell_it_where_redis_is(self, start_gateway, token_file):
        endpoint = f"127.0.0.1:{free_port()}"
        gateway = start_gateway(redis=f"redis://{endpoint}", admin_token_file=token_file,
                                ready=False)
        wait_for(lambda: endpoint in gateway.log and "listening on" in gateway.log, "a refusal")
        for token, is_told in ("root-token", True), ("zeta-token", False):
            admin = Admin(gateway, token)
            for said in (admin.get("a").json, admin.call("GET", "/v1/placements/a").json,
                         admin.explain(f"80-a.{DOMAIN}")):
                assert "store_unavailable" in str(said) and (endpoint in str(said)) == is_told

    @pytest.mark.parametrize("count, size", [(1000, 1), (16, MIB)])
    def test_its_unfinished_calls_leave_room_for_others(self, start_gateway, token_file, count,
                                                        size):
        gateway = start_gateway(admin_token_file=token_file, head_timeout="5m",
                                h2_max_streams=2000)
        zeta, client = Admin(gateway, "zeta-token"), gateway.admin_client("h2c")
        for _ in range(count):
            client.start("PUT", "a", "/v1/routes/a",
                         [("Authorization", "Bearer zeta-token")]).send(b" " * size)
        assert client.get("a", "/healthz").status == 200  # So all before it has arrived.
        assert zeta.put(new_id(), address="10.1.0.1").error == (503, "overloaded")
        assert Admin(gateway, "acme-token").put(new_id(), address="10.1.0.1").status == 200
        client.close()
        wait_for(lambda: zeta.put(new_id(), address="10.1.0.1").status == 200, "room again")

    def test_of_two_owners_racing_for_an_id_one_wins(self, gateway, root):
        """Both read the key as absent before either writes."""
        client = gateway.admin_client("h2c")
        for id in (new_id() for _ in range(20)):
            with gateway.paused():
                streams = {owner: client.send("PUT", "a", f"/v1/routes/{id}",
                                              [("Authorization", f"Bearer {owner}-token")],
                                              json.dumps({"address": "10.1.0.1"}).encode())
                           for owner in ("acme", "zeta")}
            statuses = {stream.reply().status: owner for owner, stream in streams.items()}
            assert set(statuses) == {200, 403} and root.get(id).json["owner"] == statuses[200]

"""`sandgate route`."""

import hashlib
import json

import pytest

from support.admin import Admin
from support.command import run_sandgate
from support.environment import BINARY, scaled
from support.gateway import clean_environment
from support.ports import free_port
from support.process import Process
from support.redis_server import new_id
from support.wait import PATIENCE


@pytest.fixture
def admin(shared_gateway):
    return Admin(shared_gateway())


@pytest.fixture
def id():
    return new_id()


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def words(done):
    return [line.split() for line in output(done).splitlines()]


def test_set_get_list_and_delete_for_people(admin, id):
    admin.cli("route", "set", f"{id}-b", "node7.internal", "--node-port", 5007, "--owner=acme")
    shown = words(admin.cli("route", "set", f"{id}-a", "10.0.0.1", "--ports=80=81,90=91"))
    assert shown == [["id", f"{id}-a"], ["address", "10.0.0.1"], ["ports", "80=81,90=91"]]
    assert words(admin.cli("route", "get", f"{id}-a")) == shown

    heading, first, second = output(admin.cli("route", "list", "--prefix", id)).splitlines()
    assert first.split()[:4] == [f"{id}-a", "10.0.0.1", "-", "80=81,90=91"]
    assert second.index("acme") == heading.index("OWNER") and "TTL" not in heading

    assert output(admin.cli("route", "delete", f"{id}-a")) == f"Deleted {id}-a.\n"
    done = admin.cli("route", "get", f"{id}-a")
    assert (done.returncode, done.stdout) == (1, "") and "there is no route" in done.stderr


def test_every_flag_of_set_and_json_for_programs(admin, id):
    assert json.loads(output(admin.cli("route", "list", "--json", "--prefix", id))) == []
    flags = ("--json --node-port 5007 --node-kind sandgate --protocol h2c --ttl 1h --execution e/1 "
             "--node n --owner o --state paused --token s3cret --public-ports 80,81 "
             "--public-ports 82 --tcp-ports 22 --host-mask localhost:${PORT} --max-requests 9 "
             "--tls-server-name n.test --tls-skip-verify")
    assert json.loads(output(admin.cli("route", "set", id, "10.0.0.1", *flags.split()))) == {
        "id": id, "address": "10.0.0.1", "node_port": 5007, "node_kind": "sandgate", "ttl": 3600,
        "protocol": "h2c", "execution": "e/1", "node": "n", "owner": "o", "state": "paused",
        "token_sha256": hashlib.sha256(b"s3cret").hexdigest(), "public_ports": [80, 81, 82],
        "tcp_ports": [22], "host_mask": "localhost:${PORT}", "max_requests": 9,
        "tls": {"server_name": "n.test", "verify": False}}
    listed = json.loads(output(admin.cli("route", "list", "--json", "--prefix", id)))
    assert [route["id"] for route in listed] == [id]
    assert "another execution" in admin.cli("route", "delete", id, "--execution=e/2").stderr
    assert json.loads(output(admin.cli("route", "delete", id, "--execution=e/1", "--json"))) == {
        "deleted": id}


def test_a_records_text_cannot_drive_the_terminal(admin, id):
    admin.put(id, address="10.0.0.1", **{"\x1b[2J": ["\x1b]0;x\x07", {"\n": "\u009b"}]})
    text = output(admin.cli("route", "get", id))
    assert text.count("\n") == 3 and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("arguments, status, message", [
    ("route", 2, "route import"),
    ("rout list", 2, "did you mean `sandgate route`"),
    ("route set a", 2, "usage: sandgate route set ID ADDRESS"),
    ("route get a b", 2, "usage: sandgate route get ID"),
    ("route set a b --port 80=81", 2, "did you mean --ports"),
    ("route set a b --ports 80", 2, "--ports PORT=PORT"),
    ("route set a b --ttl 60", 2, "with a unit"),
    ("route set a b --node-port x", 2, "whole number"),
    ("route delete a --execution=", 2, "--execution"),
    ("route set a b --protocol h3", 1, "protocol must be"),
    ("route get ../a?b", 1, "the ID is not valid"),
    ("route list --admin-token wrong", 1, "the admin token is not valid"),
    ("route import nothing.json", 1, "No such file"),
    ("route export /dev/full", 1, "No space left"),
])
def test_mistakes(admin, id, arguments, status, message):
    admin.put(id, address="10.0.0.1")
    done = admin.cli(*arguments.split())
    assert done.returncode == status and message in done.stderr


def test_help(tmp_path):
    assert "route export" in output(run_sandgate(tmp_path, "--help"))
    assert "--host-mask HOST" in output(run_sandgate(tmp_path, "route", "set", "--help"))


class TestFindingTheGateway:
    def test_by_its_config_file(self, start_gateway, tmp_path):
        (tmp_path / "tokens").write_text("first\nsecond owner=acme\n")
        gateway = start_gateway(redis=None, admin_token_file=tmp_path / "tokens")
        (tmp_path / "conf").write_text(f"admin = 127.0.0.1:{gateway.admin_port}\n"
                                       "admin-token-file = tokens\n")
        done = run_sandgate(tmp_path, "route", "set", "a", "10.0.0.1", "-c", "conf", "--json")
        assert json.loads(output(done)) == {"id": "a", "address": "10.0.0.1"}

    def test_by_a_url_with_verified_tls(self, tmp_path, start_sandbox, authority):
        def handle(stream):
            credential = stream.head.headers.get("authorization")
            stream.respond(body=json.dumps({"id": credential}).encode())
        server = start_sandbox(handler=handle,
                               tls=authority.issue("localhost").server_context("http/1.1"))
        command = ["route", "get", "a", "--admin-token=t",
                   f"--admin-url=https://localhost:{server.port}"]
        assert "certificate" in run_sandgate(tmp_path, *command).stderr
        done = run_sandgate(tmp_path, *command, env={"SSL_CERT_FILE": str(authority.cert)})
        assert words(done) == [["id", "Bearer", "t"]]

    def test_when_it_is_not_there(self, admin, tmp_path, start_sandbox):
        for port, message in [(free_port(), "Is the gateway running?"),
                              (start_sandbox(speaks_h2=False).port, "cannot reach the admin API"),
                              (admin.gateway.port, "not as the admin API does"),
                              (admin.port, "no admin token was found")]:
            done = run_sandgate(tmp_path, "route", "list", f"--admin=127.0.0.1:{port}")
            assert done.returncode == 1 and message in done.stderr


class TestImport:
    @pytest.fixture
    def run_import(self, admin, tmp_path):
        def run(content):
            path = tmp_path / "routes.json"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return admin.cli("route", "import", path)
        return run

    @pytest.mark.parametrize("flag", ["--admin=127.0.0.1:{}", "--admin-url=http://localhost:{}"])
    def test_an_export_from_one_store_imports_into_the_other(self, start_gateway, start_redis,
                                                             tmp_path, flag):
        count, redis = scaled(2500, 100_000), start_redis()
        source, target = Admin(start_gateway(redis=redis.url)), start_gateway(redis=None)
        redis.client.mset({f"sandgate:route:s{n}": json.dumps({"address": "a", "node": f"n{n}"})
                           for n in range(count)})
        output(source.cli("route", "export", tmp_path / "all"))
        command = [flag.format(target.admin_port), "--json"]
        done = run_sandgate(target.directory, "route", "import", tmp_path / "all", *command)
        assert json.loads(output(done)) == {"imported": count, "refused": 0}
        exported = output(run_sandgate(target.directory, "route", "export", *command))
        assert exported == (tmp_path / "all").read_text() and exported.count("\n") == count

    @pytest.mark.parametrize("spell", [
        lambda routes: "\n".join(map(json.dumps, routes)),
        lambda routes: "\ufeff\r\n" + "".join(f"  {json.dumps(r)} \r\n\r\n" for r in routes),
        lambda routes: "\n".join(json.dumps(route, indent=2) for route in routes),
        lambda routes: json.dumps(routes, indent="\t"),
    ], ids=["lines", "windows", "jq", "array"])
    def test_layouts(self, admin, run_import, id, spell):
        routes = [{"id": f"{id}-{n}", "address": f"10.0.0.{n}"} for n in range(3)]
        assert output(run_import(spell(routes))) == "Imported 3 routes.\n"
        assert admin.routes(f"prefix={id}") == {route["id"]: route for route in routes}

    @pytest.mark.parametrize("last, message", [
        ('{"id": "b", "addr', "routes.json:3: not valid JSON"),
        ('{"id": "b", "token": s3cret}', "routes.json:3: not valid JSON"),
        ('{"address": "a"}', 'routes.json:3: the route needs an "id"'),
        ("id,address", "routes.json:3: expected a route"),
        ('[{"id": "b", "address": "a"}', "expected , or ]"),
        ('{"id": "b", "ttl": NaN}', "routes.json:3: not valid JSON: it has no NaN"),
        ('{"id": "b", "ttl": -Infinity}', "it has no Infinity"),
        ('{"id": "b", "tls": True}', "write true in lower case"),
        ("{'id': 'b'}", "strings need double quotes"),
        ('{"id": "b",}', "remove the comma before }"),
        ('{"id": "b" // why\n}', "routes.json:3: not valid JSON: it has no comments"),
        ("# why", "routes.json:3: not valid JSON: it has no comments"),
        ("```", "Markdown fence"),
        ("\0", "UTF-16"),
    ])
    def test_a_broken_file_changes_nothing(self, admin, run_import, id, last, message):
        done = run_import(f'{{"id": "{id}", "address": "a"}}\n\n{last}')
        assert done.returncode == 1 and message in done.stderr and "cret" not in done.stderr
        assert admin.get(id).status == 404

    def test_a_whole_number_may_have_a_point(self, admin, run_import, id):
        record = {"id": id, "address": "a", "ports": {"80": 8080.0}, "tcp_ports": [22.0]}
        assert output(run_import(json.dumps(record))) == "Imported 1 route.\n"
        assert admin.get(id).json == record
        assert "max_requests" in run_import(json.dumps(record | {"max_requests": 1.5})).stderr

    def test_refused_routes_are_named_and_the_last_of_an_id_counts(self, admin, run_import, id):
        done = run_import("\n".join(map(json.dumps, [
            {"id": id, "address": "first"}, {"id": "bad"}, {"id": id.upper(), "address": "last"}])))
        assert done.returncode == 1 and "routes.json:2: bad: address is required" in done.stderr
        assert "replaces an earlier one" in done.stderr and admin.get(id).json["address"] == "last"

    def test_an_empty_file_is_taken_for_a_failed_export(self, run_import):
        assert "routes.json is empty" in run_import("\n").stderr
        assert output(run_import("[]")) == "Imported 0 routes.\n"

    def test_a_long_one_shows_progress(self, start_gateway, tmp_path, cleanup):
        gateway = start_gateway(redis=None)
        (tmp_path / "routes").write_text('{"id": "a", "address": "a"}')
        with gateway.paused():
            command = Process([BINARY, "route", "import", "routes",
                               f"--admin=127.0.0.1:{gateway.admin_port}"],
                              tmp_path / "log", clean_environment(gateway.directory))
            cleanup.callback(command.end)
            command.wait_until(lambda: "0 of 1 routes\n" in command.log, "progress")
        assert command.popen.wait(PATIENCE) == 0 and command.log.endswith("Imported 1 route.\n")

    def test_it_stops_at_trouble_that_is_not_a_routes_own(self, admin, run_import):
        admin.token = "wrong"
        done = run_import("".join(f'{{"id": "s{n}", "address": "a"}}' for n in range(1000)))
        assert done.stderr.count("\n") == 1 and "stopped after 0 of 1000" in done.stderr


@pytest.mark.parametrize("depth, status", [(32, 200), (33, 400), (2048, 400)])
def test_no_record_is_too_deep_to_be_listed(admin, id, depth, status):
    body = '{"address": "a", "note": %s%s}' % ("[" * (depth - 1), "]" * (depth - 1))
    assert admin.call("PUT", f"/v1/routes/{id}", body.encode()).status == status
    assert admin.cli("route", "export", "--prefix", id).returncode == 0


def test_json_output_has_no_controls_for_a_terminal(admin, id):
    note = "\x1b[2J \x9b2J \u202e caf\xe9"
    admin.put(id, address="a", note=note)
    for command in f"get {id} --json", f"list --prefix {id} --json", f"export --prefix {id}":
        output = admin.cli("route", *command.split()).stdout
        assert output.isascii() and "\x1b" not in output
        assert json.loads(output.strip("[]\n"))["note"] == note

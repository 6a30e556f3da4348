"""Making signed links: POST /v1/links/{id} and `sandgate sign`."""

import hashlib
import hmac
import json
import time
from urllib.parse import urlsplit

import pytest

from support.admin import Admin
from support.redis_server import DOMAIN, new_id
from support.sandbox import answer

SECRETS = ["n" * 32, "o" * 32]
DIGEST = hashlib.sha256(b"token").hexdigest()


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "tokens"
    path.write_text("root\nacme owner=acme\nzeta owner=zeta\n")
    return path


@pytest.fixture
def admin(shared_gateway, token_file):
    return Admin(shared_gateway(link_secret=SECRETS, admin_token_file=token_file,
                                domain=[DOMAIN, "other.test"]), "root")


@pytest.fixture
def route(redis, start_sandbox):
    return redis.route(start_sandbox(handler=answer(b"inside")), token_sha256=DIGEST, owner="acme",
                       public_ports=[80])


def sign(admin, id, **fields):
    return admin.call("POST", f"/v1/links/{id}", {"port": 3000, **fields})


def follow(gateway, url):
    parts = urlsplit(url)
    return gateway.client().get(parts.netloc, f"{parts.path}?{parts.query}")


def test_a_link_opens_the_sandbox_for_an_hour(admin, route):
    before = int(time.time())
    link = sign(admin, route.id).json
    assert before + 3600 <= link["expires"] <= time.time() + 3600
    assert link["url"] == f"https://{route.host}/?sandgate_pass={link['pass']}"
    assert admin.gateway.client().get(route.host).status == 403
    assert follow(admin.gateway, link["url"]).body == b"inside"


def test_the_first_secret_signs(admin, route):
    expires = int(time.time()) + 600
    text = f"sandgate-pass-v1\n{route.id}\n3000\n{expires}\n{DIGEST}"
    signature = hmac.new(SECRETS[0].encode(), text.encode(), "sha256").hexdigest()
    assert sign(admin, route.id.upper(), expires=expires).json["pass"] == f"{expires}.{signature}"


def test_the_pass_goes_between_the_query_and_the_fragment(admin, route):
    link = sign(admin, route.id, path="/a%20b?c=d#e?f", domain="other.test:8443",
                scheme="http").json
    assert link["url"] == (f"http://3000-{route.id}.other.test:8443/a%20b?c=d"
                           f"&sandgate_pass={link['pass']}#e?f")
    assert follow(admin.gateway, link["url"]).body == b"inside"


@pytest.mark.parametrize("fields, words", [
    ({"port": None}, "port must be"), ({"port": 65536}, "port must be"),
    ({"ttl": 0}, "ttl must be"), ({"ttl": "1h"}, "ttl must be"),
    ({"expires": 1}, "expires must be"), ({"expires": 2 * 10**12}, "expires must be"),
    ({"ttl": 1, "expires": 1}, "not both"), ({"tll": 1}, 'no field "tll"'),
    ({"path": "@evil.test"}, "path must"), ({"path": "/a\r\nb"}, "path must"),
    ({"path": "/" + "a" * 4096}, "path must"), ({"path": "/?sandgate_pass=1"}, "already"),
    ({"domain": "evil.test"}, "does not serve"), ({"domain": f"{DOMAIN}/x"}, "domain must"),
    ({"domain": f"{DOMAIN}:0"}, "domain must"), ({"scheme": "ftp"}, "scheme must"),
])
def test_a_bad_field_is_named(admin, route, fields, words):
    reply = sign(admin, route.id, **fields)
    assert reply.error == (400, "bad_request") and words in reply.message


def test_only_a_private_port_gets_a_link(admin, route, redis):
    assert sign(admin, new_id()).error == (404, "not_found")
    assert sign(admin, redis.put({"address": "127.0.0.1"}).id).error == (409, "not_private")
    assert sign(admin, route.id, port=80).error == (409, "not_private")
    assert sign(admin, redis.put({"v": 99}).id).error == (500, "record_unreadable")


def test_missing_settings_are_named(start_gateway, route):
    admin = Admin(start_gateway(domain=None))
    assert "domain is needed" in sign(admin, route.id).message
    assert sign(admin, route.id, domain=DOMAIN).error == (409, "no_link_secret")


def test_an_owner_signs_only_for_its_own(admin, route, redis):
    acme, zeta = Admin(admin.gateway, "acme"), Admin(admin.gateway, "zeta")
    assert sign(acme, route.id).status == 200
    assert sign(zeta, route.id).error == (404, "not_found")
    assert sign(acme, redis.put({"address": "127.0.0.1"}).id).error == (404, "not_found")


def test_under_dev_a_link_leads_to_the_gateways_own_port(start_gateway, route):
    gateway = start_gateway(command="dev", link_secret=SECRETS)
    url = sign(Admin(gateway), route.id).json["url"]
    assert url.startswith(f"http://{route.host}:{gateway.port}/?")
    assert follow(gateway, url).body == b"inside"


def test_the_command_prints_the_whole_url(admin, route):
    done = admin.cli("sign", route.id, 3000, "--path", "/" + "a" * 1000)
    assert done.returncode == 0 and follow(admin.gateway, done.stdout.strip()).body == b"inside"
    link = json.loads(admin.cli("sign", route.id, 3000, "--ttl=5m", "--json").stdout)
    assert 200 < link["expires"] - time.time() <= 300
    for port, words in ("http", "PORT must be"), (80, "needs no link"):
        done = admin.cli("sign", route.id, port)
        assert (done.returncode, done.stdout) == (1, "") and words in done.stderr

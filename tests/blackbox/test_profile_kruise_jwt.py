"""The kruise profile's JWT traffic tokens, and the keys that verify them."""

import contextlib
import hashlib
import hmac
import json
import time

import pytest

from support.admin import Admin
from support.certificates import Authority
from support.kruise import kube, own_kube, pod  # noqa: F401
from support.kube import (ACCESS_TOKEN, WANTS_JWT, host_of, id_of, outcome, sandbox_object)
from support.metrics import scrape
from support.oidc import ALGORITHMS, Key, Provider, base64url
from support.wait import wait_for

# flake8 takes a test's use of an imported fixture for a redefinition.
# flake8: noqa: F811

HEADER = "e2b-traffic-access-token"
CONFIG_MAP = "sandbox-system/sandbox-gateway-oidc-ca"
INVALID = (403, b"forbidden: invalid or missing traffic access token")
MISMATCH = (403, b"forbidden: traffic access token does not match sandbox")
NO_VERIFIER = (503, b"service unavailable: traffic access token verifier is not ready")
SERVED = (200, b"pod")
KEYS = {algorithm: Key(algorithm) for algorithm in ALGORITHMS}
KEY = KEYS["ES256"]


def jwt_settings(kube, provider, **settings):
    kube.config_maps[CONFIG_MAP] = provider.config_map
    return kube.settings(**{"enable_auth": True, "enable_jwt_auth": True,
                            "env": provider.variables, **settings})


@pytest.fixture(scope="session")
def provider(authority):
    with contextlib.closing(Provider(authority, *KEYS.values())) as server:
        yield server


@pytest.fixture
def own_provider(authority, cleanup):
    return cleanup.enter_context(contextlib.closing(Provider(authority, KEY)))


@pytest.fixture
def gateway(shared_gateway, kube, provider):
    return shared_gateway(**jwt_settings(kube, provider))


@pytest.fixture
def private(kube):
    return kube.put(sandbox_object(annotations={WANTS_JWT: "true", ACCESS_TOKEN: "secret"}))


@pytest.fixture
def show(private, pod):
    """show(gateway, token) gives the status and the body."""
    def request(gateway, token, sandbox=private, header=HEADER):
        with contextlib.closing(gateway.client()) as client:
            reply = client.get(host_of(sandbox, pod.port), "/", {header: token} if token else {})
        return reply.status, reply.body
    return request


def loads(gateway, result):
    return scrape(gateway)[f"oidc_loads_total{{result={result}}}"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm(gateway, show, private, pod, algorithm):
    token = KEYS[algorithm].token(private)
    other = KEYS[algorithm].token(private, sub="another")
    assert show(gateway, token) == SERVED
    assert pod.requests[0].head.headers.get(HEADER) is None
    assert show(gateway, f"{other.rpartition('.')[0]}.{token.rpartition('.')[2]}") == INVALID
    assert show(gateway, token[:-4]) == INVALID
    assert token not in gateway.log


@pytest.mark.parametrize("claim, seconds, expected", [
    ("exp", -30, SERVED), ("exp", -90, INVALID), ("exp", 100 * 365 * 86400, SERVED),
    ("nbf", 30, SERVED), ("nbf", 120, INVALID), ("iat", 30, SERVED), ("iat", 120, INVALID)])
def test_time_claims_have_a_minute_of_skew(gateway, show, private, claim, seconds, expected):
    assert show(gateway, KEY.token(private, **{claim: time.time() + seconds})) == expected


@pytest.mark.parametrize("changes", [{"exp": None}, {"iat": None}, {"nbf": None}, {"sub": ""},
                                     {"iss": None}, {"iss": "https://issuer.test/"},
                                     {"exp": "9999999999"}], ids=str)
def test_required_claims(gateway, show, private, changes):
    assert show(gateway, KEY.token(private, **changes)) == INVALID


@pytest.mark.parametrize("algorithm, header", [
    ("ES256", {"kid": None}), ("ES256", {"kid": "RS256"}), ("ES256", {"alg": "ES384"}),
    ("ES256", {"crit": ["exp"]}), ("PS256", {"kid": "RS256"})], ids=str)
def test_the_header_must_fit_the_key(gateway, show, private, algorithm, header):
    assert show(gateway, KEYS[algorithm].token(private, header)) == INVALID


def test_tokens_that_are_not_signed_with_a_private_key(gateway, show, private):
    unsigned = KEY.token(private, {"alg": "none"}).rpartition(".")[0]
    message = KEY.token(private, {"alg": "HS256"}).rpartition(".")[0]
    mac = hmac.digest(json.dumps(KEY.jwk).encode(), message.encode(), hashlib.sha256)
    for token in (None, "secret", "..", f"{unsigned}.", f"{unsigned}.AA",
                  f"{message}.{base64url(mac)}", f"Bearer {KEY.token(private)}"):
        assert show(gateway, token) == INVALID
    assert show(gateway, "secret", header="x-access-token") == INVALID


def test_a_token_opens_one_incarnation_of_one_sandbox(gateway, show, kube, private):
    token, annotations = KEY.token(private), {WANTS_JWT: "true"}
    assert show(gateway, token) == SERVED
    twin = kube.put(sandbox_object(annotations=annotations, uid=private["metadata"]["uid"]))
    assert show(gateway, token, twin) == MISMATCH
    assert show(gateway, KEY.token(private, sandbox=id_of(private))) == MISMATCH
    reborn = kube.put(sandbox_object(annotations=annotations, name=private["metadata"]["name"]))
    wait_for(lambda: show(gateway, token) == MISMATCH, "the old token to be refused")
    assert show(gateway, KEY.token(reborn)) == SERVED


def test_a_token_is_verified_once_but_still_expires(gateway, show, private):
    token, before = KEY.token(private), scrape(gateway)["jwt_verifications_total"]
    assert [show(gateway, token) for _ in range(5)] == [SERVED] * 5
    assert scrape(gateway)["jwt_verifications_total"] == before + 1
    brief = KEY.token(private, exp=time.time() - 60 + 1)
    wait_for(lambda: show(gateway, brief) == INVALID, "the token to expire")


@pytest.mark.parametrize("enable_auth", [True, False])
def test_a_sandbox_that_wants_no_jwt(shared_gateway, kube, provider, pod, enable_auth):
    get = shared_gateway(**jwt_settings(kube, provider, enable_auth=enable_auth)).client().get
    host = host_of(kube.put(sandbox_object(annotations={ACCESS_TOKEN: "secret"})), pod.port)
    assert outcome(get(host)) == ((401, "unauthorized") if enable_auth else (200, None))
    assert get(host, "/", {"x-access-token": "secret", HEADER: "any"}).status == 200
    assert pod.requests[-1].head.headers.get(HEADER) is None


def test_another_header_and_skew(start_gateway, kube, provider, show, private, pod):
    gateway = start_gateway(**jwt_settings(kube, provider, traffic_access_token_header="X-Jwt",
                                           env=provider.variables | {"OIDC_CLOCK_SKEW": "5m"}))
    token = KEY.token(private, exp=time.time() - 120)
    assert show(gateway, token) == INVALID
    assert show(gateway, token, header="x-jwt") == SERVED
    assert pod.requests[0].head.headers.get("x-jwt") is None


# Keys

def test_an_unknown_key_has_the_keys_loaded_again(start_gateway, kube, own_provider, show, private):
    gateway, new = start_gateway(**jwt_settings(kube, own_provider)), Key("EdDSA")
    own_provider.jwks.append(new.jwk)
    wait_for(lambda: show(gateway, new.token(private)) == SERVED, "the new key")


def test_a_withdrawn_key_opens_nothing_but_a_failed_load_changes_nothing(
        start_gateway, kube, own_provider, show, private):
    gateway = start_gateway(**jwt_settings(kube, own_provider, oidc_refresh="250ms"))
    token = KEY.token(private)
    assert show(gateway, token) == SERVED
    wait_for(lambda: loads(gateway, "ok") > 1, "a second load")
    own_provider.jwks = []
    wait_for(lambda: loads(gateway, "failed"), "a failed load")
    assert show(gateway, token) == SERVED
    assert scrape(gateway)["jwt_verifications_total"] == 1
    own_provider.jwks = [Key("ES256").jwk]
    wait_for(lambda: show(gateway, token) == INVALID, "the remembered token to be refused")


@pytest.mark.parametrize("fault, words", [
    ("no ConfigMap", "CA ConfigMap: status 404"), ("no CA", "it has no ca.crt"),
    ("not PEM", "none in PEM form"), ("another CA", "discovery document"),
    ("redirect", "status 302"), ("no issuer", "it has no issuer"),
    ("cleartext", "jwks_uri is not an https URL"), ("too large", "too large"),
    ("private key", "key 1 of the key set is private")])
def test_without_keys_the_gateway_is_unready(start_gateway, own_kube, own_provider, show, tmp_path,
                                             fault, words):
    provider, settings = own_provider, jwt_settings(own_kube, own_provider)
    data = provider.config_map["data"]
    {"no ConfigMap": own_kube.config_maps.clear, "no CA": data.clear,
     "not PEM": lambda: data.update({"ca.crt": "text"}),
     "another CA": lambda: data.update({"ca.crt": Authority(tmp_path).cert.read_text()}),
     "redirect": lambda: setattr(provider, "status", 302),
     "no issuer": lambda: provider.discovery.update(issuer=""),
     "cleartext": lambda: provider.discovery.update(jwks_uri=f"http://127.0.0.1:{provider.port}/"),
     "too large": lambda: provider.discovery.update(padding="x" * (1 << 20)),
     "private key": lambda: provider.jwks[0].update(d="AQAB")}[fault]()
    private = own_kube.put(sandbox_object(annotations={WANTS_JWT: "true"}))
    gateway = start_gateway(ready=False, **settings)
    gateway.wait_until(lambda: words in gateway.log and own_kube.made("watch"), words)
    assert gateway.probe("/readyz") == 503
    assert show(gateway, KEY.token(private), private) == NO_VERIFIER
    if fault == "redirect":
        provider.status = 200
        gateway.wait_ready()
        assert show(gateway, KEY.token(private), private) == SERVED


def test_no_link_is_made_in_place_of_a_jwt(start_gateway, kube, provider, private):
    admin = Admin(start_gateway(**jwt_settings(kube, provider, link_secret="n" * 32)))
    reply = admin.call("POST", f"/v1/links/{id_of(private)}", {"port": 3000})
    assert reply.error == (409, "not_private") and "only a JWT" in reply.message

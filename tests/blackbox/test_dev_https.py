"""The CA of `sandgate dev`, and the variables that make programs trust it."""

import datetime
import ipaddress
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from support.command import run_sandgate
from support.dev import DEV_DOMAIN, ca_directory, dev_environment, start_dev
from support.ports import free_port
from support.process import tool
from support.sandbox import answer
from support.wait import PATIENCE, wait_for

PEM = serialization.Encoding.PEM
BUNDLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
DAY = datetime.timedelta(days=1)


@pytest.fixture
def home(tmp_path):
    """Awkward for shells and for NODE_OPTIONS."""
    path = tmp_path / "it's my \"$home\""
    path.mkdir()
    return path


@pytest.fixture
def ca(home):
    assert run_sandgate(home, "dev", "ca").returncode == 0
    return ca_directory(home)


@pytest.fixture
def start(start_gateway, home):
    return lambda **settings: start_dev(start_gateway, env={"HOME": str(home)}, **settings)


def load(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


def reissue(ca, name, *, lasting, names=None):
    """Signs one of the directory's certificates again, with another expiry or other names."""
    old, now = load(ca / name), datetime.datetime.now(datetime.timezone.utc)
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(),
                                      x509.random_serial_number(), now - 100 * DAY, now + lasting)
    for extension in old.extensions:
        is_replaced = names and isinstance(extension.value, x509.SubjectAlternativeName)
        builder = builder.add_extension(
            x509.SubjectAlternativeName(names) if is_replaced else extension.value,
            extension.critical)
    key = serialization.load_pem_private_key((ca / "ca-key.pem").read_bytes(), None)
    new = builder.sign(key, hashes.SHA256())
    (ca / name).write_bytes((ca / name).read_bytes().replace(old.public_bytes(PEM),
                                                             new.public_bytes(PEM)))
    return new


def assert_trusts(bundle, authority, ca):
    for certificate in authority.issue("a.example").cert, ca / "server.pem":
        subprocess.run([tool("openssl"), "verify", "-CAfile", bundle, certificate], check=True)


def served(gateway):
    with socket.create_connection(("127.0.0.1", gateway.tls_port), PATIENCE) as sock:
        context = gateway.authority.client_context()
        with context.wrap_socket(sock, server_hostname=f"1-local.{DEV_DOMAIN}") as tls:
            return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True))


def test_one_port_takes_every_protocol(start, start_sandbox, client_kind):
    app = start_sandbox(handler=answer(b"mine"))
    host = f"{app.port}-local.{DEV_DOMAIN}"
    client = start().client(client_kind, server_name=host)
    assert client.get(host).body == b"mine"
    assert app.requests[0].head.headers.get("X-Forwarded-Proto") == (
        "https" if client.is_tls else "http")


def test_a_tls_port_needs_no_certificate(start):
    port = free_port()
    gateway = start(listen_tls=f"127.0.0.1:{port}")
    gateway.tls_port = port
    assert served(gateway).issuer == load(gateway.authority.cert).subject


def test_with_the_users_certificate_no_ca_is_made(start_gateway):
    gateway = start_gateway(command="dev", redis=None)
    assert gateway.client("h2-tls").get("1-none.sbx.test").error == (502, "sandbox_not_found")
    assert not list(gateway.directory.rglob("ca*.pem"))


def test_only_the_user_can_read_the_keys(ca):
    holders = [path for path in ca.iterdir() if b"PRIVATE KEY" in path.read_bytes()]
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in [ca, *holders]} == {
        DEV_DOMAIN: 0o700, "ca-key.pem": 0o600, "server.pem": 0o600}


@pytest.mark.parametrize("name, is_valid", [
    (x509.DNSName(f"a.{DEV_DOMAIN}"), True),
    (x509.DNSName("bank.example"), False),
    (x509.DNSName(f"not{DEV_DOMAIN}"), False),
    (x509.IPAddress(ipaddress.ip_address("192.0.2.1")), False),
    (x509.IPAddress(ipaddress.ip_address("2001:db8::1")), False),
])
def test_the_ca_vouches_only_for_its_domain(ca, name, is_valid):
    reissue(ca, "server.pem", lasting=DAY, names=[name])
    done = subprocess.run([tool("openssl"), "verify", "-CAfile", ca / "ca.pem", ca / "server.pem"],
                          capture_output=True, text=True)
    assert (done.returncode == 0, "subtree violation" in done.stderr) == (is_valid, not is_valid)


def test_first_uses_at_once_agree_on_one_ca(home, background):
    runs = [background(dev_environment, home, dict.fromkeys(BUNDLES, "")) for _ in range(4)]
    bundles = {run.result()["SSL_CERT_FILE"] for run in runs}
    assert len(bundles) == 1
    subprocess.run([tool("openssl"), "verify", "-CAfile", *bundles,
                    ca_directory(home) / "server.pem"], check=True)


def test_a_restart_keeps_the_ca_and_the_certificate(ca, start):
    before = load(ca / "ca.pem"), load(ca / "server.pem")
    assert (served(start()), load(ca / "ca.pem")) == before[::-1]


@pytest.mark.parametrize("harm", ["expired", "garbled", "new CA"])
def test_a_useless_certificate_is_replaced_at_the_start(ca, start, harm):
    if harm == "expired":
        reissue(ca, "server.pem", lasting=-DAY)
    elif harm == "garbled":
        (ca / "server.pem").write_text("nonsense")
    else:
        (ca / "ca.pem").unlink()
    assert served(start()) == load(ca / "server.pem")


def test_the_certificate_is_renewed_while_it_runs(ca, start):
    old = reissue(ca, "server.pem", lasting=30 * DAY + datetime.timedelta(seconds=2))
    gateway = start()
    wait_for(lambda: served(gateway) != old, "a new certificate", 2 * PATIENCE)
    assert served(gateway).not_valid_after - old.not_valid_after > 59 * DAY


def test_a_ca_near_its_end_is_replaced_with_a_warning(ca, home):
    old = reissue(ca, "ca.pem", lasting=DAY)
    assert "a new one replaces it" in run_sandgate(home, "dev", "ca").stderr
    assert load(ca / "ca.pem").not_valid_after - old.not_valid_after > 3000 * DAY


@pytest.mark.parametrize("harm, words", [
    (lambda key: key.write_text("nonsense"), "is damaged"),
    (lambda key: key.unlink(), "is damaged"),
    (lambda key: key.chmod(0o644), "chmod 600"),
])
def test_a_harmed_ca_is_reported_and_left_alone(ca, home, harm, words):
    before = load(ca / "ca.pem")
    harm(ca / "ca-key.pem")
    done = run_sandgate(home, "dev", "env")
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr
    assert load(ca / "ca.pem") == before


def test_the_advice_for_a_damaged_ca_leaves_a_shell_working(ca, home, authority):
    env = dev_environment(home, dict.fromkeys(BUNDLES, str(authority.cert)))
    (ca / "ca-key.pem").unlink()
    advice = run_sandgate(home, "dev", "env", env=env).stderr
    Path(re.search("remove (.*) to get a new one", advice)[1]).unlink()
    assert (ca / "localhost.cjs").exists()  # without it, Node would not start in that shell
    assert_trusts(dev_environment(home, env)["SSL_CERT_FILE"], authority, ca)


def test_a_domain_of_one_label_has_only_http(start, start_sandbox, home):
    gateway, app = start(domain="localhost"), start_sandbox(handler=answer(b"mine"))
    assert gateway.client().get(f"{app.port}-local.localhost").body == b"mine"
    gateway.wait_until(lambda: "Try it" in gateway.log, "the banner")
    assert "two labels" in gateway.log and "takes HTTPS" not in gateway.log
    for command in "env", "ca":
        done = run_sandgate(home, "dev", command, "--domain=localhost")
        assert (done.returncode, done.stdout) == (1, "") and "two labels" in done.stderr
    assert not list(home.rglob("ca*.pem"))


def test_with_nowhere_to_keep_a_ca_http_still_works(start_gateway, start_sandbox, tmp_path):
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "TMPDIR"], str(tmp_path / "file"))
    gateway, app = start_dev(start_gateway, env=nowhere), start_sandbox(handler=answer(b"mine"))
    assert gateway.client().get(f"{app.port}-local.{DEV_DOMAIN}").body == b"mine"
    assert "there is no HTTPS" in gateway.log and "takes HTTPS" not in gateway.log


def test_dev_ca_names_the_file_for_a_shell(ca, home):
    said = run_sandgate(home, "dev", "ca").stdout
    line = next(line for line in said.splitlines() if "CA=" in line)
    assert subprocess.check_output(["sh", "-c", f'{line}; cat "$CA"']) == (
        ca / "ca.pem").read_bytes()
    assert "certutil" in said and "update-ca-certificates" in said


# The variables

FETCHERS = {
    "curl": ["curl", "-sS"],
    "urllib": [sys.executable, "-c", "import sys, urllib.request as r;"
               "print(r.urlopen(sys.argv[1]).read().decode())"],
    "asyncio": [sys.executable, "-c", "import asyncio, httpx, sys;"
                "print(asyncio.run(httpx.AsyncClient().get(sys.argv[1])).text)"],
}


@pytest.mark.parametrize("program", FETCHERS)
def test_programs_resolve_trust_and_skip_the_proxy(start, home, start_sandbox, program):
    gateway, app, proxy = start(), start_sandbox(handler=answer(b"mine")), start_sandbox()
    before = {"https_proxy": f"http://127.0.0.1:{proxy.port}", "no_proxy": "corp.example",
              "NO_PROXY": ""}
    env = dev_environment(home, before, listen=f"localhost:{gateway.port}")
    done = subprocess.run([*FETCHERS[program], f"https://{app.port}-local.{env['E2B_DOMAIN']}/"],
                          env=env, capture_output=True, timeout=2 * PATIENCE)
    assert done.stdout.strip() == b"mine", done.stderr
    assert env["no_proxy"] == env["NO_PROXY"] == f".{DEV_DOMAIN},corp.example"


@pytest.mark.parametrize("name", BUNDLES)
def test_each_bundle_adds_to_what_was_trusted(ca, home, authority, name):
    theirs = home / "company.pem"
    theirs.write_bytes(b"\xef\xbb\xbf" + authority.cert.read_bytes().strip())
    env = dev_environment(home, {**dict.fromkeys(BUNDLES, ""), name: str(theirs)})
    assert_trusts(env[name], authority, ca)


def test_requests_keeps_the_bundle_that_it_took_from_curl(ca, home, authority):
    env = dev_environment(home, {**dict.fromkeys(BUNDLES, ""),
                                 "CURL_CA_BUNDLE": str(authority.cert)})
    assert_trusts(env["REQUESTS_CA_BUNDLE"], authority, ca)


def test_a_directory_of_certificates_is_left_alone(home):
    done = run_sandgate(home, "dev", "env", env={"REQUESTS_CA_BUNDLE": str(home)})
    assert done.returncode == 0 and "REQUESTS_CA_BUNDLE names a directory" in done.stderr
    assert "CURL_CA_BUNDLE" in done.stdout and "REQUESTS_CA_BUNDLE" not in done.stdout


def test_with_no_variable_the_systems_roots_are_kept(ca, home):
    env = dev_environment(home, dict.fromkeys(BUNDLES, ""))
    for name in BUNDLES[:3]:
        with open(env[name]) as bundle:
            assert bundle.read().count("BEGIN CERTIFICATE") > 20
    assert env["NODE_EXTRA_CA_CERTS"] == str(ca / "ca.pem")


def test_a_bundle_that_is_gone_is_replaced(home):
    done = run_sandgate(home, "dev", "env", env={"SSL_CERT_FILE": str(home / "gone.pem")})
    assert done.returncode == 0 and "gone.pem" not in done.stdout
    assert "SSL_CERT_FILE is replaced" in done.stderr


def test_the_users_options_stay_and_twice_is_once(home):
    (home / "sitecustomize.py").write_text("print('theirs')")
    env = dev_environment(home, {"NODE_OPTIONS": "--no-warnings", "PYTHONPATH": str(home),
                                 "ALL_PROXY": "x", "no_proxy": "*", "NO_PROXY": ""})
    assert env["NODE_OPTIONS"].endswith(" --no-warnings") and env["no_proxy"] == "*"
    assert subprocess.check_output([sys.executable, "-Bc", ""], env=env) == b"theirs\n"
    assert dev_environment(home, env) == env


def test_what_would_lead_the_sdk_elsewhere_is_overridden(home):
    before = {"E2B_API_URL": "https://theirs.example", "E2B_SANDBOX_URL": "http://theirs.example"}
    env = dev_environment(home, before)
    assert (env["E2B_DOMAIN"], env["E2B_SANDBOX_URL"]) == (f"{DEV_DOMAIN}:8080", "")
    assert env["E2B_API_URL"] == before["E2B_API_URL"]
    env = dev_environment(home, before, api=before["E2B_API_URL"], domain="dev.test",
                          listen_tls="localhost:8443")
    assert env["E2B_API_URL"] == "https://api.dev.test:8443"


def test_sandgates_own_commands_do_not_go_to_another_gateway(home):
    assert "SANDGATE_ADMIN_URL" not in dev_environment(home)
    env = dev_environment(home, {"SANDGATE_ADMIN_URL": "https://production.example"})
    assert env["SANDGATE_ADMIN_URL"] == "http://127.0.0.1:9901"

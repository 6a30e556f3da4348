"""Adds to the fixtures of the black-box suite."""

import base64
import contextlib
import hashlib

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

pytest.register_assert_rewrite("rig")

from blackbox.conftest import *  # noqa: E402, F401, F403
from rig import DOMAIN, FOREIGN_DOMAIN  # noqa: E402
from rig.node import Node  # noqa: E402
from support.process import tool  # noqa: E402


@pytest.fixture(scope="session")
def certificate(authority):
    return authority.issue(f"*.{DOMAIN}", f"*.{FOREIGN_DOMAIN}")


@pytest.fixture
def common_settings(certificate):
    return {"domain": [DOMAIN, FOREIGN_DOMAIN], "tls_cert": certificate.cert,
            "tls_key": certificate.key, "workers": 2}


@pytest.fixture
def gateway(shared_gateway, common_settings):
    return shared_gateway(**common_settings)


@pytest.fixture(scope="session")
def chromium(certificate):
    key = x509.load_pem_x509_certificate(certificate.cert.read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    env = {"CHROMIUM": tool("chromium"), "TRUSTED_KEY": base64.b64encode(digest.digest()).decode()}
    with contextlib.closing(Node("./browser.js", env)) as node:
        yield node
        node.do("browser.close()")


@pytest.fixture
def browser(chromium):
    chromium.define("page", "openPage()")
    yield chromium
    chromium.do("page.close()")

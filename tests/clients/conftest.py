"""Adds to the fixtures of the black-box suite."""

import pytest

pytest.register_assert_rewrite("rig")

from blackbox.conftest import *  # noqa: E402, F401, F403
from rig import DOMAIN, FOREIGN_DOMAIN  # noqa: E402


@pytest.fixture(scope="session")
def certificate(authority):
    return authority.issue(f"*.{DOMAIN}", f"*.{FOREIGN_DOMAIN}")


@pytest.fixture
def gateway(shared_gateway, certificate):
    return shared_gateway(domain=[DOMAIN, FOREIGN_DOMAIN], tls_cert=certificate.cert,
                          tls_key=certificate.key, workers=2)

"""What /metrics says."""

import contextlib
import http.client

from .gateway import Gateway
from .wait import PATIENCE, wait_for


def exposition(gateway: Gateway) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.admin_port,
                                                       timeout=PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        reply = connection.getresponse()
        assert reply.status == 200
        return reply.read().decode()


def scrape(gateway: Gateway) -> dict[str, float]:
    """Each series without `sandgate_` and quotes, as in `requests_total{status=2xx}`."""
    lines = [line.split() for line in exposition(gateway).splitlines() if line[0] != "#"]
    return {name.removeprefix("sandgate_").replace('"', ""): float(value) for name, value in lines}


def wait_metrics(gateway: Gateway, expected: dict[str, float]) -> None:
    def actual() -> dict[str, float]:
        return {name: value for name, value in scrape(gateway).items() if name in expected}

    try:
        wait_for(lambda: actual() == expected, "the metrics to settle")
    except AssertionError:
        assert actual() == expected

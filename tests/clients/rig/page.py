"""Drives the `page` of the `browser` fixture."""

import json
from typing import Any

from support.gateway import Gateway

from . import DOMAIN
from .node import Node


def url(gateway: Gateway, id: str, scheme: str = "https", domain: str = DOMAIN) -> str:
    port = gateway.tls_port if scheme == "https" else gateway.port
    return f"{scheme}://3000-{id}.{domain}:{port}"


def visit(browser: Node, address: str) -> Any:
    return browser.evaluate(f"page.goto('{address}').then((response) => response.status())")


def in_page(browser: Node, expression: str) -> Any:
    return browser.evaluate(f"page.evaluate({json.dumps(expression)})")


def wait_for_heading(browser: Node, text: str) -> None:
    browser.do(f"page.getByRole('heading', {{name: '{text}'}}).waitFor()")


def seen(browser: Node, what: str) -> Any:
    return browser.evaluate(f"page.seen.{what}")

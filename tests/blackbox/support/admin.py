"""A client of the admin API that checks every exchange against docs/openapi.json."""

import http.client
import json
import re
import subprocess
from dataclasses import dataclass
from typing import Any

import jsonschema

from .command import run_sandgate
from .environment import ROOT
from .gateway import Gateway
from .wait import PATIENCE

SPEC = json.loads((ROOT / "docs" / "openapi.json").read_text())
TOKEN_PATH = ".local/state/sandgate/admin-token"


def resolve(node: dict[str, Any]) -> dict[str, Any]:
    if "$ref" not in node:
        return node
    _, section, kind, name = node["$ref"].split("/")
    return dict(SPEC[section][kind][name])


def validate(value: object, schema: dict[str, Any]) -> None:
    jsonschema.Draft202012Validator({**schema, "components": SPEC["components"]}).validate(value)


def find_operation(method: str, target: str) -> dict[str, Any] | None:
    for pattern, item in SPEC["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), target.partition("?")[0]):
            return item.get(method.lower())
    return None


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    json: Any  # or text, for another type of content

    @property
    def error(self) -> tuple[int, str]:
        assert self.status >= 400 and self.json["code"] == self.status, self
        return self.status, self.json["reason"]

    @property
    def message(self) -> str:
        return str(self.json["message"])


def check_against_spec(method: str, target: str, sent: object, answer: Answer) -> None:
    operation = find_operation(method, target)
    if operation is None:
        assert answer.status in (401, 404, 405), f"{method} {target} is not described"
        return validate(answer.json, SPEC["components"]["schemas"]["Error"])
    assert str(answer.status) in operation["responses"], f"not described: {answer}"
    content = resolve(operation["responses"][str(answer.status)]).get("content")
    if content:
        validate(answer.json, content[answer.headers.get_content_type()]["schema"])
    else:
        assert answer.json == ""
    if answer.status < 300 and isinstance(sent, dict):
        validate(sent, operation["requestBody"]["content"]["application/json"]["schema"])


class Admin:
    """Uses the token that the gateway generated, unless given one; "" sends none."""

    def __init__(self, gateway: Gateway, token: str | None = None, port: int | None = None) -> None:
        self.gateway = gateway
        self.port = port or gateway.admin_port
        generated = gateway.directory / TOKEN_PATH
        self.token = generated.read_text().strip() if token is None else token

    def call(self, method: str, target: str, body: object = None) -> Answer:
        """A body of bytes goes as it is, and any other as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, target, data,
                               {"Authorization": f"Bearer {self.token}"} if self.token else {})
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        is_json = reply.headers.get_content_type() == "application/json"
        answer = Answer(reply.status, reply.headers, json.loads(text) if is_json else text)
        check_against_spec(method, target, body, answer)
        return answer

    def put(self, id: str, **fields: Any) -> Answer:
        return self.call("PUT", f"/v1/routes/{id}", fields)

    def get(self, id: str) -> Answer:
        return self.call("GET", f"/v1/routes/{id}")

    def delete(self, id: str, query: str = "") -> Answer:
        return self.call("DELETE", f"/v1/routes/{id}{query}")

    def all_pages(self, name: str, query: str = "") -> list[Any]:
        """The items of the listing at /v1/NAME."""
        found, cursor = [], ""
        while cursor is not None:
            page = self.call("GET", f"/v1/{name}?cursor={cursor}&{query}").json
            found += page[name]
            cursor = page["next_cursor"]
        return found

    def routes(self, query: str = "") -> dict[str, Any]:
        return {route["id"]: route for route in self.all_pages("routes", query)}

    def explain(self, url: str, **fields: Any) -> Any:
        return self.call("POST", "/v1/explain", {"url": url, **fields}).json

    def cli(self, *arguments: object) -> "subprocess.CompletedProcess[str]":
        """Runs a command against this gateway, with this token."""
        return run_sandgate(self.gateway.directory, *arguments, f"--admin=127.0.0.1:{self.port}",
                            env={"SANDGATE_ADMIN_TOKEN": self.token})

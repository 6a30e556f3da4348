"""Sandbox objects, and as much of a Kubernetes API server as faults need."""

import contextlib
import copy
import json
import secrets
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .certificates import Authority
from .gateway import Gateway
from .message import Cut, Reply
from .ports import closed_port
from .redis_server import DOMAIN
from .sandbox import Sandbox
from .stream import Stream
from .wait import wait_for

Json = dict[str, Any]

GROUP_VERSION = "agents.kruise.io/v1alpha1"
ID_LABEL = "agents.kruise.io/sandbox-id"
ACCESS_TOKEN = "agents.kruise.io/runtime-access-token"
WANTS_JWT = "security.agents.kruise.io/enable-jwt-auth"
POOL = {"apiVersion": GROUP_VERSION, "kind": "SandboxSet", "name": "pool", "uid": "1",
        "controller": True}


def sandbox_status(ip: str = "127.0.0.1", phase: str = "Running", ready: bool = True) -> Json:
    return {"phase": phase, "podInfo": {"podIP": ip},
            "conditions": [{"type": "Ready", "status": str(ready)}]}


def sandbox_object(*, ip: str = "127.0.0.1", phase: str = "Running", ready: bool = True,
                   spec: Json | None = None, **metadata: Any) -> Json:
    return {"apiVersion": GROUP_VERSION, "kind": "Sandbox", "spec": spec or {},
            "metadata": {"namespace": "default", "name": f"code-{secrets.token_hex(4)}",
                         "uid": str(uuid.uuid4()), **metadata},
            "status": sandbox_status(ip, phase, ready)}


def id_of(sandbox: Json) -> str:
    metadata = sandbox["metadata"]
    label: str = metadata.get("labels", {}).get(ID_LABEL, "")
    return label or f"{metadata['namespace']}--{metadata['name']}"


def host_of(sandbox: Json | str, port: int) -> str:
    return f"{port}-{sandbox if isinstance(sandbox, str) else id_of(sandbox)}.{DOMAIN}"


def outcome(reply: Reply) -> tuple[int, str | None]:
    """The status, with the reason if the gateway gave it."""
    proxy_status = reply.headers.get("proxy-status")
    return reply.status, proxy_status.split('"')[1] if proxy_status else None


def wait_outcome(gateway: Gateway, host: str, status: int, reason: str | None = None) -> None:
    client = gateway.client()
    wait_for(lambda: outcome(client.get(host)) == (status, reason), f"{status} {reason} at {host}")


def kruise_settings(**settings: Any) -> dict[str, Any]:
    """Leaves no address at its default, which would be the cluster's."""
    return {"profile": "kruise", "redis": None, "platform_listen": "off", "probes": "off",
            "api": f"http://127.0.0.1:{closed_port()}", "access_log": "off",
            "allow_loopback_pods": True, "lookup_timeout": "15s", **settings}


def status_object(code: int, message: str = "refused") -> Json:
    return {"kind": "Status", "code": code, "message": message}


@dataclass
class Call:
    kind: str  # list, watch, read, search or configmap
    path: str
    query: dict[str, str]
    stream: Stream

    def reply(self, status: int, body: object) -> None:
        self.stream.respond(status, {"Content-Type": "application/json"}, json.dumps(body).encode())


class FakeKube(Sandbox):
    """`faults[kind]` answers such calls instead: with a status, or by a function of the call."""

    def __init__(self, authority: Authority, directory: Path) -> None:
        self.objects: dict[str, Json] = {}
        self.config_maps: dict[str, Json] = {}
        self.calls: list[Call] = []
        self.faults: dict[str, int | Callable[[Call], None]] = {}
        self.version = 100
        self.token_file = directory / "token"
        self.rotate_token()
        self._ca = authority.cert
        self._events: list[tuple[int, bytes]] = []
        self._watches: list[Stream] = []
        self._lock = threading.RLock()
        super().__init__(handler=self._handle,
                         tls=authority.issue("127.0.0.1").server_context(["http/1.1"]))

    def settings(self, **settings: Any) -> dict[str, Any]:
        return kruise_settings(**{"kube_url": f"https://127.0.0.1:{self.port}", "kube_ca": self._ca,
                                  "kube_token_file": self.token_file, **settings})

    def rotate_token(self) -> None:
        self.token = secrets.token_hex(16)
        fresh = self.token_file.with_suffix(".new")
        fresh.write_text(self.token + "\r\n")
        fresh.replace(self.token_file)

    def made(self, kind: str) -> list[Call]:
        return [call for call in self.calls if call.kind == kind]

    def put(self, sandbox: Json, *, tell: bool = True) -> Json:
        """Without `tell`, the watch never hears of it."""
        return self._change("MODIFIED", sandbox, tell)

    def delete(self, sandbox: Json, *, tell: bool = True) -> None:
        self._change("DELETED", sandbox, tell)

    def send(self, data: bytes) -> None:
        """Writes to the open watch."""
        wait_for(lambda: self._watches, "a watch")
        with self._lock:
            self._watches[-1].send(data)

    def send_event(self, kind: str, body: Json) -> None:
        self.send(json.dumps({"type": kind, "object": body}).encode() + b"\n")

    def end_watches(self, *, cleanly: bool = True) -> None:
        wait_for(lambda: self._watches, "a watch")
        with self._lock:
            while self._watches:
                watch = self._watches.pop()
                watch.end() if cleanly else watch.reset()

    def _change(self, kind: str, sandbox: Json, tell: bool) -> Json:
        with self._lock:
            self.version += 1
            metadata = sandbox["metadata"]
            metadata["resourceVersion"] = str(self.version)
            key = f"{metadata['namespace']}/{metadata['name']}"
            self.objects[key] = copy.deepcopy(sandbox)
            if kind == "DELETED":
                del self.objects[key]
            if tell:
                line = json.dumps({"type": kind, "object": sandbox}).encode() + b"\n"
                self._events.append((self.version, line))
                for watch in self._watches:
                    with contextlib.suppress(Cut):
                        watch.send(line)
        return sandbox

    def _handle(self, stream: Stream) -> None:
        url = urlsplit(stream.head.target)
        query = dict(parse_qsl(url.query))
        kind = ("configmap" if "/configmaps/" in url.path else "read" if "/namespaces/" in url.path
                else "watch" if "watch" in query else "search" if "labelSelector" in query
                else "list")
        call = Call(kind, url.path, query, stream)
        fault = self.faults.get(kind)
        self.calls.append(call)
        if stream.head.headers.get("Authorization") != f"Bearer {self.token}":
            call.reply(401, status_object(401, "Unauthorized"))
        elif isinstance(fault, int):
            call.reply(fault, status_object(fault))
        else:
            (fault or self.serve)(call)

    def serve(self, call: Call) -> None:
        with self._lock:
            if call.kind == "watch":
                call.stream.start(200, {"Content-Type": "application/json"})
                for version, line in self._events:
                    if version > int(call.query["resourceVersion"]):
                        call.stream.send(line)
                self._watches.append(call.stream)
            elif call.kind in ("read", "configmap"):
                namespace, _, name = call.path.split("/")[-3:]
                table = self.objects if call.kind == "read" else self.config_maps
                found = table.get(f"{namespace}/{name}")
                call.reply(200 if found else 404, found or status_object(404, "not found"))
            else:
                call.reply(200, self._page(call.query))

    def _page(self, query: dict[str, str]) -> Json:
        items = list(self.objects.values())
        metadata = {"resourceVersion": str(self.version)}
        if "labelSelector" in query:
            label, _, value = query["labelSelector"].partition("=")
            items = [item for item in items
                     if item["metadata"].get("labels", {}).get(label) == value]
        start = int(query.get("continue", "0").removeprefix("a+b/c&="))
        end = start + int(query.get("limit", len(items)))
        if end < len(items):
            metadata["continue"] = f"a+b/c&={end}"
        return {"kind": "SandboxList", "metadata": metadata, "items": items[start:end]}

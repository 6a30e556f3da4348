"""A real kube-apiserver on a real etcd, with RBAC. There are no nodes and no controllers."""

import contextlib
import http.client
import json
import secrets
import signal
from pathlib import Path
from typing import Any

from support.certificates import Authority
from support.kube import GROUP_VERSION, Json, kruise_settings
from support.ports import free_port
from support.process import Process, tool
from support.wait import PATIENCE, wait_for

_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
    "metadata": {"name": "sandboxes.agents.kruise.io"},
    "spec": {"group": "agents.kruise.io", "scope": "Namespaced",
             "names": {"plural": "sandboxes", "kind": "Sandbox"},
             "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": {
                 "openAPIV3Schema": {"type": "object",
                                     "x-kubernetes-preserve-unknown-fields": True}}}]}}


def _collection_of(item: Json) -> str:
    version, kind = item["apiVersion"], item["kind"].lower()
    namespace = item["metadata"].get("namespace")
    return (f"/{'apis' if '/' in version else 'api'}/{version}"
            f"{f'/namespaces/{namespace}' if namespace else ''}"
            f"/{kind}{'es' if kind.endswith('x') else 's'}")


class Cluster:
    def __init__(self, directory: Path, authority: Authority, stack: contextlib.ExitStack) -> None:
        self._directory, self._authority = directory, authority
        self._port, self._admin_token = free_port(), secrets.token_hex(16)
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = Process([tool("etcd"), f"--data-dir={directory / 'etcd'}",
                        f"--listen-client-urls={store}", f"--advertise-client-urls={store}",
                        f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
                        f"--initial-cluster=default={peers}"], directory / "etcd.log")
        stack.callback(etcd.end, signal.SIGKILL)
        tokens, own = directory / "tokens.csv", authority.issue("127.0.0.1")
        tokens.write_text(f"{self._admin_token},admin,1,system:masters\n")
        self._command = [
            tool("kube-apiserver"), f"--etcd-servers={store}", "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1", f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24",
            f"--tls-cert-file={own.cert}", f"--tls-private-key-file={own.key}",
            f"--token-auth-file={tokens}", "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={own.cert}",
            f"--service-account-signing-key-file={own.key}"]
        stack.callback(lambda: self._server.end(signal.SIGKILL))
        self._start("/readyz")
        self.create(_DEFINITION)
        wait_for(lambda: self._answers(f"/apis/{GROUP_VERSION}/sandboxes"), "the new resource")

    def settings(self, token_file: Path, **settings: Any) -> dict[str, Any]:
        return kruise_settings(kube_url=f"https://127.0.0.1:{self._port}",
                               kube_ca=self._authority.cert, kube_token_file=token_file, **settings)

    def restart(self) -> None:
        """The new server's watch cache knows nothing of the past."""
        self._server.end(signal.SIGKILL)
        self._start(f"/apis/{GROUP_VERSION}/sandboxes")

    def create(self, item: Json) -> Json:
        return self._call("POST", f"{_collection_of(item)}?fieldValidation=Strict", item)

    def patch(self, item: Json, changes: Json) -> Json:
        return self._call("PATCH", f"{_collection_of(item)}/{item['metadata']['name']}", changes)

    def delete(self, item: Json) -> None:
        self._call("DELETE", f"{_collection_of(item)}/{item['metadata']['name']}")

    def token_of(self, namespace: str, account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return str(self._call("POST", path, {"spec": {}})["status"]["token"])

    def _start(self, ready_path: str) -> None:
        self._server = Process(self._command, self._directory / "kube-apiserver.log")
        wait_for(lambda: not self._server.running or self._answers(ready_path), "kube-apiserver",
                 8 * PATIENCE)
        assert self._server.running, self._server.log

    def _answers(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return self._request("GET", path, None)[0] == 200
        return False

    def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        status, text = self._request(method, path, body)
        assert status < 300, text
        reply: Json = json.loads(text)
        return reply

    def _request(self, method: str, path: str, body: Json | None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with contextlib.closing(http.client.HTTPSConnection(
                "127.0.0.1", self._port, timeout=PATIENCE,
                context=self._authority.client_context())) as connection:
            connection.request(method, path, json.dumps(body) if body else None,
                               {"Authorization": f"Bearer {self._admin_token}",
                                "Content-Type": kind})
            reply = connection.getresponse()
            return reply.status, reply.read()

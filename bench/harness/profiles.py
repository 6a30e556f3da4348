"""For each profile, gives the first sandbox a route in its platform's own form.

Each yields the settings that sandgate needs to use that route, and to stay off its fixed ports.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from .kubernetes import CA_CONFIGMAP, start_kubernetes
from .model import LOOPBACK, SANDBOX_ID
from .nodes import Node
from .site import Site

Settings = tuple[str, ...]  # each is NAME=VALUE; with no value, a setting is left out
Profile = Callable[[Site, Node], AbstractContextManager[Settings]]


@contextmanager
def native(site: Site, node: Node) -> Iterator[Settings]:
    yield ()


@contextmanager
def e2b(site: Site, node: Node) -> Iterator[Settings]:
    record = json.dumps({"orchestrator_ip": LOOPBACK, "execution_id": "1"})
    site.redis_script([f"SET sandbox:catalog:{SANDBOX_ID % 0} '{record}'"])
    yield "profile=e2b", "platform-listen=off", f"node-port={node.ports[0]}", "node-protocol=http1"


@contextmanager
def cube(site: Site, node: Node) -> Iterator[Settings]:
    site.redis_script([f"HSET cube:v1:shared:sandbox:proxy:{SANDBOX_ID % 0} "
                       f"HostIP {LOOPBACK} 3000 {node.ports[0]}"])
    yield "profile=cube", "platform-listen=off", f"resume-url=http://{LOOPBACK}:{node.ports[0]}/"


@contextmanager
def kruise(site: Site, node: Node) -> Iterator[Settings]:
    token = node.directory / "token"
    token.write_text("bench\n")
    with start_kubernetes(site) as url:
        yield ("profile=kruise", "platform-listen=off", "probes=off", "access-log=off", "redis=",
               f"api=http://{LOOPBACK}:{node.ports[0]}", "allow-loopback-pods=true",
               f"kube-url={url}", f"kube-ca={site.pem}", f"kube-token-file={token}",
               "enable-auth=true", "enable-jwt-auth=true", f"oidc-discovery-url={url}/discovery",
               "oidc-ca-configmap-namespace=bench", f"oidc-ca-configmap-name={CA_CONFIGMAP}")

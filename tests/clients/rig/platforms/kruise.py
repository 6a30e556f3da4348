"""OpenKruise's sandbox-manager, which keeps a Sandbox object for each sandbox."""

import secrets
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from support.certificates import Authority
from support.kube import ACCESS_TOKEN, FakeKube, Json, sandbox_object
from support.ports import own_address
from support.redis_server import RedisServer
from support.wait import wait_for

from .. import DOMAIN
from ..e2b import ENVD_PORT, Guest
from . import Platform


class Adapter(Platform):
    """The SDK sends envd no traffic token, so the access token is what keeps a sandbox private."""

    def __init__(self, redis: RedisServer, authority: Authority, directory: Path,
                 cleanup: ExitStack) -> None:
        self.kube = cleanup.enter_context(closing(FakeKube(authority, directory)))

    def settings(self) -> dict[str, Any]:
        return self.kube.settings(enable_auth=True)

    def new_guest(self, route_kind: str) -> Guest:
        return Guest(id=f"default--code-{secrets.token_hex(4)}", address=own_address(),
                     listen_on=lambda port: port)

    def publish(self, guest: Guest) -> None:
        self.kube.put(_object_of(guest))

    def withdraw(self, guest: Guest) -> None:
        self.kube.delete(_object_of(guest))
        client = self.gateway.client()
        wait_for(lambda: client.get(f"{ENVD_PORT}-{guest.id}.{DOMAIN}").status == 502,
                 "the watch to bring the deletion")


def _object_of(guest: Guest) -> Json:
    return sandbox_object(name=guest.id.removeprefix("default--"), ip=guest.address,
                          annotations={ACCESS_TOKEN: guest.envd_token})

"""An installed sandgate, for `make installcheck` and tests/install/run.

SANDGATE names its binary. Nothing here reads the source tree.
"""

import re
import subprocess
from pathlib import Path

import pytest

from support.environment import BINARY
from support.sandbox import answer

PREFIX = BINARY.parents[1]


def staged(path):
    """A path from the unit, which lacks any DESTDIR."""
    return Path(str(BINARY).removesuffix(unit_command()[0]) + path)


def unit_command():
    unit = (PREFIX / "lib/systemd/system/sandgate.service").read_text()
    return re.search(r"^ExecStart=(.*)", unit, re.M)[1].split()


def test_the_command_of_the_unit_serves_a_request(start_gateway, start_sandbox, redis):
    program, command, flag, settings = unit_command()
    assert staged(program) == BINARY
    # The example's ports may be taken, so flags replace them. Its domain stays.
    gateway = start_gateway(command=command, arguments=[flag, staged(settings)], domain=None)
    route = redis.route(start_sandbox(handler=answer(b"hello")))
    host = f"{route.host.split('.')[0]}.sandboxes.example.com"
    assert subprocess.check_output(["curl", "-sS", "--noproxy", "*", "-H", f"Host: {host}",
                                    f"http://127.0.0.1:{gateway.port}/"]) == b"hello"


@pytest.mark.parametrize("pattern", [
    "share/man/man1/sandgate.1*",
    "share/bash-completion/completions/sandgate",
    "share/zsh/*/_sandgate",
    "share/fish/vendor_completions.d/sandgate.fish",
    "lib/sysusers.d/sandgate.conf",
    "share/doc/sandgate/docs/settings.md",
    "share/doc/sandgate/conf/haproxy.cfg",
])
def test_the_other_files_are_there(pattern):
    assert [path for path in PREFIX.glob(pattern) if path.stat().st_size > 0]

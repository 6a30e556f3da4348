"""A real sshd on loopback, with keys and a configuration of its own, for the present user."""

import os
import pwd
from pathlib import Path

from .ports import free_port, is_listening
from .process import Process, run_tool, tool


def _root_is_locked() -> bool:
    return any(line.startswith("root:!") for line in Path("/etc/shadow").read_text().splitlines())


class Sshd(Process):
    def __init__(self, directory: Path) -> None:
        self.port = free_port()
        self._directory = directory
        for name in "host", "user":
            run_tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / name)
        (directory / "known").write_text("sandbox " + (directory / "host.pub").read_text())
        is_root = os.geteuid() == 0
        if is_root:
            # Root's sshd insists on this empty directory, which its service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        # Only through PAM does a key open an account whose password is locked.
        (directory / "config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {directory}/host
            AuthorizedKeysFile {directory}/user.pub
            AuthenticationMethods publickey
            PidFile none
            StrictModes no
            UsePAM {"yes" if is_root and _root_is_locked() else "no"}
        """)
        super().__init__([tool("sshd"), "-D", "-e", "-f", directory / "config"], directory / "log")
        self.wait_until(lambda: is_listening(self.port), "sshd to listen")

    def ssh_command(self, host: str, proxy_command: str) -> list[str]:
        options = {"ProxyCommand": proxy_command, "BatchMode": "yes", "HostKeyAlias": "sandbox",
                   "UserKnownHostsFile": self._directory / "known", "IdentityAgent": "none",
                   "IdentityFile": self._directory / "user", "IdentitiesOnly": "yes",
                   "User": pwd.getpwuid(os.geteuid()).pw_name}
        return [tool("ssh"), "-F", "none", *(f"-o{key}={value}" for key, value in options.items()),
                host]

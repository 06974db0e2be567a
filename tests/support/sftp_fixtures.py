"""OpenSSH's own server on loopback, running as the account that runs the tests."""

import getpass
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.partners import ProgramPartner
from tests.support.system import free_port, require_program


def write_key(path, kind="ed25519", passphrase=""):
    """Writes `path` and `path`.pub, and returns the private and the public text."""
    size = ["-b", "2048"] if kind == "rsa" else []
    command = [
        require_program("ssh-keygen"),
        "-q",
        "-a",
        "1",
        "-t",
        kind,
        *size,
        "-N",
        passphrase,
        "-f",
        path,
    ]
    subprocess.run(command, check=True)
    return path.read_text(), Path(f"{path}.pub").read_text().strip()


class SshdPartner(ProgramPartner):
    def __init__(self, folder, deny="", settings="", host_keys=("ed25519",)):
        sshd = require_program("sshd")
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # sshd will not start as root without it
        self.authorized_keys = folder / "user.pub"
        root = folder / "files"
        root.mkdir(parents=True)
        self.host_keys = {kind: write_key(folder / f"host_{kind}", kind)[1] for kind in host_keys}
        connection = {
            "type": "sftp",
            "host": "127.0.0.1",
            "port": free_port(),
            "username": getpass.getuser(),
            "private_key": write_key(folder / "user")[0],
            "host_key": self.host_keys[host_keys[0]],
        }
        super().__init__(root, connection)
        self.wrong_credentials = connection | {"private_key": write_key(folder / "stranger")[0]}
        lines = [
            settings,
            f"ListenAddress 127.0.0.1:{connection['port']}",
            *(f"HostKey {folder}/host_{kind}" for kind in host_keys),
            f"AuthorizedKeysFile {self.authorized_keys}",
            "AuthenticationMethods publickey",
            "PidFile none",
            "StrictModes no",
            f"Subsystem sftp internal-sftp -d {root} {deny and '-P ' + deny}",
        ]
        (folder / "sshd_config").write_text("\n".join(lines) + "\n")
        self.command = [sshd, "-D", "-e", "-f", folder / "sshd_config"]


@pytest.fixture
def make_key(tmp_path):
    return lambda kind, passphrase="": write_key(tmp_path / f"key_{kind}", kind, passphrase)


@pytest.fixture
def start_sshd(tmp_path):
    """Call it with the SFTP requests to deny, more lines of sshd_config, and the kinds of host key."""
    with ExitStack() as running:
        yield lambda **quirks: running.enter_context(SshdPartner(tmp_path / "sshd", **quirks).running())


@pytest.fixture
def sftp_partner(start_sshd):
    return start_sshd()

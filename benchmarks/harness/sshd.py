"""OpenSSH's server on loopback, which serves SFTP to the account that runs it."""

import getpass
import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.measuring import BenchmarkError, call
from harness.postgres import free_port


@dataclass(frozen=True)
class SftpServer:
    folder: Path
    port: int

    @property
    def root(self):
        return self.folder / "files"

    @property
    def connection(self):
        """As in a definitions file."""
        return {
            "type": "sftp",
            "host": "127.0.0.1",
            "port": self.port,
            "username": getpass.getuser(),
            "private_key": (self.folder / "user").read_text(),
            "host_key": (self.folder / "host.pub").read_text().strip(),
        }

    def sftp_command(self, *lines):
        batch, known = self.folder / "batch", self.folder / "known_hosts"
        batch.write_text("\n".join(lines) + "\n")
        known.write_text(f"[127.0.0.1]:{self.port} {self.connection['host_key']}\n")
        identity = ["-F", "none", "-i", self.folder / "user", "-o", f"UserKnownHostsFile={known}"]
        return ["sftp", "-q", "-b", batch, *identity, "-P", self.port, "127.0.0.1"]


@contextmanager
def sftp_server(folder):
    program = shutil.which("sshd") or shutil.which("/usr/sbin/sshd")
    if not program:
        raise BenchmarkError("OpenSSH's sshd is not installed.")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd will not start as root without it
    server = SftpServer(folder, free_port())
    for name in ("host", "user"):
        call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / name])
    settings = [
        f"ListenAddress 127.0.0.1:{server.port}",
        f'HostKey "{folder}/host"',
        f'AuthorizedKeysFile "{folder}/user.pub"',
        "AuthenticationMethods publickey",
        "PidFile none",
        "StrictModes no",
        f"Subsystem sftp internal-sftp -d {server.root}",
    ]
    (folder / "config").write_text("\n".join(settings) + "\n")
    with subprocess.Popen(
        [program, "-D", "-e", "-f", folder / "config"], stderr=subprocess.PIPE, text=True
    ) as sshd:
        try:
            if "listening" not in (said := sshd.stderr.readline()):
                raise BenchmarkError(f"sshd did not start: {said}")
            yield server
        finally:
            sshd.terminate()

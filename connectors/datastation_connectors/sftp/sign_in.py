"""Opens an SSH connection: the host key is checked first, and the local account's SSH set-up is ignored."""

from typing import Any

import asyncssh
from asyncssh.public_key import get_default_public_key_algs

from datastation.contracts.errors import Failure
from datastation.contracts.trust import UntrustedPeer
from datastation_connectors.sftp.host_keys import Pin, pins
from datastation_connectors.sftp.options import SftpOptions

# AES-GCM first: it runs in hardware, well ahead of the library's first choice.
_CIPHERS = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes???-ctr"
_LEGACY = {
    "encryption_algs": _CIPHERS + ",aes???-cbc,3des-cbc",
    "kex_algs": "+diffie-hellman-group-exchange-sha1,diffie-hellman-group1-sha1",
    "mac_algs": "+hmac-sha1-96,hmac-md5",
    "signature_algs": "+ssh-rsa,ssh-dss",
}
_NO_LOCAL_SETUP = dict.fromkeys(["config", "agent_path", "gss_host", "x509_trusted_certs"])


class _KeyCheck(asyncssh.SSHClient):
    def __init__(self, trusted: list[Pin]) -> None:
        self.trusted = {pin.fingerprint for pin in trusted}
        self.refused: list[asyncssh.SSHKey] = []

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        if key.get_fingerprint() in self.trusted:
            return True
        self.refused.append(key)
        return False


async def connect(options: SftpOptions, server: str) -> asyncssh.SSHClientConnection:
    trusted = pins(options.host_key)
    check = _KeyCheck(trusted)
    settings = _settings(options)
    algorithms = _host_key_algorithms(trusted, options.legacy_algorithms)
    while algorithms:
        try:
            return await asyncssh.connect(
                options.host,
                options.port,
                client_factory=lambda: check,
                server_host_key_algs=algorithms,
                **settings,
            )
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed, asyncssh.ConnectionLost):
            if not check.refused:
                raise
        # A server has several keys, and a bare fingerprint may be that of another.
        shown = {key.get_algorithm() for key in check.refused}
        others = [algorithm for algorithm in algorithms if _key_type(algorithm) not in shown]
        algorithms = others if others != algorithms and any(not pin.key_type for pin in trusted) else []
    raise _untrusted(check.refused[0], trusted, server)


def _settings(options: SftpOptions) -> dict[str, Any]:
    return {
        "username": options.username,
        "password": options.password and options.password.reveal(),
        "client_keys": _private_keys(options),
        "known_hosts": ([], [], []),  # leaves the verdict to _KeyCheck; None would accept any key
        "encryption_algs": _CIPHERS,
        "compression_algs": ["none", "zlib@openssh.com", "zlib"],
        "login_timeout": 0,  # the session's watchdog keeps the time
        **_NO_LOCAL_SETUP,
        **(_LEGACY if options.legacy_algorithms else {}),
    }


def _private_keys(options: SftpOptions) -> list[asyncssh.SSHKeyPair] | None:
    if options.private_key is None:
        return None
    text = "\n".join(line.strip() for line in options.private_key.reveal().strip().splitlines())
    passphrase = options.passphrase.reveal() if options.passphrase else None
    try:
        key = asyncssh.import_private_key(text.encode(), passphrase)
    except ValueError as error:
        raise Failure(
            f"The private key for {options.host} cannot be read: {error}. Check passphrase, and that "
            "private_key is the whole text of a private key in OpenSSH or PEM form."
        ) from None
    modern, older = asyncssh.load_keypairs([key, key])
    # An old server does not say which RSA signatures it takes, so the key is offered a second time.
    older.sig_algorithms = (b"ssh-rsa",)
    return [modern, older] if options.legacy_algorithms and key.get_algorithm() == "ssh-rsa" else [modern]


def _host_key_algorithms(trusted: list[Pin], legacy: bool) -> list[str]:
    """Those of the saved keys first. The rest stay on offer, so that a key of a new type can be shown."""
    algorithms = [name.decode() for name in get_default_public_key_algs()]
    saved = {pin.key_type for pin in trusted}
    older = ["ssh-rsa", "ssh-dss"] if legacy else []
    return sorted(algorithms + older, key=lambda algorithm: _key_type(algorithm) not in saved)


def _key_type(algorithm: str) -> str:
    return "ssh-rsa" if "rsa" in algorithm else algorithm


def _untrusted(key: asyncssh.SSHKey, trusted: list[Pin], server: str) -> UntrustedPeer:
    line = key.export_public_key().decode().strip()
    fingerprint = key.get_fingerprint()
    if trusted:
        saved = " or ".join(pin.fingerprint for pin in trusted)
        problem = (
            f"has changed its host key from {saved} to {fingerprint}, or another server is answering for it"
        )
    else:
        problem = f"has a host key that is not accepted yet: {fingerprint}"
    return UntrustedPeer(
        f'{server} {problem}. Confirm that fingerprint with its owner, then set host_key = "{line}".',
        option="host_key",
        value=line,
        fingerprint=fingerprint,
        changed=bool(trusted),
    )

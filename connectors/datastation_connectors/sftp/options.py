from typing import Literal, Self

from pydantic import field_validator, model_validator

from datastation.contracts.options import option
from datastation.contracts.secrets import Secret
from datastation_connectors.file_server import FileServerOptions
from datastation_connectors.sftp.host_keys import pins


class SftpOptions(FileServerOptions):
    type: Literal["sftp"] = "sftp"
    port: int = option(22, "Port", "Usually 22.", ge=1, le=65535)
    password: Secret | None = option(None, "Password", "Give a password, a private key, or both.")
    private_key: Secret | None = option(
        None, "Private key", "The key's whole text, from its -----BEGIN line on.", multiline=True
    )
    passphrase: Secret | None = option(None, "Key passphrase", "If the private key has one.", advanced=True)
    host_key: str = option(
        "",
        "Host key",
        "The server's public key or its SHA256 fingerprint, which proves that it is the right server. "
        "Leave it empty and test the connection to see it. Several may be given, one a line.",
        multiline=True,
    )
    legacy_algorithms: bool = option(
        False,
        "Allow older algorithms",
        "Turn on if the server has no algorithm in common with DataStation. It is less secure.",
        advanced=True,
    )

    @field_validator("host_key")
    @classmethod
    def _readable(cls, text: str) -> str:
        pins(text)
        return text

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.password is None and self.private_key is None:
            raise ValueError("give a password or a private_key")
        return self

    def address(self) -> str:
        return f"sftp://{self.host}:{self.port}/{self.folder}".rstrip("/")

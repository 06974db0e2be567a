from typing import Literal

from datastation.contracts.options import option
from datastation.contracts.peers import Certificates, private_ca_option
from datastation.contracts.secrets import Secret
from datastation_connectors.file_server import FileServerOptions


class FtpOptions(FileServerOptions):
    type: Literal["ftp"] = "ftp"
    username: str = option(
        "anonymous", "User name", "The account on that server, unless it needs no sign-in.", min_length=1
    )
    password: Secret | None = option(None, "Password", "The account's password.")
    security: Literal["explicit", "implicit", "none"] = option(
        "explicit",
        "Encryption",
        "Explicit is the usual FTPS. Implicit is the older kind, on port 990. With none, the password and "
        "the files can be read by anyone on the way.",
    )
    port: int | None = option(None, "Port", "Empty means 21, or 990 for implicit encryption.", ge=1, le=65535)
    mode: Literal["passive", "active"] = option(
        "passive",
        "Transfer mode",
        "In active mode the server connects back to this machine, which most firewalls forbid.",
        advanced=True,
    )
    ca_certificate: Certificates | None = private_ca_option()

    @property
    def port_used(self) -> int:
        return self.port or (990 if self.security == "implicit" else 21)

    def address(self) -> str:
        # The scheme counts, so that turning encryption off asks for the password again.
        scheme = "ftp" if self.security == "none" else "ftps"
        return f"{scheme}://{self.host}:{self.port_used}/{self.folder}".rstrip("/")

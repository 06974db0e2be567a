"""The field of a secret, which can be written but never read."""

import base64
import hashlib
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from flask import current_app

from datastation.contracts.secrets import STORED
from datastation.web.forms.declared import Choices
from datastation.web.forms.field import UNSET, Binding, Field


def _cipher() -> Fernet:
    key = hashlib.sha256(f"typed secrets {current_app.secret_key!r}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))


def _opened(token: str | None) -> str:
    try:
        return _cipher().decrypt(token.encode()).decode() if token else ""
    except InvalidToken:
        return ""


class SecretField(Field):
    """A secret that was typed but is not yet saved returns to the browser only encrypted, as `carried`."""

    kind = "secret"

    def bind(self, binding: Binding) -> None:
        posted, name = binding.posted, self.name
        saved_env = self.saved.get("env", "") if isinstance(self.saved, dict) else ""
        self.stored = self.saved == STORED
        self.visible = str in self.declared.types  # plain text, unless it is in the environment
        self.how = posted.get(f"{name}.how") or ("env" if saved_env else "typed")
        env, typed = posted.get(f"{name}.env"), posted.get(name)
        self.env = saved_env if env is None else env.strip()
        if typed is None:
            typed = self.saved if isinstance(self.saved, str) else ""
        self.typed = typed or _opened(posted.get(f"{name}.carried"))

    @property
    def carried(self) -> str:
        return _cipher().encrypt(self.typed.encode()).decode() if self.typed and not self.visible else ""

    @property
    def ways(self) -> Choices:
        removable = not self.declared.required and not self.visible and (self.stored or self.typed)
        ways = [("typed", "Type it here"), ("env", "Environment variable")]
        return [*ways, ("none", "Remove it")] if removable else ways

    @property
    def value(self) -> Any:
        if self.how == "env":
            return {"env": self.env} if self.env else UNSET
        if self.how == "none":
            return UNSET
        return self.typed or (dict(STORED) if self.stored else UNSET)

    def check(self) -> None:
        if self.how == "env" and not self.env:
            self.complain((), "name the environment variable that holds it.")
        else:
            super().check()

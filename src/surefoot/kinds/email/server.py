"""Which mail server to use."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from surefoot import Fail

URL_VARIABLE = "SUREFOOT_SMTP_URL"
_PORTS = {"smtp": 587, "smtps": 465}


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    implicit_tls: bool
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """No message repeats the URL, since it holds a password."""
        try:
            return cls._parse(os.environ.get(URL_VARIABLE, "").strip())
        except ValueError:
            raise Fail(
                "not_configured",
                f"set the worker's {URL_VARIABLE} to smtp://user:password@host:587 or smtps://user:password@host:465, "
                "in ASCII, with any @ : / ? # % in the user and the password percent-encoded",
            ) from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError
        host = parts.hostname.encode("idna").decode()
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if not (user + password).isascii():  # smtplib can send no other
            raise ValueError
        return cls(host, parts.port or _PORTS[parts.scheme], parts.scheme == "smtps", user, password)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"

"""Finding the database."""

import os
import re
from dataclasses import dataclass, field

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from surefoot.db.conninfo import Conninfo, Credentials
from surefoot.errors import ConfigurationError, NoDatabase

_EXAMPLE = "postgresql://user:password@host:5432/database"
_DB_VARIABLES = {
    "DB_HOST": "host",
    "DB_PORT": "port",
    "DB_DATABASE": "dbname",
    "DB_USERNAME": "user",
    "DB_PASSWORD": "password",
}
_LIBPQ_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")

# Without these, a connection whose peer has vanished hangs for hours.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "client_encoding": "UTF8",
    "fallback_application_name": "surefoot",
}


@dataclass(frozen=True)
class Address:
    """libpq connection strings: one for any use, and one for what needs a session of its own."""

    conninfo: str = field(repr=False)
    session_conninfo: str = field(repr=False)

    def asking(self, credentials: Credentials | None) -> "Address":
        return Address(Conninfo(self.conninfo, credentials), Conninfo(self.session_conninfo, credentials))


def find_address(url: str | None) -> Address:
    env = os.environ
    if url is not None:
        conninfo = parse_url(url, "the URL given to App()")
    elif env.get("SUREFOOT_DATABASE_URL"):
        conninfo = parse_url(env["SUREFOOT_DATABASE_URL"], "SUREFOOT_DATABASE_URL")
    elif env.get("DATABASE_URL"):
        conninfo = parse_url(env["DATABASE_URL"], "DATABASE_URL")
        if env.get("DATABASE_URL_UNPOOLED"):
            return Address(conninfo, parse_url(env["DATABASE_URL_UNPOOLED"], "DATABASE_URL_UNPOOLED"))
    elif env.get("DB_HOST") or env.get("DB_DATABASE"):
        parts = {option: env[name] for name, option in _DB_VARIABLES.items() if env.get(name)}
        conninfo = parse_url(make_conninfo(**parts), "DB_HOST or DB_PORT")
    elif any(env.get(name) for name in _LIBPQ_VARIABLES):
        conninfo = make_conninfo("", **_DEFAULTS)  # type: ignore[arg-type]
    else:
        raise NoDatabase(
            f"no database is set: set SUREFOOT_DATABASE_URL to a URL such as {_EXAMPLE}, "
            "or run `surefoot dev APP` for an embedded one"
        )
    return Address(conninfo, conninfo)


def parse_url(url: str, source: str) -> str:
    """The connection string for a URL. Errors never repeat the URL, since it may hold a password."""
    unreadable = ConfigurationError(
        f"{source} is not a PostgreSQL URL: write it as {_EXAMPLE}, with any @ : / ? % in the password percent-encoded"
    )
    try:
        options = conninfo_to_dict(re.sub(r"^postgres(?:ql)?\+\w+://", "postgresql://", url.strip()))
    except (psycopg.Error, ValueError, AttributeError):
        raise unreadable from None
    host, port = str(options.get("host", "")), str(options.get("port", ""))
    if not url.strip() or "@" in host[1:] or not re.fullmatch(r"[\d,]*", port):
        raise unreadable
    defaults = {**_DEFAULTS, "target_session_attrs": "read-write"} if "," in host else _DEFAULTS
    return make_conninfo("", **{**defaults, **options})  # type: ignore[arg-type]

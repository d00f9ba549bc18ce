"""Reading a database's URL, also as other drivers spell it."""

import re
from urllib.parse import quote, unquote, unquote_plus

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from surefoot._common import validation
from surefoot.errors import ConfigurationError

EXAMPLE = "postgresql://user:password@host:5432/database"
LIBPQ_OPTIONS = frozenset(option.keyword.decode() for option in pq.Conninfo.get_defaults())

_URL = re.compile(r"postgres(?:ql)?(?P<driver>\+\w+)?://(?P<place>(?:[^@/]*@)?[^?]*)(?:\?(?P<query>.*))?", re.DOTALL)
_RENAMED = {"ssl": "sslmode", "database": "dbname", "timeout": "connect_timeout"}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable", "no-verify": "require"}
# They tune another driver or its pool, and say nothing of where to connect or how safely.
_IGNORED = {
    "async_fallback",
    "command_timeout",
    "connection_limit",
    "max_cacheable_statement_size",
    "max_cached_statement_lifetime",
    "pgbouncer",
    "pool_timeout",
    "prepare_threshold",
    "prepared_statement_cache_size",
    "schema",
    "statement_cache_size",
}


def read_url(url: str, source: str) -> dict[str, str]:
    """libpq's parameters. Errors never repeat the URL, since it may hold a password."""
    if not isinstance(url, str):
        raise ConfigurationError(
            f"{source} must be a str, not {type(url).__name__}: "
            "for SQLAlchemy's, give url.render_as_string(hide_password=False)"
        )
    unreadable = ConfigurationError(
        f"{source} is not a PostgreSQL URL: write it as {EXAMPLE}, with any @ : / ? % in the password percent-encoded"
    )
    url, query = url.strip(), ""
    if parts := _URL.fullmatch(url):
        query = parts["query"] or ""
        url = f"postgresql://{parts['place']}?{_for_libpq(query, is_sqlalchemys=bool(parts['driver']))}"
    try:
        options = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        if "@" not in query:  # or this may be the rest of a password
            _refuse_unknown(query, source)
        raise unreadable from None
    if not url or "@" in options.get("host", "")[1:] or not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise unreadable
    return options


def _for_libpq(query: str, *, is_sqlalchemys: bool) -> str:
    pairs: list[str] = []
    hosts: list[tuple[str, str]] = []
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        name = _RENAMED.get(name, name)
        if is_sqlalchemys:  # it reads + as a space, and lets = stand in a value
            value = quote(unquote_plus(value), safe="")
        if name == "sslmode":
            value = _SSL_MODES.get(value.lower(), value)
        if name == "host" and (named := re.fullmatch(r"([^:,]*)(?::(\d+))?", unquote(value))):
            hosts.append((quote(named[1], safe=""), named[2] or ""))  # SQLAlchemy repeats it, each with its port
        elif name not in _IGNORED:
            pairs.append(name + equals + value)
    if hosts:
        pairs.append("host=" + ",".join(host for host, _ in hosts))
    if any(port for _, port in hosts):
        pairs.append("port=" + ",".join(port for _, port in hosts))
    return "&".join(pairs)


def _refuse_unknown(query: str, source: str) -> None:
    for name in re.findall(r"(?:^|&)(\w+)=", query):
        if name not in LIBPQ_OPTIONS and name not in _RENAMED and name not in _IGNORED:
            raise ConfigurationError(
                f"{source} has the parameter {name!r}, which libpq does not know, so remove it or use libpq's name"
                f"{validation.suggestion(name, LIBPQ_OPTIONS)}"
            ) from None

"""A role that a connection string asks for with `options=-c role=NAME`, as Django's `assume_role` does here."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

_OPTION = re.compile(r"(?:^|\s)(?:-c\s*|--)role=((?:\\.|[^\s\\])+)")


def role_option(role: str) -> str:
    return "-c role=" + re.sub(r"[\\\s]", r"\\\g<0>", role)


def role_in(conninfo: str) -> str | None:
    found = _OPTION.search(str(conninfo_to_dict(conninfo).get("options", "")))
    return re.sub(r"\\(.)", r"\1", found[1]) if found else None


def without_refused_role(conninfo: str, error: psycopg.Error) -> str | None:
    """What to connect with instead, if this error is PgBouncer's refusal of the option."""
    if "unsupported startup parameter" not in str(error) or role_in(conninfo) is None:
        return None
    return make_conninfo(conninfo, options=_OPTION.sub("", str(conninfo_to_dict(conninfo)["options"])).strip())

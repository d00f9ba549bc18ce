"""Where an entry of DATABASES leads, and with which credentials."""

from django.db import connections
from psycopg.conninfo import make_conninfo

from surefoot._db.roles import role_option
from surefoot._db.urls import LIBPQ_OPTIONS
from surefoot.errors import ConfigurationError


def conninfo_of(database: str) -> str:
    """The connection string for an entry of DATABASES, as it is now: a test run changes its name."""
    connection = connections[database]
    if connection.vendor != "postgresql":
        raise ConfigurationError(
            f"DATABASES[{database!r}] is {connection.display_name}, and surefoot needs PostgreSQL: "
            'name a PostgreSQL database in the task backend\'s OPTIONS, as in {"DATABASE": "jobs"}'
        )
    given = {name: value for name, value in connection.get_connection_params().items() if name in LIBPQ_OPTIONS}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        given["options"] = f"{given.get('options', '')} {role_option(role)}".lstrip()
    return make_conninfo(**given)


def credentials_of(database: str) -> dict[str, str]:
    """As the backend gives them now: one for IAM or Vault makes new ones."""
    given = connections[database].get_connection_params()
    return {name: str(given[name]) for name in ("user", "password") if given.get(name)}


def makes_credentials(database: str) -> bool:
    """Whether any code but Django's own has a say in them."""
    connection = connections[database]
    settings = connection.settings_dict
    passwords = settings["PASSWORD"], settings["OPTIONS"].get("password")
    return not (
        getattr(connection.get_connection_params, "__globals__", {}).get("__name__", "").startswith("django.")
        and type(settings) is dict
        and all(password is None or type(password) is str for password in passwords)
    )

"""Which of Django's connections lead to an app's database. Two addresses can name one, so the servers are asked."""

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django import db
from psycopg.conninfo import conninfo_to_dict

from surefoot._common import logs
from surefoot._db import jobs
from surefoot._db.borrowed import django
from surefoot._db.borrowed import psycopg as driver
from surefoot._db.database import Database
from surefoot._db.session import blocking
from surefoot.errors import DatabaseUnavailable

_known: WeakKeyDictionary[Database, dict[Hashable, bool]] = WeakKeyDictionary()


def leads_to(connection: Any, database: Database) -> bool:
    if connection.vendor != "postgresql":
        return False
    known, place = _known.setdefault(database, {}), django.Blocking(connection).database
    if place not in known:
        if connection.connection is None:
            connection.ensure_connection()
        session = driver.Blocking(connection.connection)  # so that Django counts no query
        known[place] = blocking(jobs.in_one_database(database.blocking, session))
    return known[place]


def connection_to(database: Database) -> Any:
    """One that a job's transaction can be on, or None. Only likely ones are tried, so others may be down."""
    name = conninfo_to_dict(database.address.conninfo).get("dbname")
    for connection in db.connections.all():
        settings = connection.settings_dict
        if not settings["AUTOCOMMIT"] or (name and settings["NAME"] and settings["NAME"] != name):
            continue
        try:
            if leads_to(connection, database):
                return connection
        except (db.Error, psycopg.Error) as error:
            connection.close()
            reason = logs.trouble(error.__cause__ or error)
            raise DatabaseUnavailable(f"Django cannot use DATABASES[{connection.alias!r}]: {reason}") from None
    return None

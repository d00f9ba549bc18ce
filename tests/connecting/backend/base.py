"""A database backend for Django, in the manner of those for IAM."""

from django.db.backends.postgresql import base

from tests.connecting.rotating import secret


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self):
        return super().get_connection_params() | {"password": secret("password")}

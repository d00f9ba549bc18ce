import psycopg
import pytest

from tests.support.sealing import keys

__all__ = ["keys"]


@pytest.fixture
def task_role(site):
    """The URL of a role with the level `task`."""
    name = f"tasks_of_{site.database}"
    site.sql(f"create role {name} login")
    site.sql("select surefoot.change_access(%s, 'task', true)", name)
    return psycopg.conninfo.make_conninfo(site.url, user=name)

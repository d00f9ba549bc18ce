"""The pytest plugin. Every test run loads it, so it is outside the package, and imports that only once it is used."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from surefoot.testing import Queue
    from surefoot.testing.server import Server


@pytest.fixture(scope="session")
def _surefoot_server() -> "Iterator[Server]":
    from surefoot.testing.server import Server

    with Server.running() as server:
        yield server


@pytest.fixture
def surefoot_queue(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> "Iterator[Callable[..., Queue]]":
    """`surefoot_queue(app, eager=None)` gives the app a test's database, file store and keys, and returns its queue."""
    from surefoot.testing.environment import Environment, SeparateEnvironment

    def set_variable(name: str, value: str | None) -> None:
        if value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, value)

    environment: Environment
    if _uses_djangos_database(request):
        from surefoot.testing.on_django import DjangoEnvironment

        environment = DjangoEnvironment(set_variable)
    else:
        environment = SeparateEnvironment(set_variable, request.getfixturevalue("_surefoot_server"))
    with environment:
        yield environment.queue_of


def _uses_djangos_database(request: pytest.FixtureRequest) -> bool:
    """Whether pytest-django gives this test one on PostgreSQL. It is set up first, so that it is torn down last."""
    from surefoot._client import frameworks

    if "django_db_blocker" not in request.fixturenames or not frameworks.in_use():
        return False
    from surefoot.testing.on_django import has_test_database

    asked = [name for name in ("transactional_db", "db") if name in request.fixturenames]
    if "live_server" in request.fixturenames:
        asked.append("transactional_db")
    for name in asked:
        request.getfixturevalue(name)
    return bool(asked or request.node.get_closest_marker("django_db")) and has_test_database()

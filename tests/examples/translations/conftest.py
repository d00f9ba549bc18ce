import contextlib

import pytest

from tests.examples.translations.rig import SECRET, Platform, Provider
from tests.kinds.email.servers import Scripted
from tests.support.sealing import vault, vault_server

__all__ = ["vault", "vault_server"]

SERVICES = "api", "content", "assistance", "delivery0", "delivery1"


@pytest.fixture(scope="package")
def shared(server, tmp_path_factory):
    with Scripted() as smtp, Provider() as provider:
        ports = {"smtp": smtp.port, "provider": provider.server_port}
        with contextlib.closing(Platform(server.postgres, tmp_path_factory.mktemp("platform"), **ports)) as platform:
            platform.smtp, platform.provider = smtp, provider
            migrated = platform.admin("migrate")
            assert (migrated.returncode, migrated.stderr) == (0, "")
            yield platform


@pytest.fixture
def platform(shared):
    """Running, and shared by all the tests, each of which has tenants of its own."""
    shared.start(*(name for name in SERVICES if name not in shared.running))
    shared.smtp.script, shared.smtp.messages = {}, []
    shared.provider.calls, shared.provider.statuses = [], []
    yield shared
    shared.provider.answering.set()
    for name, process in shared.running.items():
        print(f"--- {name}\n{process.log()[-3000:]}")
    assert SECRET not in shared.logs().lower()
    assert SECRET not in str(shared.sql("select * from surefoot.jobs")).lower()


@pytest.fixture
def manager(platform):
    """The administrator of a new tenant, with a new project."""
    return platform.user(admin=True).with_project()

import signal

import pytest

from tests.support.site import Server, Site

# A suite that runs in the background ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server():
    with Server.running() as server:
        yield server


@pytest.fixture
def site(server, tmp_path, monkeypatch):
    """A migrated database of its own, which apps and commands find through the environment."""
    with Site(server, tmp_path, monkeypatch) as site:
        yield site


@pytest.fixture
def blank_site(server, tmp_path, monkeypatch):
    """Like `site`, with no schema."""
    with Site(server, tmp_path, monkeypatch, template="template0") as site:
        yield site


@pytest.fixture
def private_site(tmp_path, monkeypatch):
    """Like `site`, on a server that the test may stop."""
    with Server.running() as server, Site(server, tmp_path, monkeypatch) as site:
        yield site

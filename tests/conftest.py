import signal

import pytest
from xdist.scheduler import LoadFileScheduling

import surefoot
from surefoot._db import watcher
from surefoot.sandbox import function
from tests.support.site import Server, Site

pytest_plugins = ["tests.support.quick"]

# A suite that runs in the background ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Scheduling(LoadFileScheduling):
    """These modules share a platform that takes long to start, so they go to one process."""

    SHARING = "tests/examples/translations/test_"

    def _split_scope(self, nodeid):
        return self.SHARING if nodeid.startswith(self.SHARING) else super()._split_scope(nodeid)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_runtest_setup():
    """A worker in this process would otherwise start a sandbox for each module that other tests have imported."""
    function.declared.clear()


@pytest.fixture(autouse=True)
def _patient_first_look(monkeypatch):
    """`result(0)` asserts that a job has ended, and not that the database answers quickly."""
    monkeypatch.setattr(watcher, "_FIRST_LOOK", 30)


@pytest.fixture
def app():
    return surefoot.App()


@pytest.fixture
def queue(app, surefoot_queue):
    return surefoot_queue(app)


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

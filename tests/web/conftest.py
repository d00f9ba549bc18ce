import pytest

from tests.support.site import Site
from tests.web import browsing
from tests.web.deployment import Deployment, unique


@pytest.fixture(scope="module")
def deployment(server, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        Site(server, tmp_path_factory.mktemp("web"), monkeypatch) as site,
        Deployment(site) as deployment,
    ):
        yield deployment.start("--max-upload=1")


@pytest.fixture
def tenant():
    """One that no other test has."""
    return unique()


@pytest.fixture
def client(deployment, tenant):
    return deployment.client(deployment.token(tenant=tenant))


@pytest.fixture
def admin(deployment):
    return deployment.client(deployment.token(admin=True, name="on-call"))


@pytest.fixture(scope="module")
def browser():
    with browsing.launch() as browser:
        yield browser


@pytest.fixture
def token(deployment):
    return deployment.token(admin=True, name="on-call")


@pytest.fixture
def stranger(browser, deployment):
    """A page that is not signed in."""
    with browsing.tab(browser, deployment.web.url) as page:
        yield page


@pytest.fixture
def page(stranger, token):
    return browsing.follow_link(stranger, token)

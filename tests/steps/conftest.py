import pytest

import surefoot


@pytest.fixture
def app():
    return surefoot.App()


@pytest.fixture
def queue(app, surefoot_queue):
    return surefoot_queue(app)

import os
import secrets
import tempfile
import time
from types import SimpleNamespace

import pytest

from surefoot.files import expiry, reader
from tests.files.minio import BUCKET, minio_server
from tests.files.stores import OnDisk, OnS3


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The system's temporary directory, for this test alone; and no store or provider from outside."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(reader, "_provider", None)
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "SUREFOOT_FILES"]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture(scope="session")
def minio():
    with minio_server() as server:
        yield server


@pytest.fixture
def disk(tmp_path):
    return OnDisk(tmp_path / "store")


@pytest.fixture
def s3(minio, monkeypatch):
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    return OnS3(f"s3://{BUCKET}/{secrets.token_hex(8)}")


@pytest.fixture(params=["disk", "s3"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def files(store):
    return store.files


@pytest.fixture
def clock(monkeypatch):
    """Set `clock.ahead` to the seconds that have passed for expiry."""
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(expiry, "time", clock)
    return clock

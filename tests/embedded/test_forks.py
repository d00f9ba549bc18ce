"""The spawner that an in-process worker does without."""

import pytest

import surefoot
from surefoot._worker.pool.forks import ForkedSpawner
from surefoot._worker.settings import Settings


def test_a_missing_temporary_directory_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setattr("tempfile._candidate_tempdir_list", lambda: [str(tmp_path / "missing")])
    with pytest.raises(surefoot.ConfigurationError, match="set TMPDIR"):
        ForkedSpawner(Settings("tasks:app"), log_descriptor=2).start(None, seats=1, isolated=False)

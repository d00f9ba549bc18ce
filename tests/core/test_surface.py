"""What others build on: the schema and the exported names. A change to either shows in a review."""

import importlib
import pkgutil
from pathlib import Path

import pytest

import surefoot
from surefoot._client.options import OPTIONS, JobOptions
from tests.support import snapshot

EXPORTS = {
    "surefoot": """
        App AsyncBatchContext AsyncContext BatchContext BatchJob
        Call Chunk ConfigurationError Conflict ContentExpired Context DatabaseUnavailable Event
        Fail File Files Handle Interrupted InvalidInput Job JobFailed JobInfo JobNotFound KeysUnavailable
        Limit NewJob Retry Retryable SandboxError ScheduleInfo SchemaError Sealed Snooze State SurefootError Task
        Uncertain WaitTimeout WrongState aseal aunseal sandboxed seal unseal
    """,
    "surefoot.contrib.django": "Backend TaskContext app as_job options",
    "surefoot.contrib.sqlalchemy": "job_session",
    "surefoot.dev": "Command Postgres run_together",
    "surefoot.files": """
        AsyncFiles AsyncReader File FileChanged FileDenied FileError FileMissing Files NotAFile PathRefused
        set_provider
    """,
    "surefoot.kinds": "add_to app email image pdf workbook",
    "surefoot.kinds.email": "register send",
    "surefoot.kinds.image": "register resize",
    "surefoot.kinds.pdf": "Field fields fill register",
    "surefoot.kinds.workbook": "register run",
    "surefoot.sandbox": "SandboxError Sandboxed check_modules sandboxed",
    "surefoot.sealing": """
        SEALED_PREFIX Sealer aseal aunseal is_sealed new_key_pair open seal sealer unseal why_closed
    """,
    "surefoot.testing": "AsyncBatchStandIn AsyncStandIn BatchStandIn JobRun Queue StandIn crash django_queue",
    "surefoot.web": "Access create_app",
}


def test_the_schema_is_that_of_the_snapshot(site):
    committed = snapshot.SNAPSHOT.read_text().splitlines()
    assert snapshot.describe(site.url) == committed, "if that is meant, run `python -m tests.support.snapshot`"


@pytest.mark.parametrize("name", EXPORTS)
def test_a_public_package_exports_these_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == EXPORTS[name].split()
    if name != "surefoot.contrib.django":  # its names need a project, and tests/contrib uses each
        assert [export for export in module.__all__ if not hasattr(module, export)] == []


def test_each_entry_of_the_top_level_is_private_or_documented():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    names = [found.name for found in pkgutil.iter_modules(surefoot.__path__)]
    assert [name for name in names if not name.startswith("_") and f"surefoot.{name}" not in manual] == []
    assert len(names) <= 20  # besides __init__.py and py.typed


def test_type_checkers_know_each_option_of_a_job():
    assert list(JobOptions.__annotations__) == list(OPTIONS)

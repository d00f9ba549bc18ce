"""Jobs in a Django project's own tests."""

import pytest

import surefoot
from surefoot.testing import django_queue
from tests.contrib.djangos import SETTINGS, django_on
from tests.support.site import ROOT
from tests.testing.test_plugin import run_pytest

WITHOUT_TASKS = """
import sys

from tests.contrib.project.settings import DATABASES

sys.modules["django_tasks"] = None
INSTALLED_APPS = ["surefoot.contrib.django", "bare"]
"""

BARE_TASKS = """
from surefoot.contrib.django import app

@app.task("double", guarantee="transactional")
def double(ctx, n: int) -> int:
    return 2 * n
"""

BARE_TESTS = """
from django.core.management import call_command
from bare.tasks import double

def test_a_worker(transactional_db):
    handle = double.enqueue(2)
    call_command("surefoot_worker", "--burst")
    assert handle.result(0) == 4
"""


def passes(site, *arguments):
    done = run_pytest(site.folder, "-c", "/dev/null", "--tb=short", *arguments, env={"TEST_DJANGO_URL": site.url})
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PytestWarning" not in done.stdout, done.stdout  # such as a test database that could not be dropped


def test_a_test_case_and_pytest_django_run_jobs_in_process(blank_site):
    passes(blank_site, f"--ds={SETTINGS}", "--import-mode=importlib", str(ROOT / "tests/contrib/project/suite.py"))


def test_a_project_needs_no_tasks_framework(blank_site):
    (blank_site.folder / "bare").mkdir()
    for name, text in ("plainest.py", WITHOUT_TASKS), ("bare/tasks.py", BARE_TASKS), ("test_it.py", BARE_TESTS):
        (blank_site.folder / name).write_text(text)
    passes(blank_site, "--ds=plainest", "test_it.py")


def test_a_real_database_is_refused(site):
    with django_on(site.url), pytest.raises(surefoot.ConfigurationError, match="no test database"), django_queue():
        pass

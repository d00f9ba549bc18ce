"""The Django project of the page on coming from Celery: its code, with the models and services of `from_celery`."""

import json
import re
import shutil
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import surefoot
from tests.contrib.project.settings import database
from tests.contrib.projects import Project
from tests.docs.page import blocks_in
from tests.support.sentry import sentry_server
from tests.support.site import ROOT
from tests.support.waiting import reaches, until

pytestmark = pytest.mark.timeout(240)

SECTION = re.search(r"^## A Django project.*?(?=^## )", (ROOT / "docs/coming-from.md").read_text(), re.M | re.S)[0]
HABITS = dict(re.findall(r"^### (.*?)\n(.*?)(?=^### |\Z)", SECTION, re.M | re.S))


def is_celerys(block):
    return block.code.startswith(("# Celery", "celery "))


def length(blocks):
    """Without imports, which Celery's forms leave out."""
    lines = [line for block in blocks for line in block.code.splitlines()]
    return sum(bool(line) and not line.startswith(("#", "import ", "from ")) for line in lines)


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_takes_no_more_lines_than_in_celery(habit):
    theirs, *ours = blocks_in(HABITS[habit])
    assert is_celerys(theirs)
    assert 0 < length(ours) <= length([theirs])


@pytest.mark.parametrize(("theirs", "ours"), [("countdown", "delay"), ("eta", "run_at"), ("headers", "meta")])
def test_celerys_name_for_an_option_gets_ours(theirs, ours):
    with pytest.raises(surefoot.InvalidInput, match=f"no option '{theirs}'; did you mean '{ours}'"):
        surefoot.App().job("any", **{theirs: 1})


@pytest.mark.parametrize("verdict", [surefoot.Retryable, surefoot.Fail, surefoot.Uncertain])
def test_an_exception_in_place_of_a_code_keeps_its_text_out_of_the_log(verdict):
    raised = verdict(ConnectionError("a secret"))
    assert (raised.code, raised.message) == ("ConnectionError", "a secret")


@pytest.fixture(scope="module")
def sentry():
    with sentry_server() as server:
        yield server


@pytest.fixture(scope="module")
def project(shared_site, sentry):
    site = shared_site
    blocks = [block for block in blocks_in(SECTION) if not is_celerys(block)]
    project = Project(blocks, site, SENTRY_DSN=sentry[0])
    project.shell("django-admin startproject mysite .")
    shutil.copytree(Path(__file__).with_name("from_celery"), site.folder, dirs_exist_ok=True)
    project.append("shop/__init__.py", "")
    project.append("mysite/urls.py", "urlpatterns = []")
    project.append("mysite/settings.py", f"DATABASES = {{'default': {database(site.url)}}}")
    project.append("mysite/settings.py", "INSTALLED_APPS += ['shop']")
    project.write_files()
    return project


@pytest.fixture(scope="module")
def app(shared_site):
    app = surefoot.App(shared_site.url)
    yield app
    app.close()


@pytest.fixture(scope="module")
def jobs(project, app):
    """One worker runs them all."""
    project.shell("python manage.py migrate --run-syncdb")
    worker = project.start("surefoot_worker")
    output = project.shell("python manage.py shell -c 'from shop.traffic import send; send()'")
    worker.started()
    return {name: app.get(job_id) for name, job_id in json.loads(output.splitlines()[-1]).items()}


@pytest.fixture
def calls(shared_site):
    return lambda service: shared_site.sql("select argument, user_id from shop_call where service = %s", service)


def test_a_chord(jobs):
    assert jobs["chord"].result(100) == 350


def test_a_broken_chord_calls_back_as_its_user(jobs, calls):
    broken = reaches(jobs["broken chord"], "failed")
    assert until(lambda: calls("tell_staff")) == [(str(broken.id), 7)]


def test_a_chain_goes_on_from_the_link_that_failed_as_its_user(jobs, calls):
    assert jobs["chain"].result(100) == "parcel for payment-1"
    assert (calls("charge"), calls("ship")) == ([("1", 8)], [("payment-1", 8)] * 2)


def test_only_the_named_exception_is_retried(jobs):
    assert reaches(jobs["not retried"], "failed").attempts == 1
    until(lambda: ((info := jobs["retried"].info()).state, info.error_code) == ("queued", "unreachable"))


def test_each_customer_has_a_schedule(jobs, app):
    assert len(app.list_schedules()) == 2  # the third was rolled back
    for customer, zone in ("1", "Asia/Tokyo"), ("2", "America/Lima"):
        [weekly] = app.list_schedules(tenant=customer)
        assert f"{weekly.next_at.astimezone(ZoneInfo(zone)):%u %H:%M}" == "1 09:00"
    assert app.fire_schedule("weekly", tenant="2").result(100) == "report-2"


def test_a_task_that_times_out_in_a_query_cleans_up(jobs, shared_site):
    def has_cleaned_up():
        assert reaches(jobs["late"], "failed").error_code == "timeout"
        if shared_site.sql("select status from shop_order order by id") == [("new",), ("stopped",)]:
            return True
        jobs["late"].retry()  # in a stall, it is killed before it has cleaned up
        return False

    until(has_cleaned_up)


def test_no_process_runs_two_jobs(jobs, calls, shared_site):
    jobs["chain"].result(100)
    until(lambda: calls("tell_staff"))
    pids = shared_site.sql("select pid from shop_call where service <> 'charge'")  # which shares a run with `ship`
    assert len(set(pids)) == len(pids) >= 3


def test_sentry_gets_each_failure_once(jobs, sentry):
    def failures():
        found = [(event["tags"], event["exception"]["values"][-1]["type"]) for event in sentry[1]]
        assert len({(tags["job_id"], tags["attempt"]) for tags, _ in found}) == len(found)
        # On a slow machine, `notify` and `export` run again meanwhile.
        return sorted(job[1:] for job in {(tags["job_id"], tags["kind"], name) for tags, name in found})

    expected = [
        ("export", "JobFailed"),
        ("fulfil", "OSError"),
        ("notify", "Order.DoesNotExist"),
        ("notify", "Retryable"),
        ("price", "Order.DoesNotExist"),
        ("statement", "JobFailed"),
    ]
    until(lambda: len(failures()) >= len(expected))
    assert failures() == expected


def test_the_projects_own_tests(project):
    assert "Ran 4 tests" in project.shell("SENTRY_DSN= python manage.py test shop.tests shop.checks")

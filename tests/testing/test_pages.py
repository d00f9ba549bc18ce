"""The examples in the pages on testing and on coming from other queues."""

from tests.contrib.test_django_from_celery import SECTION
from tests.docs.conftest import open_page  # noqa: F401
from tests.docs.page import blocks_in
from tests.support.waiting import reaches
from tests.testing.test_plugin import run_pytest


def test_testing(open_page, site):  # noqa: F811
    page = open_page("docs/how-to/testing.md")
    blocks = [block.code for block in page.unused if block.code.startswith("# test_tasks.py\n")]
    source = "\n\n".join(page.block(code).code for code in blocks)
    (site.folder / "test_tasks.py").write_text(source)
    assert page.unused.pop().code == "pytest\n"
    done = run_pytest(site.folder, "-W", "error")
    assert f"{source.count('def test_')} passed" in done.stdout, done.stdout


def test_coming_from(open_page):  # noqa: F811
    page = open_page("docs/coming-from.md")
    page.run("surefoot migrate")
    page.worker("surefoot worker")
    page.run("handle.result")
    [(job_id,)] = page.run("surefoot.enqueue")
    assert reaches(page.tasks.app.get(job_id), "succeeded").result == "invoice-8.pdf"
    page.unused = [block for block in page.unused if block not in blocks_in(SECTION)]  # which has its own tests

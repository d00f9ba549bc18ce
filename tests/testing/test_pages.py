"""The examples in the page on testing."""

from tests.docs.conftest import open_page  # noqa: F401
from tests.testing.test_plugin import run_pytest


def test_testing(open_page, site):  # noqa: F811
    page = open_page("docs/how-to/testing.md")
    blocks = [block.code for block in page.unused if block.code.startswith("# test_tasks.py\n")]
    source = "\n\n".join(page.block(code).code for code in blocks)
    (site.folder / "test_tasks.py").write_text(source)
    assert page.unused.pop().code == "pytest\n"
    done = run_pytest(site.folder, "-W", "error")
    assert f"{source.count('def test_')} passed" in done.stdout, done.stdout

import pytest

from tests.docs.page import Page, forget_tasks


@pytest.fixture
def open_page(site, monkeypatch):
    """Opens a page in the site's folder. Afterwards, none of its examples may be left untried."""
    pages = []

    def open_page(path):
        pages.append(Page(path, site))
        monkeypatch.chdir(site.folder)
        monkeypatch.syspath_prepend(site.folder)
        return pages[-1]

    yield open_page
    forget_tasks()
    assert [block.code for page in pages for block in page.unused] == []

"""The dashboard in the test's own process, and its pages as trees."""

import contextlib
from functools import partial
from types import SimpleNamespace

import httpx
import lxml.html
from anyio.from_thread import start_blocking_portal

from surefoot.web import Access, create_app
from surefoot.web.dashboard.figures import Figure

OPERATOR = Access("staff", admin=True)


@contextlib.contextmanager
def viewer(app, monkeypatch):
    """Each page waits for its counts, however loaded the machine is."""
    monkeypatch.setattr(Figure, "read", lambda figure, *_: figure._count())
    transport = httpx.ASGITransport(create_app(app, authorize=lambda _: OPERATOR))
    client = httpx.AsyncClient(transport=transport, base_url="http://test")
    with start_blocking_portal() as portal:
        yield SimpleNamespace(
            get=lambda path, **options: portal.call(partial(client.get, path, **options)),
            post=lambda path, form: portal.call(partial(client.post, path, data=form, follow_redirects=True)),
        )


def tree(response):
    assert response.status_code == 200, response.text
    return lxml.html.fromstring(response.text)


def texts(within, path):
    """The text of each element on an XPath."""
    return [" ".join(found.text_content().split()) for found in within.xpath(path)]


def rows(page):
    """The cells of a page's table, by the first word of each row."""
    return {cells[0].split()[0]: cells[1:] for row in page.xpath("//tbody/tr") if (cells := texts(row, "td"))}


def fields_of(response, path="//main//form[@method='post']"):
    """What a browser would send of a form."""
    fields = {}
    for name, value in tree(response).xpath(path)[0].form_values():
        fields.setdefault(name, []).append(value)
    return fields


def notice(response):
    return texts(tree(response), "//p[contains(@class, 'notice')]")[0]

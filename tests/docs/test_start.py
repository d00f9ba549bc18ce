"""The README and the quickstart."""

import contextlib
import os
import re
import shlex
import tomllib

from surefoot.dev.postgres import Postgres
from tests.docs.page import forget_tasks
from tests.support.site import COMMAND, ROOT, Worker


@contextlib.contextmanager
def developing(page, folder):
    dev = Worker([*COMMAND, *page.arguments("surefoot dev")], folder, os.environ, "dev")
    try:
        yield dev.started()
    finally:
        dev.stop()
        Postgres(folder / ".surefoot" / "postgres").remove()


def test_readme(open_page, site):
    page = open_page("README.md")
    with developing(page, site.folder):
        page.run("greet.enqueue")
    assert site.states() == {"succeeded": 1}

    # These install packages and run this very suite, so only their names are checked.
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert re.search(r"\[(\w+)\]", page.block("pip install").code)[1] in project["optional-dependencies"]
    for line in page.block("scripts/demo").code.splitlines():
        assert os.access(ROOT / line.split()[0], os.X_OK)


def test_quickstart(open_page, site, monkeypatch):
    page = open_page("docs/quickstart.md")
    for name in list(os.environ):
        if name.startswith(("PG", "DB_", "DATABASE_URL", "SUREFOOT_DATABASE_URL", "SUREFOOT_FILES")):
            monkeypatch.delenv(name)
    with developing(page, site.folder) as dev, monkeypatch.context() as terminal:
        for export in re.findall(r"export (.*)", dev.log()):
            terminal.setenv(*shlex.split(export)[0].split("=", 1))
        page.run("count_words.enqueue")
        shown = page.run("surefoot show")
        assert "no_such_file" in shown
        page.variables["id"] = re.search(r"surefoot\s+retry\s+([\w-]{36})", shown)[1]
        page.run("surefoot retry")
        assert page.tasks.app.get(page.variables["id"]).result(0) == 2
        forget_tasks()

    monkeypatch.setenv("SUREFOOT_DATABASE_URL", site.url)
    site.sql("drop schema surefoot cascade")
    page.run("surefoot migrate")
    page.worker("surefoot worker")
    page.run("count_words.enqueue")
    assert site.states() == {"succeeded": 1}

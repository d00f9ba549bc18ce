"""examples/indexer: its one command, and its import rules."""

import contextlib
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
from indexer import queries

from surefoot.dev import Postgres
from tests.examples.indexer.rig import EXAMPLE, Page
from tests.support.servers import free_port
from tests.support.site import is_alive
from tests.support.waiting import until


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "indexer", ignore=shutil.ignore_patterns(".surefoot", ".venv"))


@pytest.fixture
def start(copy, tmp_path):
    @contextlib.contextmanager
    def start(*arguments, schedule="@yearly"):
        """Gives the page and the script's process."""
        page = Page(port := free_port())
        env = os.environ | {"PORT": str(port), "INDEXER_SCHEDULE": schedule}
        process = subprocess.Popen([sys.executable, copy / "start.py", *arguments], cwd=tmp_path, env=env)
        try:
            until(lambda: process.poll() is not None or page.is_up(), 90)
            yield page, psutil.Process(process.pid)
            family = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            assert process.wait(60) == 0
            until(lambda: not any(is_alive(member.pid) for member in family))
        finally:
            process.kill()
            process.wait()
            page.http.close()

    yield start
    Postgres(copy / ".surefoot/postgres").remove()


def test_one_command_starts_it_and_it_syncs_again_though_its_worker_is_killed(start, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/tea.txt").write_text("Tea is a drink.")
    with start("docs", schedule="* * * * * *") as (page, script):
        until(lambda: page.search("drink") == ["docs/tea.txt"], 60)
        [watchdog] = [child for child in script.children() if "indexer.worker:app" in child.cmdline()[-1]]
        watchdog.children()[0].kill()
        until(lambda: not is_alive(watchdog.pid))
        (tmp_path / "docs/jam.txt").write_text("Jam is a spread.")
        until(lambda: page.search("spread") == ["docs/jam.txt"], 60)


def test_a_later_start_adds_and_removes_only_what_it_is_told(site, tmp_path, monkeypatch):
    def indexed_after(*arguments):
        monkeypatch.setattr(sys, "argv", ["start", *arguments])
        with site.connect() as conn:
            script["prepare"](conn, script["read_options"]())
        return [name for (name,) in site.sql("select name from adapter order by id")]

    script = runpy.run_path(str(shutil.copy(EXAMPLE / "start.py", tmp_path)))
    shutil.copy(EXAMPLE / "schema.sql", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    [library] = indexed_after()
    assert library == Path(sysconfig.get_path("stdlib")).name
    assert indexed_after("notes", "--remove", library) == ["notes"]
    assert indexed_after() == ["notes"]
    with pytest.raises(SystemExit, match=f"what is indexed: {tmp_path}/notes"):
        indexed_after("--remove", "nodes")
    (tmp_path / "notes").rmdir()
    assert indexed_after("--remove", "./notes/") == []
    assert indexed_after() == []


def test_an_index_made_by_the_first_version_is_upgraded(site):
    site.sql(Path(__file__).with_name("schema-0.1.sql").read_text())
    site.sql("""insert into adapter (name, kind, location) values ('docs', 'folder', '/docs');
                insert into source (adapter_id, path, sha256, outcome)
                values (1, 'a.txt', 'hash', 'indexed'), (1, 'a.log', 'hash', 'binary');
                insert into chunk values (1, 1, 'A café in src/invoice.py')""")
    site.sql((EXAMPLE / "schema.sql").read_text())
    assert site.sql("select sha256 from source order by id") == [(b"hash",), (None,)]  # the log is read again
    site.sql("update source set sha256 = 'hash'")
    site.sql((EXAMPLE / "schema.sql").read_text())
    assert site.value("select count(sha256) from source") == 2
    with site.connect() as conn:
        assert [hit.body for hit in queries.search(conn, "cafe invoice", 0, 9)] == ["A café in src/invoice.py"]


def test_the_web_side_cannot_import_the_sync_code(copy):
    def lint():
        program = Path(sysconfig.get_path("scripts"), "lint-imports")
        return subprocess.run([program, "--no-cache"], cwd=copy, capture_output=True, text=True)

    assert (checked := lint()).returncode == 0, checked.stdout
    for module, line in (("queries", "import indexer.adapters"), ("worker", "import psycopg")):
        with (copy / f"indexer/{module}.py").open("a") as file:
            file.write(line)
    assert (checked := lint()).returncode == 1
    assert "0 kept, 2 broken" in checked.stdout

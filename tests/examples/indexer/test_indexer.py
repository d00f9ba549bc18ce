"""examples/indexer, with three workers."""

import contextlib
import hashlib
import html
import os
import random
import re
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.examples.indexer.rig import Indexer
from tests.support.chromium import chromium
from tests.support.site import Site
from tests.support.waiting import throughout, until


@pytest.fixture(scope="module")
def deployment(server, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        Site(server, tmp_path_factory.mktemp("indexer"), monkeypatch) as site,
        contextlib.closing(Indexer(site)) as indexer,
    ):
        until(indexer.is_up, 60)
        for worker in indexer.workers:
            worker.started()
        yield indexer


@pytest.fixture
def indexer(deployment):
    yield deployment
    deployment.clear()


@pytest.fixture
def docs(indexer, tmp_path):
    """A folder with one file, indexed."""
    folder = tmp_path / "docs"
    folder.mkdir()
    (folder / "tea.txt").write_text("Tea is brewed from dried leaves.")
    indexer.add("docs", folder)
    indexer.sync("docs")
    return folder


def commit(repository):
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    for arguments in (["init"], ["add", "--all"], ["commit", "--message=Change"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True, env=env)


@pytest.mark.parametrize("kind", ["folder", "git"])
def test_a_sync_adds_updates_skips_and_removes(indexer, tmp_path, kind):
    def sync():
        commit(folder)
        indexer.sync(kind)

    folder = tmp_path / "pantry"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep/tea.txt").write_text("Tea is brewed from dried leaves.")
    (folder / "--jam *.txt").write_text("Jam is boiled fruit.")
    (folder / "rye.txt").write_text("Rye makes a dark bread.")
    (folder / ".env").write_text("The password is marzipan.")
    (tmp_path / "outside.txt").write_text("More marzipan.")
    (folder / "marzipan").symlink_to(tmp_path / "outside.txt")
    indexer.add(kind, folder, kind)
    sync()
    assert indexer.search('"dried leaves"') == [f"{kind}/deep/tea.txt"]
    assert indexer.search("boiling") == [f"{kind}/--jam *.txt"]
    assert indexer.search("marzipan") == []
    assert indexer.status(f"{kind}/rye.txt") == "indexed"

    (folder / "--jam *.txt").write_text("Jam is a sweet spread.")
    (folder / "rye.txt").unlink()
    (folder / "oat.txt").write_text("Oats make porridge.")
    (indexer.site.folder / "mirrors").mkdir(exist_ok=True)
    for mirror in (indexer.site.folder / "mirrors").iterdir():
        (mirror / "shallow.lock").touch()  # as a killed fetch leaves it
    sync()
    assert indexer.search("boiling or bread") == []
    assert indexer.search("spread or porridge") == [f"{kind}/--jam *.txt", f"{kind}/oat.txt"]
    assert indexer.status(f"{kind}/rye.txt") is None
    assert indexer.syncs("deep/tea.txt") == [("succeeded", "indexed"), ("succeeded", "unchanged")]


def test_odd_files_do_not_fail_a_sync(indexer, docs):
    french = "Un café crème à côté de la gare, près du théâtre, coûte très cher en été.\r\n"
    files = {
        "bom.txt": french.encode("utf-8-sig"),
        "utf16.txt": french.encode("utf-16"),
        "windows.txt": french.encode("cp1252"),
        "late.txt": b"plain words\n" * 20_000 + french.encode(),
        "decomposed.txt": "Un cafe\u0301 cre\u0300me".encode(),
        "coloured.log": "\x1b[32mcafé crème\x1b[0m".encode(),
    }
    for name, data in files.items():
        (docs / name).write_bytes(data)
    (docs / "russian.txt").write_bytes("Быстрая коричневая лиса прыгает через ленивую собаку.".encode("koi8-r"))
    (docs / "nul.txt").write_bytes(b"a stray\0byte " + b"among plain words " * 100)
    (docs / "noise.bin").write_bytes(random.Random(1).randbytes(5000))
    (docs / "empty.txt").touch()
    (docs / "huge.txt").write_bytes(b"x" * (5 * 2**20 + 1))
    os.mkfifo(docs / "pipe")
    indexer.sync("docs")

    assert indexer.search('"café crème"') == sorted(f"docs/{name}" for name in files)
    assert indexer.search("лиса") == ["docs/russian.txt"]
    assert indexer.search("stray") == ["docs/nul.txt"]
    statuses = [indexer.status(f"docs/{name}") for name in ("noise.bin", "empty.txt", "huge.txt", "pipe")]
    assert statuses == ["binary", "indexed", "too large", None]


def test_search_ignores_case_accents_and_punctuation(indexer, docs):
    texts = {
        "Un café à Łódź": ["cafe", "CAFÉ", "lodz", "cafe\u0301"],
        "A plain resume": ["résumé"],
        "Быстрая Лиса": ["лиса"],
        "Compare apples/oranges": ["apples", "orange", "apples/oranges", '"apples oranges"'],
        "See src/billing/invoice.py:12": ["invoice", "invoice.py", "src/billing/invoice.py", "invoice -paid"],
        "A List<Widget> for <ann@example.com> &amp; <!-- later -->": ["widget", "ann@example.com", "<later>"],
        "Use “--dry-run”—always, in load_config()": ["--dry-run", "dry-run", "always", "config", "load_config"],
        "plums→pears │cell│ ✓passed 🚀shipped ⚠️careful 75€": ["pears", "cell", "passed", "shipped", "careful", "75"],
        "محمد، علي؟ किताब।": ["محمد", "علي", "किताब"],
    }
    for number, content in enumerate(texts):
        (docs / f"{number}.txt").write_text(content)
    indexer.sync("docs")
    for number, queries in enumerate(texts.values()):
        assert {q: indexer.search(q) for q in queries} == {q: [f"docs/{number}.txt"] for q in queries}
    assert [indexer.search(q) for q in ("invoice -billing", "oranges/apples", "<>")] == [[], [], []]
    assert "A List&lt;<mark>Widget</mark>&gt; for &lt;ann@example.com&gt;" in indexer.http.get("/?q=widgets").text
    assert "Un <mark>café</mark> à" in indexer.http.get("/?q=cafe").text
    assert "plums→<mark>pears</mark> │" in indexer.http.get("/?q=pears").text


def test_search_counts_its_matches_and_pages_through_them(indexer, docs):
    indexer.site.sql(
        """with new as (insert into source (adapter_id, path)
                        select id, n::text::bytea from adapter, generate_series(1, 45) n returning id)
           insert into chunk select id, n, repeat('filler ', 99) || 'salt & pepper' from new, generate_series(1, 2) n"""
    )
    link, pages = ["/?q=salt+%26+pepper"], []
    while link:
        page = indexer.http.get(html.unescape(link[0])).text
        assert "45 files match" in page
        assert "filler <mark>salt</mark> &amp; <mark>pepper</mark></p>" in page
        pages.append(re.findall("<h3>docs/(.*?)</h3>", page))
        link = re.findall('href="([^"]*)" rel="next"', page)
    assert list(map(len, pages)) == [20, 20, 5]
    assert {int(name) for names in pages for name in names} == set(range(1, 46))


def test_the_status_page_on_a_phone(indexer, docs):
    indexer.site.sql(
        """insert into source (adapter_id, path)
           select id, ('some/rather/long/folder/' || n || '.txt')::bytea from adapter, generate_series(100, 250) n"""
    )
    with chromium() as browser:
        page = browser.new_page(base_url=indexer.origin, viewport={"width": 390, "height": 700})
        page.goto("/?page=1")
        tea = page.locator("tr", has_text="docs/tea.txt")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert tea.locator("td").first.bounding_box()["width"] > 200

        (docs / "tea.txt").write_text("Tea is green.")
        with indexer.stalled():
            with page.expect_navigation():
                tea.get_by_role("button").click()
            expect(tea).to_contain_text("running")
            expect(tea).to_be_in_viewport()
            page.get_by_role("searchbox").fill("half typed")
        expect(tea).to_contain_text("indexed")
        expect(page.get_by_role("searchbox")).to_have_value("half typed")


def test_a_button_of_a_removed_file_gives_a_page_with_a_way_back(indexer, docs):
    button = indexer.row("docs/tea.txt")[2]
    (docs / "tea.txt").unlink()
    indexer.sync("docs")
    answer = indexer.http.post(f"{button}?page=3", headers={"Origin": indexer.origin})
    assert (answer.status_code, answer.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert "has been removed" in answer.text
    assert 'href="/?page=3"' in answer.text


def test_a_name_need_not_be_utf8(indexer, docs):
    try:
        (docs / os.fsdecode(b"caf\xe9.txt")).write_text("espresso")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    indexer.sync("docs")
    assert indexer.search("espresso") == ["docs/caf\ufffd.txt"]


def test_a_source_that_has_become_a_link_is_removed_unread(indexer, docs, tmp_path):
    for folder, text in ((docs / "deep", "harmless"), (tmp_path / "outside", "marzipan")):
        folder.mkdir()
        (folder / "note.txt").write_text(text)
    indexer.sync("docs")
    (docs / "deep").rename(tmp_path / "moved")
    (docs / "deep").symlink_to(tmp_path / "outside")
    (docs / "tea.txt").unlink()
    (docs / "tea.txt").symlink_to(tmp_path / "outside/note.txt")

    for name in ("docs/tea.txt", "docs/deep/note.txt"):
        indexer.sync(name)
        assert indexer.status(name) is None
    assert indexer.search("marzipan") == []


def test_a_location_is_never_an_option_to_git(indexer):
    indexer.add("odd", "--dry-run", "git")
    indexer.click("odd")
    assert "strange pathname '--dry-run'" in until(lambda: indexer.row("odd")[1])


def test_text_stays_text(indexer, docs):
    (docs / "<i>.txt").write_text("The kettle says <img src=x onerror=alert(1) & \x01" + " more" * 100)
    indexer.sync("docs")
    found = indexer.http.get("/", params={"q": 'kettle or "><b>'}).text
    assert "<mark>kettle</mark> says &lt;img" in found
    assert found.count("<mark>") == 1
    assert not re.search("<(i|b|img)[ >]", found + indexer.http.get("/").text)
    assert indexer.http.get("/", params={"q": "a\0b"}).status_code == 422


def test_other_sites_cannot_use_the_page(indexer, docs):
    button = indexer.row("docs/tea.txt")[2]
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://example.com"}, {"Origin": "http://127.0.0.1:1"}):
        assert indexer.http.post(button, headers=headers).status_code == 403
    assert indexer.http.get("/", headers={"Host": "example.com"}).status_code == 400
    for path, status in (("/source/0/sync", 404), (f"/source/{10**30}/sync", 404), ("/chunk/1/sync", 422)):
        assert indexer.http.post(path, headers={"Origin": indexer.origin}).status_code == status
    assert len(indexer.syncs("tea.txt")) == 1


def test_ten_clicks_during_a_sync_give_one_more_after_it(indexer, docs):
    (docs / "tea.txt").write_text("Tea is green.")
    with indexer.stalled() as syncs_under_way:
        indexer.click("docs/tea.txt")
        until(syncs_under_way)
        (docs / "tea.txt").write_text("Tea is black.")
        with ThreadPoolExecutor(10) as clicks:
            list(clicks.map(indexer.click, ["docs/tea.txt"] * 10))
        assert indexer.status("docs/tea.txt") == "running"
        throughout(1, lambda: len(syncs_under_way()) == 1)  # while two workers have nothing to do
    indexer.settle()
    assert indexer.syncs("tea.txt") == [("succeeded", "indexed")] * 3
    assert (indexer.search("green"), indexer.search("black")) == ([], ["docs/tea.txt"])


def test_a_sync_ends_while_a_request_for_the_next_is_uncommitted(indexer, docs):
    """A request locks the next job and then the source's row, so a sync that waited for it could deadlock."""
    (docs / "tea.txt").write_text("Tea is green.")
    source_id = indexer.site.value("select id from source")
    with indexer.site.connect() as conn:
        with indexer.stalled() as syncs_under_way:
            indexer.click("docs/tea.txt")
            until(syncs_under_way)
            indexer.click("docs/tea.txt")
            indexer.queue.enqueue(
                "sync_source", {"source_id": source_id}, lock=f"source:{source_id}", coalesce=str(source_id), conn=conn
            )
        until(lambda: indexer.search("green"))
    indexer.settle()
    assert [result for _, result in indexer.syncs("tea.txt")] == ["indexed", "indexed", "unchanged"]


def test_an_error_shows_at_once_while_retries_go_on(indexer, docs):
    (docs / "tea.txt").write_text("Tea is green.")
    away = docs.rename(docs.with_name("unmounted"))
    indexer.click("docs/tea.txt")
    until(lambda: indexer.status("docs/tea.txt").startswith("retrying"))
    indexer.click("docs/tea.txt")  # a job that waits behind it must not hide the error
    assert indexer.row("docs/tea.txt")[1] == f"FileNotFoundError: [Errno 2] No such file or directory: '{docs}'"
    assert indexer.search("dried") == ["docs/tea.txt"]

    away.rename(docs)
    indexer.settle()
    assert indexer.row("docs/tea.txt")[:2] == ("indexed", "")
    assert [result for _, result in indexer.syncs("tea.txt")] == ["indexed", "indexed", "unchanged"]


def test_one_id_links_the_logs_and_a_killed_sync_does_not_stay_running(indexer, docs):
    (docs / "tea.txt").write_text("Tea is green.")
    with indexer.stalled() as syncs_under_way:
        indexer.click("docs/tea.txt")
        until(syncs_under_way)
        job_id = re.findall(r"job (\S+) requested for source", indexer.web_log.read_text())[-1]
        indexer.kill(indexer.worker_of(job_id))
    until(lambda: indexer.status("docs/tea.txt") == "indexed")
    job = indexer.queue.get(job_id).info()
    assert (job.attempts, indexer.search("green")) == (2, ["docs/tea.txt"])

    (docs / "tea.txt").write_text("Tea is black.")
    indexer.sync("docs/tea.txt")
    assert indexer.search("black") == ["docs/tea.txt"]


def test_parts_of_the_standard_library_are_indexed_through_kills(indexer, tmp_path):
    site, chance, stdlib = indexer.site, random.Random(7), Path(sysconfig.get_path("stdlib"))
    indexer.add("lib", tmp_path)
    [(since,)] = site.sql("select clock_timestamp()")

    for packages in ("json", "email"), ("asyncio",), ("importlib", "xml"):
        for package in packages:
            shutil.copytree(stdlib / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
        with indexer.stalled() as syncs_under_way:  # so that each kill interrupts a sync
            indexer.click("lib")
            victim = indexer.worker_of(until(syncs_under_way, 60)[0])
            for (source_id,) in chance.sample(site.sql("select id from source order by path"), 5):
                clicked = indexer.http.post(f"/source/{source_id}/sync", headers={"Origin": indexer.origin})
                assert clicked.status_code == 303
            indexer.kill(victim)
        indexer.settle()

    assert indexer.search('"a subset of JavaScript syntax"') == ["lib/json/__init__.py"]
    stored = dict(site.sql("select convert_from(path, 'utf8'), sha256 from source where sha256 is not null"))
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()} == stored.keys()
    assert stored == {path: hashlib.sha256((stdlib / path).read_bytes()).digest() for path in stored}
    unsearchable = site.sql(
        "select convert_from(path, 'utf8') from source where id not in (select source_id from chunk)"
    )
    assert [path for (path,) in unsearchable if path.endswith(".py") and (stdlib / path).read_bytes().strip()] == []
    assert site.sql(
        """select array_agg(distinct state), max(attempts) > 1, count(*) filter (where started_at < last_end)
           from (select state, attempts, started_at,
                        lag(finished_at) over (partition by lock order by created_at) as last_end
                 from surefoot.jobs where created_at > %s) job""",
        since,
    ) == [(["succeeded"], True, 0)]

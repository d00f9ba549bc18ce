"""Imports, exports and knowledge files."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import openpyxl
import pytest

import surefoot
from examples.translations import formats
from surefoot.files import expiry
from tests.examples.translations.rig import SECRET
from tests.support.waiting import reaches, until

GLOSSARY = f"key,en,pl\ncart,Cart,Koszyk {SECRET}\n".encode()
MEMORY = f"""<tmx version="1.4"><header srclang="en"/><body><tu>
<tuv xml:lang="en"><seg>Pay</seg></tuv><tuv xml:lang="pl"><seg>Zapłać {SECRET}</seg></tuv>
</tu></body></tmx>""".encode()


def apply(user, preview, **body):
    user.summary(preview)
    return user.ask(f"/imports/{preview}/apply", body or None)


@pytest.mark.parametrize(("conflicts", "kept"), [("keep", "by hand"), ("overwrite", "from the file")])
def test_a_preview_sorts_the_entries_and_changes_nothing(manager, conflicts, kept):
    manager.summary(apply(manager, manager.upload(same=SECRET, plain="old", edited="old", absent="stays")))
    manager.edit(edited="by hand")
    before = manager.texts()

    preview = manager.upload(same=SECRET, plain="new", edited="from the file", fresh="new")
    assert manager.summary(preview) == {"added": 1, "changed": 1, "conflicting": 1, "unchanged": 1}
    assert manager.output(preview).json() == {
        "added": [{"key": "fresh", "locale": "pl", "text": "new", "was": None}],
        "changed": [{"key": "plain", "locale": "pl", "text": "new", "was": "old"}],
        "conflicting": [{"key": "edited", "locale": "pl", "text": "from the file", "was": "by hand"}],
    }
    assert manager.texts() == before

    manager.summary(apply(manager, preview, conflicts=conflicts))
    assert manager.texts() == before | {"plain": "new", "fresh": "new", "edited": kept}
    other_way = {"conflicts": "overwrite" if conflicts == "keep" else "keep"}
    assert manager.request("POST", f"/imports/{preview}/apply", other_way).json().get("code") == "preview_used"


def test_simultaneous_requests_apply_a_preview_once(manager):
    preview = manager.upload(cart=SECRET)
    with ThreadPoolExecutor(6) as threads:
        [id] = set(threads.map(lambda _: apply(manager, preview), range(6)))
    assert manager.summary(id) == {"entries": 1}


def test_a_job_checks_again_when_it_runs(platform, manager):
    translator, other = manager.colleague("translator"), manager.colleague("translator").with_project()
    losing, stale = translator.upload(cart=SECRET), other.upload(cart=SECRET)
    translator.summary(losing), other.summary(stale)
    with platform.nothing_starting():
        losing, stale, late = apply(translator, losing), apply(other, stale), other.upload(cart=SECRET)
        manager.appoint(translator, "viewer")
        other.edit(pay="meanwhile")
    assert manager.refusal(losing) == "access_lost"
    assert (other.refusal(stale), other.refusal(late)) == ("stale_preview", "stale_revision")
    assert (manager.texts(), other.texts()) == ({}, {"pay": "meanwhile"})
    assert translator.request("POST", f"/branches/{manager.main}/imports", b"{}", name="pl.json").status_code == 403


@pytest.mark.parametrize("change", ["access", "revision"])
def test_what_changes_during_a_job_undoes_it(platform, manager, change):
    translator = manager.colleague("translator")
    translator.summary(preview := translator.upload(cart=SECRET))
    statement, id, code = {
        "access": ("delete from members where member = %s", translator.id, "access_lost"),
        "revision": ("update branches set revision = revision + 1 where id = %s", manager.main, "stale_preview"),
    }[change]
    with platform.holding(statement, id) as reached:
        applying = apply(translator, preview)
        reached()
    assert manager.refusal(applying) == code
    assert (manager.texts(), manager.history("import.applied")) == ({}, [])


def test_every_export_imports_back_unchanged(manager):
    long_key = random.Random(1).randbytes(3000).hex()  # too much for an index, even if compressed
    texts = {"sum": f"=SUM(A1) {SECRET}", "items.one": "1 rzecz", "items.few": "%d rzeczy", "lines": ' a\n"b" <c> '}
    manager.edit(**texts, **{long_key: "long"})
    for format in formats.FORMATS:
        content = manager.output(manager.done(f"/branches/{manager.main}/exports", {"format": format})).content
        preview = manager.ask(f"/branches/{manager.main}/imports", content, name=f"export.{format}")
        assert manager.summary(preview) == {"added": 0, "changed": 0, "conflicting": 0, "unchanged": 5}, format
        if format == "xlsx":
            cells = [cell for row in openpyxl.load_workbook(io.BytesIO(content)).active for cell in row]
            assert [cell.data_type for cell in cells if cell.value == texts["sum"]] == ["s"]


def test_a_bad_file_is_refused_by_name(platform, manager):
    entity = f'<!DOCTYPE x [<!ENTITY e "{SECRET}">]><xliff version="1.2">&e;</xliff>'
    files = {"pl.xliff": entity, "pl.yaml": f"a: &x {SECRET}\nb: *x", "pl.json": f'{{"a": "{SECRET}', "pl.exe": SECRET}
    for name, content in files.items():
        with pytest.raises(formats.Refused) as expected:
            formats.read(content.encode(), name)
        ended = manager.outcome(id := manager.ask(f"/branches/{manager.main}/imports", content.encode(), name=name))
        assert (ended["state"], ended["code"], ended["message"]) == (
            "refused",
            expected.value.code,
            str(expected.value),
        )
        assert manager.request("POST", f"/imports/{id}/apply").json()["code"] == "no_preview"


def test_bad_requests_are_refused_and_store_nothing(platform, manager):
    path = f"/branches/{manager.main}"
    assert manager.request("POST", f"{path}/imports", bytes(64 * 2**20 + 1), name="pl.json").status_code == 413
    assert manager.request("POST", f"{path}/imports", b"{}", name="pl.json", locale="nowhere").status_code == 422
    assert manager.colleague("viewer").request("POST", f"{path}/imports", b"{}", name="pl.json").status_code == 403
    assert platform.files("temporary", manager.tenant) == []

    for text in f"{SECRET}\\u0000", f"{SECRET}\\ud800", "":
        body = f'{{"entries": [{{"key": "a", "locale": "pl", "text": "{text}"}}]}}'
        headers = {"Authorization": f"Bearer {manager.token}", "Content-Type": "application/json"}
        answer = platform.http.patch(f"{platform.url('api')}{path}/entries", content=body, headers=headers)
        assert (answer.status_code, answer.json()["code"]) == (422, "invalid")
        assert "entries.0.text" in answer.text
    assert (
        manager.request("PATCH", f"{path}/entries", {"entries": [], "revision": 7}).json()["code"] == "stale_revision"
    )
    membership = f"/projects/{manager.project}/members/{manager.id}"
    assert manager.request("PUT", membership, {"role": None}).json()["code"] == "last_manager"


def test_a_misspelt_field_is_refused_rather_than_taken_for_an_absent_one(manager):
    for method, path, body in [
        ("PUT", f"/projects/{manager.project}/members/{manager.colleague('viewer').id}", {"Role": "manager"}),
        ("PATCH", f"/branches/{manager.main}/entries", {"entries": [], "rev": 7}),
        ("POST", f"/branches/{manager.main}/exports", {"format": "csv", "locale": "pl"}),
    ]:
        assert manager.request(method, path, body).status_code == 422, path


def test_a_fault_reaches_the_user_and_its_message_reaches_nobody(platform, manager):
    manager.summary(preview := manager.upload(cart=SECRET))
    platform.sql(f"alter table entries add constraint fault check (tenant <> '{manager.tenant}' or text::int > 0)")
    id = apply(manager, preview)
    find = "select j.id, j.error from surefoot.jobs j join operations o on j.id = o.job where o.id = %s"
    try:
        edit = {"entries": [{"key": "cart", "locale": "pl", "text": SECRET}]}
        assert manager.request("PATCH", f"/branches/{manager.main}/entries", edit).json()["code"] == "database"
        error = until(lambda: platform.sql(find, id)[0][1])
    finally:
        with platform.nothing_starting():
            job = platform.app.get(platform.sql(find, id)[0][0])
            reaches(job, "queued")  # a retry that is under way could succeed once the fault has gone
            job.cancel()
            platform.sql("alter table entries drop constraint fault")
    assert "InvalidTextRepresentation" in error
    assert "texts.py" in error
    assert SECRET not in error
    assert manager.outcome(id)["state"] == "failed"
    assert manager.summary(apply(manager, preview)) == {"entries": 1}


def test_files_expire_after_a_day_and_operations_after_thirty_but_history_stays(platform, manager, monkeypatch):
    manager.done(f"/branches/{manager.main}/exports", {"format": "po"})
    old = manager.upload(cart=SECRET)
    manager.summary(applied := apply(manager, old))
    manager.summary(recent := manager.upload(pay=SECRET))

    def age(interval, *ids):
        platform.sql(
            "update operations set ended_at = now() - %s::interval where id = any(%s::uuid[])", interval, [*ids]
        )

    age("24:00:01", recent)
    for method, path in ("GET", f"/operations/{recent}/output"), ("POST", f"/imports/{recent}/apply"):
        assert manager.request(method, path).json()["code"] == "expired"
    age("23:50:00", recent)

    now = expiry.time.time()
    store = platform.app.client.files = surefoot.Files(platform.state / "temporary")  # as a worker's, it asks the jobs
    for hours, files in (23.9, 5), (24.1, 0):
        monkeypatch.setattr(expiry, "time", SimpleNamespace(time=lambda hours=hours: now + hours * 3600))
        store.sweep(10_000)
        assert len(platform.files("temporary", manager.tenant)) == files
    assert manager.refusal(apply(manager, recent)) == "expired"

    age("30 days 1 second", old, applied), age("29 days", recent)
    platform.sql("""select surefoot.enqueue('operation.forget', '{"batch": 1}')""")
    until(lambda: all(manager.request("GET", f"/operations/{id}").status_code == 404 for id in (old, applied)))
    assert manager.summary(recent)["added"] == 1
    assert len(manager.history("import.applied")) == 1
    assert platform.sql("select distinct keep from surefoot.task") == [(timedelta(days=30),)]


def test_a_knowledge_file_is_applied_only_when_a_manager_asks(platform, manager):
    path = f"/projects/{manager.project}/knowledge"
    memory = manager.outcome(manager.ask(path, MEMORY, name="memory.tmx"))
    glossary = manager.done(path, GLOSSARY, name="terms.csv")
    platform.settle(manager.tenant)
    assert (memory["summary"]["added"], manager.get(path)) == (2, [])

    assert manager.request("POST", f"/imports/{glossary}/apply").json()["code"] == "no_preview"
    assert manager.colleague("translator").request("POST", f"/knowledge/{glossary}/apply").status_code == 403
    assert manager.request("POST", path, b"{}", name="pl.json").json()["code"] == "unknown_format"
    manager.done(f"/knowledge/{glossary}/apply")
    assert [entry["text"] for entry in manager.get(path)] == ["Cart", f"Koszyk {SECRET}"]
    assert manager.texts() == {}

"""The kinds as jobs, on real workers."""

import io
import json
import re
import subprocess
import sys

import pytest
from PIL import Image

import surefoot
from surefoot import kinds
from tests.kinds.email.servers import HANG_UP, Scripted
from tests.support.servers import free_port
from tests.support.site import ROOT
from tests.support.waiting import reaches, until

APP = "surefoot.kinds:app"
MAIL = {"from": "forms@example.com", "to": "sales@example.com", "subject": "Offer", "text": "Hello"}
LIBRARIES = {"PIL", "pikepdf", "fontTools", "uharfbuzz", "bidi", "ironcalc", "defusedxml"}


@pytest.fixture
def producer(site, monkeypatch):
    """An app that knows no task."""
    monkeypatch.setenv("SUREFOOT_FILES", str(site.folder / "store"))
    app = surefoot.App()
    yield app
    app.close()


def photo():
    Image.new("RGB", (800, 600), "teal").save(output := io.BytesIO(), "jpeg")
    return output.getvalue()


def test_add_to_declares_every_kind():
    kinds.add_to(app := surefoot.App())
    assert {kind: (task.queue, task.guarantee) for kind, task in app.tasks.items()} == {
        "email.send": ("mail", "at_most_once"),
        "image.resize": ("documents", "at_least_once"),
        "pdf.fields": ("documents", "at_least_once"),
        "pdf.fill": ("documents", "at_most_once"),
        "workbook.run": ("documents", "at_least_once"),
    }
    assert app.tasks["email.send"].arguments.schema()["required"] == ["from", "to", "subject"]


def test_importing_loads_no_document_library():
    code = "import sys, surefoot.kinds; print(*sys.modules)"
    assert not LIBRARIES & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_without_its_extra_a_job_fails_with_the_remedy(site, producer):
    blocked = dict.fromkeys(LIBRARIES)
    (site.folder / "bare.py").write_text(f"import sys\nsys.modules.update({blocked})\nfrom surefoot.kinds import app\n")
    file = producer.files.put(b"")
    jobs = [
        ("image", producer.enqueue("image.resize", {"image": file})),
        ("pdf", producer.enqueue("pdf.fields", {"template": file})),
        ("pdf", producer.enqueue("pdf.fill", {"template": file, "fields": {}})),
        ("workbook", producer.enqueue("workbook.run", {"workbook": file, "inputs": {}, "outputs": ["A!A1"]})),
    ]
    site.burst(app="bare:app")
    for extra, job in jobs:
        info = job.info()
        assert (info.state, info.error_code, info.attempts) == ("failed", "missing_extra", 1)
        assert f"its `{extra}` extra" in info.error


def test_every_kind_names_the_field_of_a_file_that_it_cannot_have(site, producer):
    others = producer.files.put(b"")
    jobs = [
        (field, code, producer.enqueue(kind, payload(file), tenant="acme"))
        for file, code in (("tenants/acme/absent", "file_missing"), (others, "path_refused"))
        for kind, field, payload in (
            ("image.resize", "image", lambda file: {"image": file}),
            ("pdf.fields", "template", lambda file: {"template": file}),
            ("pdf.fill", "template", lambda file: {"template": file, "fields": {}}),
            ("workbook.run", "workbook", lambda file: {"workbook": file, "inputs": {}, "outputs": ["A!A1"]}),
            ("email.send", "attachments.0", lambda file: MAIL | {"attachments": [file]}),
        )
    ]
    with Scripted() as server:
        site.burst("--concurrency", 1, app=APP, env={"SUREFOOT_SMTP_URL": server.url})
    for field, code, job in jobs:
        info = job.info()
        assert (info.kind, info.state, info.error_code) == (info.kind, "failed", code)
        assert f"{code}: {field}: " in info.error


def test_mail_waits_for_its_server(site, producer):
    port = free_port()
    job = producer.enqueue("email.send", MAIL)
    worker = site.worker(app=APP, env={"SUREFOOT_SMTP_URL": f"smtp://127.0.0.1:{port}"})
    worker.logs("outcome=snoozed")
    assert "smtp_unreachable" in until(lambda: job.info().progress)["message"]
    with Scripted(port=port) as server:
        assert job.result(30) == f"<{job.id}@example.com>"
    assert len(server.messages) == 1


def test_lost_mail_is_uncertain_and_refused_mail_fails(site, producer):
    lost = producer.enqueue("email.send", MAIL | {"html": None, "attachments": None, "cc": None})
    refused = producer.enqueue("email.send", MAIL | {"to": "unknown@example.com"})
    with Scripted({".": HANG_UP, "RCPT TO:<unknown": "550 unknown@example.com is unknown"}) as server:
        worker = site.burst(app=APP, env={"SUREFOOT_SMTP_URL": server.url})
    assert f"<{lost.id}@example.com>" in reaches(lost, "uncertain").error
    assert "unknown@example.com" in reaches(refused, "failed").error
    assert len(server.messages) == 1
    assert "code=recipient_refused" in worker.log()
    assert "example.com" not in worker.log()


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/kinds" / page).read_text(), re.DOTALL)


def test_the_examples_in_the_docs_run(site, producer):
    store = site.folder / "store"
    (store / "uploads").mkdir(parents=True)
    (store / "uploads/photo.jpg").write_bytes(photo())
    (store / "uploads/offer.pdf").write_bytes(b"%PDF")
    (site.folder / "tasks.py").write_text(examples("index.md", "python")[0])
    site.sql(examples("index.md", "sql")[0])
    resized = producer.enqueue("image.resize", json.loads(examples("image.md", "json")[0]))
    producer.enqueue("email.send", json.loads(examples("email.md", "json")[0]))
    producer.enqueue("thumbnails", {"photo": "uploads/photo.jpg"})
    with Scripted() as server:
        site.burst(app="tasks:app", env={"SUREFOOT_SMTP_URL": server.url})
    assert site.states() == {"succeeded": 4}
    assert len(server.messages) == 1
    with producer.files.open(surefoot.File(**resized.result())) as stream, Image.open(stream) as result:
        assert (result.format, result.size) == ("WEBP", (400, 300))

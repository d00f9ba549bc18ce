"""examples/research, from the API to the provider. Tests that can share a worker stand together."""

import contextlib
import hashlib
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID, uuid4

import pytest
from playwright.sync_api import expect
from research import summariser

from tests.examples.research.provider import Provider, streamed, trickle
from tests.examples.research.rig import DOCUMENTS, QUESTION, REPORT, STAGES, Service, pdf
from tests.support.chromium import chromium
from tests.support.leases import kill_and_expire
from tests.support.proxy import Proxy
from tests.support.sealing import Keys, use
from tests.support.site import Site
from tests.support.waiting import reaches, until


@pytest.fixture(scope="module")
def deployment(server, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        use(monkeypatch, Keys().worker)
        with (
            Provider.running() as provider,
            Site(server, tmp_path_factory.mktemp("research"), monkeypatch) as site,
            contextlib.closing(Service(site, provider)) as service,
        ):
            until(service.is_up, 60)
            yield service


@pytest.fixture
def service(deployment):
    yield deployment
    deployment.clear()


@pytest.fixture
def provider(service):
    return service.provider


def test_a_caller_without_access_learns_nothing_and_starts_nothing(service):
    owner, stranger = service.user(), service.user(documents={})
    colleague = service.user(owner.project_name, documents={})
    study, document = owner.ask(), owner.documents["rain.txt"]
    count = "select (select count(*) from surefoot.jobs where parent_id is null), (select count(*) from study)"
    before = service.site.sql(count)

    def try_everything(http):
        return [
            http.post(f"/projects/{owner.project}/studies", json={"question": "?"}).status_code,
            http.post(f"/projects/{owner.project}/documents", files={"file": b"text"}).status_code,
            http.post(f"/studies/{study}/retry", json={"pay_again": True}).status_code,
            http.post(f"/studies/{study}/skip").status_code,
            *(http.get(f"/projects/{owner.project}/{kind}").status_code for kind in ("documents", "studies")),
            *(http.get(url).status_code for url in (document, f"/studies/{study}", f"/studies/{study}/events")),
        ]

    assert try_everything(stranger.http) == [404] * 9
    assert stranger.http.get(document.replace(str(owner.project), str(stranger.project))).status_code == 404
    assert stranger.post(project=owner.project).json() == stranger.post(project=uuid4()).json()
    assert (colleague.http.get(f"/studies/{study}").status_code, colleague.retry(study)) == (404, 404)
    assert colleague.http.get(f"/projects/{owner.project}/studies").json() == []
    assert stranger.http.get("/projects").json() == [{"id": str(stranger.project), "name": stranger.project_name}]
    stranger.http.headers["Authorization"] = f"Bearer {hashlib.sha256(owner.token.encode()).hexdigest()}"
    assert try_everything(stranger.http) == [401] * 9
    del stranger.http.headers["Authorization"]
    assert try_everything(stranger.http) == [401] * 9
    assert service.site.sql(count) == before


@pytest.mark.parametrize("question", ['""', '" "', '"\\ud800"', "7", '"%s"' % ("x" * 2001)], ids=range(5))
def test_a_bad_question_is_refused(service, question):
    user, body = service.user(documents={}), f'{{"question": {question}}}'
    url = f"/projects/{user.project}/studies"
    assert user.http.post(url, content=body, headers={"Content-Type": "application/json"}).status_code == 422


def test_the_row_and_the_job_commit_together(service):
    user = service.user(documents={})
    service.site.sql("alter table study add constraint broken check (job_id is null) not valid")
    try:
        assert user.post().status_code == 500  # after both were written
    finally:
        service.site.sql("alter table study drop constraint broken")
    assert service.site.sql("select from study where project_id = %s", user.project) == []
    assert service.site.sql("select from surefoot.jobs where tenant = %s", str(user.project)) == []


def test_access_revoked_while_queued(service, provider):
    service.rest()
    user = service.user()
    study = user.ask()
    assert user.status(study)["state"] == "queued"
    assert service.job(study).info().payload == {"study_id": study}
    assert UUID(study).version == 4
    user.revoke()
    service.work()
    assert reaches(service.job(study), "failed").error_code == "access_revoked"
    assert user.http.get(f"/studies/{study}").status_code == 404
    assert (provider.calls, service.reports(study)) == ([], [])


def test_access_revoked_midway_ends_the_stream_and_the_spending(service, provider):
    service.work()
    user = service.user()
    with contextlib.ExitStack() as streams:
        with provider.holding("plan") as held:
            study = user.ask()
            events = streams.enter_context(user.stream(study))
            assert next(events)["data"]["message"] == "planning"
            until(lambda: held)
            user.revoke()
        assert list(events) == []
    assert reaches(service.job(study), "failed").error_code == "access_revoked"
    assert provider.stages() == ["plan"]


def text_up_to(events, word):
    """The text events until one has this word."""
    found = []
    while not found or word not in found[-1]["data"]["text"]:
        found += [event for event in [next(events)] if event["event"] == "text"]
    return found


def text_of(events):
    return "".join(event["data"]["text"] for event in events)


def test_progress_and_the_answer_stream_and_end_with_a_cited_report(service, provider):
    service.work()
    user = service.user(documents=DOCUMENTS | {f"rye-{n}.txt": "Rye is a grain." for n in range(8)})
    with contextlib.ExitStack() as streams:
        with provider.pausing("rain."):
            with provider.holding("summarise"):
                study = user.ask()
                progress = {"done": 8, "total": 12, "message": "summarising"}
                until(lambda: user.status(study) == {"state": "running", "progress": progress})
                first = streams.enter_context(user.stream(study))
                assert next(first) == {"event": "progress", "data": progress}
            start = text_up_to(first, " in")
            assert (text_of(start), user.status(study)["progress"]["done"]) == (REPORT.partition(" rain")[0], 11)
            resumed = streams.enter_context(user.stream(study, **{"Last-Event-ID": start[1]["id"]}))
            assert text_up_to(resumed, " in") == start[2:]
        *rest, end = first
        assert text_of(start + text_up_to(iter(rest), "[S2]")) == REPORT
    sources = [
        {"label": f"S{n}", "document_id": user.documents[name][-36:], "name": name}
        for n, name in enumerate(DOCUMENTS, 1)
    ]
    report = {"text": REPORT, "sources": sources, "model": summariser.NAME, "unread": []}
    assert end == {"event": "end", "data": {"state": "succeeded", "report": report}}
    assert (user.retry(study), user.skip(study), provider.charged, len(provider.calls)) == (409, 409, 12, 12)

    reaches(service.job(study), "succeeded")
    service.job(study).delete()  # as retention will
    assert user.status(study) == end["data"]
    with user.stream(study) as stream:
        assert list(stream) == [end]


def test_with_a_key_a_broken_call_is_repeated_and_the_answer_starts_again(service, provider):
    service.work()
    provider.fail("write", (500, {}), streamed("Oolong is", " a \0 fish"))
    user = service.user()
    with provider.pausing("rain."), user.stream(study := user.ask()) as events:
        broken, again = text_up_to(events, "fish"), text_up_to(events, "[S1]")
    assert (text_of(broken), text_of(again)) == ("Oolong is a \0 fish", "Oolong likes hills. [S1]")
    assert [event for event in broken + again if event["data"]["restart"]] == again[:1]
    assert user.ended(study)["report"]["text"] == REPORT
    assert len({call.headers["Idempotency-Key"] for call in provider.calls if call.stage == "write"}) == 1


@pytest.mark.parametrize(
    ("code", "answers"),
    [
        ("model_error", [(500, {})] * 5),
        ("model_unavailable", [(429, {"Retry-After": "86400"})]),
        ("uncited_report", [streamed("Trust me.", b"[DONE]")]),
        ("answer_cut_short", [streamed("Oolong [S1]", {"choices": [{"finish_reason": "length"}]})]),
    ],
)
def test_a_failed_report_is_asked_for_anew_and_nothing_before_it(service, provider, code, answers):
    service.work()
    provider.fail("write", *answers)
    user = service.user()
    study = user.ask()
    assert user.ended(study) == {"state": "failed", "code": code}
    [first] = service.children(study, "failed")
    with provider.pausing("rain."):
        assert (user.skip(study), user.retry(study), user.retry(study)) == (409, 204, 409)
        with user.stream(study, **{"Last-Event-ID": f"{first.id}:2"}) as events:
            assert text_up_to(events, "Oolong")[0]["data"] == {"text": "Oolong", "restart": True}
    assert user.ended(study)["report"]["text"] == REPORT
    assert provider.stages() == STAGES + ["write"] * len(answers)
    assert provider.calls[-1].headers["Idempotency-Key"] != provider.calls[-2].headers["Idempotency-Key"]


def test_a_plan_that_was_cut_short_will_do(service, provider):
    service.work()
    provider.fail("plan", streamed("oolong\ngrow\nrai", {"choices": [{"finish_reason": "length"}]}))
    user = service.user()
    assert user.ended(user.ask())["report"]["text"] == REPORT


def test_a_repeated_request_is_one_study(service, provider):
    service.work()
    user = service.user()
    with ThreadPoolExecutor(8) as threads:
        [study] = set(threads.map(lambda _: user.ask(key="first"), range(8)))
    assert user.ended(study)["report"]["text"] == REPORT
    assert user.ask(key="first") == study
    assert user.post("Another question?", key="first").status_code == 409
    jobs = service.site.sql("select id from surefoot.jobs where kind = 'research' and tenant = %s", str(user.project))
    assert (jobs, provider.stages(), len(service.reports(study))) == ([(service.job(study).id,)], STAGES, 1)
    assert service.user(user.project_name, documents={}).ask(key="first") != study


def test_uploads_are_parsed_or_fail_with_a_code(service):
    service.work()
    user = service.user(documents={})
    failures = {
        "unreadable_pdf": b"%PDF-1.7 and no more",
        "not_text_or_pdf": random.Random(1).randbytes(5000),
        "no_text": pdf(""),
        "too_long": b"word " * 450_000,
    }
    for code, data in failures.items():
        assert user.ended(user.upload("bad", data)) == {"state": "failed", "code": code}
    assert user.ended(user.ask()) == {"state": "failed", "code": "nothing_to_read"}
    too_large = user.http.post(f"/projects/{user.project}/documents", files={"file": bytes(10 * 2**20)})
    assert too_large.status_code == 413

    user.upload("a.pdf", pdf("Oolong is rolled."))
    user.upload("b.txt", "Le thé oolong est très apprécié à la fin de l'été.".encode("cp1252"))
    user.upload("c.txt", ("Cups vary. " * 3000 + "Oolong is dried.").encode("utf-16"))
    report = user.ended(user.ask())["report"]
    assert report["unread"] == ["bad"] * len(failures)
    assert report["text"].split("\n\n") == [
        "Oolong is rolled. [S1]",
        "Le thé oolong est très apprécié à la fin de l'été. [S2]",
        "Oolong is dried. [S3]",
    ]


def test_nothing_private_is_stored_or_logged_in_the_clear(service):
    service.work()
    user = service.user()
    assert user.ended(user.ask(key="oolong growers"))["report"]["text"] == REPORT
    tables = service.site.sql(
        "select format('%%I.%%I', schemaname, tablename) from pg_tables where schemaname = any(%s)",
        ["public", "surefoot"],
    )
    stored = str([service.site.sql(f"select t::text from {table} t") for (table,) in tables])
    assert user.name in stored
    everything = (stored + service.worker.log() + service.api_log.read_text()).lower()
    for secret in ("oolong likes", "oolong grow", "hills.txt", user.token.lower()):
        assert secret not in everything
        assert secret.encode().hex() not in everything


def kill_after_the_answer_to_write(service, user, meanwhile=lambda: None):
    """`meanwhile` is called when the worker can do nothing more."""
    with service.provider.holding("write") as held:
        study = user.ask()
        until(lambda: held, 60)
        service.worker.freeze()
    try:
        until(lambda: held[0].answered)
        meanwhile()
    finally:
        kill_and_expire(service.worker, service.site.sql)
    return study


def test_a_kill_with_a_key_gives_no_second_charge_and_no_second_report(service, provider):
    """One study has stored its report but not ended, and another has an answer that is not recorded."""
    service.work()
    user = service.user()
    with service.site.connect() as conn:
        conn.execute("lock table report in exclusive mode")
        stored = user.ask()
        waiting = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
        until(lambda: service.site.sql(f"{waiting} and query like 'insert into report%'"), 60)

        def let_it_store():
            conn.rollback()
            until(lambda: service.reports(stored))

        answered = kill_after_the_answer_to_write(service, user, let_it_store)
    first = service.reports(stored)
    assert service.job(stored).info().state == "running"

    service.work(rate="2/s")  # which the next test needs
    reaches(service.job(stored), "succeeded")
    assert user.ended(answered)["report"]["text"] == REPORT
    assert (provider.stages(), provider.charged) == ([*STAGES, *STAGES, "write"], 8)
    assert (service.reports(stored), len(service.reports(answered))) == (first, 1)


def test_a_study_waits_for_the_uploads_queue_and_its_stages_share_one_rate(service, provider):
    service.work(rate="2/s")
    user = service.user(documents={})
    with service.site.connect() as conn:
        conn.execute("lock table part in exclusive mode")
        for name, text in DOCUMENTS.items():
            user.upload(name, text.encode())
        study = user.ask()
        service.worker.logs(f"job {service.job(study).id} ended outcome=snoozed")
        assert provider.calls == []
    assert user.ended(study)["report"]["text"] == REPORT
    assert service.site.sql("select distinct kind from surefoot.jobs where queue = 'uploads'") == [("parse",)]
    starts = sorted(child.info().started_at for child in service.children(study, "succeeded"))
    assert [(starts[n + 2] - starts[n]).total_seconds() > 0.95 for n in (0, 1)] == [True, True]


def test_a_kill_after_the_answer_is_left_to_a_person_without_a_key(service, provider):
    service.work(keys=False)
    user = service.user()
    study = kill_after_the_answer_to_write(service, user)
    service.work(keys=False)
    [child] = until(lambda: service.children(study, "uncertain"))
    assert (provider.stages(), provider.charged) == (STAGES, 4)
    assert (user.status(study)["state"], service.reports(study)) == ("uncertain", [])

    child.resolve("succeeded", result=["Found in the provider's log [S2].", "some model"])
    assert user.ended(study)["report"]["text"] == "Found in the provider's log [S2]."
    assert (provider.stages(), len(service.reports(study))) == (STAGES, 1)


def test_retry_after_is_honoured(service, provider):
    service.work(keys=False)
    provider.fail("plan", (503, {}), (429, {"Retry-After": "1"}))
    user = service.user()
    assert user.ended(user.ask())["report"]["text"] == REPORT
    assert provider.stages() == ["plan"] * 2 + STAGES
    assert provider.calls[2].at - provider.calls[1].at >= 1


@pytest.mark.parametrize(
    ("stage", "answer", "status"),
    [
        ("plan", (500, {}), {"state": "uncertain", "code": "model_error"}),
        ("plan", (400, {}), {"state": "failed", "code": "model_rejected"}),
        ("summarise", (200, {}, b"<html>"), {"state": "uncertain", "code": "answer_malformed", "can_skip": True}),
        ("summarise", (400, {}), {"state": "failed", "code": "model_rejected", "can_skip": True}),
        ("write", streamed("Oolong"), {"state": "uncertain", "code": "connection_lost"}),
    ],
)
def test_one_bad_answer_stops_the_study_until_its_user_chooses_to_pay_again(service, provider, stage, answer, status):
    service.work(keys=False)
    provider.fail(stage, answer, about=b"" if stage == "plan" else b"rain")
    user = service.user()
    with user.stream(study := user.ask()) as events:
        assert list(events)[-1] == {"event": "end", "data": status}
    for body in None, {}, {"pay_again": False}:
        assert user.http.post(f"/studies/{study}/retry", json=body).status_code == 422
    assert (user.status(study), provider.stages().count(stage)) == (status, STAGES.count(stage))
    assert user.retry(study) == 204
    assert user.ended(study)["report"]["text"] == REPORT
    assert sorted(provider.stages()) == sorted([*STAGES, stage])


@pytest.mark.parametrize("status", [400, 500])
def test_a_study_can_go_on_without_a_part_and_says_so(service, provider, status):
    service.work(keys=False)
    provider.fail("summarise", (status, {}), about=b"rain")
    user = service.user()
    study = user.ask()
    assert user.ended(study)["can_skip"]
    assert user.skip(study) == 204
    report = user.ended(study)["report"]
    assert (report["text"], report["unread"], provider.stages()) == ("Oolong likes hills. [S1]", ["rain.txt"], STAGES)


def test_the_page(service, provider):
    """By keyboard, on a phone, through a connection that drops."""
    service.work(keys=False)
    user, markup, faults = service.user(documents={}), "<img src=x onerror=alert(1)>", []
    name, sentence = f"{markup}{'long' * 30}.txt", f"Oolong likes {markup} hills and rain."
    with Proxy(service.port) as proxy, chromium() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        answer, state = page.locator("#answer"), page.get_by_role("status")
        page.goto(f"http://127.0.0.1:{proxy.port}/#wrong")
        expect(page.get_by_role("alert")).to_have_text("Unknown token.")
        page.get_by_label("Your token").fill(user.token)
        page.keyboard.press("Enter")
        with page.expect_file_chooser() as chooser:
            expect(page.get_by_text("Add documents")).to_be_visible()
            page.get_by_label("Add documents").press("Space")
        files = {name: sentence.encode(), "bad.pdf": b"%PDF-1.7"}
        chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])
        expect(page.locator("#documents li")).to_have_text([f"{name}Ready", "bad.pdfThe PDF is damaged or locked"])

        provider.fail("write", streamed("Oolong is a fish"))
        page.keyboard.press("Tab")
        page.keyboard.type(f"{QUESTION} {markup}\n")
        expect(page.get_by_role("alert")).to_contain_text("connection_lost")
        with provider.pausing("rain."):
            with provider.pausing("hills"):
                page.keyboard.press("Tab")
                expect(page.get_by_role("button", name="risk paying twice")).to_be_focused()
                page.keyboard.press("Enter")
                expect(answer).to_have_text(f"Oolong likes {markup}")
                page.reload()  # which reads both tries
                expect(answer).to_have_text(f"Oolong likes {markup}")
                with page.expect_request("**/events") as resumed:
                    proxy.cut()
                assert resumed.value.headers["last-event-id"]
            expect(answer).to_have_text(f"Oolong likes {markup} hills and")
            expect(state).to_have_text("Writing the answer…")
        expect(state).to_have_text("Answered")
        expect(answer).to_have_text(f"{sentence} [S1]")
        expect(page.get_by_role("heading", name=f"{QUESTION} {markup}")).to_be_visible()
        expect(page.get_by_role("list", name="Sources")).to_have_text(f"S1 {name}")
        assert page.evaluate("[document.images.length, document.documentElement.scrollWidth]") == [0, 360]
    assert (faults, provider.stages()) == ([], ["plan", "summarise", "write", "write"])


def test_exhausted_retries_end_in_the_dead_letter_queue(service, provider):
    service.work(keys=False)
    provider.before = lambda call: call.stage == "write" and (503, {})
    user = service.user()
    study = user.ask()
    assert user.ended(study) == {"state": "failed", "code": "model_unavailable"}
    [child] = service.children(study, "failed")
    assert (child.info().attempts, provider.stages().count("write"), service.reports(study)) == (5, 5, [])
    assert "the model's endpoint answered 503" in child.info().error
    dead_letters = service.site.command("jobs", "--state", "failed", "--json").stdout
    assert str(child.id) in dead_letters
    assert str(service.job(study).id) in dead_letters

    provider.before = lambda call: None
    child.retry()
    service.job(study).retry()
    assert user.ended(study)["report"]["text"] == REPORT
    assert provider.charged == 4


def test_shutdown_in_the_middle_repeats_no_call(service, provider):
    service.work(keys=False)
    user = service.user()
    with provider.holding("summarise") as held:
        study = user.ask()
        until(lambda: held, 60)
        service.worker.signal(signal.SIGTERM)
        service.worker.logs("worker draining")
    assert service.worker.wait() == 0
    assert (user.status(study)["state"], service.children(study, "uncertain")) == ("running", [])
    assert "write" not in provider.stages()

    service.work(keys=False)
    assert user.ended(study)["report"]["text"] == REPORT
    assert (provider.stages(), len(service.reports(study))) == (STAGES, 1)


def test_calls_wait_for_their_share_of_the_tokens(service, provider):
    service.work(tokens="25000000/day", max_tokens="10000000")  # room for two calls, beside those of earlier tests
    user = service.user()
    study = user.ask()
    until(lambda: len(service.children(study, "succeeded")) == 2)
    [child] = until(lambda: service.children(study, "waiting"))
    assert (child.info().waiting_for["limits"], provider.stages()) == (["model tokens"], STAGES[:2])
    assert json.loads(provider.calls[0].body)["max_tokens"] == 10_000_000


@pytest.mark.parametrize("keys", [False, True])
def test_an_answer_that_never_ends_is_a_timeout(service, provider, keys):
    """It is never silent for long, so no socket's timeout would end it."""
    service.work(keys=keys, timeout="0.3")
    provider.before = lambda call: (200, {}, trickle())
    user = service.user(documents={"a": "Tea."})
    assert user.ended(user.ask()) == {"state": "failed" if keys else "uncertain", "code": "timeout"}

"""examples/research, from the API to the provider. Tests that can share a worker stand together."""

import contextlib
import hashlib
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID, uuid4

import pytest
from research import summariser

from tests.examples.research.provider import Provider
from tests.examples.research.rig import DOCUMENTS, Service, pdf
from tests.support.leases import kill_and_expire
from tests.support.sealing import Keys, use
from tests.support.site import Site
from tests.support.waiting import reaches, until

REPORT = "Oolong likes hills. [S1]\n\nBushes grow in rain. [S2]"
STAGES = ["plan", "summarise", "summarise", "write"]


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
            *(http.get(url).status_code for url in (document, f"/studies/{study}", f"/studies/{study}/events")),
        ]

    assert try_everything(stranger.http) == [404] * 5
    assert stranger.http.get(document.replace(str(owner.project), str(stranger.project))).status_code == 404
    assert stranger.post(project=owner.project).json() == stranger.post(project=uuid4()).json()
    assert colleague.http.get(f"/studies/{study}").status_code == 404
    stranger.http.headers["Authorization"] = f"Bearer {hashlib.sha256(owner.token.encode()).hexdigest()}"
    assert try_everything(stranger.http) == [401] * 5
    del stranger.http.headers["Authorization"]
    assert try_everything(stranger.http) == [401] * 5
    assert service.site.sql(count) == before


@pytest.mark.parametrize("question", ['""', '"\\ud800"', "7", '"%s"' % ("x" * 2001)], ids=range(4))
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


def test_progress_streams_and_ends_with_a_cited_report(service, provider):
    service.work()
    user = service.user(documents=DOCUMENTS | {f"rye-{n}.txt": "Rye is a grain." for n in range(8)})
    study = user.ask()
    with user.stream(study) as stream:
        *events, end = stream
    assert [tuple(event["data"].values()) for event in events] == [
        (0, 12, "planning"),
        (1, 12, "summarising"),
        (9, 12, "summarising"),
        (11, 12, "writing"),
    ]
    sources = [
        {"label": f"S{n}", "document_id": user.documents[name][-36:], "name": name}
        for n, name in enumerate(DOCUMENTS, 1)
    ]
    report = {"text": REPORT, "sources": sources, "model": summariser.NAME}
    assert end == {"event": "end", "data": {"state": "succeeded", "report": report}}
    assert provider.charged == len(provider.calls) == 12
    with user.stream(study, **{"Last-Event-ID": events[1]["id"]}) as stream:
        assert list(stream) == [*events[2:], end]

    service.job(study).delete()  # as retention will
    assert user.status(study) == end["data"]
    with user.stream(study) as stream:
        assert list(stream) == [end]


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
    assert user.ended(user.ask())["report"]["text"].split("\n\n") == [
        "Oolong is rolled. [S1]",
        "Le thé oolong est très apprécié à la fin de l'été. [S2]",
        "Oolong is dried. [S3]",
    ]


def test_an_answer_that_was_cut_short_is_not_passed_off_as_whole(service, provider):
    def cut_short(call):
        if call.stage == "write":
            provider.answers[call.headers["Idempotency-Key"]]["choices"][0]["finish_reason"] = "length"

    service.work()
    provider.charging = cut_short
    user = service.user()
    assert user.ended(user.ask()) == {"state": "failed", "code": "answer_cut_short"}
    assert provider.stages() == STAGES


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
    assert (user.status(study)["state"], service.reports(study)) == ("running", [])

    child.resolve("succeeded", result=["Found in the provider's log [S2].", "some model"])
    assert user.ended(study)["report"]["text"] == "Found in the provider's log [S2]."
    assert (provider.stages(), len(service.reports(study))) == (STAGES, 1)


def test_retry_after_is_honoured_and_spends_no_attempt(service, provider):
    service.work(keys=False)
    # Four of the five attempts go first, so a fifth spent on the 429 would end the job.
    refusals = [(503, {})] * 4 + [(429, {"Retry-After": "1"})]
    provider.before = lambda call: refusals and refusals.pop(0)
    user = service.user()
    assert user.ended(user.ask())["report"]["text"] == REPORT
    assert provider.stages() == ["plan"] * 5 + STAGES
    assert provider.calls[5].at - provider.calls[4].at >= 1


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


def test_a_rejected_call_is_not_tried_again(service, provider):
    service.work(keys=False)
    provider.before = lambda call: (401, {})
    user = service.user()
    assert user.ended(user.ask()) == {"state": "failed", "code": "model_rejected"}
    assert provider.stages() == ["plan"]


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

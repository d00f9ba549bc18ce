"""What a job enqueues stays in its tenant, its transaction and its encryption."""

import asyncio
import json

import psycopg
import pytest

import surefoot
from surefoot.web.submissions import Submissions
from tests.boundaries.tasks import (
    ASYNC_WAYS,
    SYNC_WAYS,
    app,
    delegating,
    family,
    forgetting,
    forking,
    impatient,
    leaf,
    one,
    spreaders,
    sql,
)
from tests.operations.test_retention import later, stored
from tests.support import effects
from tests.support.sealing import use
from tests.support.waiting import until

APP = "tests.boundaries.tasks:app"
WAYS = {"spread": SYNC_WAYS, "aspread": ASYNC_WAYS}


def leaves(site):
    return [app.get(job_id).info() for (job_id,) in site.sql("select id from surefoot.jobs where kind = 'leaf'")]


def test_every_way_to_enqueue_keeps_the_tenant_the_encryption_and_the_transaction(site, keys, monkeypatch):
    use(monkeypatch, keys.worker)
    expected = []
    for (guarantee, name), task in spreaders.items():
        for tenant, sealed, fails in ("a", False, False), ("b", True, False), (None, False, False), ("c", False, True):
            label = f"{task.kind} {tenant}{' secret' * sealed}"
            task.using(tenant=tenant, encrypted=sealed).enqueue(label, fails)
            if not (fails and guarantee == "transactional"):
                expected += [(f"{label}: {way}", tenant, sealed) for way in WAYS[name]]
    site.burst(app=APP)
    assert site.sql("select error_code, error from surefoot.jobs where error_code <> 'undone'") == []
    assert sorted((job.result, job.tenant, job.sealed) for job in leaves(site)) == sorted(expected)
    assert "secret" not in str(stored(site))


def test_a_run_can_name_another_tenant_or_none_and_can_leave_its_transaction(site, server):
    acme, elsewhere = one.using(tenant="acme"), server.create_database("migrated")
    other, nobody = acme.enqueue({"tenant": "other"}), acme.enqueue({"tenant": None})
    detached = acme.enqueue({"conn": False}, fails=True)
    acme.enqueue({}, fails=True, database=elsewhere)
    in_sql = sql.using(tenant="acme").enqueue(["select surefoot.enqueue('leaf')::text"])
    refused, forked = impatient.enqueue(), forking.enqueue()
    site.burst(app=APP)
    assert {job.result: job.tenant for job in leaves(site)} == {
        str(other.id): "other",
        str(nobody.id): None,
        str(detached.id): "acme",
        "": "acme",
    }
    assert app.get(in_sql.result(0)).info().tenant == "acme"
    assert "await aenqueue()" in refused.info().error
    assert forked.result(0) == 7
    with psycopg.connect(site.postgres.url(elsewhere)) as conn:
        assert conn.execute("select tenant from surefoot.jobs").fetchall() == [("acme",)]
    server.drop_database(elsewhere)


def test_what_outlives_its_job_never_gives_that_jobs_tenant_to_the_work_of_another(site):
    site.worker("--processes", 1, app=APP)
    helpers = "thread", "asyncio task", "process"

    def ask(tenant, helper, /, **options):
        return delegating.using(tenant=tenant).enqueue(helper, f"{tenant}: {helper}", options).result(30)

    assert [ask("a", helper) for helper in (*helpers, *helpers[:2])] == [None] * 5  # there is no other tenant yet
    assert ["pass tenant=" in str(ask("b", helper)) for helper in helpers] == [True] * 3
    assert [ask("b", helper, tenant="b") for helper in helpers] == [None] * 3
    forgetting.using(tenant="c").enqueue("c").result(30)
    effects.open_gate("c")
    until(lambda: len(leaves(site)) == 10, 20)
    assert all(job.payload["text"].startswith(f"{job.tenant}: ") for job in leaves(site))


def test_the_task_role_is_bound_to_its_runs_tenant(site, task_role):
    victim = leaf.using(tenant="victim", coalesce="c", delay=3600).enqueue("theirs")
    overwrite = """select surefoot.enqueue('leaf', '{"text": "ours"}', tenant => 'victim', coalesce_on => 'c')::text"""
    acme = sql.using(tenant="acme")
    refused = [
        one.using(tenant="acme").enqueue({"tenant": "victim", "coalesce": "c"}),
        one.using(tenant="acme").enqueue({"tenant": None}),
        acme.enqueue([overwrite]),
        acme.enqueue(["""select surefoot.enqueue_many('[{"first":1,"count":1,"kind":"leaf","tenant":"v"}]', '{}')"""]),
    ]
    for disguise in "", victim.id:
        swap = "select set_config('surefoot.job', {}, true)".format
        keep = "select set_config('my.job', current_setting('surefoot.job'), true)"
        refused.append(acme.enqueue([keep, swap(f"'{disguise}'"), overwrite, swap("current_setting('my.job')")]))
    allowed = [one.using(tenant="acme").enqueue({}), one.enqueue({"tenant": "any"})]
    site.burst(app=APP, env={"TEST_TASK_URL": task_role})
    assert ["only for that tenant" in handle.info().error for handle in refused] == [True] * len(refused)
    assert [handle.info().state for handle in allowed] == ["succeeded"] * 2
    assert victim.info().payload == {"text": "theirs"}
    assert sorted(job.tenant for job in leaves(site)) == ["acme", "any", "victim"]


def test_descendants_are_sealed_and_erased_with_their_parent(site, keys, monkeypatch):
    use(monkeypatch, keys.worker)
    sealed, plain = family.using(encrypted=True).enqueue("secret", 2), family.enqueue("open", 2)
    in_sql = sql.using(encrypted=True).enqueue(["""select surefoot.enqueue('leaf', '{"text": "secret"}')::text"""])
    site.burst(app=APP)
    assert (sealed.result(0), plain.result(0)) == ("secret", "open")
    assert "must be sealed" in in_sql.info().error
    assert "secret" not in str(stored(site))
    later(site, 0.9)
    assert site.value("select count(*) from surefoot.jobs where erased") == 0
    later(site, 0.2)
    assert site.sql("select erased, count(*) from surefoot.jobs where kind <> 'sql' group by 1") == [(True, 8)]
    assert "open" not in str(stored(site))


def test_a_key_with_other_sealed_arguments_is_a_conflict_for_whoever_can_open_them(site, keys, monkeypatch):
    use(monkeypatch, keys.worker)

    def job(key, **payload):
        return app.job("by_name", payload, key=key, encrypted=True)

    [first] = app.enqueue_many([job("k", a=1, b="secret")])
    assert app.enqueue_many([job("k", b="secret", a=1.0), job("twin"), job("twin")])[0] == first
    app.enqueue("by_name", {"a": 1}, key="plain")
    for jobs in (
        [job("k", a=True, b="secret")],
        [job("new"), job("k")],
        [job("new", a=1), job("new", a=2)],
        [job("plain", a=2)],
    ):
        with site.connect() as conn, pytest.raises(surefoot.Conflict, match="other arguments"):
            app.enqueue_many(jobs, conn=conn)
        with pytest.raises(surefoot.Conflict, match="other arguments"):
            app.enqueue_many(jobs)
    assert site.states() == {"queued": 3}
    use(monkeypatch, keys.producer)
    assert app.enqueue_many([job("k", a="cannot be compared")]) == [first]


def test_only_a_real_envelope_may_be_larger_than_the_limit_or_pass_for_sealed(site, keys, monkeypatch):
    use(monkeypatch, keys.producer)
    enqueue = "select surefoot.enqueue('leaf', %s::text)"
    largest, filler = surefoot.seal("x" * 2**20), "x" * 1_200_000
    for envelope in largest, largest.replace("/", "\\/"), json.dumps(json.loads(largest)):
        site.sql(enqueue, envelope)
    for payload in (
        f'{{"$sealed":1,"text":"{filler}"}}',
        f'{{"$sealed":"{filler}"}}',
        f'{{"$sealed":{{"v":1,"key":"{filler}","data":"AAAA"}}}}',
        surefoot.seal("{}")[:-1] + f',"text":"{filler}"}}',
        surefoot.seal("x" * (2**20 + 3)),
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="the limit is 1 MiB"):
            site.sql(enqueue, payload)
    job_id = site.value(enqueue, surefoot.seal("{}"))
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="must be sealed"):
        site.sql("select surefoot.signal(%s, 'go', %s)", job_id, '{"$sealed":1,"text":"secret"}')


def test_the_http_api_compares_sealed_arguments_too(site, keys, monkeypatch):
    use(monkeypatch, keys.worker)

    async def submit(text):
        return await Submissions(app.client).enqueue(leaf.using(key="k", encrypted=True).job(text))

    assert asyncio.run(submit("first")) == asyncio.run(submit("first"))
    with pytest.raises(surefoot.Conflict):
        asyncio.run(submit("second"))

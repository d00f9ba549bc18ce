"""The guard against acting on a job that has changed, the record of actions, and the list of jobs, with no browser."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import lxml.html
import psycopg
import pytest

from surefoot._admin.tokens import id_of
from tests.support.waiting import reaches, until
from tests.web.deployment import hidden, problem, sign_in, unique
from tests.web.viewing import fields_of, notice, texts, tree


@pytest.fixture
def operator(deployment, token):
    client = deployment.client()
    sign_in(client, token)
    client.follow_redirects = True
    return client


def ask(operator, **fields):
    return operator.post("/jobs", data={"csrf": hidden(operator.get("/activity"), "csrf"), "back": "/jobs", **fields})


def run_again(deployment, job_id):
    job = deployment.app.get(job_id)
    job.retry(force=True)
    reaches(job, "uncertain")


def wait_for_lock(deployment, waiters=1):
    sql = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock' "
    until(lambda: deployment.site.value(sql + "and application_name like 'web%%'") >= waiters)


@pytest.mark.parametrize(
    ("route", "body"), [("resolve", {"verdict": "failed"}), ("retry", {"force": True}), ("signals/go", 1)]
)
def test_if_match(deployment, admin, tenant, route, body):
    job_id = deployment.job("uncertain", "charge", {"times": 2}, tenant=tenant)
    old = admin.get(f"/v1/jobs/{job_id}").headers["etag"]
    run_again(deployment, job_id)
    [listed] = admin.get("/v1/jobs", params={"tenant": tenant}).json()["jobs"]

    def send(tags):
        return admin.post(f"/v1/jobs/{job_id}/{route}", json=body, headers={"If-Match": tags})

    problem(send(old), 412, "job_changed")
    for tags in f"W/{listed['etag']}", listed["etag"].strip('"'), "":
        assert "double quotes" in problem(send(tags), 412, "job_changed")["detail"]
    assert admin.get(f"/v1/jobs/{job_id}").headers["etag"] == listed["etag"]
    assert send(f"{old}, {listed['etag']}").is_success


def test_of_two_signals_with_one_tag_only_the_first_is_taken(deployment, admin):
    job = deployment.app.enqueue("approve", delay=3600)  # so it reads neither, and keeps its tag
    path = f"/v1/jobs/{job.id}"
    guard = {"If-Match": admin.get(path).headers["etag"]}
    assert admin.post(f"{path}/signals/go", headers=guard).status_code == 202
    assert (
        "has had that signal" in problem(admin.post(f"{path}/signals/go", headers=guard), 412, "job_changed")["detail"]
    )
    assert admin.post(f"{path}/signals/other", headers=guard).status_code == 202
    assert admin.post(f"{path}/signals/go").status_code == 202


def test_the_guard_is_tested_under_the_jobs_lock(deployment, client, tenant):
    """The job is cancelled and retried after the server has read it, and looks as it did: queued, and never run."""
    path = f"/v1/jobs/{(job_id := deployment.job('queued', 'unknown', tenant=tenant))}"
    tag = client.get(path).headers["etag"]
    with ThreadPoolExecutor() as pool, psycopg.connect(deployment.site.url) as other:
        other.execute("select surefoot.cancel(array[%s::uuid])", [job_id])
        other.execute("select surefoot.retry(array[%s::uuid], false)", [job_id])
        answer = pool.submit(client.post, f"{path}/cancel", headers={"If-Match": tag})
        wait_for_lock(deployment)
        other.commit()
        problem(answer.result(), 412, "job_changed")
    assert client.post(f"{path}/cancel", headers={"If-Match": "*"}).json()["state"] == "cancelled"


def test_a_group_leaves_out_a_job_that_fails_again_at_that_moment(deployment, operator):
    code = unique()
    changed, other = (deployment.job("uncertain", "charge", {"code": code}) for _ in range(2))
    ended_by = deployment.app.get(other).info().finished_at.isoformat()
    group = json.dumps({"state": "uncertain", "kind": "charge", "code": code, "ended_by": ended_by})
    form = fields_of(ask(operator, verb="delete", group=group))
    with ThreadPoolExecutor() as pool, psycopg.connect(deployment.site.url) as conn:
        conn.execute("select from surefoot.job where id = %s for update", [changed])
        conn.execute("update surefoot.outcome set finished_at = clock_timestamp() where id = %s", [changed])
        answer = pool.submit(operator.post, "/jobs", data=form)
        wait_for_lock(deployment)
        conn.commit()
        assert notice(answer.result()).startswith("Deleted 1 of 2 jobs. The others were left alone")
    assert deployment.state(changed) == "uncertain"


@pytest.mark.parametrize(
    ("verb", "count", "said"),
    [("delete", 1, "Deleted 1 job."), ("delete", 3, "Deleted 3 jobs."), ("signal", 1, "Sent the signal “go”.")],
)
def test_a_form_that_is_sent_thrice_is_one_action(deployment, operator, verb, count, said):
    ids = [deployment.job("failed", "flaky") for _ in range(count)]
    form = fields_of(ask(operator, verb=verb, id=ids, name="go"))
    with ThreadPoolExecutor() as pool, psycopg.connect(deployment.site.url) as conn:
        conn.execute("select from surefoot.job where id = %s for update", [ids[0]])
        answers = [pool.submit(operator.post, "/jobs", data=form, follow_redirects=False) for _ in range(2)]
        wait_for_lock(deployment, 2)
        conn.commit()
        [_] = {answer.result().headers["set-cookie"] for answer in answers}
    assert notice(operator.post("/jobs", data=form)) == said
    sql = "select a.jobs from surefoot.action a join surefoot.action_job j on j.action_id = a.id where job_id = %s"
    assert deployment.site.sql(sql, ids[0]) == [(count,)]
    assert deployment.site.value("select count(*) from surefoot.signal where job_id = %s", ids[0]) == (verb == "signal")


def test_a_selection_leaves_out_a_job_that_has_run_again_since_it_was_listed(deployment, operator, tenant):
    ids = [deployment.job("uncertain", "charge", {"times": 2}, tenant=tenant) for _ in range(3)]
    listed = fields_of(operator.get("/jobs", params={"tenant": tenant}))
    run_again(deployment, ids[0])
    asked = operator.post("/jobs", data=listed | {"id": ids, "verb": "failed"})
    assert fields_of(asked)["id"] == ids[1:]
    assert "have changed since they were listed" in asked.text
    run_again(deployment, ids[1])
    assert fields_of(operator.get(asked.url))["id"] == ids[2:]  # as after going back, or signing in again


def test_a_cancel_follows_a_job_that_moves_on_but_not_one_that_has_ended(deployment, operator):
    flag = unique()
    ending = deployment.job("running", "count", {"flags": [flag]}, lock=flag)
    starting = deployment.job("queued", "count", {"flags": ["never"]}, lock=flag)
    forms = [fields_of(ask(operator, verb="cancel", id=job_id)) for job_id in (ending, starting)]
    deployment.set(flag)
    reaches(deployment.app.get(starting), "running")
    ended, started = (notice(operator.post("/jobs", data=form)) for form in forms)
    assert ended.startswith(f"Nothing was done: job {ending} is succeeded")
    assert started == "Cancelled 1 job."


def test_activity_names_jobs_and_schedules(deployment, admin, operator, tenant):
    path, body = f"/v1/schedules/sync%s?tenant={tenant}", {"kind": "echo", "every": 3600}
    for _ in range(2):
        admin.put(path % "", json=body).raise_for_status()
    for verb in "pause", "pause", "resume":
        admin.post(path % f"/{verb}").raise_for_status()
    form = {"csrf": hidden(operator.get("/jobs"), "csrf"), "verb": "fire", "once": "a", "back": "/activity"}
    for _ in range(2):
        fired = operator.post("/schedules", data=form | {"schedule": json.dumps(["sync", tenant])})
        assert notice(fired) == f"Enqueued a job of the schedule “sync” of {tenant}."
    admin.delete(path % "").raise_for_status()
    rows = f"//tr[contains(., 'of {tenant}')]/td[1]"
    deeds = texts(tree(operator.get("/activity")), rows)
    assert deeds == ["Removed", "Fired", "Resumed", "Paused", "Replaced", "Created"]

    [(job_id,)] = deployment.site.sql("select id::text from surefoot.jobs where tenant = %s", tenant)
    reaches(deployment.app.get(job_id), "succeeded")
    ask(operator, verb="delete", id=job_id, confirmed="true")
    record = operator.get(tree(operator.get("/activity")).xpath("//tbody//a/@href")[0])
    assert texts(tree(record), "//tbody//td") == [job_id, "echo", tenant, "deleted"]
    for gone in operator.get(f"/jobs/{job_id}"), operator.get("/jobs", params={"id": job_id}):
        assert gone.status_code == 404
        assert re.search("This job was deleted .* by on-call", gone.text)


def test_no_button_that_can_do_nothing(deployment, operator, tenant):
    erased = [deployment.job("failed", "brief", {"word": "a"}, tenant=tenant) for _ in range(2)]
    until(lambda: all(deployment.app.get(job_id).info().erased for job_id in erased))
    parent = deployment.job("succeeded", "family", tenant=tenant)
    boxes = tree(operator.get("/jobs", params={"tenant": tenant})).xpath("//input[@name='id'][@type='checkbox']")
    assert {box.get("value"): box.get("data-verbs") for box in boxes} == dict.fromkeys([*erased, parent], "delete")
    buttons = "//article[.//h3/a = 'brief']//button"
    until(lambda: texts(tree(operator.get("/attention")), buttons) == ["Delete all", "Delete", "Delete"])


def test_searching_as_people_paste(deployment, operator, admin, tenant):
    plain, spaced = (deployment.job("failed", "flaky", tenant=name) for name in (tenant, f"{tenant} "))

    def found(**query):
        page = operator.get("/jobs", params=query)
        while further := tree(page).xpath("//a[@data-further]/@href"):
            if listed := tree(page).xpath("//tbody/tr/@data-key"):
                return listed
            page = operator.get(further[0])
        return tree(page).xpath("//tbody/tr/@data-key")

    assert found(tenant=f" {tenant}\u00a0", kind="flaky\n") == [plain]
    assert found(tenant=f"{tenant} ") == [spaced]
    for typed in f" {plain.upper()} ", f"https://host/jobs/{plain}?full=1", f"UUID('{plain}')", f"job_id={plain},":
        assert operator.get("/jobs", params={"id": typed}).url.path == f"/jobs/{plain}"
    assert found(id=uuid.uuid4().hex[-12:]) == found(id="no id") == []
    assert "at least six" in operator.get("/jobs", params={"id": plain[-5:]}).text

    deployment.app.schedule(tenant, deployment.app.job("echo", tenant=tenant), every=86400)
    for path, query in ("/schedules", {"search": tenant, "tenant": tenant}), ("/tasks", {"search": "flaky"}):
        pasted = {name: f"\ufeff{text}\u200b " for name, text in query.items()}
        fields = tree(operator.get(path, params=pasted)).xpath("//input[@type='search']")
        assert {field.name: field.value for field in fields} == query
    deployment.app.unschedule(tenant, tenant=tenant)

    created = deployment.app.get(plain).info().created_at.astimezone(UTC)
    after = created + timedelta(microseconds=1)
    for since, until_, ids in (created, after, [plain]), (after, datetime.max.replace(8000, tzinfo=UTC), []):
        period = {"tenant": tenant, "since": since.isoformat(), "until": until_.isoformat()}
        assert found(**period) == [job["id"] for job in admin.get("/v1/jobs", params=period).json()["jobs"]] == ids
    assert found(tenant=tenant, until=f"{created:%Y-%m-%dT%H:%M}") == []


@pytest.mark.parametrize(
    ("table", "column", "why"),
    [("web_session", "token_id", "Your session has expired."), ("api_token", "id", "your token has expired.")],
)
def test_an_expired_session_says_so(deployment, operator, token, table, column, why):
    deployment.site.sql(f"update surefoot.{table} set expires_at = now() where {column} = %s", id_of(token))
    assert texts(tree(operator.get("/jobs")), "//*[@role='alert']")[0].endswith(why)


def test_signing_in_and_out_work_in_each_of_two_tabs(deployment, operator, token):
    deployment.site.sql("update surefoot.web_session set expires_at = now() where token_id = %s", id_of(token))
    tabs = {path: fields_of(operator.get(path)) for path in ("/jobs", "/activity")}
    for path, form in tabs.items():
        assert operator.post("/sign-in", data=form | {"token": token}).url.path == path
    form = fields_of(operator.get("/jobs"), "//form[@action='/sign-out']")
    for _ in tabs:
        assert operator.post("/sign-out", data=form).url.path == "/sign-in"


@pytest.mark.parametrize(
    ("path", "status", "heading"),
    [
        ("/jobs/", 404, "Not found"),
        ("/jobs/7", 404, "Not found"),
        ("/queues", 405, "This address is not valid"),
        ("/jobs?since=noon", 422, "This address is not valid"),
        ("/confirm?verb=delete&jobs=a", 422, "This address is not valid"),
    ],
)
def test_a_mistyped_address_gets_a_page_with_a_way_on(operator, path, status, heading):
    response = operator.get(path, headers={"Accept": "text/html"})
    assert response.status_code == status
    page = lxml.html.fromstring(response.text)
    assert texts(page, "//h1") == [heading]
    assert "/jobs" in page.xpath("//nav//@href")

"""The application inside somebody else's, where a test can also choose how requests interleave."""

import asyncio
import html
import logging
import subprocess
import sys
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from fastapi import FastAPI, HTTPException

from surefoot._app.manifest import task_specs
from surefoot._db import runs
from surefoot._db.session import blocking
from surefoot.web import Access, create_app
from surefoot.web.batching import Batcher
from surefoot.web.dashboard.figures import Figure
from tests.support.site import COMMAND
from tests.web import tasks
from tests.web.deployment import hidden, problem, submit

USERS = {"buyer": Access("buyer", tenant="acme"), "staff": Access("staff", admin=True), "confused": True}


def by_cookie(request):
    if request.cookies.get("user") == "banned":
        raise HTTPException(402, "pay first")
    return USERS.get(request.cookies.get("user"))


async def by_cookie_awaited(request):
    return by_cookie(request)


def run(scenario, app=tasks.app, user="buyer", authorize=by_cookie_awaited):
    async def main():
        host = FastAPI()
        host.mount("/ops/jobs", create_app(app, authorize=authorize))
        transport = httpx.ASGITransport(host)
        async with httpx.AsyncClient(
            transport=transport, base_url="http://test/ops/jobs", cookies={"user": user}
        ) as client:
            await scenario(client)

    asyncio.run(main())


@pytest.mark.parametrize("authorize", [by_cookie, by_cookie_awaited])
def test_the_host_says_who_is_asking(site, authorize):
    async def scenario(client):
        accepted = await submit(client, "echo")
        job_id = accepted.json()["id"]
        assert accepted.headers["location"] == f"/ops/jobs/v1/jobs/{job_id}"
        assert tasks.app.get(job_id).info().tenant == "acme"
        assert (await client.get("/")).status_code == 403
        assert (await client.get("/openapi.json")).json()["servers"] == [{"url": "/ops/jobs"}]
        forged = await client.post(f"/v1/jobs/{job_id}/cancel", headers={"Sec-Fetch-Site": "cross-site"})
        problem(forged, 403, "cross_site")
        for origin, status in {"http://other": 403, "null": 403, "http://test": 202}.items():  # as over plain HTTP
            assert (
                await client.post(f"/v1/jobs/{job_id}/signals/go", headers={"Origin": origin})
            ).status_code == status

        client.cookies.set("user", "staff")
        page = await client.get(f"/jobs/{job_id}")
        assert page.text.count('href="/') == page.text.count('href="/ops/jobs/') > 0
        assert "Sign out" not in page.text
        form = {"csrf": hidden(page, "csrf"), "verb": "cancel", "id": job_id, "confirmed": "true", "back": "/activity"}
        assert (await client.post("/jobs", data=form)).headers["location"] == "/ops/jobs/activity"
        assert site.sql("select actor, verb from surefoot.action") == [("staff", "cancel")]

        for user, status in {"nobody": 401, "banned": 402, "confused": 500}.items():
            client.cookies.set("user", user)
            assert [(await client.get(path)).status_code for path in ("/v1/jobs", "/")] == [status, status]

    run(scenario, authorize=authorize)


def test_a_search_for_a_mistyped_name_says_so_at_once(site):
    blocking(runs.publish(tasks.app.client.database.blocking, tasks.PATH, task_specs(tasks.app), []))
    tasks.app.enqueue("echo", queue="its own")

    async def search(client, **filters):
        return html.unescape((await client.get("/jobs", params=filters)).text)

    async def scenario(client):
        assert "the queue 'defualt'; did you mean 'default'?" in await search(client, queue="defualt")
        assert "the kind 'ehco'; did you mean 'echo'?" in await search(client, kind="ehco")
        for queue in "default", "its own":
            assert "No published task" not in await search(client, queue=queue)

    run(scenario, user="staff")


def test_a_fault_shows_its_text_to_nobody(caplog):
    def authorize(request):
        raise RuntimeError("plugh")

    async def scenario(client):
        document = problem(await client.get("/v1/jobs?key=plugh"), 500, "internal")
        [record] = [record for record in caplog.records if record.levelno >= logging.WARNING]
        assert record.getMessage().startswith(f"request {document['request_id']} GET /v1/jobs status=500 code=internal")
        assert "RuntimeError" in record.getMessage()
        assert "plugh" not in f"{document} {record.getMessage()} {record.exc_info}"

    run(scenario, authorize=authorize)


def test_an_outage_is_503_until_it_is_over(server, site):
    def allow_connections(allowed):
        with psycopg.connect(server.postgres.url(), autocommit=True) as conn:
            conn.execute(f"alter database {site.database} allow_connections {allowed}")
            conn.execute(
                "select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = %s", [site.database]
            )

    async def scenario(client):
        assert (await submit(client, "echo")).status_code == 202
        allow_connections(False)
        for response in await asyncio.gather(submit(client, "echo"), submit(client, "echo"), client.get("/v1/jobs")):
            assert site.database not in problem(response, 503, "database_unavailable")["detail"]
            assert response.headers["retry-after"]
        page = await client.get("/")
        assert (page.status_code, page.headers["content-type"]) == (503, "text/html; charset=utf-8")
        allow_connections(True)
        assert (await submit(client, "echo")).status_code == 202

    run(scenario, user="staff")
    assert site.states() == {"queued": 2}


def test_concurrent_requests_share_a_commit(site):
    async def scenario(client):
        answers = await asyncio.gather(*(submit(client, "add", {"a": number}) for number in range(40)))
        stored = dict(site.sql("select id::text, (payload ->> 'a')::int from surefoot.jobs"))
        assert [stored[answer.json()["id"]] for answer in answers] == list(range(40))

    run(scenario)
    assert site.value("select count(distinct xmin::text) from surefoot.job") <= 4


@pytest.mark.parametrize(("kind", "status"), [("echo", 409), ("hidden", 422)])
def test_one_refusal_fails_no_other_request(site, kind, status):
    tasks.echo.using(tenant="acme", key="used").enqueue(value=1)
    site.sql("insert into surefoot.task (kind, queue, priority, guarantee, encrypted, arguments, published_at) "
             "values ('hidden', 'default', 0, 'at_least_once', true, '{}', now())")  # fmt: skip

    async def scenario(client):
        bad = submit(client, kind, {"value": 2}, **{"Idempotency-Key": "used"})
        twins = [submit(client, "echo", **{"Idempotency-Key": "twin"}) for _ in range(2)]
        answers = await asyncio.gather(submit(client, "echo"), bad, *twins, submit(client, "echo"))
        assert [answer.status_code for answer in answers] == [202, status, 202, 202, 202]
        assert answers[2].json() == answers[3].json()

    run(scenario)
    assert site.states() == {"queued": 4}


def test_a_key_in_an_open_transaction_holds_up_only_its_own_requests(site):
    async def scenario(client):
        with site.connect() as conn:
            held = tasks.echo.using(conn=conn, tenant="acme", key="held").enqueue()
            blocked = asyncio.gather(*(submit(client, "echo", **{"Idempotency-Key": "held"}) for _ in range(10)))
            others = asyncio.gather(submit(client, "echo"), submit(client, "echo", **{"Idempotency-Key": "free"}))
            assert [answer.status_code for answer in await asyncio.wait_for(others, 20)] == [202, 202]
            assert (await asyncio.wait_for(client.get("/v1/jobs"), 20)).status_code == 200
            assert not blocked.done()
        assert {answer.json()["id"] for answer in await blocked} == {str(held.id)}

    run(scenario)


def test_a_job_may_be_cancelled_twice_at_once(site):
    async def scenario(client):
        path = f"/v1/jobs/{(await submit(client, 'echo')).json()['id']}/cancel"
        answers = await asyncio.gather(client.post(path), client.post(path))
        assert [answer.status_code for answer in answers] == [200, 200]

    run(scenario)
    assert site.sql("select verb, jobs from surefoot.action") == [("cancel", 1)]


def test_no_answer_was_read_before_it_was_asked_for():
    async def scenario():
        version, calls, began, may_end = 1, [], asyncio.Event(), asyncio.Event()

        async def read(keys):
            calls.append(keys)
            seen = version
            began.set()
            await may_end.wait()
            return dict.fromkeys(keys, seen)

        batcher = Batcher(read)
        early, given_up = batcher.ask("token"), batcher.ask("token")
        await began.wait()
        version = 2
        late = [batcher.ask("token"), batcher.ask("other")]
        given_up.cancel()
        may_end.set()
        assert await asyncio.gather(early, *late) == [1, 2, 2]
        assert calls == [["token"], ["token", "other"]]

    asyncio.run(scenario())


def test_no_page_waits_for_a_slow_count(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("surefoot.web.dashboard.figures.time", clock)

    async def scenario():
        counts = asyncio.Queue()
        figure = Figure(counts.get)
        assert await figure.read(0.01) is None
        clock.now += 1
        counts.put_nowait("first")
        assert await figure.read(20) == "first"
        assert await asyncio.wait_for(figure.read(60), 20) == "first"
        figure.forget()
        counts.put_nowait("second")
        assert await figure.read(20) == "second"

    asyncio.run(scenario())


def test_only_a_server_loads_the_web_libraries():
    script = "import sys, surefoot._cli, surefoot.web, surefoot.dev.develop; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"fastapi", "starlette", "jinja2", "uvicorn"} & set(loaded)


def test_serve_says_what_is_wrong(blank_site):
    for option, message in ("--bind=8000", "HOST:PORT"), ("--bind=127.0.0.1:0", "run `surefoot migrate`"):
        done = blank_site.command("serve", tasks.PATH, option)
        [line] = done.stderr.splitlines()
        assert (done.returncode, message in line) == (1, True)


def test_a_log_that_nobody_reads_does_not_stop_the_server(site):
    command = [*COMMAND, "serve", tasks.PATH, "--bind=127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=site.folder, pipesize=4096) as server:
        try:
            url = server.stderr.readline().decode().rpartition("url=")[2].strip()
            with httpx.Client(base_url=url, timeout=10) as client:
                assert {client.get("/v1/jobs").status_code for _ in range(150)} == {401}
            server.terminate()
            assert server.wait(20) == 0
        finally:
            server.kill()

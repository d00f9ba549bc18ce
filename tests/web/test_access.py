"""Who gets in: every route, as everybody who should not."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from surefoot._admin.tokens import id_of
from surefoot._db import operations, tokens
from surefoot._db.session import blocking
from surefoot.web import create_app
from surefoot.web.dashboard import actions, assets, pages, signing
from tests.web import tasks
from tests.web.deployment import events, hidden, problem, sign_in, submit, unique
from tests.web.fuzzing import fuzz

DOCUMENT = create_app(tasks.app).openapi()
API = [(method.upper(), path) for path, methods in DOCUMENT["paths"].items() for method in methods]
PAGES = [
    (method, route.path) for part in (*pages.PAGES, actions) for route in part.router.routes for method in route.methods
]
ALL_JOBS = """select id, state, (select count(*) from surefoot.signal), (select count(*) from surefoot.pause)
              from surefoot.jobs order by id"""


def revoke(deployment, token):
    assert blocking(tokens.revoke_token(deployment.app.client.database.blocking, id_of(token)))


@pytest.fixture(scope="module")
def owned(deployment):
    """What fills each route's path: things of the tenant `owner`."""
    file = deployment.app.files.for_tenant("owner").put(b"private")
    job_id = deployment.job("uncertain", "charge", tenant="owner")
    return {"id": job_id, "path": file.path, "name": "go", "queue": "default", "action_id": job_id}


@pytest.fixture
def attempt(deployment, owned):
    """Sends a request that would succeed for an admin, and sees that it changed nothing."""

    def attempt(client, method, path):
        bodies = {
            "jobs": {"kind": "add", "payload": {"a": 1}},
            "resolve": {"verdict": "failed"},
            "retry": {"force": True},
        }
        before = deployment.site.sql(ALL_JOBS)
        response = client.request(method, path.format(**owned), json=bodies.get(path.rpartition("/")[2]))
        assert deployment.site.sql(ALL_JOBS) == before
        assert owned["id"] not in response.text
        return response

    return attempt


def test_only_these_routes_are_open(deployment):
    assert len(API) == 20
    assert {route.path for part in (assets, signing) for route in part.router.routes} == {
        "/static/{name}",
        "/sign-in",
        "/sign-out",
    }
    nobody = deployment.client()
    assert [nobody.get(path).status_code for path in ("/health/live", "/openapi.json", "/docs")] == [200, 200, 404]


@pytest.mark.parametrize("who", ["nobody", "guesser", "revoked", "expired"])
def test_every_route_without_a_valid_token(deployment, attempt, who):
    token = None if who == "nobody" else deployment.token(admin=True, expires=3600)
    client = deployment.client(token and token + "0" * (who == "guesser"))
    if who in ("revoked", "expired"):
        assert sign_in(client, token).status_code == 303
        assert client.get("/v1/jobs").status_code == client.get("/").status_code == 200
        if who == "revoked":
            revoke(deployment, token)
        else:
            deployment.site.sql("update surefoot.api_token set expires_at = now() where id = %s", id_of(token))
    for route in API:
        response = attempt(client, *route)
        problem(response, 401, "unauthorized")
        assert response.headers["www-authenticate"] == "Bearer"
    for route in PAGES:
        assert attempt(client, *route).headers["location"].startswith("/sign-in")


@pytest.mark.parametrize("scope", [{"tenant": "other"}, {"tenant": "other", "admin": True}, {}])
def test_every_route_as_another_tenant(deployment, attempt, owned, scope):
    client = deployment.client(deployment.token(**scope))
    for method, path in API:
        if "{id}" in path or "{path}" in path:
            denied = problem(attempt(client, method, path), 404, "not_found")
            missing = client.request(method, path.format(**owned | {"id": unique(), "path": "none"}), json={})
            assert denied["detail"] == missing.json()["detail"]
        elif "{queue}" in path:
            problem(attempt(client, method, path), 403, "admin_only")
        elif path.startswith("/v1/schedules/"):
            continue  # each tenant has names of its own, which test_schedules.py covers
        elif method == "GET":
            assert attempt(client, method, path).status_code == 200
        else:
            assert path in ("/v1/jobs", "/v1/files")  # these make things of the sender's own
    for path in (
        f"tenants/other/%2E%2E/owner/{owned['path'].split('/', 2)[2]}",
        owned["path"].replace("tenants", "TENANTS"),
    ):
        problem(client.get(f"/v1/files/{path}"), 404, "not_found")
    assert {attempt(client, *route).status_code for route in PAGES} == {403}


def test_every_route_of_a_job_whose_kind_is_out_of_scope(deployment, attempt):
    client = deployment.client(deployment.token(tenant="owner", kinds=["echo"], admin=True))
    for route in [*(route for route in API if "{id}" in route[1]), ("POST", "/v1/jobs"), ("GET", "/v1/jobs?kind=add")]:
        problem(attempt(client, *route), 403, "kind_forbidden")
    assert attempt(client, "GET", "/v1/jobs").json()["jobs"] == []


def test_a_jobs_own_tenant_cannot_decide_it(deployment, attempt):
    client = deployment.client(deployment.token(tenant="owner"))
    for verb in "retry", "resolve":
        problem(attempt(client, "POST", f"/v1/jobs/{{id}}/{verb}"), 403, "admin_only")


def test_revoking_a_token_ends_its_streams_and_waits(deployment, tenant):
    token = deployment.token(tenant=tenant)
    client, flags = deployment.client(token), [unique(), unique()]
    busy, idle = (
        submit(client, "count", {"flags": flags}).headers["location"],
        submit(client, "unknown").headers["location"],
    )
    with (
        ThreadPoolExecutor() as pool,
        client.stream("GET", f"{busy}/events") as first,
        client.stream("GET", f"{idle}/events") as second,
    ):
        waiting = pool.submit(client.get, f"{idle}?wait=60")
        streams = events(first), events(second)
        assert any(event["event"] == "progress" for event in streams[0])
        assert next(streams[1])["state"] == "queued"
        revoke(deployment, token)
        deployment.set(flags[0])
        for stream in streams:
            assert [(event["event"], event["code"]) for event in stream] == [("problem", "unauthorized")]
        problem(waiting.result(), 401, "unauthorized")
    deployment.set(flags[1])


def test_a_session_is_the_dashboards_alone_and_ends_at_sign_out(deployment):
    client = deployment.client()
    assert sign_in(client, "sf_wrong").status_code == 401
    assert sign_in(client, deployment.token(admin=True, tenant="acme")).status_code == 403
    token = deployment.token(admin=True)
    cookie = sign_in(client, token).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert token not in cookie
    name, _, session = cookie.partition(";")[0].partition("=")
    assert deployment.client().get("/", headers={"Cookie": f"{name}={session}"}).status_code == 200
    assert client.get("/v1/jobs").status_code == 401
    assert deployment.client(session).get("/v1/jobs").status_code == 401
    assert sign_in(deployment.client(), session).status_code == 401

    sign_in(client, token)
    assert deployment.client().get("/", headers={"Cookie": f"{name}={session}"}).status_code == 303
    session = client.cookies[name]

    client.post("/sign-out", data={"csrf": hidden(client.get("/jobs"), "csrf")})
    assert deployment.client().get("/", headers={"Cookie": f"{name}={session}"}).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("/jobs?state=failed", "/jobs?state=failed"),
        ("//example.invalid", "/"),
        ("/\\example.invalid", "/"),
        ("/?\r\nA: b", "/"),
    ],
)
def test_signing_in_leads_only_to_the_dashboard(deployment, wanted, given):
    assert sign_in(deployment.client(), deployment.token(admin=True), next=wanted).headers["location"] == given


def test_a_form_needs_its_own_sessions_csrf_token(deployment, owned):
    token, (client, other) = deployment.token(admin=True), (deployment.client(), deployment.client())
    csrf = [sign_in(each, token) and hidden(each.get("/jobs"), "csrf") for each in (client, other)]
    form = {"verb": "delete", "id": owned["id"], "confirmed": "true", "queue": '"default"', "token": token}
    for path in "/jobs", "/queues", "/schedules", "/sign-in", "/sign-out":
        assert client.post(path, data=form).status_code == 403
        assert client.post(path, data={**form, "csrf": csrf[1]}).status_code == 403
        assert (
            client.post(path, data={**form, "csrf": csrf[0]}, headers={"Sec-Fetch-Site": "same-site"}).status_code
            == 403
        )
    assert deployment.state(owned["id"]) == "uncertain"
    assert client.post("/queues", data={**form, "csrf": csrf[0]}).status_code == 303


def test_the_token_commands(deployment):
    command = deployment.site.command
    token = command("token", "create", "--tenant=acme", "--kind=echo", "--kind=add", "--name=shop").stdout
    assert re.fullmatch(r"sf_\w+\n", token)
    token = token.strip()
    client = deployment.client(token)
    assert client.get(submit(client, "echo").headers["location"]).json()["tenant"] == "acme"
    assert token.split("_")[2] not in deployment.site.value("select json_agg(t)::text from surefoot.api_token t")

    assert command("token", "revoke", token).returncode == 0
    assert submit(client, "echo").status_code == 401
    [listed] = [each for each in json.loads(command("token", "list", "--json").stdout) if each["id"] == id_of(token)]
    assert (listed["name"], listed["kinds"], listed["admin"], listed["valid"]) == (
        "shop",
        ["add", "echo"],
        False,
        False,
    )
    assert re.search(rf"{id_of(token)} +shop +acme +add, echo +client .* revoked", command("token", "list").stdout)
    assert "no such token" in command("token", "revoke", "none").stderr


def test_a_producer_can_neither_make_nor_list_tokens(deployment):
    role = f"producer_{unique()}"
    deployment.site.sql(f"create role {role} login")
    blocking(operations.change_access(deployment.app.client.database.blocking, role, "producer", granted=True))
    with psycopg.connect(make_conninfo(deployment.site.url, user=role), autocommit=True) as conn:
        for source in (
            "create_token('a', 'b', null, null, null, true, null)",
            "list_tokens()",
            "api_token",
            "web_session",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                conn.execute(f"select * from surefoot.{source}")


def test_schemathesis_finds_no_server_error(deployment):
    statuses = fuzz(deployment.web.url, deployment.token(admin=True), {"id": deployment.job("uncertain", "charge")}, 15)
    assert {200, 201, 202, 404, 422} <= statuses

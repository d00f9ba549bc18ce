"""One tenant reaches nothing of another's."""

import hmac
import json
import re
from uuid import UUID

import pytest
from psycopg.errors import ForeignKeyViolation, InsufficientPrivilege

import surefoot
from examples.translations.core.db import Db
from tests.examples.translations.rig import SECRET, User, screenshot, signed_in

OWN = {("GET", "/projects"), ("POST", "/projects"), ("GET", "/notifications"), ("PUT", "/mail"), ("PUT", "/provider")}
FOR_WORKERS = {("POST", "/releases/{id}/prepare"), ("POST", "/projects/{project}/acknowledge")}


@pytest.fixture
def victim(platform, shared_victim):
    if not shared_victim:
        user = platform.user(admin=True).with_project()
        user.edit(cart=SECRET)
        user.imports("pl.json", json.dumps({"cart": SECRET}).encode())
        [user.file] = (file["id"] for file in user.get(f"/branches/{user.main}/files"))
        user.call("PUT", "/provider", {"key": SECRET})
        user.side = user.branch("side")
        user.preview = user.upload(pay=SECRET)
        user.comparison = user.ask(f"/branches/{user.side}/comparisons", {"target": user.main})
        user.knowledge = user.ask(f"/projects/{user.project}/knowledge", b"key,pl\na,b", name="terms.csv")
        user.image = user.ask(f"/projects/{user.project}/images", screenshot(), key="cart")
        user.release = user.ask(f"/branches/{user.main}/releases")
        with signed_in(user):
            platform.settle(user.tenant)
        shared_victim.append(user)
    return shared_victim[0]


@pytest.fixture(scope="module")
def shared_victim():
    return []


def tables(platform):
    return [name for (name,) in platform.sql("select tablename from pg_tables where schemaname = 'translations'")]


def rows_of(platform, tenant):
    tenanted = set(tables(platform)) - {"tenants", "migrations"}
    return {
        table: platform.sql(f"select t::text from {table} t where tenant = %s order by 1", tenant) for table in tenanted
    }


def signature(platform, purpose, tenant):
    return hmac.new(
        platform.operator["TRANSLATIONS_SECRET"].encode(), f"{purpose}:{tenant}".encode(), "sha256"
    ).hexdigest()


def requests_for(victim, intruder):
    """Each route that names something, with the victim's ids and an acceptable body."""
    project, main, file = victim.project, victim.main, {"name": "pl.csv"}
    wish = {"key": "cart", "source": "pl", "target": "de"}
    return [
        ("PUT", "/projects/{project}/members/{user}", [project, intruder.id], {"role": "manager"}, {}),
        ("GET", "/projects/{project}/members", [project], None, {}),
        ("GET", "/projects/{project}/operations", [project], None, {}),
        ("GET", "/branches/{branch}/translations", [main], None, {"source": "en", "target": "pl"}),
        ("GET", "/projects/{project}/history", [project], None, {}),
        ("GET", "/branches/{branch}/entries", [main], None, {}),
        ("PATCH", "/branches/{branch}/entries", [main], {"entries": []}, {}),
        ("GET", "/operations/{id}", [victim.preview], None, {}),
        ("GET", "/operations/{id}/output", [victim.preview], None, {}),
        ("POST", "/branches/{branch}/imports", [main], b"key,pl", file),
        ("POST", "/imports/{id}/apply", [victim.preview], None, {}),
        ("POST", "/branches/{branch}/exports", [main], {"format": "csv"}, {}),
        ("GET", "/branches/{branch}/files", [main], None, {}),
        ("DELETE", "/branches/{branch}/files/{id}", [main, victim.file], None, {}),
        ("DELETE", "/branches/{branch}/files/{id}", [intruder.main, victim.file], None, {}),
        ("GET", "/projects/{project}/knowledge", [project], None, {}),
        ("POST", "/projects/{project}/knowledge", [project], b"key,pl", file),
        ("POST", "/knowledge/{id}/apply", [victim.knowledge], None, {}),
        ("GET", "/projects/{project}/branches", [project], None, {}),
        ("POST", "/branches/{branch}/branches", [main], {"name": "mine"}, {}),
        ("POST", "/branches/{source}/comparisons", [main], {"target": intruder.main}, {}),
        ("POST", "/branches/{source}/comparisons", [intruder.main], {"target": main}, {}),
        ("POST", "/comparisons/{id}/merge", [victim.comparison], None, {}),
        ("DELETE", "/branches/{branch}", [victim.side], None, {}),
        ("POST", "/branches/{branch}/releases", [main], None, {}),
        ("GET", "/projects/{project}/releases", [project], None, {}),
        ("POST", "/notifications/{id}/read", [victim.get("/notifications")[0]["id"]], None, {}),
        ("POST", "/branches/{branch}/suggestions", [main], wish, {}),
        ("POST", "/projects/{project}/images", [project], screenshot(), {"key": "cart"}),
        ("GET", "/projects/{project}/images", [project], None, {}),
        ("GET", "/images/{id}", [victim.image], None, {}),
        ("PUT", "/images/{id}/keys", [victim.image], {"keys": []}, {}),
        ("GET", "/projects/{project}/texts/{locale}", [project, "pl"], None, {"to": "delivery0"}),
    ]


def filled(route, ids):
    return re.sub(r"{\w+}", "{}", route).format(*ids)


def test_by_http(platform, victim):
    stranger, outsider = platform.user(admin=True).with_project(), victim.colleague(None).with_project()
    forged = User(platform, victim.tenant, None, None, stranger.token.replace(stranger.tenant, victim.tenant))
    before = rows_of(platform, victim.tenant)

    routes = {
        (method.upper(), route)
        for service in ("api", "delivery0")
        for route, methods in stranger.get("/openapi.json", to=service)["paths"].items()
        for method in methods
    }
    assert routes == {request[:2] for request in requests_for(victim, stranger)} | OWN | FOR_WORKERS

    for intruder in stranger, outsider:
        for method, route, ids, body, query in requests_for(victim, intruder):
            path = filled(route, ids)
            assert intruder.request(method, path, body, **query).json()["code"] == "not_found", route
            assert forged.request(method, path, body, **query).status_code == 401, route
        assert [project["id"] for project in intruder.get("/projects")] == [intruder.project]
        assert intruder.get("/notifications") == []
    for method, route in OWN:
        assert forged.request(method, route, {"name": "x", "key": "x", "wanted": True}).status_code == 401
    stranger.call("PUT", "/provider", {"key": "mine"}), stranger.call("PUT", "/mail", {"wanted": True})
    assert (
        stranger.request("PUT", f"/projects/{stranger.project}/members/{victim.id}", {"role": "viewer"}).status_code
        == 404
    )

    proof = signature(platform, "delivery", stranger.tenant)
    for token, status in (victim.token, 401), (f"{victim.tenant}.{proof}", 401), (f"{stranger.tenant}.{proof}", 404):
        for method, route in FOR_WORKERS:
            path = filled(route, [victim.release if "releases" in route else victim.project])
            assert User(platform, None, None, None, token).request(method, path, to="delivery1").status_code == status

    assert rows_of(platform, victim.tenant) == before


def outcome(conn, statement, *values):
    """How many rows a statement reached, which is none if the role may not run it."""
    try:
        with conn.transaction():
            return conn.execute(statement, values or None).rowcount
    except InsufficientPrivilege:
        return 0


def test_by_sql_as_the_application(platform, victim):
    stranger, before = platform.user(), rows_of(platform, victim.tenant)
    assert all(before.values()), "the victim must have a row in every table"
    enter = "select set_config('translations.tenant', %s, false), set_config('translations.proof', %s, false)"

    with platform.connect("app", autocommit=True) as conn:
        conn.execute(enter, [victim.tenant, signature(platform, "rows", victim.tenant)])
        assert all(outcome(conn, f"select from {table}") == len(rows) for table, rows in before.items())
        for table in "history", "releases":
            assert outcome(conn, f"delete from {table}") == outcome(conn, f"update {table} set id = default") == 0

        proof = signature(platform, "rows", stranger.tenant)
        for tenant, shown in (victim.tenant, ""), (victim.tenant, proof), (stranger.tenant, proof):
            conn.execute(enter, [tenant, shown])
            assert outcome(conn, "select from tenants") == 0
            for table in before:
                for verb in f"select from {table}", f"delete from {table}", f"update {table} set tenant = tenant":
                    assert outcome(conn, f"{verb} where tenant = %s", victim.tenant) == 0, verb
                assert outcome(conn, f"insert into {table} (tenant) values (%s)", victim.tenant) == 0
                for statement in f"truncate {table} cascade", f"alter table {table} disable row level security":
                    with pytest.raises(InsufficientPrivilege):
                        conn.execute(statement)
        with pytest.raises(ForeignKeyViolation):
            conn.execute(
                "insert into members (project, member, role) values (%s, %s, 'manager')", [victim.project, stranger.id]
            )
        for statement in "set role translations_owner", "set role translations_queue", "select from surefoot.jobs":
            with pytest.raises(InsufficientPrivilege):
                conn.execute(statement)
    assert rows_of(platform, victim.tenant) == before


def test_a_table_left_on_a_pooled_connection_catches_nothing(platform, victim, monkeypatch):
    monkeypatch.setenv("TRANSLATIONS_SECRET", platform.operator["TRANSLATIONS_SECRET"])
    with platform.connect("app") as conn:
        conn.execute("create temporary table entries (text text)")
        assert Db(conn, victim.tenant).all("select distinct text from entries where text = %s", SECRET)


def test_the_applications_role_can_only_enqueue_and_a_forged_job_does_nothing(platform, victim):
    functions = """select distinct proname from pg_proc where pronamespace = 'surefoot'::regnamespace
                   and has_function_privilege('translations_app', oid, 'execute')"""
    assert {name for (name,) in platform.sql(functions)} == {
        *("enqueue", "enqueue_many", "try_enqueue_many", "complete", "enqueue_v1"),
        *("schedule", "store_schedule", "unschedule", "pause_schedule", "resume_schedule", "fire_schedule"),
        *("as_task", "access_levels", "may_read_content", "schema_version", "restore_signs"),
    }
    granted = "select from information_schema.table_privileges where table_schema = 'surefoot' and grantee = %s"
    assert platform.sql(granted, "translations_app") == []

    viewer = victim.colleague("viewer")
    with platform.before_commit(viewer) as reached, platform.connect("app", autocommit=True) as conn:
        pending = viewer.ask(f"/branches/{victim.side}/exports", {"format": "csv"})
        reached()
        before = rows_of(platform, victim.tenant)
        for kind in "branch.delete", "release.build", "assistance.suggest":
            forge = "select surefoot.enqueue(%s, %s::text, tenant => %s)"
            [(job,)] = conn.execute(forge, [kind, json.dumps({"operation_id": pending}), victim.tenant])
            assert platform.app.get(job).result(timeout=30) is None
        assert rows_of(platform, victim.tenant) == before
    assert viewer.summary(pending) == {"entries": 1}


def test_a_tenants_name_cannot_blur_into_its_token(platform):
    with pytest.raises(surefoot.InvalidInput, match="lower-case"):
        platform.user("acme.other")


def test_by_sql_as_the_queue(platform, victim):
    with platform.connect("queue", autocommit=True) as conn:
        for statement in [
            *(f"select from translations.{table}" for table in tables(platform)),
            "set role translations_app",
        ]:
            with pytest.raises(InsufficientPrivilege):
                conn.execute(statement)
        jobs = conn.execute("select payload, result from surefoot.jobs where tenant = %s", [victim.tenant]).fetchall()
    assert len(jobs) > 10
    for payload, result in jobs:
        assert result is None
        assert all(UUID(value) for name, value in payload.items() if name != "node")

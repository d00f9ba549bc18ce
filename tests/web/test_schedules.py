"""Schedules over HTTP."""

from tests.web.deployment import problem, sign_in, unique

YEARLY = {"kind": "add", "payload": {"a": 1}, "cron": "@yearly"}


def test_a_tenant_makes_steers_and_removes_its_own(client, tenant):
    path = "/v1/schedules/reports/daily"
    made = client.put(path, json=YEARLY | {"tz": "Asia/Tokyo"})
    assert (made.status_code, made.json()["tenant"], made.json()["name"]) == (201, tenant, "reports/daily")
    assert client.post(f"{path}/pause").json()["next_at"] is None
    assert client.post(f"{path}/resume").json()["next_at"] == made.json()["next_at"]
    fired = client.get(client.post(f"{path}/fire").headers["location"], params={"wait": 60}).json()
    assert (fired["state"], fired["tenant"]) == ("succeeded", tenant)
    replaced = client.put(path, json={"kind": "add", "payload": {"a": 2}, "every": 3600})
    assert (replaced.status_code, replaced.json()["every"], replaced.json()["expression"]) == (200, 3600, None)
    assert client.delete(path).status_code == 204
    problem(client.get(path), 404, "not_found")


def test_a_token_reaches_only_its_tenant_and_kinds(deployment, client, admin, tenant):
    for name in "abc":
        client.put(f"/v1/schedules/{name}", json=YEARLY)
    first = client.get("/v1/schedules", params={"limit": 2}).json()
    rest = admin.get("/v1/schedules", params={"tenant": tenant, "cursor": first["next_cursor"]}).json()
    assert ([each["name"] for each in first["schedules"] + rest["schedules"]], rest["next_cursor"]) == ([*"abc"], None)

    other = deployment.client(deployment.token(tenant=unique()))
    narrow = deployment.client(deployment.token(tenant=tenant, kinds=["other"]))
    for stranger, status, code in (other, 404, "not_found"), (narrow, 403, "kind_forbidden"):
        for params in {}, {"tenant": tenant}:
            assert stranger.get("/v1/schedules", params=params).json()["schedules"] == []
            for method, action in ("GET", ""), ("DELETE", ""), ("POST", "/pause"), ("POST", "/fire"):
                problem(stranger.request(method, f"/v1/schedules/a{action}", params=params), status, code)
        replacing = stranger.put("/v1/schedules/a", params={"tenant": tenant}, json={"kind": "other", "every": 60})
        problem(replacing, status, code)
    problem(narrow.put("/v1/schedules/new", json=YEARLY), 403, "kind_forbidden")
    problem(admin.delete("/v1/schedules/yearly"), 409, "wrong_state")


def test_a_fault_is_named(client):
    for change, field in [
        ({"cron": "daily"}, "cron"),
        ({"tz": "Berlin"}, "tz"),
        ({"cron": None, "every": 0}, "every"),
        ({"payload": {"a": "x"}}, "payload.a"),
        ({"run_at": "2030-01-01T00:00Z"}, "run_at"),
    ]:
        [fault] = problem(client.put("/v1/schedules/s", json=YEARLY | change), 422, "invalid")["errors"]
        assert fault["field"] == field
    problem(client.get("/v1/schedules", params={"cursor": "AA=="}), 422, "invalid")


def test_the_dashboard_lists_them(deployment):
    deployment.app.schedule("<i>poll</i>", deployment.app.job("add"), every=5400)
    deployment.app.pause_schedule("<i>poll</i>")
    visitor = deployment.client()
    sign_in(visitor, deployment.token(admin=True))
    card = visitor.get("/").text.partition("<h2>Schedules</h2>")[2]
    assert all(text in card for text in ("&lt;i&gt;poll", "every 5400 s", ">paused<", "0 0 1 1 *"))

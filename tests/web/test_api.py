"""The API, as a client and an admin use it."""

import hashlib
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot._db import runs
from surefoot._db.session import blocking
from surefoot._serialization.codec import LARGEST
from tests.support.waiting import reaches, until
from tests.web.deployment import events, hidden, problem, submit, unique
from tests.web.tasks import MARKUP

MIB = 1024 * 1024


def finished(client, accepted):
    return client.get(accepted.headers["location"], params={"wait": 60}).json()


def fields(response):
    return [fault["field"] for fault in problem(response, 422, "invalid")["errors"]]


def test_submit_and_wait(client, tenant):
    accepted = submit(client, "add", {"a": 2, "b": 3})
    job_id = accepted.json()["id"]
    assert (accepted.status_code, accepted.json()) == (202, {"id": job_id, "state": "queued"})
    assert accepted.headers["location"] == f"/v1/jobs/{job_id}"
    job = finished(client, accepted)
    assert (job["state"], job["result"], job["tenant"], job["attempts"]) == ("succeeded", 5, tenant, 1)


def test_a_job_has_its_own_meta_and_from_an_admin_its_own_policy(client, admin, deployment):
    def post(caller, **options):
        return caller.post("/v1/jobs", json={"kind": "unknown", **options})

    location = post(client, meta={"user": 7}).headers["location"]
    assert "meta" not in client.get(location).json()
    assert admin.get(location).json()["meta"] == {"user": 7}
    for meta in [], {"$sealed": 1}, {"a": "x" * 65536}, {"a": "\0"}:
        assert fields(post(client, meta=meta)) == ["meta"]

    for policy in {"timeout": 5}, {"retry": {"attempts": 2}}:
        problem(post(client, **policy), 403, "admin_only")
    job_id = post(admin, timeout=5, retry={"attempts": 2}).json()["id"]
    overrides = deployment.site.value("select overrides from surefoot.job where id = %s", job_id)
    assert overrides == {"timeout": 5, "attempts": 2}
    assert fields(post(admin, retry={"attempts": 0})) == ["retry.attempts"]


def test_a_wait_that_runs_out_gives_the_job_as_it_is(client):
    accepted = client.post("/v1/jobs", json={"kind": "add", "payload": {"a": 1}, "delay": 3600})
    began = time.monotonic()
    job = client.get(accepted.headers["location"], params={"wait": 0.2}).json()
    assert (job["state"], job["reason"]) == ("queued", "time")
    assert time.monotonic() - began >= 0.2


def test_content_is_stored_and_given_as_it_was_written(client, admin):
    payload = r'{"value" : [0.10000000000000000001, 123456789012345678901234567890, "\u0000é\"}"]}'
    accepted = client.post("/v1/jobs", content=f' {{"payload": {{}}, "kind":"unknown",\n"payload" :{payload}}}')
    assert payload.replace("é", r"\u00e9") in admin.get(accepted.headers["location"]).text


def test_only_admins_see_captured_logs(deployment, admin):
    job_id = deployment.job("succeeded", "remark", tenant=(tenant := unique()))
    [run] = admin.get(f"/v1/jobs/{job_id}").json()["logs"]
    assert (run["attempt"], run["omitted"], run["lines"][0].partition("shop: ")[2]) == (1, 0, MARKUP)
    assert "shop: &lt;img" in admin.get(f"/jobs/{job_id}").text
    seen = deployment.client(deployment.token(tenant=tenant)).get(f"/v1/jobs/{job_id}").json()
    assert (seen["state"], "logs" in seen) == ("succeeded", False)


def test_a_signal_and_a_result_are_stored_as_they_were_written(deployment, admin):
    value = "[0.10000000000000000001, 19.90, 1e-400]"
    waiting, by_api, by_form = (
        submit(admin, "unknown").json()["id"],
        *(deployment.job("uncertain", "charge") for _ in range(2)),
    )
    admin.post(f"/v1/jobs/{waiting}/signals/go", content=value)
    assert deployment.site.value("select value::text from surefoot.signal where job_id = %s", waiting) == value

    admin.post(f"/v1/jobs/{by_api}/resolve", content=f'{{"verdict": "succeeded", "result": {value}}}')
    form = {"verb": "succeeded", "id": by_form, "result": value, "confirmed": "true"}
    form["csrf"] = hidden(admin.get("/jobs"), "csrf")
    assert admin.post("/jobs", data=form | {"verb": "failed"}).status_code == 422  # which has no result
    admin.post("/jobs", data=form)
    for job_id in by_api, by_form:
        assert f'"result": {value}' in admin.get(f"/v1/jobs/{job_id}").text


def test_a_result_is_checked_like_other_content(deployment, tenant):
    admin = deployment.client(deployment.token(tenant=tenant, admin=True))
    job_id = deployment.job("uncertain", "charge", tenant=tenant)

    def resolve(result):
        return admin.post(f"/v1/jobs/{job_id}/resolve", json={"verdict": "succeeded", "result": result})

    assert fields(resolve({"scan": "tenants/acme/stored/scan.pdf"})) == ["result.scan"]
    assert fields(resolve({"$sealed": {}})) == ["result.$sealed"]
    assert fields(resolve({"$notes": {}, "$value": 1})) == ["result.$notes"]
    problem(resolve("x" * LARGEST), 413, "too_large")
    assert deployment.state(job_id) == "uncertain"


def test_bad_input_elsewhere_names_its_field_too(admin):
    signals = submit(admin, "unknown").headers["location"] + "/signals"
    assert fields(admin.get("/v1/jobs?key=%00")) == ["key"]
    assert fields(admin.post(f"{signals}/{'x' * 201}")) == ["name"]
    assert fields(admin.post(f"{signals}/go", content="[" * 150 + "]" * 150)) == ["body"]
    assert fields(admin.post("/v1/queues/%01/pause")) == ["queue"]


def test_an_idempotency_key_is_one_tenants_for_one_kind(deployment, client):
    key = {"Idempotency-Key": "order 7"}
    first = submit(client, "echo", {"value": {"a": 1, "b": 2}}, **key)
    finished(client, first)
    again = submit(client, "echo", {"value": {"b": 2, "a": 1}}, **key)
    assert (again.status_code, again.json()) == (202, {"id": first.json()["id"], "state": "succeeded"})
    problem(submit(client, "echo", {"value": 2}, **key), 409, "key_reused")

    other = deployment.client(deployment.token(tenant=unique()))
    answers = [first, submit(client, "add", {"a": 1}, **key), submit(other, "echo", {"value": 2}, **key)]
    assert len({answer.json()["id"] for answer in answers}) == 3
    assert fields(submit(client, "echo", **{"Idempotency-Key": ""})) == ["Idempotency-Key"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"kind": "add", "payload": {"a": "x", "c": 1}}', ["payload.a", "payload.c"]),
        ('{"kind": "add"}', ["payload.a"]),
        ('{"kind": "add", "payload": {"a": 1}, "tenant": "acme"}', ["tenant"]),
        ('{"kind": "a\\u0000"}', ["kind"]),
        ('{"kind": "echo", "payload": []}', ["payload"]),
        ('{"kind": "echo", "delay": -1}', ["delay"]),
        ('{"kind": "echo", "run_at": "9999-01-01T00:00:00Z"}', ["run_at"]),
        ('{"kind": "echo", "delay": 1, "run_at": "2999-01-01T00:00:00Z"}', ["run_at"]),
        ('{"kind": "unknown", "payload": {"$sealed": {}}}', ["payload.$sealed"]),
        ('{"kind": "unknown", "payload": {"a": 1e999}}', ["payload"]),
        ('{"kind": "unknown", "payload": {"a": "\\ud800"}}', ["payload"]),
        ('{"kind": "unknown", "payload": {"a": %s}}' % ("[" * 150 + "]" * 150), ["payload"]),
        ('{"kind": "unknown", "payload": {"a": NaN}}', ["body"]),
        ("[" * 200_000, ["body"]),
        (b"\xff", ["body"]),
        ("", ["kind"]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_submission_names_its_field(client, body, named):
    assert sorted(fields(client.post("/v1/jobs", content=body))) == named
    assert client.get("/v1/jobs").json()["jobs"] == []


def test_the_payload_may_be_exactly_as_large_as_the_limit(client):
    def of_size(size):
        return client.post("/v1/jobs", content='{"kind": "unknown", "payload": {"a":"%s"}}' % ("x" * (size - 8)))

    assert of_size(LARGEST).status_code == 202
    problem(of_size(LARGEST + 1), 413, "too_large")


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/files"])
@pytest.mark.parametrize(
    "start", [b"Content-Length: 9999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n7fffffff\r\n"]
)
def test_a_body_past_the_limit_is_refused_before_its_end(deployment, client, tenant, path, start):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: test\r\nAuthorization: {client.headers['authorization']}\r\n"
        connection.sendall(head.encode() + start + (b" " * 2 * MIB if b"chunked" in start else b""))
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert not [path for path in deployment.store.glob(f"tenants/{tenant}/**/*") if path.is_file()]


def test_only_admins_see_payloads_and_error_text(deployment, client, admin, tenant):
    path = f"/v1/jobs/{deployment.job('failed', 'flaky', tenant=tenant)}"
    job = client.get(path).json()
    assert job["error_code"] == "broken"
    assert not {"payload", "error"} & job.keys()
    for each in path, f"{path}/events":
        assert "a private detail" not in client.get(each).text
        assert "a private detail" in admin.get(each).text


def test_listing_pages_through_one_tenants_jobs(deployment, client, admin, tenant):
    ids = [submit(client, kind).json()["id"] for kind in ["odd", "even"] * 3][::-1]
    failed = deployment.job("failed", "flaky", tenant=tenant, key="k")
    deployment.app.enqueue("odd", tenant=unique())

    def listed(client, **query):
        found = []
        while True:
            page = client.get("/v1/jobs", params={"limit": 2, **query}).json()
            found += [job["id"] for job in page["jobs"]]
            if not page["next_cursor"]:
                return found
            query["cursor"] = page["next_cursor"]

    assert listed(client) == listed(admin, tenant=tenant) == [failed, *ids]
    assert listed(client, kind="odd") == ids[1::2]
    assert (
        listed(client, state=["failed", "running"])
        == listed(client, code="broken")
        == listed(client, key="k")
        == [failed]
    )
    assert listed(deployment.client(deployment.token(tenant=tenant, kinds=["even"]))) == ids[::2]
    assert listed(deployment.client(deployment.token(tenant=unique())), tenant=tenant) == []
    assert not set(ids) & set(listed(deployment.client(deployment.token()), limit=500))
    assert fields(client.get("/v1/jobs?state=done&limit=0")) == ["state.0", "limit"]


def test_a_stream_follows_a_job_and_resumes(deployment, client):
    flags = [unique(), unique()]
    job = submit(client, "count", {"flags": flags}).headers["location"]
    path = f"{job}/events"
    until(lambda: client.get(job).json().get("progress"))  # before that, a slow worker may hand it back
    with client.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        stream = events(response)
        seen = [next(stream) for _ in range(3)]
    assert [(event["event"], event["state"]) for event in seen] == [
        ("state", "queued"),
        ("state", "running"),
        ("progress", "running"),
    ]
    with client.stream("GET", path, headers={"Last-Event-ID": seen[-1]["id"]}) as response:
        stream = events(response)
        deployment.set(flags[0])
        assert next(stream)["progress"] == {"done": 1, "total": 2, "message": f"before {flags[1]}"}
        deployment.set(flags[1])
        [last] = stream
    assert last["state"] == "succeeded"
    assert client.get(path, headers={"Last-Event-ID": last["id"]}).status_code == 204


def test_many_streams_share_few_connections(deployment, client, tenant):
    app = deployment.app
    handles = app.enqueue_many([app.job("unknown", tenant=tenant) for _ in range(100)])
    connections = [socket.create_connection((client.base_url.host, client.base_url.port), 60) for _ in handles]
    for connection, handle in zip(connections, handles, strict=True):
        head = f"GET /v1/jobs/{handle.id}/events HTTP/1.0\r\nAuthorization: {client.headers['authorization']}\r\n\r\n"
        connection.sendall(head.encode())
    assert all(connection.recv(12) == b"HTTP/1.1 200" for connection in connections)
    deployment.site.sql("select surefoot.cancel(%s)", [handle.id for handle in handles])
    for connection in connections:
        with connection, connection.makefile() as stream:
            assert '"state": "cancelled"' in stream.read()
    assert 0 < deployment.site.value("select count(*) from pg_stat_activity where application_name = 'web admin'") <= 10


def test_cancel(deployment, client, tenant):
    path = submit(client, "unknown").headers["location"]
    assert [client.post(f"{path}/cancel").json()["state"] for _ in range(2)] == ["cancelled", "cancelled"]
    problem(client.post(f"/v1/jobs/{deployment.job('succeeded', 'echo', tenant=tenant)}/cancel"), 409, "wrong_state")


def test_signal(client):
    accepted = submit(client, "approve")
    path = accepted.headers["location"] + "/signals/a/verdict"
    assert fields(client.post(path, json={"scan": "tenants/acme/stored/scan.pdf"})) == ["body.scan"]
    assert client.post(path, json={"ok": True}).status_code == 202
    assert finished(client, accepted)["result"] == {"ok": True}
    problem(client.post(path), 409, "wrong_state")


def test_an_admin_retries_and_resolves_on_the_record(deployment, admin):
    flag = unique()
    failed = deployment.job("failed", "flaky", {"until": flag})
    forced, resolved = (deployment.job("uncertain", "charge") for _ in range(2))
    deployment.set(flag)
    assert admin.post(f"/v1/jobs/{failed}/retry").status_code == 200
    assert "may repeat" in problem(admin.post(f"/v1/jobs/{forced}/retry"), 409, "wrong_state")["detail"]
    assert admin.post(f"/v1/jobs/{forced}/retry", json={"force": True}).status_code == 200
    assert fields(admin.post(f"/v1/jobs/{resolved}/resolve", json={"verdict": "maybe"})) == ["verdict"]
    assert admin.post(f"/v1/jobs/{resolved}/resolve", json={"verdict": "succeeded", "result": 7}).json()["result"] == 7
    problem(admin.post(f"/v1/jobs/{resolved}/resolve", json={"verdict": "failed"}), 409, "wrong_state")

    assert [deployment.app.get(job_id).result(30) for job_id in (failed, forced)] == ["mended", "again"]
    records = deployment.site.sql(
        "select verb, job_id::text, actor ^@ 'on-call (token ' from surefoot.action a "
        "join surefoot.action_job on action_id = a.id where job_id::text = any(%s) order by at",
        [failed, forced, resolved],
    )
    assert records == [("retry", failed, True), ("force", forced, True), ("succeeded", resolved, True)]


def test_an_admin_pauses_a_queue(deployment, admin):
    assert admin.post("/v1/queues/slow/lane/pause").json() == {"queue": "slow/lane", "paused": True}
    handle = deployment.app.enqueue("echo", queue="slow/lane")
    assert handle.info().reason == "pause"
    admin.post("/v1/queues/slow/lane/resume")
    reaches(handle, "succeeded")


def test_a_file_goes_in_through_a_job_and_out(deployment, client, tenant):
    content = bytes(range(256)) * 4096
    uploaded = client.post("/v1/files", content=content, params={"name": "../scan.bin"})
    file = uploaded.json()
    assert (uploaded.status_code, file["size"], file["sha256"]) == (201, MIB, hashlib.sha256(content).hexdigest())
    assert file["path"].startswith(f"tenants/{tenant}/stored/")
    copy = finished(client, submit(client, "copy", {"attachments": [{"file": file}]}))["result"]
    assert client.get(f"/v1/files/{copy['path']}").content == content
    problem(client.post("/v1/files", content=content + b"!"), 413, "too_large")
    for path in f"tenants/{tenant}/stored", f"{file['path']}/more", f"{file['path']}%00":
        problem(client.get(f"/v1/files/{path}"), 404, "not_found")


def test_an_upload_expires_after_a_day(deployment, client, monkeypatch):
    location, now = client.post("/v1/files", content=b"brief").headers["location"], time.time()
    for hours, status in (23, 200), (25, 404):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now + hours * 3600)  # noqa: B023
            deployment.app.files.sweep(1000)
        assert client.get(location).status_code == status


def test_a_download_is_an_attachment_whatever_its_name(client):
    name = MARKUP.replace("/", "") + "é?#%41.html"
    response = client.get(client.post("/v1/files", content=MARKUP, params={"name": name}).headers["location"])
    assert (response.text, response.headers["content-type"]) == (MARKUP, "application/octet-stream")
    assert response.headers["x-content-type-options"] == "nosniff"
    kind, plain, true = response.headers["content-disposition"].split("; ")
    assert (kind, plain.count('"'), "<" in plain + true) == ("attachment", 2, False)
    assert true.endswith("%C3%A9%3F%23%2541.html")
    assert fields(client.post("/v1/files", params={"name": "a\r\nb"})) == ["name"]


def test_an_upload_from_a_form(client):
    content = b"\r\n--".join([b"x" * 70_000] * 8)
    uploaded = client.post("/v1/files", data={"note": "ignored"}, files={"file": ("café.txt", content)})
    assert uploaded.json()["path"].endswith("/café.txt")
    assert client.get(uploaded.headers["location"]).content == content

    problem(client.post("/v1/files", files={"file": ("large", bytes(MIB + 1))}), 413, "too_large")
    assert fields(client.post("/v1/files", files={"a": ("a", b"1"), "b": ("b", b"2")})) == ["file"]
    whole = client.build_request("POST", "/v1/files", files={"file": ("cut", content)})
    for body in whole.read()[:-100], b"nonsense":
        assert fields(
            client.post("/v1/files", content=body, headers={"Content-Type": whole.headers["content-type"]})
        ) == ["file"]


def test_a_payload_cannot_name_another_tenants_file(deployment, client):
    file = deployment.client(deployment.token(tenant=unique())).post("/v1/files", content=b"private").json()
    for sender in client, deployment.client(deployment.token()):
        for named in file, file["path"], file["path"].replace("tenants", "Tenants"):
            assert fields(submit(sender, "copy", {"attachments": [{"file": named}]})) == ["payload.attachments.0.file"]
        assert fields(submit(sender, "unknown", {"pages": [file]})) == ["payload.pages.0.path"]
        assert fields(submit(sender, "collate", {"cover": f"./{file['path']}"})) == ["payload.cover"]
        assert fields(submit(sender, "collate", {"pages": [file]})) == ["payload.pages.0.path"]
    assert fields(submit(client, "copy", {"attachments": [{"file": "shared.pdf"}]})) == ["payload.attachments.0.file"]


def test_encrypted_content_is_sealed_and_shown_only_with_the_key(deployment, client, admin, tenant):
    assert fields(submit(client, "secret", {"word": 7})) == ["payload.word"]
    accepted = submit(client, "secret", {"word": "plugh"})
    job = finished(admin, accepted)
    assert (job["state"], job["sealed"]) == ("succeeded", True)
    assert not {"payload", "result"} & job.keys()
    assert "no key" in admin.get(f"/jobs/{job['id']}").text

    doubt = finished(admin, submit(client, "secret", {"word": "plugh", "doubt": True}))["id"]
    assert "sealed" not in admin.get(f"/v1/jobs/{doubt}/events").text
    admin.post(f"/v1/jobs/{doubt}/resolve", json={"verdict": "succeeded", "result": "plugh"}).raise_for_status()
    stored = deployment.site.sql("select payload::text, result::text from surefoot.jobs where tenant = %s", tenant)
    assert "plugh" not in json.dumps(stored).lower()

    with_key = deployment.client(deployment.token(admin=True), deployment.serve("admin", **deployment.keys.worker))
    assert [with_key.get(f"/v1/jobs/{each}").json()["result"] for each in (job["id"], doubt)] == ["PLUGH", "plugh"]
    assert "PLUGH" in with_key.get(f"/jobs/{job['id']}").text


def test_erased_content_is_said_to_be_so(deployment, admin):
    job_id = deployment.job("failed", "brief", {"word": "plugh"})
    session = deployment.app.client.database.blocking

    def is_erased():
        blocking(runs.retain(session))
        return deployment.app.get(job_id).info().erased

    until(is_erased)
    job = admin.get(f"/v1/jobs/{job_id}").json()
    assert (job["erased"], job["error_code"]) == (True, "broken")
    assert not {"payload", "result", "error"} & job.keys()
    problem(admin.post(f"/v1/jobs/{job_id}/retry"), 410, "content_erased")
    assert "It is erased" in admin.get(f"/jobs/{job_id}").text


def test_an_error_is_logged_by_route_and_code_alone(deployment, client):
    missing = problem(client.get("/v1/jobs/plugh?wait=1&private=plugh"), 404, "not_found")
    refused = problem(submit(client, "add", {"plugh": "plugh"}), 422, "invalid")
    lost = problem(client.get("/plugh"), 404, "not_found")
    problem(client.delete("/v1/jobs"), 405, "method_not_allowed")
    log = deployment.web.log()
    assert f"request {missing['request_id']} GET /v1/jobs/{{id}} status=404 code=not_found\n" in log
    assert f"request {refused['request_id']} POST /v1/jobs status=422 code=invalid\n" in log
    assert f"request {lost['request_id']} GET - status=404" in log
    assert "plugh" not in log


def test_a_producers_server_takes_jobs_and_stops_in_order(deployment, tenant):
    web = deployment.serve("producer", "--no-dashboard", "--root-path=/jobs", "--log-format=json")
    client = deployment.client(deployment.token(tenant=tenant), web)
    accepted = submit(client, "add", {"a": 1}, **{"Idempotency-Key": "k"})
    assert accepted.headers["location"].startswith("/jobs/v1/jobs/")
    assert client.get(f"/v1/jobs/{accepted.json()['id']}?wait=60").json()["result"] == 2
    assert len(client.get("/v1/jobs").json()["jobs"]) == 1
    assert client.get("/").status_code == 404

    cancelled, waiting = (f"/v1/jobs/{submit(client, 'unknown').json()['id']}" for _ in range(2))
    assert client.post(f"{cancelled}/signals/go").status_code == 202
    assert client.post(f"{cancelled}/cancel").json()["state"] == "cancelled"
    admin = deployment.client(deployment.token(admin=True), web)
    problem(admin.post(f"{cancelled}/retry"), 503, "not_configured")
    assert not {"payload", "error"} & admin.get(cancelled).json().keys()

    with ThreadPoolExecutor() as pool, client.stream("GET", f"{waiting}/events") as response:
        stream = events(response)
        assert next(stream)["state"] == "queued"
        web.signal(signal.SIGTERM)
        assert pool.submit(list, stream).result(20) == []
    assert web.wait() == 0
    assert all(json.loads(line)["logger"] == "surefoot" for line in web.log().splitlines())


def test_an_expired_file_can_be_downloaded_only_while_a_job_needs_it(deployment, client, tenant, monkeypatch):
    monkeypatch.setattr("surefoot.files.expiry.schedule", lambda *_: "a/b/c")  # so that no sweep gets there first
    file = deployment.app.files.for_tenant(tenant).put(b"x", expires=0)
    problem(client.get(f"/v1/files/{file.path}"), 404, "not_found")
    deployment.app.enqueue("unserved", {"file": file}, tenant=tenant)
    assert client.get(f"/v1/files/{file.path}").content == b"x"


def test_a_job_says_what_it_waits_for_and_is_retried_from_a_step(deployment, client, admin, tenant):
    job_id = deployment.job("waiting", "draft", tenant=tenant)
    path, waits = f"/v1/jobs/{job_id}", {"signals": ["approve"], "limits": [], "until": None, "children": 0}
    assert client.get(path).json()["waiting_for"] == waits
    client.post(f"{path}/cancel")
    assert f'"waiting_for": {json.dumps(waits)}' in client.get(f"{path}/events").text

    assert fields(admin.post(f"{path}/retry", json={"from_step": "nope"})) == ["from_step"]
    assert (
        "once('pay')" in problem(admin.post(f"{path}/retry", json={"from_step": "pay"}), 409, "wrong_state")["detail"]
    )
    paid = "select started_at from surefoot.step where job_id = %s and name = 'pay'"
    before = deployment.site.sql(paid, job_id)
    assert admin.post(f"{path}/retry", json={"from_step": "pay", "force": True}).status_code == 200
    assert deployment.site.sql(paid, job_id) != before

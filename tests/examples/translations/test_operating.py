"""What an operator relies on: ids in logs, readiness, settings and the Compose file."""

import json
import os
import subprocess
import sys

import pytest

from examples.translations import queues
from tests.support.programs import conda_program
from tests.support.servers import free_port
from tests.support.site import ROOT, Worker
from tests.support.waiting import until


def test_a_requests_id_is_in_its_error_and_in_the_log(platform, manager):
    for method, path, body, code in [
        ("GET", f"/operations/{manager.id}", None, "not_found"),
        ("GET", "/nowhere", None, "not_found"),
        ("POST", "/projects", {}, "invalid"),
        ("POST", "/projects", {"name": "x" * 2**20}, "too_large"),
    ]:
        answer = manager.request(method, path, body)
        assert (answer.json()["code"], answer.json()["request_id"]) == (code, answer.headers["X-Request-Id"])
        assert f"request={answer.headers['X-Request-Id']} {method}" in platform.running["api"].log()
    for given, is_kept in ("proxy-1", True), ("a status=200", False):
        answer = platform.http.get(f"{platform.url('api')}/projects", headers={"X-Request-Id": given})
        assert (answer.json()["request_id"] == given) == is_kept


def test_a_branch_jobs_log_has_its_request_and_revision(platform, manager):
    manager.edit(cart="Koszyk")
    answer = manager.request("POST", f"/branches/{manager.main}/branches", {"name": "side"})
    request = manager.outcome(answer.json()["id"])["request_id"]
    assert request == answer.headers["X-Request-Id"]
    [line] = until(lambda: [line for line in platform.running["content"].log().splitlines() if request in line])
    assert f"branch={manager.main} revision=1 " in line


def test_a_database_that_publishes_its_tables_can_delete_from_each(platform):
    tables = platform.sql("select tablename from pg_tables where schemaname = 'translations'")
    assert ("attachments",) in tables
    with platform.connect() as conn, conn.transaction(force_rollback=True):
        conn.execute("create publication everything for all tables")
        for [table] in tables:
            conn.execute(f"delete from {table} where false")


def test_a_broken_store_refuses_uploads_and_is_not_ready(platform, manager):
    platform.start("readiness")
    probe, store = f"{platform.url('readiness')}/health/ready", platform.state / "temporary"
    until(lambda: platform.http.get(probe).is_success)
    away = store.rename(store.with_name("away"))
    store.touch()
    try:
        answer = manager.request("POST", f"/branches/{manager.main}/imports", b"{}", name="pl.json")
        assert (answer.status_code, answer.json()["code"]) == (503, "store")
        assert str(store) not in answer.text
        readiness = until(lambda: (found := platform.http.get(probe)).json()["releases"] and found)  # slow is unready
        assert (readiness.status_code, readiness.json()["imports"]) == (503, False)
    finally:
        store.unlink()
        away.rename(store)
    until(lambda: platform.http.get(probe).is_success)
    platform.kill("readiness")


def test_the_upload_routes_describe_their_bodies(manager):
    paths = manager.get("/openapi.json")["paths"]
    for route in "/branches/{branch}/imports", "/projects/{project}/knowledge", "/projects/{project}/images":
        assert list(paths[route]["post"]["requestBody"]["content"]) == ["application/octet-stream"]
    assert {"name", "encoding"} < {each["name"] for each in paths["/branches/{branch}/imports"]["post"]["parameters"]}


def test_transfer_concurrency_is_a_setting(monkeypatch):
    monkeypatch.setenv("TRANSLATIONS_TRANSFER_CONCURRENCY", "5")
    assert {"--concurrency=24", "--queue=imports=5", "--queue=exports=5"} < set(queues.options("content"))
    monkeypatch.setenv("TRANSLATIONS_TRANSFER_CONCURRENCY", "0")
    with pytest.raises(SystemExit, match="from 1 up"):
        queues.options("content")


def test_compose_gives_each_process_its_own_settings_and_a_command_that_runs(platform, tmp_path):
    planned = {name: platform.commands[name].env for name in queues.WORKERS}
    settings = platform.operator | planned["content"] | planned["assistance"]
    (tmp_path / ".env").write_text("".join(f"{name}={json.dumps(value)}\n" for name, value in settings.items()))
    command = [conda_program("docker-compose 5.5.*", "docker-compose"), "--env-file", tmp_path / ".env"]
    command += ["-f", ROOT / "examples/translations/compose.yaml", "config", "--format", "json"]
    bare = {"HOME": str(tmp_path), "PATH": os.defpath, "DOCKER_HOST": f"unix://{tmp_path}/none"}
    services = json.loads(subprocess.check_output(command, env=bare))["services"]
    for name, env in planned.items():
        assert {variable for variable, value in services[name]["environment"].items() if value} == set(env)

    module, *arguments = (
        each.replace("0.0.0.0:9400", f"127.0.0.1:{free_port()}") for each in services["assistance"]["command"]
    )
    worker = Worker(
        [sys.executable, "-m", module, *arguments], tmp_path, platform.environment(planned["assistance"]), "w"
    )
    try:
        until(lambda: "worker started" in worker.log() or worker.process.poll() is not None, 90)
        assert "queues=assistance concurrency=8" in worker.log()
    finally:
        worker.process.terminate()
        worker.wait(60)

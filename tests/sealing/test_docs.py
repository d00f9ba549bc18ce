"""The examples of docs/operations/encryption.md."""

import os
import shutil
import subprocess

import pytest
from dotenv import dotenv_values

import surefoot
from tests.support.programs import conda_program
from tests.support.sealing import NO_KEYS, NO_SESSION_BUS, VAULT, use
from tests.support.servers import missing


def test_the_page(open_page, site, vault_server, monkeypatch):
    page = open_page("docs/operations/encryption.md")
    for name in NO_KEYS:
        monkeypatch.delenv(name, raising=False)
    page.run("surefoot init")
    made = dotenv_values(".env")
    use(monkeypatch, {"SUREFOOT_PUBLIC_KEY": made["SUREFOOT_PUBLIC_KEY"]})
    page.run("assess.enqueue")
    page.run("by_name")

    php = page.block("sodium_crypto_box_seal").code
    if not shutil.which("php"):
        raise missing("PHP is not installed")
    connect = f"$pdo = new PDO('pgsql:host=127.0.0.1;port={site.postgres.port};dbname={site.database}', 'postgres');"
    subprocess.run(["php", "-r", connect + php], check=True)

    address = {"VAULT_ADDR": f"http://127.0.0.1:{vault_server.port}"}
    page.variables = address | {"VAULT_TOKEN": vault_server.root.token, "HOME": str(site.folder)} | NO_SESSION_BUS
    page.variables["PATH"] = f"{conda_program(VAULT, 'vault').parent}:{os.defpath}"
    page.run("vault secrets enable")

    def as_role(role):
        token = vault_server.root.auth.token.create(policies=[f"surefoot-{role}"])["auth"]["client_token"]
        return address | {"SUREFOOT_VAULT_KEY": "jobs/surefoot", "VAULT_TOKEN": token}

    use(monkeypatch, as_role("producer"))
    page.tasks.assess.enqueue(story="wrapped")
    envelope = surefoot.seal("a note")
    with pytest.raises(surefoot.Sealed):
        surefoot.unseal(envelope)
    assert dict(page.run("coalesce(payload")) == {made["SUREFOOT_PUBLIC_KEY"].split("_")[1]: 3, "jobs/surefoot": 1}

    use(monkeypatch, as_role("worker") | {"SUREFOOT_PRIVATE_KEY": made["SUREFOOT_PRIVATE_KEY"]})
    assert surefoot.unseal(envelope) == "a note"
    site.burst(app="tasks:app")
    ids = site.sql("select id from surefoot.jobs order by created_at")
    assert [page.tasks.app.get(job_id).result(30) for (job_id,) in ids] == [3, 2, 3, 1]

"""The research service as it is deployed: an API and a worker, used through HTTP."""

import contextlib
import io
import json
import subprocess
import sys
from uuid import uuid4

import pikepdf
from research.accounts import enrol

import surefoot
from tests.examples import browsing
from tests.support.servers import free_port
from tests.support.site import ROOT
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/research"
QUESTION = "Where does oolong grow?"
DOCUMENTS = {"hills.txt": "Oolong likes hills. Cups vary.", "rain.txt": "Bushes grow in rain."}
REPORT = "Oolong likes hills. [S1]\n\nBushes grow in rain. [S2]"
STAGES = ["plan", "summarise", "summarise", "write"]


def pdf(text, **options):
    with pikepdf.new() as document:
        page = document.add_blank_page()
        font = {"/Type": pikepdf.Name.Font, "/Subtype": pikepdf.Name.Type1, "/BaseFont": pikepdf.Name.Helvetica}
        page.Resources = pikepdf.Dictionary({"/Font": {"/F": font}})
        page.Contents = document.make_stream(f"BT /F 12 Tf 72 700 Td ({text}) Tj ET".encode())
        document.save(saved := io.BytesIO(), **options)
    return saved.getvalue()


class Service:
    def __init__(self, site, provider):
        self.site, self.provider, self.queue = site, provider, surefoot.App(site.url)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.worker = self._settings = None
        self._users = []
        site.sql((EXAMPLE / "schema.sql").read_text())
        self.api_log = site.folder / "api.log"
        with self.api_log.open("w") as log:
            command = [sys.executable, "-m", "uvicorn", "research.api:api", "--port", str(self.port)]
            self.api = subprocess.Popen(command, cwd=EXAMPLE, stdout=log, stderr=log)

    def is_up(self):
        assert self.api.poll() is None, self.api_log.read_text()
        return "Uvicorn running" in self.api_log.read_text()

    def work(self, keys=True, **settings):
        """Have one worker with these settings. `keys` says that the provider takes idempotency keys."""
        if self._settings != (keys, settings) or not self.is_working():
            self.rest()
            env = {"PYTHONPATH": str(EXAMPLE), "RESEARCH_MODEL_URL": self.provider.url, "RESEARCH_MODEL_RATE": "1000/s"}
            env |= {"RESEARCH_MODEL_IDEMPOTENT": str(int(keys)), "RESEARCH_RETRY_DELAY": "0.01"}
            env["RESEARCH_MODEL_TOKENS"] = "1000000/s"
            env |= {f"RESEARCH_MODEL_{name.upper()}": value for name, value in settings.items()}
            self.worker = self.site.worker(app="research.tasks:app", env=env)
            self._settings = keys, settings

    def is_working(self):
        return self.worker and self.worker.process.poll() is None

    def rest(self):
        if self.is_working():
            assert self.worker.stop() == 0

    def user(self, project=None, documents=DOCUMENTS):
        self._users.append(user := User(self, project or str(uuid4())))
        user.documents = {name: user.upload(name, text.encode()) for name, text in documents.items()}
        if self.is_working():  # quicker than the study's own wait
            for document in user.documents.values():
                assert user.ended(document) == {"state": "succeeded"}
        return user

    def job(self, study):
        return self.queue.get(self.site.value("select job_id from study where id = %s", study))

    def children(self, study, state):
        rows = self.site.sql(
            "select id from surefoot.jobs where parent_id = %s and state = %s", self.job(study).id, state
        )
        return [self.queue.get(job_id) for (job_id,) in rows]

    def reports(self, study):
        return self.site.sql("select sealed_report from report where study_id = %s", study)

    def clear(self):
        def cancel_the_rest():
            unended = self.site.sql("select id from surefoot.jobs where finished_at is null")
            return [self.queue.get(job_id).cancel() for (job_id,) in unended]

        until(lambda: not cancel_the_rest(), 60)  # or a run that is still stopping could call the next test's provider
        while self._users:
            self._users.pop().http.close()
        self.provider.reset()

    def close(self):
        self.api.kill()
        self.api.wait()
        self.queue.close()
        print(self.api_log.read_text()[-3000:])


class User:
    def __init__(self, service, project):
        self.site, self.name, self.project_name = service.site, str(uuid4()), project
        with self.site.connect() as conn:
            self.token, self.project = enrol(conn, self.name, project)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = browsing.client(base_url=service.url, headers=headers)

    def revoke(self):
        self.site.sql("delete from member where account_id = (select id from account where name = %s)", self.name)

    def upload(self, name, data):
        """The address of the document's status."""
        response = self.http.post(f"/projects/{self.project}/documents", files={"file": (name, data)})
        assert response.status_code == 202
        return response.headers["Location"]

    def post(self, question=QUESTION, key=None, project=None):
        headers = {"Idempotency-Key": key} if key else {}
        url = f"/projects/{project or self.project}/studies"
        return self.http.post(url, json={"question": question}, headers=headers)

    def ask(self, **options):
        response = self.post(**options)
        assert response.status_code == 202
        return response.json()["id"]

    def retry(self, study):
        return self.http.post(f"/studies/{study}/retry", json={"pay_again": True}).status_code

    def skip(self, study):
        return self.http.post(f"/studies/{study}/skip").status_code

    def status(self, study):
        return self.http.get(study if "/" in study else f"/studies/{study}").raise_for_status().json()

    def ended(self, study):
        return until(lambda: (status := self.status(study))["state"] not in ("queued", "running") and status)

    @contextlib.contextmanager
    def stream(self, study, **headers):
        """An iterator of the events, each a dict of its fields."""

        def events():
            fields = {}
            for line in response.iter_lines():
                name, _, value = line.partition(": ")
                if name:
                    fields[name] = json.loads(value) if name == "data" else value
                elif fields:
                    yield fields
                    fields = {}

        with self.http.stream("GET", f"/studies/{study}/events", headers=headers) as response:
            response.raise_for_status()
            yield events()

"""A database with real servers and a worker, which the tests of one module share."""

import contextlib
import html
import json
import os
import re
import uuid

import httpx
from psycopg.conninfo import make_conninfo

import surefoot
from surefoot._admin.tokens import mint
from surefoot._db import operations
from surefoot._db.session import blocking
from tests.support.sealing import Keys
from tests.support.site import COMMAND, Worker
from tests.support.waiting import reaches, until
from tests.web import tasks


def unique():
    return uuid.uuid4().hex[:12]


class Web(Worker):
    """`surefoot serve`, on a port of its own."""

    def __init__(self, folder, arguments, env):
        super().__init__([*COMMAND, "serve", "--bind=127.0.0.1:0", *arguments], folder, env, unique())

    @property
    def url(self):
        until(lambda: "server started" in self.log() or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log()
        return re.search(r"url=(http:[\w.:/]+)", self.log())[1]


class Deployment(contextlib.ExitStack):
    def __init__(self, site):
        super().__init__()
        self.site = site
        self.keys = Keys()
        self.store = site.folder / "files"
        self.store.mkdir()
        self.app = self.enter_context(contextlib.closing(surefoot.App(site.url)))
        self.app.files = surefoot.Files(self.store)
        self.web = None

    def start(self, *arguments):
        """A worker, and a server that has the role `admin` and can seal but not open."""
        self.web = self.serve("admin", *arguments)
        self.site.worker(app=tasks.PATH, env={"SUREFOOT_FILES": str(self.store), **self.keys.worker})
        return self

    def serve(self, level, *arguments, **env):
        role = f"web_{level}_{unique()}"
        self.site.sql(f"create role {role} login")
        blocking(operations.change_access(self.app.client.database.blocking, role, level, granted=True))
        url = make_conninfo(self.site.url, user=role, application_name=f"web {level}")
        env = {"SUREFOOT_DATABASE_URL": url, "SUREFOOT_FILES": str(self.store), **self.keys.producer, **env}
        web = Web(self.site.folder, [tasks.PATH, *arguments], os.environ | env)
        self.callback(lambda: print(f"--- server\n{web.log()[-6000:]}"))
        self.callback(web.kill)
        return web

    def token(self, **scope):
        return blocking(mint(self.app.client.database.blocking, **scope))

    def client(self, token=None, web=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = (web or self.web).url
        return self.enter_context(httpx.Client(base_url=url, headers=headers, timeout=60, verify=False))

    def job(self, state, kind, payload=None, **options):
        """The id of a new job, once it is in this state."""
        return str(reaches(self.app.enqueue(kind, payload, **options), state).id)

    def state(self, job_id):
        return self.app.get(job_id).info().state

    def set(self, flag):
        (self.site.folder / flag).touch()


def submit(client, kind, payload=None, **headers):
    return client.post("/v1/jobs", json={"kind": kind, "payload": payload or {}}, headers=headers)


def problem(response, status, code):
    """The document of an answer that must be this problem."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    document = response.json()
    assert (document["status"], document["code"]) == (status, code)
    assert document["request_id"] == response.headers["x-request-id"]
    return document


def events(response):
    """Those of a stream, as they come."""
    fields = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            fields.update([line.split(": ", 1)])
        elif fields:
            yield {"id": fields.get("id"), "event": fields["event"], **json.loads(fields["data"])}
            fields = {}


def hidden(page, name):
    """The value of a form's field."""
    return html.unescape(re.search(rf'name="{name}" value="(.*?)"', page.text)[1])


def sign_in(client, token, **fields):
    return client.post("/sign-in", data={"csrf": hidden(client.get("/sign-in"), "csrf"), "token": token, **fields})

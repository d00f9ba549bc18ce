"""The processes that the example's start script plans, each of which a test may kill, and users to talk to them."""

import contextlib
import io
import itertools
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psycopg
from PIL import Image

import surefoot
from examples.translations import start
from examples.translations.admin.add_user import add_user
from surefoot.dev import Command
from tests.examples import browsing
from tests.support.leases import kill_and_expire
from tests.support.servers import free_port
from tests.support.site import ROOT, Worker
from tests.support.waiting import until

SECRET = "s3cr3t"  # in the tests' texts and keys, and never in a log or in the queue
_numbers = itertools.count()


class Platform:
    def __init__(self, postgres, state, **ports):
        self.postgres, self.state = postgres, state
        self.database = f"translations_{next(_numbers)}"
        self.ports = {name: free_port() for name in start.choose_ports()} | ports
        start.create_database(postgres, self.database)
        self.operator, self.commands = start.plan(postgres, self.database, state, self.ports)
        self.running = {}
        self.app = surefoot.App(postgres.url(self.database))
        self.http = browsing.client()
        self._conn = self.connect(autocommit=True)

    def close(self):
        for process in self.running.values():
            process.kill()
        self.http.close()
        self.app.close()
        self._conn.close()
        with psycopg.connect(self.postgres.url(), autocommit=True) as conn:
            conn.execute(f"drop database {self.database} with (force)")

    def environment(self, settings):
        path = f"{self.postgres.bin_dir}{os.pathsep}{os.environ['PATH']}"
        inherited = {name: value for name, value in os.environ.items() if name != "SUREFOOT_DATABASE_URL"}
        return inherited | {"PYTHONPATH": str(ROOT), "PATH": path} | dict(settings)

    def admin(self, command, *arguments):
        return subprocess.run(
            [sys.executable, "-m", f"examples.translations.admin.{command}", *map(str, arguments)],
            env=self.environment(self.operator),
            cwd=self.state,
            capture_output=True,
            text=True,
        )

    def start(self, *names):
        for name in names:
            command = self.commands[name]
            self.running[name] = Worker(command.argv, self.state, self.environment(command.env), name)
        for name in names:
            until(lambda name=name: self._is_up(name), 90)

    @contextlib.contextmanager
    def changed(self, **settings):
        """Run these processes with further settings. The next test starts them afresh."""
        usual = dict(self.commands)
        for name, more in settings.items():
            self.kill(name)
            self.commands[name] = Command(usual[name].argv, usual[name].env | more)
        try:
            self.start(*settings)
            yield
        finally:
            self.commands = usual
            for name in settings:
                self.kill(name)

    def _is_up(self, name):
        assert self.running[name].process.poll() is None, self.running[name].log()
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(f"{self.url(name)}/health/ready").status_code != 503

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def kill(self, name):
        kill_and_expire(self.running.pop(name), self.sql)

    def logs(self):
        return "".join(log.read_text() for log in self.state.glob("*.log"))

    def connect(self, role=None, **options):
        """As the superuser, unless a role is named."""
        user = {"user": f"translations_{role}"} if role else {}
        return psycopg.connect(
            self.postgres.url(self.database), options="-c search_path=translations", **user, **options
        )

    def sql(self, statement, *values):
        cursor = self._conn.execute(statement, values or None)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def value(self, statement, *values):
        return self.sql(statement, *values)[0][0]

    @contextlib.contextmanager
    def holding(self, statement, *values):
        """Hold the locks that a statement takes. Gives a call that returns once a job waits for them."""
        with self.connect() as conn:
            conn.execute(statement, values or None)
            blocked = "select from pg_stat_activity where %s = any(pg_blocking_pids(pid))"
            yield lambda: until(lambda: self.sql(blocked, conn.info.backend_pid))

    def nothing_starting(self):
        return self.holding("select surefoot.raise_barrier()")

    def before_commit(self, user):
        """An operation's last statement shares its actor's membership, so this stops it with all its work done."""
        return self.holding("select from members where member = %s for update", user.id)

    def settle(self, tenant):
        unended = "select kind from surefoot.jobs where tenant = %s and state in ('queued', 'running')"
        until(lambda: not self.sql(unended, tenant), 60)

    def files(self, store, tenant):
        return [path for path in (self.state / store / "tenants" / tenant).rglob("*") if path.is_file()]

    def user(self, tenant=None, admin=False):
        """A new user, by default of a new tenant."""
        tenant, email = tenant or f"tenant-{next(_numbers)}", f"user-{next(_numbers)}@example.com"
        before = dict(os.environ)
        os.environ.update(self.operator)
        try:
            return User(self, tenant, email, **add_user(tenant, email, admin))
        finally:
            os.environ.clear()
            os.environ.update(before)


class User:
    def __init__(self, platform, tenant, email, id, token):
        self.platform, self.tenant, self.email, self.id, self.token = platform, tenant, email, id, token
        self.project = self.main = None

    def request(self, method, path, body=None, *, to="api", **query):
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.platform.http.request(
            method, self.platform.url(to) + path, params=query, headers=headers, **content
        )

    def call(self, method, path, body=None, **query):
        response = self.request(method, path, body, **query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def ask(self, path, body=None, **query):
        return self.call("POST", path, body, **query)["id"]

    def outcome(self, id):
        return until(lambda: (found := self.get(f"/operations/{id}"))["state"] != "pending" and found, 90)

    def summary(self, id):
        ended = self.outcome(id)
        assert ended["state"] == "succeeded", ended
        return ended["summary"]

    def refusal(self, id):
        ended = self.outcome(id)
        assert ended["state"] == "refused", ended
        return ended["code"]

    def done(self, path, body=None, **query):
        """The id of an operation that has succeeded."""
        self.summary(id := self.ask(path, body, **query))
        return id

    def output(self, id):
        return self.request("GET", f"/operations/{id}/output").raise_for_status()

    def with_project(self):
        made = self.call("POST", "/projects", {"name": "Shop"})
        self.project, self.main = made["id"], made["main"]
        return self

    def colleague(self, role):
        other = self.platform.user(self.tenant)
        other.project, other.main = self.project, self.main
        if role:
            self.appoint(other, role)
        return other

    def appoint(self, other, role):
        self.call("PUT", f"/projects/{self.project}/members/{other.id}", {"role": role})

    def edit(self, branch=None, **texts):
        entries = [{"key": key, "locale": "pl", "text": text} for key, text in texts.items()]
        self.call("PATCH", f"/branches/{branch or self.main}/entries", {"entries": entries})

    def texts(self, branch=None):
        return {
            entry["key"]: entry["text"] for entry in self.get(f"/branches/{branch or self.main}/entries")["entries"]
        }

    def upload(self, **texts):
        return self.ask(f"/branches/{self.main}/imports", json.dumps(texts).encode(), name="pl.json")

    def imports(self, name, content, branch=None, **reading):
        preview = self.done(f"/branches/{branch or self.main}/imports", content, name=name, **reading)
        self.done(f"/imports/{preview}/apply")

    def exports(self, branch=None, **wanted):
        return self.output(self.done(f"/branches/{branch or self.main}/exports", wanted)).content

    def branch(self, name, of=None):
        return self.summary(self.ask(f"/branches/{of or self.main}/branches", {"name": name}))["branch"]

    def history(self, kind):
        return [event for event in self.get(f"/projects/{self.project}/history") if event["kind"] == kind]

    def mail(self):
        return [notification["mail"] for notification in self.get("/notifications")]

    def suggest(self, key):
        return self.ask(f"/branches/{self.main}/suggestions", {"key": key, "source": "pl", "target": "de"})


@contextlib.contextmanager
def signed_in(user, next=""):
    """A client of the panel, and the CSRF token of its forms."""

    def token_on(path):
        return {"csrf": re.search(r'name="csrf" value="(\w+)"', http.get(path).text)[1]}

    with browsing.client(base_url=user.platform.url("api") + "/panel") as http:
        answer = http.post("/sign-in", data=token_on("/sign-in") | {"token": user.token, "next": next})
        assert (answer.status_code, answer.headers["Location"]) == (303, "/panel/")
        assert "HttpOnly" in answer.headers["Set-Cookie"]
        yield http, token_on("/")


class Provider(ThreadingHTTPServer):
    """Counts translations as it gets them, and answers while `answering` is set: with `statuses` first, then 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Translation)
        self.calls, self.statuses, self.answering = [], [], threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Translation(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(call)
        self.server.answering.wait()
        with contextlib.suppress(OSError):
            self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"translatedText": call["q"].upper()}).encode())

    def log_message(self, *_):
        pass


def screenshot(size=(40, 20)):
    exif = Image.Exif()
    exif[0x010E] = SECRET  # its description
    Image.new("RGB", size, "teal").save(output := io.BytesIO(), "jpeg", exif=exif)
    return output.getvalue()

"""The indexer as it is deployed: workers and a web server, used through HTTP."""

import contextlib
import html
import re
import subprocess
import sys

import httpx

import surefoot
from tests.examples import browsing
from tests.support.leases import kill_and_expire
from tests.support.servers import free_port
from tests.support.site import ROOT
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/indexer"


class Page:
    def __init__(self, port):
        self.origin = f"http://127.0.0.1:{port}"
        self.http = browsing.client(base_url=self.origin)

    def is_up(self):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/").is_success

    def search(self, words):
        """The names that are found."""
        found = re.findall(r"<h3>(.*?)</h3>", self.http.get("/", params={"q": words}).raise_for_status().text, re.S)
        return sorted(map(html.unescape, found))

    def row(self, name):
        """The status, the error and the button's address."""
        for row in re.findall(r"<tr .*?</tr>", self.http.get("/").raise_for_status().text, re.S):
            cells = [html.unescape(cell) for cell in re.findall(r"<td.*?>(.*?)</td>", row, re.S)]
            if cells[0] == name:
                return cells[1], cells[2], re.search(r'action="(.*?)"', row)[1]
        return None, None, None

    def status(self, name):
        return self.row(name)[0]

    def click(self, name):
        assert self.http.post(self.row(name)[2], headers={"Origin": self.origin}).status_code == 303


class Indexer(Page):
    def __init__(self, site):
        super().__init__(port := free_port())
        self.site = site
        self.queue = surefoot.App(site.url)
        site.sql((EXAMPLE / "schema.sql").read_text())
        self.web_log = site.folder / "web.log"
        with self.web_log.open("w") as log:
            command = [sys.executable, "-m", "uvicorn", "indexer.web:app", "--port", str(port)]
            self.web = subprocess.Popen(command, cwd=EXAMPLE, stdout=log, stderr=log)
        self.workers = [self.start_worker() for _ in range(3)]

    def start_worker(self):
        env = {"PYTHONPATH": str(EXAMPLE), "INDEXER_MIRRORS": str(self.site.folder / "mirrors")}
        env["INDEXER_SCHEDULE"] = "0 0 29 2 *"
        return self.site.worker("--concurrency", 2, app="indexer.worker:app", env=env, wait=False)

    def worker_of(self, job_id):
        [worker] = until(lambda: [w for w in self.workers if f"job {job_id} started" in w.log()])
        return worker

    def kill(self, worker):
        """Kill it with SIGKILL, and start another in its place."""
        kill_and_expire(worker, self.site.sql)
        self.workers[self.workers.index(worker)] = self.start_worker()

    def add(self, name, location, kind="folder"):
        self.site.sql("insert into adapter (name, kind, location) values (%s, %s, %s)", name, kind, str(location))

    def sync(self, name):
        self.click(name)
        self.settle()

    def settle(self):
        until(lambda: not self.site.states().keys() & {"queued", "running"}, 60)

    def syncs(self, path):
        """The state and result of each of a source's jobs, oldest first."""
        return self.site.sql(
            "select state, result from surefoot.jobs, source where path = %s and lock = 'source:' || source.id"
            " order by created_at",
            path.encode(),
        )

    @contextlib.contextmanager
    def stalled(self):
        """Hold up each sync that has something to store. Gives a function that lists their jobs' ids."""
        with self.site.connect() as conn:
            conn.execute("lock table chunk in exclusive mode")
            held_up = """select right(application_name, 36) from pg_stat_activity
                         where %s = any(pg_blocking_pids(pid)) and application_name like 'surefoot %% %%'"""
            yield lambda: [job_id for (job_id,) in self.site.sql(held_up, conn.info.backend_pid)]

    def clear(self):
        self.site.sql("delete from adapter")
        for (job_id,) in self.site.sql("select id from surefoot.jobs where finished_at is null"):
            self.queue.get(job_id).cancel()
        self.settle()

    def close(self):
        self.web.kill()
        self.web.wait()
        self.http.close()
        self.queue.close()
        print(self.web_log.read_text()[-3000:])

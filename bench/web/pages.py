"""How long each page takes to render with millions of jobs stored. history.sql says what those are."""

import html
import re
import statistics
import time

import httpx
from bench.harness.home import POSTGRES_URL
from bench.web import database, servers

OPTIONS = {"jobs": 5_000_000, "rounds": 10}
TARGET_MS = 200
SEARCHES = [
    *(f"state={state}" for state in ("queued", "running", "succeeded", "cancelled", "failed", "uncertain")),
    *("kind=render", "kind=rare", "kind=none", "tenant=tenant-7", "tenant=rare", "key=key-43", "key=none"),
    *("code=timeout", "code=rare", "state=failed&kind=sync&code=error", "state=failed&tenant=tenant-7"),
    *("state=queued&kind=rare", "state=succeeded&kind=rare", "queue=queue-1", "queue=none"),
    *("due=now", "due=later", "due=now&queue=queue-1", "due=later&queue=queue-1"),
    *("within=15m&queue=none", "until=2020-01-01T00:00", "id=0123456789ab"),
]


def visit(client, path):
    """Milliseconds, and the page."""
    began = time.perf_counter()
    response = client.post("/jobs", data=path, follow_redirects=True) if isinstance(path, dict) else client.get(path)
    assert response.status_code == 200, (path, response.status_code)
    return (time.perf_counter() - began) * 1000, response.text


def complete(client, path):
    """As the page's script does: the times of all the requests until it is whole, and the seconds and rows by then."""
    began, times, rows = time.perf_counter(), [], 0
    while True:
        took, page = visit(client, path)
        times.append(took)
        rows += page.count('<td class="job')
        if (further := re.search(r'data-further href="(.*?)"', page)) and rows < 50:
            path = html.unescape(further[1])
        elif "Counting…" not in page:
            return times, time.perf_counter() - began, rows


def confirmation(client):
    """The form that asks before all of a group of failed jobs are retried."""
    complete(client, "/attention")
    page = client.get("/attention").text
    fields = {name: html.unescape(value) for name, value in re.findall(r'name="(csrf|group)" value="(.*?)"', page)}
    return {**fields, "verb": "retry"}


def measure(jobs, rounds):
    name = database.with_history(jobs)
    token = database.prepare(POSTGRES_URL + name, admin=True)
    [(oldest,)] = database.sql(name, "select id from surefoot.job order by id limit 1")
    paths = ["/", "/?window=1h", "/?window=24h", "/attention", "/activity", f"/jobs/{oldest}", "/jobs"]
    paths += [f"/tasks?window={window}" for window in ("5m", "1h", "24h")]
    paths += ["/schedules", "/schedules?tenant=tenant-7"]
    paths += [f"/schedules?search={search}" for search in ("sync", "-777", "none")]
    paths += [f"/jobs?{search}" for search in SEARCHES]
    slowest = 0
    with (
        servers.surefoot(POSTGRES_URL + name) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {token}"}) as client,
    ):
        print(f"{'':<46} {'median ms':>9} {'worst ms':>9} {'whole after s':>14} {'rows':>5}")
        for path in [*paths, None]:
            label, path = path or "confirming a bulk retry", path or confirmation(client)
            times, seconds, rows = complete(client, path)  # the first visit counts too
            times += [visit(client, path)[0] for _ in range(rounds)]
            slowest = max(slowest, *times)
            print(f"{label:<46} {statistics.median(times):>9.0f} {max(times):>9.0f} {seconds:>14.2f} {rows or '':>5}")
    print(f"With {jobs:,} jobs, the slowest request took {slowest:.0f} ms.")
    return slowest < TARGET_MS

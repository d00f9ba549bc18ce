"""What each operation is tried on, and how the database must look afterwards."""

import uuid

from bench.wide import history
from bench.wide.clients import PAGE
from bench.wide.site import check
from bench.wide.timing import DATA, JOBS_PER_CALL

MOST_CALLS = 60


def enqueues(site, time, subjects, each=1, having="true"):
    newest = site.value("select id from surefoot.job order by id desc limit 1")
    took, answers = time(subjects)
    added = site.value(f"select count(*) from surefoot.job where id > %s and {having}", newest)
    check("jobs added", added, len(answers) * each)
    return took


def plain(site, time):
    return enqueues(site, time, [DATA] * MOST_CALLS)


def delayed(site, time):
    return enqueues(site, time, [DATA] * MOST_CALLS, having="run_at > created_at")


def bulk(site, time):
    return enqueues(site, time, [DATA] * 5, each=JOBS_PER_CALL)


def named(column):
    def measure(site, time):
        return enqueues(site, time, [uuid.uuid4().hex for _ in range(MOST_CALLS)], having=f"{column} is not null")

    return measure


def reading(word):
    """Of stored jobs of any age."""

    def measure(site, time):
        took, answers = time(history.sample(site, MOST_CALLS))
        check(f"answers that say {word}", sum(word in str(answer) for answer in answers), len(answers))
        return took

    return measure


def queued(site):
    return site.value("select array_agg(surefoot.enqueue('noop')::text) from generate_series(1, %s)", MOST_CALLS)


def cancelled(site):
    return site.value("select surefoot.cancel(%s::uuid[])::text[]", queued(site))


def changing(prepare, changed):
    """`changed` counts the jobs, of those that were prepared, that show the change."""

    def measure(site, time):
        ids = prepare(site)
        took, answers = time(ids)
        check(
            "jobs changed", site.value(f"select count(*) from unnest(%s::uuid[]) u where {changed}", ids), len(answers)
        )
        return took

    return measure


def listing(site, time):
    took, answers = time(range(MOST_CALLS))
    check("sizes of pages", {len(page) for page in answers}, {PAGE})
    return took


def backlog(site, time):
    took, answers = time(range(MOST_CALLS))
    ready = site.value("select count(*) from surefoot.ready")
    check("the backlog covers the ready jobs", min(answers) >= ready, True)
    return took


def stats(site, time):
    took, answers = time(range(MOST_CALLS))
    counted = sum(sum(queue["counts"].values()) for queue in answers[-1]["queues"])
    check("jobs counted", counted, site.value("select count(*) from surefoot.job"))
    return took


OPERATIONS = {
    "enqueue": plain,
    "enqueue with a key": named("key"),
    "enqueue with a lock": named("lock"),
    "enqueue to coalesce": named("coalesce_on"),
    "enqueue with a delay": delayed,
    "bulk": bulk,
    "info": reading("succeeded"),
    "result": reading(history.RESULT),
    "events": reading("succeeded"),
    "signal": changing(queued, "exists (select from surefoot.signal where job_id = u)"),
    "cancel": changing(queued, "(select state from surefoot.jobs where id = u) = 'cancelled'"),
    "retry": changing(cancelled, "(select state from surefoot.jobs where id = u) = 'queued'"),
    "delete": changing(cancelled, "(select id from surefoot.job where id = u) is null"),
    "list": listing,
    "backlog": backlog,
    "stats": stats,
}

"""Locks and limits under random kills."""

import contextlib
import os
import random
import signal

import pytest

from tests.flow.tasks import app, free, free_sync, most_at_once, one, spans, two_each
from tests.support import effects
from tests.support.waiting import until

ARGUMENTS = "--concurrency", 4
APP = {"app": "tests.flow.tasks:app"}
JOBS, KILLS = 600, 10

# From the state tables, so that runs which are killed before they leave a record count too.
WORST = """
    select coalesce(max(n) filter (where what = 'lock'), 0), coalesce(max(n) filter (where what = 'one'), 0),
           coalesce(max(n) filter (where what = 'each'), 0), coalesce(max(n) filter (where what = 'all'), 0)
    from (select what, count(*) as n
          from (select unnest(ids) as id from surefoot.running) r join surefoot.job using (id),
          lateral (values ('lock', coalesce(tenant, '') || lock), ('one', nullif(kind = 'one', false)::text),
                          ('each', case when kind = 'two_each' then tenant end),
                          ('all', nullif(kind = 'two_each', false)::text)) v (what, bucket)
          where bucket is not null group by what, bucket) counted
"""


def watch_until_ended(site, count):
    def have_ended():
        assert all(seen <= most for seen, most in zip(site.sql(WORST)[0], (1, 1, 2, 5), strict=True))
        return site.value("select count(*) from surefoot.outcome") >= count

    until(have_ended, message=f"fewer than {count} jobs ended")


@pytest.mark.parametrize("seed", [1])
def test_no_limit_is_passed_no_lock_shared_and_no_job_stranded(site, seed):
    chance = random.Random(seed)
    plans = {}
    for number in range(JOBS):
        task = chance.choices([free, free_sync, one, two_each], [4, 2, 1, 5])[0]
        options = {"tenant": chance.choice("abc"), "lock": chance.choice([None, "w", "x", "y", "z"])}
        script = chance.choice(["sleep:0.05"] * 6 + ["raise|sleep:0.02", "snooze:0.05|sleep:0.02", "fail"])
        plans[str(number)] = task, options, script
    jobs = [task.using(**options).job(script, label) for label, (task, options, script) in plans.items()]
    workers = site.workers(4, *ARGUMENTS, **APP)

    portion = JOBS // KILLS  # one comes before each kill, so that the jobs cannot run out first
    for kill in range(KILLS):
        app.enqueue_many(jobs[kill * portion : (kill + 1) * portion])
        watch_until_ended(site, int((kill + chance.uniform(0.1, 0.9)) * portion * 0.8))
        if kill % 2:
            dead = workers.pop(chance.randrange(4))
            dead.kill()
            site.sql("update surefoot.worker set lease = '1 s' where pid = %s", dead.pid)  # the living keep theirs
            workers.append(site.worker(*ARGUMENTS, wait=False, **APP))
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(effects.recorded("start")[-1].pid, signal.SIGKILL)
    watch_until_ended(site, JOBS)

    runs = spans()
    assert {run.label for run in runs} == set(plans)
    assert most_at_once(run for run in runs if plans[run.label][0] is one) == 1
    assert most_at_once(run for run in runs if plans[run.label][0] is two_each) <= 5
    for tenant in "abc":
        assert most_at_once(run for run in runs if plans[run.label][0] is two_each and run.tenant == tenant) <= 2
        for lock in "wxyz":
            in_line = [run for run in runs if plans[run.label][1] == {"tenant": tenant, "lock": lock}]
            assert most_at_once(in_line) == 1
            assert [int(run.label) for run in in_line] == sorted(int(run.label) for run in in_line)
    for table in "permit", "lock_holder", "blocked", "ready", "running", "scheduled":
        assert site.value(f"select count(*) from surefoot.{table}") == 0

"""/metrics, and the alert rules that go with it."""

import asyncio
import re
import shutil
import subprocess
import time
from bisect import bisect_left

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot._worker.health.samples import Sample
from surefoot._worker.health.tally import BOUNDS, Histogram
from tests.support import effects, tasks
from tests.support.servers import missing
from tests.support.site import ROOT
from tests.watch.scraping import Watched

RULES = ROOT / "deploy" / "prometheus"


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        raise missing("promtool is not installed")
    done = subprocess.run(["promtool", *arguments], cwd=RULES, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_metrics_follow_the_jobs(site):
    watched = Watched(site, "--concurrency", 8)
    kind = tasks.plain.kind
    watched.shows({"backlog_jobs mail": 0, f"runs_total {kind} failed default": 0, "workers": 1, "slots": 8})

    site.sql("select surefoot.set_paused('mail', true)")
    site.sql("select surefoot.enqueue('urgent', '{}', run_at => now() - interval '1 hour')")
    tasks.app.enqueue_many([tasks.urgent.job()] * 299)
    tasks.app.enqueue_many([tasks.add.job(1)] * 1000)
    tasks.app.enqueue_many([tasks.add.using(delay=3600).job(1)] * 4)
    for script in "fail", "fail", "doubt", "raise|ok":
        tasks.plain.enqueue(script)
    tasks.app.enqueue_many([tasks.aplain.using(lock="one").job("gate")] * 4)
    tasks.single_try.using(queue="slow").enqueue("sleep:0.3")
    tasks.create_ledger(site)
    committed = tasks.scripted["transactional", "sync"]
    committed.enqueue()
    watched.shows(
        {
            "backlog_jobs mail": 300,
            "queue_paused mail": 1,
            "queue_paused default": 0,
            "backlog_jobs default": 0,
            "oldest_due_age_seconds default": 0,
            "scheduled_jobs default": 4,
            "blocked_jobs default": 3,
            "running_jobs default": 1,
            "busy_slots": 1,
            "failed_jobs default": 2,
            "uncertain_jobs default": 1,
            "runs_total add succeeded default": 1000,
            f"runs_total {kind} failed default": 2,
            f"runs_total {kind} uncertain default": 1,
            f"runs_total {kind} retry default": 1,
            f"runs_total {kind} succeeded default": 1,
            f"runs_total {committed.kind} succeeded default": 1,
            "run_seconds_count add": 1000,
            "run_seconds_bucket single_try 0.25": 0,
            "run_seconds_bucket single_try 60.0": 1,
            "wait_seconds_count default": 1006,
        }
    )
    metrics = watched.metrics()
    assert 3600 <= metrics["oldest_due_age_seconds mail"] < 3800
    assert 0 <= metrics["heartbeat_age_seconds"] < metrics["lease_seconds"] == 15
    assert metrics["run_seconds_sum single_try"] >= 0.3

    site.sql("select surefoot.set_paused('mail', false)")
    effects.open_gate()
    watched.shows({"backlog_jobs mail": 0, "wait_seconds_count mail": 300, "wait_seconds_bucket 3600.0 mail": 299})

    samples = watched.samples()
    names = {sample.name for sample in samples}
    assert all(name.startswith("surefoot_") for name in names)
    for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]:
        used = set(re.findall(r"surefoot_\w+", rule["expr"]))
        assert used <= names
        labels = {pair for sample in samples if sample.name in used for pair in sample.labels.items()}
        assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= {"instance", *dict(labels)}
        for label, values in re.findall(r'(\w+)=~"([^"]+)"', rule["expr"]):
            assert {(label, value) for value in values.split("|")} <= labels
    manual = set(re.findall(r"`(surefoot_\w+)`", (ROOT / "docs/operations/monitoring.md").read_text()))
    assert manual == {re.sub("_(bucket|count|sum)$", "", name) for name in names}
    promtool("check", "metrics", input=watched.get("/metrics")[1])


def test_made_up_names_do_not_multiply_series(site):
    watched = Watched(site)
    odd = 'a "quoted\\ queue'
    tasks.add.using(queue=odd).enqueue(1).result(30)
    tasks.app.enqueue_many([tasks.add.using(queue=f"run-{n}", tenant=f"t-{n}").job(1) for n in range(100)])
    watched.shows({"runs_total add succeeded (other)": 69})
    site.sql("select surefoot.enqueue('kind-' || n, '{}', queue => 'due-' || n) from generate_series(1, 200) n")
    tasks.urgent.enqueue("fail")
    watched.shows(
        {
            f"runs_total add succeeded {odd}": 1,
            "runs_total add succeeded (other)": 69,
            "backlog_jobs (other)": 200,
            "failed_jobs mail": 1,
        }
    )
    samples = watched.samples()
    assert {label for sample in samples for label in sample.labels} == {"kind", "queue", "outcome", "le"}
    assert {sample.labels.get("kind") for sample in samples} == {None, *tasks.app.tasks}
    assert len({sample.labels["queue"] for sample in samples if "queue" in sample.labels}) == 2 + 32 + 1


def test_clients_share_a_query_and_a_slow_one_rests_longer(monkeypatch):
    monkeypatch.setattr("surefoot._worker.health.samples._LONGEST_WAIT", 60)

    async def main():
        calls = []

        async def query():
            calls.append(time.monotonic())
            await asyncio.sleep(0.1)
            return len(calls)

        sample = Sample("counting", query, longest_rest=60)
        assert all(await asyncio.gather(*[sample.refresh() for _ in range(50)]))
        await sample.refresh()
        assert (sample.latest, len(calls)) == (1, 1)
        assert sample._rest_until - sample.taken_at > 2

    asyncio.run(main())


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.floats(0, 5000) | st.floats(0, 0.01) | st.sampled_from(BOUNDS[:-1])))
def test_a_batch_falls_in_the_buckets_that_its_values_would_one_by_one(values):
    histogram = Histogram()
    histogram.add_all(values[:])
    buckets = [bisect_left(BOUNDS, value) for value in values]
    assert histogram.counts == [buckets.count(bucket) for bucket in range(len(BOUNDS))]
    assert histogram.sum == pytest.approx(sum(values))


def test_every_alert_rule_passes_its_unit_test():
    alerts = set(re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", (RULES / "alerts_test.yml").read_text()))
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts_test.yml")

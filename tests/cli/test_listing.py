import re

import pytest

from surefoot._admin import matches
from tests.cli import pipelines
from tests.cli.pipelines import app, mail, review, scripted


def ids(rows):
    return [row["id"] for row in rows]


def test_json_has_the_columns_of_the_view(cli, site):
    assert cli.json("jobs") == []
    handle = scripted.enqueue()
    with site.connect() as conn:
        names = [column.name for column in conn.execute("select * from surefoot.jobs").description]
    [row] = cli.json("jobs")
    assert list(row) == names
    assert (row["id"], row["state"], row["reason"], row["payload"]) == (str(handle.id), "queued", "worker", {})
    assert cli.json("show", handle.id).items() >= row.items()


def test_every_filter_agrees_with_the_view(cli, site):
    for tenant in "a", "o'b\\":
        for script in "ok", "fail", "raise|ok":
            scripted.using(tenant=tenant).enqueue(script)
        app.enqueue("mail", tenant=tenant)  # in the queue of its task, which is published later
        mail.using(tenant=tenant, delay=99).enqueue()
        parent = review.using(tenant=tenant).enqueue(["ok", "raise"])
    site.burst(app=pipelines.PATH)

    choices = [
        ([], "true"),
        (["--kind", "risky"], "kind = 'risky'"),
        (["--queue", "mail"], "queue = 'mail'"),
        (["--tenant", "o'b\\"], "tenant = 'o''b\\'"),
        (["--code", "error"], "error_code = 'error'"),
        (["--parent", parent.id], f"parent_id = '{parent.id}'"),
    ]
    for options, condition in choices:
        assert cli.json("jobs", *options)
        for states in "queued", "waiting", "succeeded", "uncertain", "failed,succeeded,failed", "queued,failed", None:
            expected = site.sql(
                f"select id::text from surefoot.jobs where {condition} "
                "and state = any(string_to_array(%s, ',')) is not false order by id desc",
                states,
            )
            found = cli.json("jobs", *options, *(["--state", states] if states else []))
            assert ids(found) == [job_id for (job_id,) in expected], (options, states)


def test_pages_hold_each_job_once_while_more_arrive(cli):
    wanted = [str(handle.id) for handle in app.enqueue_many([scripted.job()] * 6)][::-1]
    first = cli.run("jobs", "--limit", 3)
    scripted.enqueue()
    second = cli.run("jobs", "--limit", 3, *re.search(r"(--before) (\S+)", first.stderr).groups())
    assert [line.split()[0] for page in (first, second) for line in page.stdout.splitlines()[1:]] == wanted
    assert second.stderr == ""


def test_all_goes_through_every_query(cli, monkeypatch):
    monkeypatch.setattr(matches, "_IDS_PER_QUERY", 250)
    wanted = [str(handle.id) for handle in app.enqueue_many([scripted.job()] * 500)][::-1]
    assert ids(cli.json("jobs", "--all")) == wanted
    assert ids(cli.json("jobs", "--limit", 300)) == wanted[:300]
    assert ids(cli.json("jobs")) == wanted[:50]
    assert len(cli("jobs", "--all").splitlines()) == 501


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--state", "faild", "did you mean 'failed'?"),
        ("--state", "dead", "choose from queued, running"),
        ("--parent", "7", "must be a UUID"),
        ("--before", "7", "must be a UUID"),
        ("--limit", "0", "from 1"),
        ("--tenant", "\udcff", "cannot store"),
    ],
)
def test_bad_filters(cli, option, value, message):
    assert message in cli.refuses("jobs", option, value)

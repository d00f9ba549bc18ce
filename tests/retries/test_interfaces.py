"""A job's own options, from each interface to a real worker."""

import json

import psycopg
import pytest

from surefoot import Retry, seal
from tests.operations.test_retention import stored
from tests.retries.tasks import APP, app, consume, moving, nap, stall
from tests.support.sealing import Keys, use
from tests.support.waiting import reaches, until


def test_a_worker_follows_them(site, monkeypatch):
    use(monkeypatch, Keys().worker)
    worker = site.worker("--processes=1", app=APP)

    def by_sql(payload, options, *values):
        return app.get(site.value(f"select surefoot.enqueue('nap', %s::text, {options})", payload, *values))

    def by_command(*arguments):
        done = site.command("enqueue", "nap", *arguments)
        assert done.returncode == 0, done.stderr
        return app.get(done.stdout.strip())

    longer = [
        nap.using(timeout=60, meta={"user": "secret"}, encrypted=True).enqueue(1),
        by_sql(seal('{"seconds": 1}'), "timeout => '1 minute', meta => %s", seal('{"user": "secret"}')),
        by_sql('{"seconds": 1}', "timeout => '1 minute', meta => jsonb_build_object('user', 'private')"),
        by_command('{"seconds": 1}', "--timeout=60", '--meta={"user": "private"}'),
        app.get(
            site.value("""insert into surefoot.jobs (kind, meta) values ('tell', '{"user": "private"}') returning id""")
        ),
    ]
    shorter = {
        nap.using(timeout=0.1).enqueue(): ("0.1 s", 3),
        nap.enqueue(): ("0.3 s", 3),
        by_sql("{}", """retry => '{"attempts": 2}'"""): ("0.3 s", 2),
        by_command("--timeout=0.2", '--retry={"attempts": 2}'): ("0.2 s", 2),
    }
    moved = moving.using(retry=Retry(attempts=2, delay=0), meta={"user": "secret"}, encrypted=True).enqueue()
    stalled = stall.using(timeout=2).enqueue()

    assert [job.result(60)["user"] for job in longer] == ["secret", "secret", "private", "private", "private"]
    for job, (limit, attempts) in shorter.items():
        info = reaches(job, "failed")
        spent = site.value("select spent from surefoot.job where id = %s", job.id)
        assert (info.error_code, info.error[-5:], spent) == ("timeout", limit, attempts)
    assert moved.result(60) == [1, True, {"user": "secret"}]
    until(lambda: stalled.info().finished_at)  # it is uncertain if its time was up inside `once`
    assert stalled.info().error_code == "timeout"
    assert json.loads(site.command("show", longer[0].id, "--json").stdout)["meta"] == {"user": "secret"}
    assert "secret" not in str(stored(site))

    consume.using(meta={"user": "first"}).enqueue().result(60)
    consume.using(meta={"user": "second"}).enqueue().result(60)
    assert site.value("select meta from surefoot.jobs where key = 'stray'") == {}
    assert worker.stop() == 0
    assert "secret" not in worker.log()
    assert "private" not in worker.log()

    site.sql("update surefoot.schedule set fired_at = null, declared_at = declared_at - interval '2 minutes'")
    site.worker(app=APP)
    ticks = "select result from surefoot.jobs where meta ->> 'from' = 'cron' and state = 'succeeded'"
    assert until(lambda: site.sql(ticks))[0] == ({"from": "cron", "stamped": True},)


def test_sql_refuses_bad_options(site, monkeypatch):
    use(monkeypatch, Keys().worker)
    assert site.command("migrate", APP).returncode == 0
    for arguments, cause in {
        "'nap', timeout => '0 s'": "positive interval",
        "'nap', retry => '3'": "JSON object",
        """'nap', retry => '{"guarantee": "at_least_once"}'""": "has no field",
        """'nap', retry => '{"attempts": 0}'""": "whole number from 1",
        """'nap', retry => '{"attempts": 1.5}'""": "whole number from 1",
        """'nap', retry => '{"delay": "2"}'""": "number from 0",
        """'nap', retry => '{"delay": null}'""": "number from 0",
        """'send', retry => '{"attempts": 2}'""": "at most once",
        "'nap', meta => '[]'": "JSON object",
        """'nap', meta => '"text"'""": "JSON object",
        """'nap', meta => '{"$sealed": 1}'""": "use another",
        "'nap', meta => jsonb_build_object('a', repeat('x', 65536))": "64 KiB",
        f"""'nap', '{seal("{}")}', meta => '{{"a": 1}}'""": "must be sealed",
    }.items():
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=cause):
            site.sql(f"select surefoot.enqueue({arguments})")
    assert site.states() == {}

    for option, cause in {
        "--retry=3": "an object with",
        '--retry={"attempts": 0}': "from 1",
        "--meta=1": "dict",
    }.items():
        assert cause in site.command("enqueue", "nap", option).stderr

"""What a job's page shows of its work."""

import psycopg
import pytest

import surefoot
from tests.support.sealing import NO_KEYS, Keys
from tests.web.tasks import MARKUP
from tests.web.viewing import fields_of, notice, texts, tree, viewer


@pytest.fixture
def view(app, queue, monkeypatch):
    with viewer(app, monkeypatch) as client:
        yield client


@pytest.fixture
def app():
    app = surefoot.App()

    @app.task("part")
    def part(ctx, fails: bool) -> None:
        if fails:
            raise surefoot.Fail("broken")

    @app.task("whole", retry=surefoot.Retry(attempts=2, delay=0))
    def whole(ctx) -> None:
        def ask():
            ctx.emit("answer", f"try {ctx.attempt}: ")
            if ctx.attempt == 1:
                raise ConnectionError("no answer")
            ctx.emit("answer", MARKUP)

        ctx.step("ask", ask)
        ctx.gather("parts", [part.job(False), part.job(True)])

    @app.task("approve_twice")
    def approve_twice(ctx) -> list[int]:
        return [ctx.wait_for("verdict", timeout=3600), ctx.wait_for("verdict")]

    @app.task("talk")
    def talk(ctx, streams: dict[str, list]) -> None:
        for name, values in streams.items():
            for value in values:
                ctx.emit(name, value)

    @app.task("whisper", encrypted=True)
    def whisper(ctx) -> None:
        ctx.emit("out", "a secret")

    return app


def streams(view, job):
    found = tree(view.get(f"/jobs/{job.id}")).xpath("//*[@data-key='streams']/details")
    return {texts(each, "summary")[0]: each.xpath("string(pre | p)").strip() for each in found}


def test_steps_and_children_share_one_time_axis(app, queue, view):
    job = app.enqueue("whole")
    queue.drain()
    page = tree(view.get(f"/jobs/{job.id}"))

    def extent(row):
        [rect] = row.xpath(".//rect")
        return float(rect.get("x")[:-1]), float(rect.get("x")[:-1]) + float(rect.get("width")[:-1])

    failed, asked, gathered = page.xpath("//*[@class='timeline']//tr[contains(@class, 'step')]")
    children = {row.xpath("string(.//a/@href)"): row for row in page.xpath("//tr[contains(@class, 'child')]")}
    assert {link: row.get("class") for link, row in children.items()} == {
        f"/jobs/{child.id}": f"{child.info().state} child" for child in job.children()
    }
    assert texts(failed, "td")[0] == "step ask try 1: ConnectionError: no answer"
    assert extent(failed)[0] <= extent(asked)[0] <= extent(gathered)[0]
    assert all(extent(gathered)[0] <= extent(row)[0] <= extent(gathered)[1] for row in children.values())
    assert page.xpath("//button[@name='from_step']/@value") == ["ask", "parts"]
    assert len(texts(page, "//*[@class='axis']/span")) == 5

    job.retry(from_step="parts")
    queue.drain()
    page = tree(view.get(f"/jobs/{job.id}"))
    listed = tree(view.get(*page.xpath("//*[@data-key='children']/header/a/@href"))).xpath("//tbody/tr")
    assert (texts(page, "//*[@data-key='children']//h2"), len(listed)) == (["Children 4"], 4)


def test_a_stream_shows_its_end_without_what_a_try_took_back(app, queue, view):
    retried = app.enqueue("whole")
    values = app.enqueue("talk", {"streams": {"rows": [{"n": 10**20}, "a"], "long": ["x" * 9000] * 3 + ["end"]}})
    crowded = app.enqueue("talk", {"streams": {f"s{number:02}": [number] for number in range(12)}})
    queue.drain()
    assert streams(view, retried) == {"answer": f"try 2: {MARKUP}"}
    shown = streams(view, values)
    assert shown["rows"] == f'{{"n":{10**20}}}\n"a"'
    assert shown["long without its start"].endswith("end")
    assert len(shown["long without its start"]) <= 20_000
    assert len(streams(view, crowded)) == 10
    assert "the first 10 by name" in view.get(f"/jobs/{crowded.id}").text


def test_a_sealed_stream_is_shown_only_with_the_key(app, queue, view, monkeypatch):
    def give(keys):
        for name, value in (NO_KEYS | keys).items():
            monkeypatch.setenv(name, value)

    keys = Keys()
    give(keys.worker)
    job = app.enqueue("whisper")
    queue.drain()
    assert streams(view, job) == {"out": "a secret"}
    give(keys.producer)
    assert streams(view, job) == {"out": "It is encrypted, and this process has no key for it."}


def test_a_signal_answers_only_the_wait_that_was_shown(app, queue, view):
    job, why = app.enqueue("approve_twice"), "//*[@aria-label='Why']"
    refusal = f"Nothing was done: job {job.id} has had that signal, or has stopped waiting for it."

    def ask():
        return view.post("/jobs", fields_of(view.get(f"/jobs/{job.id}"), f"{why}//form") | {"name": "verdict"})

    def send(asked, value):
        return notice(view.post("/jobs", fields_of(asked) | {"result": value}))

    queue.drain()
    first, rival, late = ask(), ask(), ask()
    assert send(first, "1") == "Sent the signal “verdict”."
    assert send(rival, "2") == refusal
    assert texts(tree(view.get(f"/jobs/{job.id}")), why) == [
        "It has been sent the signal 'verdict', and goes on once a worker gets to it."
    ]
    queue.drain()
    assert send(late, "3") == refusal
    assert texts(tree(view.get(late.url)), "//h1") == ["This job has changed"]
    send(ask(), "4")
    queue.drain()
    assert job.result(0) == [1, 4]
    assert texts(tree(view.get(f"/jobs/{job.id}")), "//*[@id='records']//code") == ["verdict"] * 2


def test_a_wait_that_has_timed_out_asks_for_no_signal(app, queue, view):
    job = app.enqueue("approve_twice")
    queue.drain()
    with psycopg.connect(queue.url) as conn:
        conn.execute("update surefoot.step set wake_at = started_at where job_id = %s", [job.id])
    assert texts(tree(view.get(f"/jobs/{job.id}")), "//*[@aria-label='Why']") == [
        "Its wait in 'verdict' is over, and it resumes as soon as a worker is running."
    ]

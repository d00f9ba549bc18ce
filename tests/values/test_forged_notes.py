"""Any producer can write notes, so what they build must be as valid as what plain JSON does."""

import html
import json
from dataclasses import dataclass
from typing import Annotated

import psycopg
import pytest
from pydantic import AfterValidator, BaseModel, Field, PositiveInt, model_validator

import surefoot
from tests.support.sealing import Keys, use
from tests.values import cases
from tests.values.cases import Cents, Charge, Dog
from tests.values.test_codec import task_of


class Transfer(BaseModel):
    cents: PositiveInt = 1
    fee: int = Field(0, ge=0, exclude=True)

    @model_validator(mode="after")
    def is_covered(self):
        if self.cents > 1000:
            raise ValueError("too much")
        return self


class Express(Transfer):
    hours: PositiveInt = 1


@dataclass
class Payout:
    cents: int

    def __post_init__(self):
        if self.cents < 0:
            raise ValueError("negative")

    def is_allowed(self):
        return False


def nested_lists(depth):
    return {"value": [0] * 20, "each": nested_lists(depth - 1)} if depth else {"value": 0}


FORGERIES = {
    "constraint": (Transfer, {"cents": 5}, {"/cents": {"value": -5}}),
    "model validator": (Transfer, {"cents": 5}, {"/cents": {"value": 5000}}),
    "field said to be unset": (Transfer, {}, {"/cents": {"value": -5}, "unset": ["cents"]}),
    "excluded field": (Transfer, {}, {"/fee": {"value": -5}}),
    "field of a subclass": (Transfer, {}, {"type": "Express", "/hours": {"value": -5}}),
    "other member of a union": (Charge | Payout, {"cents": -5}, {"type": "Payout"}),
    "text for a number": (Charge, {"cents": 5}, {"/cents": {"value": "5"}}),
    "dict for a model": (Dog, {}, {"value": {"name": "a"}}),
    "bare constraint": (Annotated[Cents, Field(gt=0)], 5, {"value": -5}),
    "method": (Payout, {"cents": 5}, {"/is_allowed": {"value": True}}),
    "class of another module": (Charge, {"cents": 5}, {"type": "subprocess:Popen", "value": "true"}),
    "more than was sent": (list[list[list[Cents]]], [], nested_lists(3)),
}


def forged(note, value):
    return json.dumps({"$notes": note, "$value": value}, separators=(",", ":"))


@pytest.mark.parametrize("name", FORGERIES)
def test_a_note_cannot_build_an_invalid_argument(name):
    annotation, value, note = FORGERIES[name]
    with pytest.raises(surefoot.InvalidInput, match="cannot be rebuilt"):
        task_of(annotation).arguments.decode(forged({"/value": note}, {"value": value}))


@pytest.mark.parametrize("name", FORGERIES)
def test_a_note_of_a_sender_with_no_annotation_cannot_either(name):
    annotation, value, note = FORGERIES[name]
    read = task_of(annotation).arguments.decode
    arrived = read(
        forged({"untyped": {"/value": {"type": getattr(annotation, "__name__", "?")} | note}}, {"value": value})
    )
    if name not in ("dict for a model", "text for a number"):  # which are converted, as from any sender
        assert arrived == read(json.dumps({"value": value}))
    assert type(arrived["value"]) is type(read(json.dumps({"value": value}))["value"])


@pytest.mark.parametrize("note", [{"/admin": {"value": True}}, {"drop": ["value"]}, {"value": []}])
def test_a_note_cannot_change_which_arguments_there_are(note):
    with pytest.raises(surefoot.InvalidInput, match="cannot be rebuilt"):
        task_of(Transfer).arguments.decode(forged(note, {"value": {}}))


def test_a_forged_payload_from_sql_fails_its_job(site):
    payload = forged({"/value": {"/cents": {"value": "all"}}}, {"value": {"cents": 5}})
    options = json.dumps([{"kind": "show field validator", "first": 1, "count": 1}])
    job_id = site.value("select surefoot.enqueue_many(%s::json, %s::text)", options, payload)
    site.burst(app="tests.values.cases:app")
    info = cases.app.get(job_id).info()
    assert (info.error_code, "cannot be rebuilt" in info.error) == ("bad_payload", True)


class Comment(BaseModel):
    text: Annotated[str, AfterValidator(html.escape)]


@pytest.mark.parametrize("sealed", [False, True])
def test_json_that_is_passed_through_sql_has_no_notes(surefoot_queue, monkeypatch, sealed):
    use(monkeypatch, Keys().worker)
    app = surefoot.App()

    @app.task("post", encrypted=sealed)
    def post(ctx, comment: Comment) -> str:
        return comment.text

    @app.task("listen", encrypted=sealed)
    def listen(ctx) -> dict:
        return ctx.wait_for("go")

    queue = surefoot_queue(app)
    text = forged({"/comment": {"/text": {"value": "<script>"}}}, {"comment": {"text": "hello"}})
    given = surefoot.seal(text) if sealed else text
    listener = listen.enqueue()
    with psycopg.connect(queue.url, autocommit=True) as conn:
        conn.execute("select surefoot.signal(%s, 'go', %s::text)", [listener.id, given])
        conn.execute("select surefoot.schedule('often', 'post', %s::text, every => '1 day')", [given])
        ids = [
            conn.execute(*statement).fetchone()[0]
            for statement in (
                ("select surefoot.enqueue('post', %s::text)", [given]),
                ("select surefoot.enqueue('post', %s::json, expires => '1 day')", [given]),
                ("insert into surefoot.jobs (kind, payload) values ('post', %s::json) returning id", [given]),
                ("select surefoot.fire_schedule('often')",),
            )
        ]
    own = post.enqueue(Comment(text="<b>"))  # which needs a note, or it would be escaped twice
    queue.drain()
    for info in (app.get(job_id).info() for job_id in ids):
        assert (info.result, info.error_code, info.payload) == (None, "bad_payload", json.loads(text))
    assert (listener.result(0), own.result(0)) == (json.loads(text), "&lt;b&gt;")


def test_the_command_line_sends_no_notes(site):
    text = forged({"zone": "Europe/Berlin"}, "2030-01-01T00:00:00")
    job_id = site.command("enqueue", "echo", text).stdout.strip()
    assert site.command("signal", job_id, "go", text).returncode == 0
    assert cases.app.get(job_id).info().payload == json.loads(text)
    assert site.value("select surefoot.without_notes(value) from surefoot.signal") == json.loads(text)

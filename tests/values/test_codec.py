"""What goes in comes out, or is refused going in. None of this connects."""

import asyncio
import contextvars
import functools
import json
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, Any, Self, TypeVar
from unittest import mock

import anyio.to_thread
import pytest
from asgiref.sync import sync_to_async
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PrivateAttr, SecretStr, create_model

import surefoot
from surefoot._serialization.codec import Codec, codec_for, untyped
from surefoot.testing import AsyncStandIn, StandIn
from tests.values.cases import CASES, GIVE, MORNING, SHOW, Cents, Charge, Named, Patch, Refund, changed, portrait

T = TypeVar("T")


def task_of(annotation):
    def take(ctx, value: annotation): ...

    return surefoot.App().task("take")(take)


def as_argument(annotation, value):
    task = task_of(annotation)
    return task.arguments.decode(task.job(value).payload)["value"]


def by_name(annotation, value):
    return task_of(annotation).arguments.decode(surefoot.App().job("take", {"value": value}).payload)["value"]


def as_step(annotation, value):
    def give() -> annotation:
        return value

    return StandIn().step("give", give)


def as_signal(annotation, value):
    return StandIn(signals={"go": value}).wait_for("go", annotation)


@pytest.mark.parametrize("name", CASES)
def test_a_value_arrives_as_it_was_sent(name):
    annotation, sent = CASES[name]
    before = portrait(sent)
    for send in as_argument, by_name, as_step, as_signal:
        assert portrait(send(annotation, sent)) == portrait(sent) == before, send.__name__

    first = StandIn()
    first.step("give", GIVE[name].fn)
    for steps in first.steps, {"give": sent}:
        assert portrait(StandIn(steps=steps).step("give", GIVE[name].fn)) == portrait(sent)


@dataclass
class Tally:
    counts: dict[str, int]
    anything: Any = None


class Guarded(BaseModel):
    _lock = PrivateAttr(default_factory=threading.Lock)


@pytest.mark.parametrize("send", [as_argument, by_name, as_step, as_signal])
@pytest.mark.parametrize(
    ("annotation", "sent", "arrives"),
    [
        (Cents, 5, 500),
        (tuple[Cents, datetime], (5, MORNING), (500, MORNING)),
        (Annotated[int, Field(lt=10), AfterValidator(lambda n: n * 100)], 5, 500),
        (Annotated[list[str], BeforeValidator(lambda text: text.split(","))], "a,b", ["a", "b"]),
        (Annotated[Any, AfterValidator(lambda n: n + 1)], 1, 2),
        (int, "7", 7),
        (Patch, {"name": "n"}, Patch(name="n")),
        (Iterable[date], [date.max], [date.max]),
        (Tally, Tally(defaultdict(int, a=1)), Tally({"a": 1})),
        (Any, (date.max, {1: b"hello"}), ["9999-12-31", {"1": "aGVsbG8="}]),
        (tuple[Any, datetime], ((Refund(5),), MORNING), ([{"cents": 5}], MORNING)),
        (Tally, Tally({}, {1: (Decimal(2),)}), Tally({}, {"1": ["2"]})),
        (dict[Any, datetime], {1: MORNING}, {"1": MORNING}),
    ],
)
def test_a_value_is_converted_once_and_any_stays_plain_json(send, annotation, sent, arrives):
    assert portrait(send(annotation, sent)) == portrait(arrives)


@pytest.mark.parametrize("send", [by_name, as_signal])
def test_text_for_bytes_is_base64_if_the_sender_knows_no_annotation(send):
    assert portrait(send(tuple[bytes, datetime], ("aGk=", MORNING))) == portrait((b"hi", MORNING))


@pytest.mark.parametrize(("annotation", "sent"), [(bytes, "word"), (list[bytes | None], ["word"])])
def test_text_for_bytes_is_otherwise_refused(annotation, sent):
    with pytest.raises(surefoot.InvalidInput, match=r"value.*bytes, not text: encode it"):
        as_argument(annotation, sent)
    with pytest.raises((surefoot.InvalidInput, surefoot.Fail), match="bytes, not text"):
        as_step(annotation, sent)


def test_what_cannot_be_compared_or_is_not_declared_is_kept():
    assert not any(send(Guarded, Guarded())._lock.locked() for send in (as_argument, as_signal))
    assert as_signal(bytes, bytearray(b"a")) == b"a"
    assert as_step(Named, {"name": "n", "age": 3}) == {"name": "n", "age": 3}
    assert as_argument(Iterable[int], iter([1, 2])) == [1, 2]


class Stranger(Patch):
    """In another module than its base, so a worker may never import it."""


class Hidden(BaseModel):
    token: str = Field(exclude=True)


class Login(BaseModel):
    token: SecretStr


class Reading(BaseModel, ser_json_inf_nan="constants"):
    level: float | None = None


class Lazy(BaseModel):
    rows: Iterable[int]


class Shifting(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=moment.month // 6)


@dataclass
class Till:
    total: Decimal

    @classmethod
    def open(cls) -> Self:
        return cls(price())


@dataclass
class Positive:
    n: Annotated[int, Field(gt=0)]


@pytest.mark.parametrize("send", [as_argument, as_step])
@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Patch, Stranger(), r"x: its annotation does not name the class Stranger: add it"),
        (Hidden, Hidden(token="hunter2"), r"x\.token: Field required, once it is read back"),
        (Login, Login(token="hunter2"), r"x\.token: .*asterisks: pass a reference"),
        (Any, [SecretStr("hunter2")], r"x\.0: .*asterisks"),
        (Tally, Tally({}, [float("nan")]), r"x\.anything\.0: .*NaN"),
        (Reading, Reading(level=float("inf")), r"x\.level: .*infinity.*use None"),
        (float | None, float("nan"), r"x: .*NaN"),
        (float | Decimal | None, float("-inf"), r"x: .*infinity"),
        (Lazy, Lazy(rows=[1]), r"x\.rows: .*annotate it as a list"),
        (datetime, datetime(2030, 1, 1, tzinfo=Shifting()), r"x: .*use zoneinfo"),
        (Charge, Charge("hunter2"), r"x\.cents: Input should be a valid integer"),
        (Charge, Charge("7"), r"x\.cents: its type is not that of its annotation"),
        (Till, Till(Decimal("NaN")), r"x\.total: Input should be a finite number"),
        (Positive, Positive(0), r"x\.n: Input should be greater than 0"),
        (Patch, changed(Patch(), name=7), r"x\.name: Input should be a valid string"),
        (set[Any], {(1, 2)}, r"x\.0: .*hashable"),
        pytest.param(int, 10**5000, r"x: .*digits.*send it as text", id="huge"),
        (list[str], ["hunter2\ud800"], r"x\.0: .*surrogate"),
        (Any, {"lock": threading.Lock()}, r"x\.lock: a lock cannot be stored"),
    ],
)
def test_what_cannot_be_carried_is_refused_by_its_field(send, annotation, value, message):
    with pytest.raises((surefoot.InvalidInput, surefoot.Fail), match=message) as raised:
        send(dict[str, annotation], {"x": value})
    assert "hunter2" not in str(raised.value)


def test_plain_json_is_validated_whoever_wrote_it():
    def read(name, value):
        return SHOW[name].arguments.decode(json.dumps({"value": value}))["value"]

    assert read("field validator", {"cents": 5}).cents == read("post_init", {"cents": 5}).cents == 500
    assert read("unset", {"name": "n"}).model_fields_set == {"name"}
    assert read("zone", "2030-03-30T09:00:00+01:00") == MORNING
    assert read("twin dataclasses", {"cents": 5}) == Charge(5)
    with pytest.raises(surefoot.InvalidInput, match="valid integer"):
        read("field validator", {"cents": "many"})


def test_data_is_never_taken_for_notes():
    forged = {"$notes": {"/n": {"value": -1}}, "$value": {"n": 1}}
    with pytest.raises(surefoot.Fail, match="n: Field required"):
        as_signal(Positive, forged)
    assert as_signal(Any, forged) == forged


def test_a_value_that_needs_no_note_is_stored_without_one():
    assert task_of(Patch).job(Patch(name="n", email=None)).payload == '{"value":{"name":"n","email":null}}'
    assert task_of(Cents).job(5).payload == '{"value":5}'
    assert untyped("it").encode({"a": [1, None]}) == '{"a":[1,null]}'


def test_ordinary_records_are_not_read_back():
    for annotation, value in [
        (datetime, datetime.now(UTC)),
        (list[Till], [Till(Decimal(1))]),
        (dict[str, Positive | None], {"a": Positive(1), "b": None}),
        (Patch, Patch(name="n", email=None)),
    ]:
        codec = task_of(annotation).arguments
        with mock.patch.object(codec, "_read", side_effect=AssertionError) as read:
            codec.encode({"value": value})
        read.assert_not_called()


def test_notes_outlast_a_deploy():
    text = Codec(Charge | Refund, "it").encode(Refund(5))
    grown = make_dataclass("Refund", [("cents", int), ("reason", str, "none")])
    assert Codec(Charge | grown, "it").decode(text) == grown(5, "none")
    with pytest.raises(surefoot.InvalidInput, match="no longer has the class Refund"):
        Codec(Charge, "it").decode(text)

    assert Codec(Refund | Charge, "it").decode(Codec(Charge | Refund, "it").encode(Charge(5))) == Charge(5)
    assert codec_for(Charge | Refund, "it") is not codec_for(Refund | Charge, "it")

    longer = create_model("Patch", __base__=Patch, phone=(str | None, None))
    assert Codec(longer, "it").decode(Codec(Patch, "it").encode(Patch(name="n"))).model_fields_set == {"name"}


def price(scale=1) -> Decimal:
    return Decimal("1.10") * scale


async def politely(pause: float, fn: Callable[..., T], *args) -> T:
    return fn(*args)


def test_a_step_that_runs_another_function_has_its_annotation():
    async def task(ctx):
        in_executor = asyncio.get_running_loop().run_in_executor
        calls = [
            (asyncio.to_thread, price, 1),
            (asyncio.to_thread, functools.partial(price, scale=1)),
            (functools.partial(asyncio.to_thread, price),),
            (in_executor, None, price),
            (in_executor, None, contextvars.copy_context().run, price),
            (anyio.to_thread.run_sync, price),
            (sync_to_async(price),),
            (politely, 0, price),
        ]
        assert [await ctx.step(str(i), *call) for i, call in enumerate(calls)] == [Decimal("1.10")] * len(calls)
        assert await ctx.once("till", asyncio.to_thread, Till.open) == Till(price())
        assert await ctx.step("text", politely, 0, lambda: date.max) == "9999-12-31"

    asyncio.run(task(first := AsyncStandIn()))
    asyncio.run(task(AsyncStandIn(steps=first.steps)))


@pytest.mark.parametrize("send", [as_argument, by_name, as_step, as_signal])
@pytest.mark.parametrize(
    ("annotation", "sent", "message"),
    [
        (float, 2**53 + 1, "would round"),
        (dict[str, list[float | None]], {"a": [0.5, -(10**23)]}, r"a\.1: .*would round"),
        (Reading, {"level": 2**53 + 1}, "level: .*would round"),
        (Any, {1: "a", "1": "b"}, "two keys"),
        (dict, {"in": [{True: 1, "true": 2}]}, r"in\.0: .*two keys"),
        (Tally, Tally({}, {date.max: 1, "9999-12-31": 2}), "anything: .*two keys"),
        (re.Pattern, re.compile("a", re.IGNORECASE), "as something else"),
    ],
)
def test_what_json_would_quietly_change_is_refused(send, annotation, sent, message):
    with pytest.raises((surefoot.InvalidInput, surefoot.Fail), match=message):
        send(annotation, sent)


@pytest.mark.parametrize("send", [as_argument, by_name, as_step, as_signal])
def test_large_numbers_that_fit_are_carried(send):
    sent = 2**53 + 1, 2**60, 1e23, 2**53 + 1
    assert send(tuple[int, float, float, int | float], sent) == sent


@pytest.mark.parametrize("send", [as_argument, as_step])
def test_keys_that_are_written_alike_are_carried_where_the_sender_knows_their_types(send):
    sent = {1: "a", "1": "b"}, None
    assert send(tuple[dict[int | str, str], Any], sent) == sent


GENERICS = """
from __future__ import annotations

def first[Item](items: list[Item]) -> Item:
    return items[0]

class Shelf[Item]:
    def __init__(self, *items: Item):
        self.items = list(items)

    def paired[Other](self, other: Other) -> list[Item | Other]:
        return [*self.items, other]

class Numbers(Shelf[int]):
    pass
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is new in Python 3.12")
def test_a_step_may_have_type_parameters_in_annotations_that_are_postponed():
    exec(GENERICS, module := {})
    ctx = StandIn()
    assert ctx.step("function", module["first"], [1, 2]) == 1
    assert ctx.step("inherited method", module["Numbers"](1).paired, "a") == [1, "a"]


@pytest.mark.parametrize(
    "note",
    [f'{{"zone":"{"a" * 300}"}}', f'{{"zone":"{"a/" * 600}a"}}', '{"fold":21474836481}', '{"zone" "UTC"}'],
    ids=["long zone", "deep zone", "huge fold", "no JSON"],
)
def test_a_note_that_makes_no_sense_is_refused(note):
    with pytest.raises(surefoot.InvalidInput):
        codec_for(datetime, "the value").decode(f'{{"$notes":{note},"$value":"2030-01-01T00:00:00Z"}}')

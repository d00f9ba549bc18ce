"""Bodies and answers of a million small values."""

import asyncio
import json
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any

import httpx
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surefoot
from surefoot._admin.verbatim import Verbatim, to_json
from surefoot._serialization.codec import codec_for
from surefoot.web import Access, content, create_app
from surefoot.web.paths import foreign_file
from surefoot.web.problems import Problem

ACME = Access(tenant="acme", admin=True)
THEIRS = "tenants/other/a.pdf"


def post(app, path, body):
    async def send():
        transport = httpx.ASGITransport(create_app(app, authorize=lambda _: ACME))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.post(path, content=body)

    return asyncio.run(send())


def calls_in(action):
    """How many Python functions it calls, in any thread: unlike its time, that is the same on a busy machine."""
    calls = []

    def count(frame, event, _):
        if event == "call":
            calls.append(None)

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return len(calls)


@pytest.mark.parametrize("item", ["1", '"é"', "[[[]]]", '{"a":null}'])
def test_no_python_code_runs_for_each_value(item):
    text = '{"value":[' + ",".join([item] * 20_000) + "]}"
    reader = codec_for(Annotated[dict[str, Any], pydantic.AfterValidator(lambda value: value)], "it")
    assert calls_in(lambda: content.checked(text, ACME, "payload", reader)) < 2000
    assert calls_in(lambda: to_json(Verbatim.of(text))) < 2000


def test_a_large_body_is_read_away_from_the_event_loop_and_stored_as_it_was_written(site):
    threads = []
    with closing(surefoot.App()) as app:

        @app.task("sum")
        def total(ctx, numbers: Annotated[list[float], pydantic.AfterValidator(threads_of(threads))]) -> None: ...

        payload = '{"numbers": [' + "0.10," * 10_000 + "1]}"
        answer = post(app, "/v1/jobs", f'{{"payload": {payload}, "kind": "sum"}}')
        assert (answer.status_code, threads) == (202, [False])
        assert site.value("select payload::text from surefoot.jobs") == payload

        answer = post(app, "/v1/jobs", json.dumps({"kind": "sum", "payload": {"numbers": ["x"] * 10_000}}))
        assert [fault["field"] for fault in answer.json()["errors"]] == [f"payload.numbers.{n}" for n in range(20)]
        answer = post(app, "/v1/jobs", json.dumps({str(number): 1 for number in range(10_000)} | {"kind": "sum"}))
        assert [fault["field"] for fault in answer.json()["errors"]] == [str(number) for number in range(20)]


def threads_of(threads):
    return lambda value: threads.append(threading.current_thread() is threading.main_thread()) or value


@pytest.mark.parametrize(
    "text",
    [
        '{"a": NaN}',
        "[1,]",
        "[01]",
        '["\\ud800"]',
        '"a\nb"',
        "[1e999]",
        "[-1.5E+0400]",
        "[" + "9" * 5000 + "]",
        "[" * 101 + "]" * 101,
        "[" * 100_000,
        '{"\\u0024sealed": {}}',
        f'[["{THEIRS}"]]',
        '{"\\u0074enants\\/other\\/a": 1}',
        '["TENANT\N{LATIN SMALL LETTER LONG S}/other/a"]',
    ],
    ids=lambda text: text[:20],
)
def test_what_is_refused_is_refused_without_a_reader_too(text):
    with pytest.raises(Problem) as raised:
        content.checked(text, ACME, "body")
    assert raised.value.status == 422


def test_a_foreign_file_is_found_in_any_kind_of_value():
    class Page(pydantic.BaseModel, extra="allow"):
        image: Any = None

    @dataclass
    class Book:
        pages: Any

    own = ["tenants/acme/a/b", "tenants/", 1, None, [], {}, Page(), surefoot.File("tenants/acme/a")]
    assert foreign_file(own, ACME) is None
    for value, place in [
        (Book((Page(), Page(image=surefoot.File("a")))), ".pages.1.image"),
        (Page(more={PurePosixPath(f"./{THEIRS}")}), ".more.0"),
        ({"a": {THEIRS: 1}}, f".a.{THEIRS}"),
    ]:
        assert foreign_file([*own, value], ACME) == f".{len(own)}{place}"


@settings(derandomize=True, max_examples=200, database=None)
@given(st.text(st.sampled_from('\\"u0é\x7f\0\n😀 /')))
def test_stored_json_is_passed_on_as_ascii_with_its_meaning(text):
    passed = to_json(Verbatim(json.dumps([text], ensure_ascii=False)))
    assert passed.isascii()
    assert json.loads(passed) == [text]

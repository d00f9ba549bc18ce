import dataclasses
import enum
import io
import json
import os
import pickle
import stat
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from surefoot import Fail, InvalidInput, Snooze
from surefoot.files import File, FileMissing, Files
from surefoot.sandbox import SandboxError, results, sandboxed


@sandboxed
def echo(value):
    return value


@pytest.mark.parametrize(
    "value",
    [
        None,
        [True, 1, 1.5, float("inf"), 2**80, "zażółć\n\0\ud800"],
        {"first": b"\xff\n", "empty": b"", "rest": [b"\x00" * 9]},
        {1: (b"a", "b"), (2, 3): {4}, b"key": frozenset({5})},
        {"\0": ["bytes", 1]},
        [datetime(2030, 1, 2, 3, tzinfo=UTC), date(2030, 1, 2), time(3, 4), timedelta(-1, 2, 3)],
        [Decimal("1.10"), UUID(int=7)],
    ],
    ids=["none", "scalars", "bytes", "containers", "like a tag", "times", "numbers"],
)
def test_plain_data_comes_back_as_it_was(value):
    assert repr(echo(value)) == repr(value)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Page:
    image: bytes
    colour: Colour


class Report(pydantic.BaseModel, strict=True):
    made_on: date = pydantic.Field(alias="madeOn")
    pages: list[Page]
    link: pydantic.HttpUrl


@sandboxed
def add_pages(report: Report, /, *images: bytes, times: int = 1, **colours: Colour) -> Report:
    report.pages += [Page(image * times, colours["ink"]) for image in images]
    return report


def test_arguments_and_results_follow_the_annotations():
    report = Report(madeOn=date(2030, 1, 2), pages=[], link="https://example.com/")
    result = add_pages(report, b"\xff", times="2", ink="red")
    assert result == report.model_copy(update={"pages": [Page(b"\xff\xff", Colour.RED)]})
    assert report.pages == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: add_pages(), "missing a required"),
        (lambda: add_pages({"madeOn": "private"}), "report.madeOn: Input should be a valid date"),
        (lambda: echo(threading.Lock()), "cannot enter the sandbox"),
        (lambda: echo(Path(os.devnull)), "neither a file nor a folder"),
        (lambda: echo(Path("/")), "holds the sandbox's own folder"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        call()
    assert "private" not in str(caught.value)


@sandboxed
def as_numbers(value: Any) -> list[int]:
    return value


def test_a_result_is_validated():
    assert as_numbers(["1"]) == [1]
    with pytest.raises(SandboxError, match=r"result\.1: Input should be a valid integer"):
        as_numbers([1, "x"])


@dataclasses.dataclass
class Charge:
    cents: int


@dataclasses.dataclass
class Refund:
    cents: pydantic.PositiveInt


class Ledger(pydantic.BaseModel):
    entries: list[Charge | Refund] = []
    marks: list[str | Colour] = []
    at: datetime | None = None
    ratio: float = float("nan")
    is_draft: bool = pydantic.Field(False, exclude=True)


@dataclasses.dataclass
class Cents:
    n: int

    def __post_init__(self):
        self.n *= 100


@sandboxed
def same_ledger(ledger: Ledger) -> Ledger:
    return ledger


@sandboxed
def in_cents(euros: int) -> list[Cents]:
    return [Cents(euros)]


def test_a_result_arrives_as_it_was_returned_or_is_refused():
    moment = datetime(2030, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1)
    for ledger in Ledger(at=moment), Ledger(entries=[Refund(5), Charge(5)], marks=[Colour.RED], is_draft=True):
        back = same_ledger(ledger)
        assert (repr(back), back.model_fields_set) == (repr(ledger), ledger.model_fields_set)
    with pytest.raises(SandboxError, match=r"result\.0\.n: validating it again would change it"):
        in_cents(5)


@pytest.mark.parametrize(
    "note",
    [
        {"/entries": {"/0": {"type": "Refund"}}},
        {"/entries": {"/0": {"/cents": {"value": "text"}}}},
        {"/entries": {"each": {"/cents": {"value": 1}}}},
        {"/at": {"type": "Popen"}},
        [],
    ],
)
def test_a_note_from_the_child_skips_no_validator(note, tmp_path):
    outcome = json.dumps(["noted", [{"entries": [{"cents": -5}]}, json.dumps(note)]])
    with pytest.raises(SandboxError, match="no readable result"):
        results.read(io.BytesIO(outcome.encode()), same_ledger._declaration, tmp_path, {})


class Bundle(pydantic.BaseModel):
    paths: dict[str, list[Path]]
    file: File


@sandboxed
def contents(bundle: Bundle, loose: Any) -> list[tuple[str, bytes]]:
    with bundle.file.open() as stream, loose[0].local() as local:
        files = [(bundle.file.name, stream.read()), (local.name, local.read_bytes())]
    return [(path.name, path.read_bytes()) for path in bundle.paths["all"]] + files


def test_paths_and_files_are_readable_however_deep_they_lie(tmp_path, monkeypatch):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.txt").write_text(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUREFOOT_FILES", str(tmp_path / "default"))
    in_default = Files(str(tmp_path / "default")).put(b"default", name="c.txt")
    in_other = Files(str(tmp_path / "other")).put(b"other", name="d.txt")
    bundle = {"paths": {"all": [tmp_path / "a/same.txt", "b/same.txt"]}, "file": in_default.path}
    assert contents(bundle, [in_other]) == [
        ("same.txt", b"a"),
        ("same.txt", b"b"),
        ("c.txt", b"default"),
        ("d.txt", b"other"),
    ]
    with pytest.raises(FileMissing):
        contents({**bundle, "file": "absent.txt"}, [in_other])


@sandboxed
def first_in(folder: Path) -> Path:
    return min(folder.iterdir())


@sandboxed
def write_and_name() -> Path:
    Path("out.pdf").touch()
    return Path("out.pdf").absolute()


def test_a_path_that_comes_back_means_something_to_the_caller(tmp_path):
    (tmp_path / "a.txt").touch()
    assert first_in(tmp_path) == tmp_path / "a.txt"
    with pytest.raises(FileNotFoundError):
        first_in(tmp_path / "absent")
    with pytest.raises(SandboxError, match="return the file's bytes"):
        write_and_name()


@sandboxed
def produce(size: int) -> bytes:
    return b"\xff" * size


@sandboxed(max_result="1KiB")
def produce_little(size: int) -> str:
    return "x" * size


def test_results_are_capped():
    assert produce(60 * 2**20) == b"\xff" * (60 * 2**20)
    with pytest.raises(SandboxError, match="returned more than 64 MiB"):
        produce(64 * 2**20 + 1)
    assert len(produce_little(1000)) == 1000
    with pytest.raises(SandboxError, match="raise `max_result`"):
        produce_little(1025)


@sandboxed
def throw(error) -> None:
    raise error


def test_fail_passes_through():
    with pytest.raises(Fail) as caught:
        throw(Fail("bad_pdf", "page 3\nis torn"))
    assert (caught.value.code, caught.value.message) == ("bad_pdf", "page 3\nis torn")


def test_the_text_of_a_fail_is_bounded_and_inert():
    with pytest.raises(Fail) as caught:
        throw(Fail("two\nlines", "\0" + "x" * 100_000))
    assert (caught.value.code, caught.value.message) == ("two lines", "\N{REPLACEMENT CHARACTER}" + "x" * 7999)


@pytest.mark.parametrize(
    ("error", "also"),
    [(KeyError("k"), KeyError), (UnicodeError("u"), ValueError), (Snooze(1), None), (StopIteration(), None)],
)
def test_other_errors_are_crashes_with_their_traceback(error, also):
    with pytest.raises(SandboxError, match=f"throw raised {type(error).__name__}") as caught:
        throw(error)
    assert caught.value.code == "crashed"
    assert isinstance(caught.value, also) if also else not isinstance(caught.value, type(error))
    assert "raise error" in caught.value.__notes__[0]


@sandboxed(max_result="1MiB")
def forge(outcome: bytes) -> Any:
    [exchange] = [d for d in range(3, 64) if is_regular(d)]
    os.write(exchange, outcome)
    os._exit(0)


def is_regular(descriptor):
    try:
        return stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:
        return False


FORGERIES = {
    "pickle": pickle.dumps(["value", 1]),
    "deep": b"[" * 500_000,
    "large": b'["value","' + b"x" * 2**21 + b'"]',
    "unknown type": b'["value",{"\\u0000":["eval","1"]}]',
    "absent bytes": b'["value",{"\\u0000":["bytes",1000000000000]}]',
    "huge number": b'["value",{"\\u0000":["Decimal","1e999999999"]}]',
    "exit": b'["error",["SystemExit","","",null]]',
    "shape": b'["fail",[1,2]]',
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_outcome_is_only_a_crash(name):
    assert forge(b'["value",1]') == 1
    with pytest.raises(SandboxError) as caught:
        forge(FORGERIES[name])
    assert (type(caught.value), caught.value.code) == (SandboxError, "crashed")

"""Declaring tasks, calling them wrongly, and finding the database. None of this connects."""

import subprocess
import sys
import threading

import pydantic
import pytest
from psycopg.conninfo import conninfo_to_dict

import surefoot
from surefoot._db.address import find_address
from tests.core.hooked import Line, invoice
from tests.support.tasks import add


def noop(ctx):
    pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guarantee": "at_least_one"}, "did you mean 'at_least_once'"),
        ({"guarantee": "at_most_once", "retry": surefoot.Retry()}, "cannot have retry"),
        ({"retry": 3}, r"Retry\(attempts=5\)"),
        ({"timeout": 0}, "timeout must be seconds"),
        ({"queue": ""}, "queue must be text"),
        ({"priority": "high"}, "priority must be a whole number"),
        ({"isolated": "no"}, "True or False"),
        ({"on_failure": noop}, "must be a task"),
        ({"on_failure": add}, "must take `job_id: UUID`"),
        ({"limits": surefoot.Limit("l", concurrency=1)}, "a list"),
    ],
)
def test_a_wrong_option_fails_where_it_is_declared(options, message):
    with pytest.raises(surefoot.InvalidInput, match=message):
        surefoot.App().task("t", **options)(noop)


@pytest.mark.parametrize("options", [{"attempts": 0}, {"delay": -1}, {"factor": 0.5}, {"max_delay": float("nan")}])
def test_a_wrong_retry_is_refused(options):
    with pytest.raises(surefoot.InvalidInput, match=next(iter(options))):
        surefoot.Retry(**options)


def forgetful(source_id: int):
    pass


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda: None, "context first"),
        (forgetful, "add `ctx` before `source_id`"),
        (lambda ctx, *values: None, "named parameter"),
        (lambda ctx: (yield), "returns its result"),
    ],
)
def test_a_function_that_cannot_be_a_task_is_refused(fn, message):
    with pytest.raises(surefoot.InvalidInput, match=message):
        surefoot.App().task("t")(fn)


def test_kinds_are_explicit_and_unique():
    app = surefoot.App()
    with pytest.raises(surefoot.InvalidInput, match=r'write @app.task\("noop"\)'):
        app.task(noop)
    app.task("t")(noop)
    with pytest.raises(surefoot.InvalidInput, match="already has a task 't'"):
        app.task("t")(noop)
    with pytest.raises(surefoot.InvalidInput, match="generator function"):
        app.middleware(noop)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: add.job(), "a: Field required"),
        (lambda: add.job("seven"), "a: Input should be a valid integer"),
        (lambda: add.job(1, c=2), "c: unknown argument"),
        (lambda: add.job(1, 2, 3), "3 positional arguments"),
        (lambda: add.job(1, a=1), "both by position and by name"),
        (lambda: invoice.job("2030-01-01", [], copies="many"), "copies: Input should be a valid integer"),
        (lambda: invoice.job("2030-01-01", [Line(unitPrice=1, weight=float("nan"))]), "NaN"),
        (lambda: surefoot.App().job("t", {"password": pydantic.SecretStr("x")}), "stored as asterisks"),
        (lambda: surefoot.App().job("t", [1]), "dict of arguments"),
        (lambda: surefoot.App().enqueue_many([add]), r"task.job\(...\)"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(surefoot.InvalidInput, match=message):
        call()


def test_annotations_that_cannot_be_stored_are_named():
    app = surefoot.App()

    @app.task("locked")
    def locked(ctx: "OnlyForTypeCheckers", event: threading.Event): ...  # noqa: F821

    @app.task("unknown")
    def unknown(ctx, value: "Missing"): ...  # noqa: F821

    with pytest.raises(surefoot.InvalidInput, match=r"payload of locked cannot be stored as JSON.*Event"):
        locked.job(threading.Event())
    with pytest.raises(surefoot.InvalidInput, match="'Missing' is not defined"):
        unknown.job(1)


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr("os.environ", environment := {})
    return environment


def test_the_database_is_the_first_that_is_set(environment):
    def found(url=None):
        return conninfo_to_dict(find_address(url).conninfo).get("dbname")

    with pytest.raises(surefoot.ConfigurationError, match="no database is set"):
        found()
    environment["PGDATABASE"] = "libpq"
    assert found() is None
    environment |= {"DB_HOST": "h", "DB_DATABASE": "parts", "DB_PASSWORD": "a b'@"}
    assert found() == "parts"
    environment |= {"DATABASE_URL": "postgres://h/general", "DATABASE_URL_UNPOOLED": "postgres://h/direct"}
    assert found() == "general"
    assert "dbname=direct" in find_address(None).session_conninfo
    environment["SUREFOOT_DATABASE_URL"] = "postgresql+psycopg://h/ours"
    assert found() == "ours"
    assert "dbname=ours" in find_address(None).session_conninfo
    assert found("postgresql://h/given") == "given"


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@h/d", "postgresql://u:x@hunter2@h/d", "postgresql://u:hunter2/x@h/d", "hunter2", " "]
)
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(surefoot.ConfigurationError, match="not a PostgreSQL URL") as raised:
        surefoot.App(url).enqueue("t")
    assert "hunter2" not in str(raised.value)


def test_importing_surefoot_loads_no_command_line_or_worker():
    code = "import sys, surefoot; surefoot.App(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"typer", "rich", "uvloop", "psutil", "obstore", "surefoot._worker", "surefoot._cli"}


def test_the_public_names_are_listed():
    public = {name for name, value in vars(surefoot).items() if name[0] != "_" and type(value) is not type(surefoot)}
    assert public == set(surefoot.__all__)

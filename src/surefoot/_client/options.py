"""The options of one enqueue. The command line and the HTTP API make their own from `OPTIONS`."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

from surefoot._client import meta
from surefoot._client.policy import Retry, RetryFields
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._db.jobs import Options
from surefoot.errors import InvalidInput

R_co = TypeVar("R_co", covariant=True)

_ANY_RETRY = Retry()


class JobOptions(TypedDict, total=False):
    delay: Duration | None
    run_at: datetime | None
    expires: Duration | None
    queue: str | None
    priority: int | None
    tenant: str | None
    key: str | None
    lock: str | None
    coalesce: str | None
    encrypted: bool | None
    timeout: Duration | None
    retry: Retry | RetryFields | None
    meta: Mapping[str, Any] | None


class Job(Generic[R_co]):
    """A job that is not enqueued yet, for `enqueue_many`, `gather` and `cron`."""

    __slots__ = ("options", "payload")

    def __init__(self, options: Options, payload: str) -> None:
        self.options = options
        self.payload = payload

    def __repr__(self) -> str:
        return f"<Job {self.options['kind']}>"


def _retry(option: str, value: object) -> str:
    if not isinstance(value, Retry | RetryFields):
        validation.refuse(option, "a Retry, such as surefoot.Retry(attempts=5)", value)
    return json.dumps(value.describe() if isinstance(value, Retry) else value)


class Form(NamedTuple):
    """A sort of value. What `check` returns goes to SQL: text, a whole number, a flag, or seconds as a float."""

    check: Callable[[str, object], object]
    type: type  # as the command line takes it
    metavar: str


SECONDS = Form(validation.seconds, float, "SECONDS")
PERIOD = Form(partial(validation.seconds, positive=True), float, "SECONDS")
INSTANT = Form(validation.instant, str, "TIME")
NAME = Form(validation.name, str, "NAME")
LABEL = Form(validation.label, str, "NAME")
INTEGER = Form(validation.integer, int, "N")
FLAG = Form(validation.flag, bool, "")
RETRY = Form(_retry, str, "JSON")
META = Form(lambda _, value: meta.encode(value), str, "JSON")


class Option(NamedTuple):
    form: Form
    help: str
    http: Literal["nobody", "anyone", "admins"] = "nobody"  # who may give it in the body of a request
    in_schedules: bool = True


OPTIONS = {
    "delay": Option(SECONDS, "Start no earlier than in so many seconds.", http="anyone", in_schedules=False),
    "run_at": Option(INSTANT, "Start no earlier than this (ISO 8601).", http="anyone", in_schedules=False),
    "expires": Option(PERIOD, "Fail if not started within so many seconds of being due.", http="anyone"),
    "queue": Option(NAME, "Instead of the task's queue."),
    "priority": Option(INTEGER, "Instead of the task's. Higher goes first."),
    "tenant": Option(LABEL, "Whose job it is."),
    "key": Option(LABEL, "Reusing a key returns the first job.", in_schedules=False),
    "lock": Option(LABEL, "Jobs with one lock run one at a time."),
    "coalesce": Option(LABEL, "Update the unstarted job of this name, if there is one."),
    "encrypted": Option(FLAG, "Encrypt the payload. An encrypted task requires it."),
    # With these two, a tenant could keep a slot for as long as it likes.
    "timeout": Option(PERIOD, "Seconds for one run, instead of the task's.", http="admins"),
    "retry": Option(RETRY, """Instead of these fields of the task's, as in '{"attempts": 3}'.""", http="admins"),
    "meta": Option(META, "An object of at most 64 KiB, which the task reads as ctx.meta.", http="anyone"),
}

_CELERYS_NAMES = {"countdown": "delay", "eta": "run_at", "headers": "meta", "soft_time_limit": "timeout"}


def with_options(base: Options, given: Mapping[str, Any], retry: Retry | None = _ANY_RETRY) -> Options:
    """`base` and the given options, checked and named as in SQL.

    None leaves an option as it is, except that `tenant=None` keeps a job from inheriting one. `retry` is the
    task's, and None if that runs at most once.
    """
    options = dict(base)
    for option, value in given.items():
        if option not in OPTIONS:
            hint = validation.suggestion(_CELERYS_NAMES.get(option, option), OPTIONS)
            hint = hint or f": the options are conn, {', '.join(OPTIONS)}"
            raise InvalidInput(f"there is no option {option!r}{hint}")
        if value is not None:
            options["coalesce_on" if option == "coalesce" else option] = OPTIONS[option].form.check(option, value)
    if "meta" in base and given.get("meta") is not None:
        options["meta"] = meta.merge(base["meta"], options["meta"])
    if given.get("retry") is not None:
        _check_retry(base["kind"], given["retry"], retry)
    if given.get("tenant", ...) is None:
        options.setdefault("tenant", None)
    if options.get("encrypted") is False:
        if "encrypted" in base:
            raise InvalidInput(f"{base['kind']} is encrypted, and so is each of its jobs: leave out encrypted=False")
        del options["encrypted"]
    if "delay" in options and "run_at" in options:
        raise InvalidInput("delay and run_at both say when to start: give one of them")
    if "key" in options and "coalesce_on" in options:
        raise InvalidInput("key and coalesce exclude each other: a key keeps the first arguments, coalesce the last")
    return options


def _check_retry(kind: str, own: Retry | RetryFields, of_task: Retry | None) -> None:
    if of_task is None:
        raise InvalidInput(f"{kind} runs at most once, so its jobs cannot have retry: leave it out")
    allowed = [(each.on, each.not_on) for each in (_ANY_RETRY, of_task)]
    if isinstance(own, Retry) and (own.on, own.not_on) not in allowed:
        raise InvalidInput("a job stores only JSON, so its retry cannot have on or not_on: give them to @app.task")


def as_jobs(jobs: Any, caller: str) -> list[Job[Any]]:
    if isinstance(jobs, Job):
        raise InvalidInput(f"{caller} takes a list of jobs: put this one in a list")
    listed = list(jobs)
    for job in listed:
        if type(job) is not Job:
            raise InvalidInput(f"{caller} takes jobs made by task.job(...) or app.job(...), not {type(job).__name__}")
    return listed

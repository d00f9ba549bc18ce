"""What surefoot raises, and what a task may raise to choose its outcome."""

from datetime import timedelta
from uuid import UUID

from surefoot._states import State

LONGEST_DURATION = 900 * 365 * 86400


class SurefootError(Exception):
    """The base of surefoot's errors. The message names the cause and the remedy."""


class InvalidInput(SurefootError, ValueError, TypeError):
    """An argument, option or value was refused before anything was stored."""


class ConfigurationError(SurefootError):
    """A setting is missing or wrong, such as the database URL or the path of the app, or the role lacks a right."""


class NoDatabase(ConfigurationError):
    """Nothing says where the database is."""


class BrokenImport(ConfigurationError):
    """The app's module was found, and raised while it was imported."""


class DatabaseUnavailable(SurefootError, ConnectionError):
    """The database could not be reached, or its answer was lost.

    The job may have been stored, so enqueue it with a `key` if you will try again.
    """


class SchemaError(SurefootError):
    """The database's schema is missing, or does not fit this version of surefoot."""


class Conflict(SurefootError):
    """An idempotency key was used again with other arguments."""


class JobNotFound(SurefootError, LookupError):
    """The job is not committed yet, was deleted, or is another tenant's."""


class WrongState(SurefootError):
    """The job's state does not allow what was asked."""


class ContentExpired(SurefootError):
    """The job's content was erased, since its task's `keep_content` has passed."""


class Sealed(SurefootError):
    """The content is encrypted, and this process has no key that opens it."""


class KeysUnavailable(Sealed, ConnectionError):
    """The key service did not answer. Later it may."""


class WaitTimeout(SurefootError, TimeoutError):
    """No signal came within the timeout of `wait_for`."""


class JobFailed(SurefootError):
    """The job is failed, cancelled or uncertain, so it has no result. It has `job_id`, `state` and `code`."""

    def __init__(self, job_id: UUID, state: State, code: str | None) -> None:
        super().__init__(job_id, state, code)
        self.job_id = job_id
        self.state = state
        self.code = code

    def __str__(self) -> str:
        code = f" ({self.code})" if self.code else ""
        return f"job {self.job_id} is {self.state}{code}; see `surefoot show {self.job_id}`"


class Interrupted(BaseException):
    """Raised in a sync task that must stop, as after a timeout, a cancel or a shutdown. Clean up, and let it pass."""


class _Verdict(Exception):
    code = "error"  # for a subclass with an `__init__` of its own
    message = ""

    def __init__(self, code: str | BaseException, message: str = "") -> None:
        if isinstance(code, BaseException):  # a code is logged and never encrypted, and this text may be private
            code, message = type(code).__name__, message or str(code)
        super().__init__(code, message)
        self.code = str(code)
        self.message = str(message)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code


class Fail(_Verdict):
    """End the job now as `failed`, with no retry. The code is logged; the message is only stored."""


class Retryable(_Verdict):
    """Nothing was done, and that spends an attempt: retry with backoff, and in the end fail with this code.

    With `after`, in seconds or as a timedelta, the retry waits that long in place of the backoff.
    """

    after: float | timedelta | None = None  # for a subclass with an `__init__` of its own

    def __init__(self, code: str | BaseException, message: str = "", *, after: float | timedelta | None = None) -> None:
        super().__init__(code, message)
        if after is not None:
            seconds = after.total_seconds() if isinstance(after, timedelta) else after
            if (
                not isinstance(seconds, int | float)
                or isinstance(seconds, bool)
                or not 0 <= seconds <= LONGEST_DURATION
            ):
                raise InvalidInput("Retryable's after must be seconds or a timedelta, from 0 and up to 900 years")
            self.after = after


class Uncertain(_Verdict):
    """End the job as `uncertain`: its effect may or may not have happened, and a person must decide."""


class Snooze(Exception):
    """Nothing was done: run the job again after this delay, without spending an attempt."""

    seconds: float | timedelta = 1  # for a subclass with an `__init__` of its own

    def __init__(self, seconds: float | timedelta) -> None:
        super().__init__(seconds)
        self.seconds = seconds

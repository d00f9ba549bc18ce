"""Errors as clients see them. Only what is about their own request is passed on to them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from surefoot import errors
from surefoot._client.control import JobChanged
from surefoot.files import FileError

FAULTS_SHOWN = 20


class Problem(Exception):
    """`code` is for programs and logs, and `detail` for the client's eyes only."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        faults: Sequence[tuple[str, str]] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, code)
        self.status = status
        self.code = code
        self.detail = detail
        self.faults = faults
        self.headers = dict(headers or {})

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase

    def document(self, request_id: str) -> dict[str, Any]:
        """As RFC 9457 has it."""
        document = {"type": "about:blank", "title": self.title, "status": self.status, "detail": self.detail}
        faults = {"errors": [{"field": field, "message": message} for field, message in self.faults]}
        return {**document, "code": self.code, "request_id": request_id, **(faults if self.faults else {})}


def unauthorized() -> Problem:
    detail = "send a valid token, as `Authorization: Bearer TOKEN`"
    return Problem(401, "unauthorized", detail, headers={"WWW-Authenticate": "Bearer"})


def no_job() -> Problem:
    return Problem(404, "not_found", "there is no such job")


def job_changed(detail: str = "the job has changed since it was read: read it again, and then decide") -> Problem:
    return Problem(412, "job_changed", detail)


def invalid(field: str, message: str) -> Problem:
    return Problem(422, "invalid", f"{field}: {message}", faults=[(field, message)])


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """What the library refuses within is this field's fault."""
    try:
        yield
    except errors.InvalidInput as error:
        raise invalid(field, str(error).removeprefix("the ").removeprefix(field).lstrip(": ")) from None


def invalid_fields(faults: Sequence[Mapping[str, Any]], *, under: Sequence[str] = (), skip: int = 0) -> Problem:
    """From pydantic's errors, whose places are cut by `skip` parts and put `under` others."""
    named = [
        (".".join(map(str, [*under, *fault["loc"][skip:]]))[:200] or "body", fault["msg"])
        for fault in faults[:FAULTS_SHOWN]
    ]
    return Problem(422, "invalid", "; ".join(f"{field}: {message}" for field, message in named), faults=named)


def problem_for(error: Exception) -> Problem:
    later = {"Retry-After": "1"}
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return invalid_fields(error.errors(), skip=1)
        case HTTPException(status_code=404, detail="Not Found"):
            return Problem(404, "not_found", "there is nothing at this address")
        case HTTPException():  # from the router, or from an application's `authorize`
            code = HTTPStatus(error.status_code).name.lower()
            return Problem(error.status_code, code, str(error.detail), headers=error.headers)
        case ClientDisconnect():
            return Problem(400, "incomplete", "the request ended before its body did")
        case errors.InvalidInput():
            return Problem(422, "invalid", str(error))
        case errors.JobNotFound():
            return no_job()
        case errors.Conflict():
            return Problem(409, "key_reused", str(error))
        case JobChanged():
            return job_changed(str(error))
        case errors.WrongState():
            return Problem(409, "wrong_state", str(error))
        case errors.ContentExpired():
            return Problem(410, "content_erased", str(error))
        case errors.DatabaseUnavailable():
            return Problem(503, "database_unavailable", "the database is not available: try again", headers=later)
        case errors.KeysUnavailable():
            return Problem(503, "keys_unavailable", "the key service is not available: try again", headers=later)
        case FileError():
            return Problem(503, "store_unavailable", "the file store is not available: try again", headers=later)
        case errors.SchemaError():
            return Problem(503, "not_migrated", "the server's database needs `surefoot migrate`")
        case errors.ConfigurationError() | errors.Sealed():
            detail = "the server lacks a setting or a grant for this: its operator can run `surefoot doctor`"
            return Problem(503, "not_configured", detail)
    return Problem(500, "internal", "the server failed: give its operator this request's id")

"""The OpenAPI document. Routes read their own bodies, to bound them and keep their text, so those are added here."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from surefoot.web.api import models

_REFERENCE = "#/components/schemas/{model}"
_PROBLEMS = {
    401: "There is no valid token.",
    403: "The kind is outside the token's scope, or this is for admins.",
    404: "There is no such thing, or it is another tenant's.",
    409: "The idempotency key was used with another payload, or the job's state does not allow this.",
    410: "The job's content has been erased.",
    412: "The job has changed since it had the entity tag in `If-Match`.",
    413: "The body is too large.",
    422: "A field is not valid.",
    503: "The database, the file store or the key service is not available, or not set up.",
}


def may_give(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """These problems, and the ones that any route may give."""
    content = {"application/problem+json": {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    return {
        status: {"description": _PROBLEMS[status], "content": content}
        for status in sorted({401, 403, 422, 503, *statuses})
    }


def json_body(model: type[BaseModel] | None, *, required: bool) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(model=model.__name__)} if model else {}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def describe(application: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title="surefoot",
        summary="Submit jobs, and follow them.",
        version=version("surefoot"),
        routes=application.routes,
    )
    unseen = models.Submission, models.Retry, models.Resolution, models.Problem
    _, schemas = models_json_schema([(model, "validation") for model in unseen], ref_template=_REFERENCE)
    document["components"]["schemas"] |= schemas["$defs"]
    if application.state.service.uses_tokens:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document

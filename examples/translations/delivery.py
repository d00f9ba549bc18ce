"""A delivery process. It serves the release that the database calls active, so all of them switch at one commit."""

import hmac
import json
from functools import lru_cache
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends

from surefoot import File
from surefoot.files import FileError

from .core import stores
from .core.access import Bearer, Caller
from .core.db import Db, Row, transaction
from .core.refusals import Refusal
from .core.request_ids import RequestIds
from .core.settings import signature
from .core.web import Locale, service

routes = service("Delivery")
api = RequestIds(routes)


def _signed_tenant(bearer: Bearer) -> str:
    tenant, _, proof = (bearer.credentials if bearer else "").partition(".")
    if not hmac.compare_digest(proof.encode(), signature("delivery", tenant).encode()):
        raise Refusal("unauthenticated")
    return tenant


WorkersTenant = Annotated[str, Depends(_signed_tenant)]


@routes.get("/projects/{project}/texts/{locale}")
def deliver(caller: Caller, project: UUID, locale: Locale) -> Any:
    with caller.session() as db:
        release = db.permitted(_active(db, project))
    return {"release": release.id, "texts": _package(release).get(locale, {})}


@routes.post("/releases/{id}/prepare")
def prepare(tenant: WorkersTenant, id: UUID) -> Any:
    with transaction(tenant) as db:
        return _ready(db.find("select * from releases where id = %s", id))


@routes.post("/projects/{project}/acknowledge")
def acknowledge(tenant: WorkersTenant, project: UUID) -> Any:
    with transaction(tenant) as db:
        return _ready(_active(db, project))


def _active(db: Db, project: UUID) -> Row | None:
    return db.find("select * from releases where id = (select active_release from projects where id = %s)", project)


def _ready(release: Row | None) -> Any:
    if not release:
        raise Refusal("not_found")
    _package(release)
    return {"release": release.id}


def _package(release: Row) -> Any:
    try:
        return _load(release.tenant, File(**release.package))
    except FileError:
        raise Refusal("not_prepared") from None


@lru_cache(maxsize=64)
def _load(tenant: str, package: File) -> Any:
    with stores.releases(tenant).open(package) as stream:  # which checks its size and hash
        return json.load(stream)

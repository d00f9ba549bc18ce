"""The dashboard's few static files. Their URLs name their content, so browsers can keep them for good."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter
from starlette.responses import Response

from surefoot.web.problems import Problem

router = APIRouter()

_TYPES = {
    "dashboard.css": "text/css",
    "views.css": "text/css",
    "dashboard.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


@cache
def _content(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()


@cache
def path_of(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_content(name)).hexdigest()[:12]}"


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    if name not in _TYPES:
        raise Problem(404, "not_found", "there is no such file")
    return Response(_content(name), 200, {"Cache-Control": "public, max-age=31536000, immutable"}, _TYPES[name])

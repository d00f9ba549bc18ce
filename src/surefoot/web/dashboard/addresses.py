"""The paths of the dashboard's pages, without the prefix that it is mounted under."""

import re
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from starlette.requests import Request

from surefoot.web.caller import url


def own_path(request: Request) -> str:
    """The request's path and query."""
    scope = request.scope
    path = quote(scope["path"].removeprefix(scope.get("root_path", "").rstrip("/")), errors="replace") or "/"
    return f"{path}?{query}" if (query := scope["query_string"].decode("latin-1")) else path


def came_from(request: Request) -> str:
    """The page whose link or form was used, or else the overview."""
    return local(re.sub(f"^https?://[^/]*{re.escape(url(request, ''))}", "", request.headers.get("referer", "")))


def local(path: object) -> str:
    """A page of this dashboard, whatever a client has given as one."""
    is_own = isinstance(path, str) and re.fullmatch(r"/(?:[\w-]+(?:/[\w-]+)?)?(?:\?[!-~]*)?", path, re.ASCII)
    return str(path) if is_own else "/"


def with_query(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path

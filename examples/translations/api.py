"""The API and the panel. They have the application's role and the public key, and no connection as the queue."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from .capabilities import assistance, branches, exports, images, imports, knowledge, notifications, projects, releases
from .core.refusals import Refusal
from .core.request_ids import RequestIds
from .core.web import as_json, explaining_size, service
from .panel import ROOT, error_page, panel

routes = service("Translations")
for capability in (projects, imports, exports, knowledge, branches, releases, notifications, assistance, images):
    routes.include_router(capability.router)
routes.mount(ROOT, panel)
routes.add_route("/", lambda _: RedirectResponse(f"{ROOT}/"), include_in_schema=False)


def _explain(request: Request, refusal: Refusal) -> Response:
    return (error_page if request.url.path.startswith(ROOT) else as_json)(request, refusal)


api = RequestIds(explaining_size(routes, _explain))

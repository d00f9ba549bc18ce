"""What every page shows around its own content."""

from typing import Any

from starlette.responses import Response

from surefoot._db import monitor, overview
from surefoot.web.caller import Caller
from surefoot.web.dashboard.figures import Figures
from surefoot.web.dashboard.rendering import render


def figures_of(caller: Caller) -> Figures:
    figures: Figures = caller.request.app.state.figures
    return figures


async def page(caller: Caller, template: str, **values: Any) -> Response:
    if "needing" not in values:
        values["needing"] = await figures_of(caller).needing()
    if "now" not in values:
        values["now"] = await overview.now(caller.service.pool)
    return render(caller.request, template, shortages=await monitor.shortages(caller.service.pool), **values)

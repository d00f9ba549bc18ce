"""The failed and uncertain jobs, in groups."""

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._admin.advice import CAUSES
from surefoot.web.caller import Known
from surefoot.web.dashboard import offers
from surefoot.web.dashboard.pages.frame import figures_of, page
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)


@router.get("/attention")
async def attention(caller: Known) -> Response:
    groups = await figures_of(caller).groups.read()
    needing = None if groups is None else sum(group.trouble.jobs for group in groups)
    shown = [job for group in groups or () for job in group.jobs]
    return await page(
        caller,
        "attention",
        groups=groups,
        needing=needing,
        causes=CAUSES,
        offers=await offers.for_jobs(caller.service.pool, shown),
        offers_for=offers.for_group,
    )

"""The page: `uvicorn indexer.web:app`. It cannot import the sync code, and takes no path or URL from a visitor."""

import logging
import os
from typing import Annotated

import jinja2
import psycopg
from fastapi import FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from psycopg import sql
from starlette.exceptions import HTTPException

from indexer import excerpts, jobs, queries

HITS_PER_PAGE = 20
SOURCES_PER_PAGE = 100
POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

Page = Annotated[int, Query(ge=0, le=10**6)]

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
log = logging.getLogger("indexer")
templates = jinja2.Environment(loader=jinja2.PackageLoader("indexer"), autoescape=True)

app = FastAPI(openapi_url=None)
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])  # against DNS rebinding
app.mount("/static", StaticFiles(packages=[("indexer", "static")]))


def connect() -> psycopg.Connection:
    return psycopg.connect(os.environ["SUREFOOT_DATABASE_URL"])


def render(template: str, status: int = 200, **shown: object) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(shown), status, {"Content-Security-Policy": POLICY})


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> HTMLResponse:
    return render("problem.html", error.status_code, problem=error.detail)


@app.exception_handler(RequestValidationError)
def misread(request: Request, error: RequestValidationError) -> HTMLResponse:
    return render("problem.html", 422, problem="This address is not valid. A search has up to 200 characters")


@app.get("/")
def home(q: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")] = "", page: Page = 0) -> HTMLResponse:
    with connect() as conn:
        return results(conn, q, page) if q else status(conn, page)


def results(conn: psycopg.Connection, q: str, page: int) -> HTMLResponse:
    skipped = page * HITS_PER_PAGE
    hits = queries.search(conn, q, skipped, HITS_PER_PAGE)
    matches = queries.matching(conn, q, {word for hit in hits for word in excerpts.words(hit.body)})
    found = [(hit, excerpts.around(hit.body, matches)) for hit in hits]
    more = hits and skipped + len(hits) < hits[0].total
    return render("results.html", q=q, page=page, more=more, skipped=skipped, found=found)


def status(conn: psycopg.Connection, page: int) -> HTMLResponse:
    sources = queries.sources(conn, page * SOURCES_PER_PAGE, SOURCES_PER_PAGE + 1)
    shown, more = sources[:SOURCES_PER_PAGE], sources[SOURCES_PER_PAGE:]
    return render("status.html", page=page, more=more, adapters=queries.adapters(conn), sources=shown)


@app.post("/{table}/{row_id}/sync")
def reindex(
    table: jobs.Table,
    row_id: int,
    host: Annotated[str, Header()],
    origin: Annotated[str, Header()] = "",
    page: Page = 0,
) -> Response:
    if origin.partition("://")[2] != host:
        raise HTTPException(403, "Only this site's own page may post here: the Origin header must name it")
    with connect() as conn:
        if not conn.execute(sql.SQL("select 1 from {} where id = %s").format(sql.Identifier(table)), [row_id]).rowcount:
            return render("problem.html", 404, problem=f"That {table} has been removed from the index", page=page)
        [job_id] = jobs.request_syncs(conn, table, [row_id])
    log.info("job %s requested for %s %d", job_id, table, row_id)
    return RedirectResponse(f"/?page={page}#{table}-{row_id}", 303)

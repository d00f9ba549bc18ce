"""One readiness probe for every queue, though two workers with different secrets serve them."""

from functools import cache

import httpx
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from surefoot import Files, SurefootError

from .core.request_ids import log
from .core.settings import PROBE_TENANT, setting
from .queues import WORKERS

api = FastAPI(openapi_url=None)
_client = httpx.Client(timeout=2, trust_env=False)

_QUEUES_BY_STORE = {
    "SUREFOOT_FILES": ["imports", "exports", "knowledge", "branches", "images"],
    "TRANSLATIONS_IMAGES": ["images"],
    "TRANSLATIONS_RELEASES": ["releases"],
}


@api.get("/health/ready")
def ready() -> JSONResponse:
    workers = {worker: _is_ready(worker) for worker in WORKERS}
    queues = {queue: is_ready for worker, is_ready in workers.items() for queue in WORKERS[worker]}
    for store, needing in _QUEUES_BY_STORE.items():
        if not _takes_files(store):
            queues |= dict.fromkeys(needing, False)
    return JSONResponse(queues, 200 if all(queues.values()) else 503)


def _is_ready(worker: str) -> bool:
    try:
        return _client.get(f"http://{setting(f'TRANSLATIONS_{worker.upper()}_HEALTH')}/health/ready").is_success
    except httpx.HTTPError:
        return False


def _takes_files(name: str) -> bool:
    try:
        _store(name).delete(_store(name).put(b"ready?", "probe", expires=60))
    except SurefootError as error:
        log.error("the store %s is broken: %s", name, error)
        return False
    return True


@cache
def _store(name: str) -> Files:
    return Files(setting(name)).for_tenant(PROBE_TENANT)

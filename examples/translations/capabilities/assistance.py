"""Machine translation. A call costs money, so it is made at most once, by the only worker that can open the key."""

from typing import Annotated, Any
from uuid import UUID

import httpx
from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

import surefoot
from surefoot import Context, Limit, Snooze

from ..core import glossary, operations, texts
from ..core.access import Caller
from ..core.app import app
from ..core.db import transaction
from ..core.operations import Operation, record_failure
from ..core.refusals import Refusal
from ..core.settings import setting
from ..core.web import Locale, Text

router = APIRouter(tags=["assistance"])
PERMITS = Limit("assistance", concurrency=2, rate="120/min", per_tenant=True)
TRIES = 8
ProviderKey = Annotated[Text, Field(max_length=1000)]


class Wish(BaseModel):
    key: Text
    source: Locale
    target: Locale


class Answer(BaseModel):
    text: Text = Field(alias="translatedText")


@router.put("/provider", status_code=204)
def set_provider_key(caller: Caller, key: Annotated[ProviderKey, Body(embed=True)]) -> None:
    if not caller.is_admin:
        raise Refusal("forbidden")
    sealed = surefoot.seal(key)  # with the public key or through Vault, neither of which lets this process open it
    with caller.session() as db:
        db.run(
            "insert into providers (sealed_key) values (%s) on conflict (tenant) do update set sealed_key = %s",
            sealed,
            sealed,
        )


@router.post("/branches/{branch}/suggestions", status_code=202)
def request_suggestion(caller: Caller, branch: UUID, wish: Wish) -> Any:
    with caller.session() as db:
        project = db.branch(branch).project
        if not (text := texts.find(db, branch, wish.key, wish.source)):
            raise Refusal("not_found")
        return operations.request(db, suggest, project, "translator", of=branch, text=text, **wish.model_dump())


@app.task(
    "assistance.suggest",
    queue="assistance",
    guarantee="at_most_once",
    limits=[PERMITS],
    timeout=120,
    on_failure=record_failure,
)
def suggest(ctx: Context, operation_id: UUID) -> None:
    """No transaction is open during the call. Any error but a `Refusal` or `Snooze` makes the job uncertain."""
    try:
        with transaction(ctx.tenant) as db:
            if not (op := Operation.of(ctx, db, operation_id)):
                return
            wish = op.input
            op.log_start()
            op.check_access()
            if texts.find(db, wish["of"], wish["key"], wish["source"]) != wish["text"]:  # no other edit matters
                raise Refusal("stale_revision")
            if known := glossary.translation_of(db, op.project, wish["text"], wish["source"], wish["target"]):
                op.succeed(suggestion=known, known=True)
                return
            if not (provider := db.find("select sealed_key from providers")):
                raise Refusal("no_provider")
        outcome: str | Refusal = _translate(wish, _opened(provider.sealed_key, ctx.attempt), ctx.attempt)
    except Refusal as refusal:
        outcome = refusal

    with transaction(ctx.tenant) as db:
        if not (op := Operation.of(ctx, db, operation_id)):
            return
        if isinstance(outcome, Refusal):
            op.refuse(outcome)
        else:
            op.succeed(suggestion=outcome)


def _opened(sealed_key: str, attempt: int) -> str:
    """Whatever goes wrong here, it is certain that nothing was paid."""
    try:
        return str(surefoot.unseal(sealed_key))
    except surefoot.KeysUnavailable:
        raise _later(attempt, "keys_unavailable") from None
    except surefoot.Sealed:
        raise surefoot.Fail("cannot_open_key") from None


def _later(attempt: int, code: str) -> Exception:
    return Snooze(2**attempt) if attempt < TRIES else Refusal(code)


def _translate(wish: dict[str, str], api_key: str, attempt: int) -> str:
    body = {"q": wish["text"], "source": wish["source"], "target": wish["target"], "api_key": api_key}
    later = _later(attempt, "provider_unavailable")
    try:
        response = httpx.post(setting("TRANSLATIONS_PROVIDER"), json=body, timeout=60, trust_env=False)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        raise later from None
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise later
    if response.is_client_error:
        raise Refusal("provider_refused")
    return Answer.model_validate_json(response.raise_for_status().content).text

"""What must be settled before the code of a restored or sealed job may start."""

import json

from surefoot import sealing
from surefoot._client import meta
from surefoot._db.runs import Report
from surefoot._worker.runner.assignment import Assignment
from surefoot.errors import ConfigurationError, KeysUnavailable, Sealed

_TRY_KEYS_AGAIN_IN = 5.0


async def admit(run: Assignment) -> tuple[str, Report] | None:
    """Open the content and fetch a sealer, so that no result is lost for want of one. Or say why the run is off."""
    if run.restored and run.task.guarantee == "at_most_once":
        return "held", {"code": "restored", "error": "it may have run before the database was restored"}
    is_sealed = sealing.is_sealed(run.payload)
    has_sealed_meta = sealing.is_sealed(run.meta or "")
    if is_sealed or has_sealed_meta or run.task.encrypted:
        try:
            if is_sealed:
                run.envelope = run.payload
                run.payload = await sealing.open(run.payload, awaited=run.task.is_async)
            if run.meta and has_sealed_meta:
                run.meta = meta.encode(json.loads(await sealing.open(run.meta, awaited=run.task.is_async)))
            run.sealer = await sealing.sealer(awaited=run.task.is_async)
        except (Sealed, ConfigurationError) as error:
            return "unstarted", want_of_key(error)
    return None


def want_of_key(error: BaseException) -> Report:
    code = "keys_unavailable" if isinstance(error, KeysUnavailable) else "no_key"
    return {"code": code, "error": str(error), "origin": str(error), "delay": _TRY_KEYS_AGAIN_IN}

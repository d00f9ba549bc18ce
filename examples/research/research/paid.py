"""Calls that cost money, made so that nobody is charged twice without choosing to be."""

import os
from functools import partial

import surefoot
from research.model import InDoubt, Model, Rejected, Unavailable
from research.pipeline import Answer, Ask

MODEL = Model(
    url=os.environ.get("RESEARCH_MODEL_URL", "http://127.0.0.1:8001/v1"),
    name=os.environ.get("RESEARCH_MODEL", "local"),
    api_key=os.environ.get("RESEARCH_MODEL_KEY", ""),
    timeout=float(os.environ.get("RESEARCH_MODEL_TIMEOUT", "300")),
    max_tokens=int(os.environ.get("RESEARCH_MODEL_MAX_TOKENS", "0")) or None,
    proxy=os.environ.get("RESEARCH_MODEL_PROXY"),
)
TAKES_KEYS = os.environ.get("RESEARCH_MODEL_IDEMPOTENT") == "1"
RETRY = surefoot.Retry(attempts=5, delay=float(os.environ.get("RESEARCH_RETRY_DELAY", "10")))
LONGEST_WAIT = 900  # seconds. If the provider asks for more, the user had better be told

# Each run of a child makes at most one call, so CALLS counts starts. Calls differ in size, so each acquires its TOKENS.
CALLS = surefoot.Limit("model", concurrency=4, rate=os.environ.get("RESEARCH_MODEL_RATE", "120/min"))
TOKENS = surefoot.Limit("model tokens", rate=os.environ.get("RESEARCH_MODEL_TOKENS", "200000/min"))

TASK = {
    "encrypted": True,
    "limits": [CALLS],
    "retry": RETRY,
    "timeout": RETRY.attempts * MODEL.timeout + 60,
    "isolated": not TAKES_KEYS,  # where `once` would move it anyway
}


def asking(ctx: surefoot.Context, *, stream: str | None = None, whole: bool = True) -> Ask:
    """The model, for one call in this job. The answer is emitted to `stream` as it comes."""

    def call(instructions: str, message: str, key: str | None) -> Answer:
        try:
            return MODEL.ask(instructions, message, key, partial(ctx.emit, stream) if stream else None)
        except Rejected as error:
            raise surefoot.Fail("model_rejected", str(error)) from error
        except Unavailable as error:
            if (error.retry_after or 0) > LONGEST_WAIT:
                raise surefoot.Fail("model_unavailable", str(error)) from error
            after = max(error.retry_after, RETRY.delay) if error.retry_after else None
            raise surefoot.Retryable("model_unavailable", str(error), after=after) from error
        except InDoubt as error:  # with a key, a repeat is free
            raise (surefoot.Retryable if key else surefoot.Uncertain)(error.code, str(error)) from error

    def ask(instructions: str, message: str) -> Answer:
        # An estimate: about three bytes to a token, and the longest answer that is likely.
        ctx.acquire("tokens", TOKENS, cost=len((instructions + message).encode()) // 3 + (MODEL.max_tokens or 1000))
        if TAKES_KEYS:
            key = ctx.idempotency_key("ask")
            answer = ctx.using(retry=RETRY, timeout=MODEL.timeout).step("ask", call, instructions, message, key)
        else:
            answer = ctx.using(timeout=MODEL.timeout).once("ask", call, instructions, message, None)
        if whole and answer.cut_short:  # outside the step, since it was charged for
            raise surefoot.Fail("answer_cut_short")
        return answer

    return ask

"""One call to an OpenAI-compatible endpoint. It never retries: each try may be charged for."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import urllib3
from pydantic import AliasChoices, BaseModel, Field
from urllib3 import BaseHTTPResponse, exceptions

from research.pipeline import Answer

LONGEST_ANSWER = 150_000  # characters. A model can repeat itself for as long as it is read
LARGEST_JSON = 4 * 2**20  # of a whole answer, or of one event
CUT_SHORT = ("length", "model_length", "content_filter")  # values of `finish_reason`
BROKEN_OFF = ("error", "abort")
REASONING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)  # which some servers leave in the text


class Rejected(Exception):
    """Nothing was charged, and trying again will not help."""


class Unavailable(Exception):
    """Nothing was charged, and a later try may work."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class InDoubt(Exception):
    """There is no answer, and nobody knows whether the call was charged for."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message = Field(_Message(), validation_alias=AliasChoices("message", "delta"))
    finish_reason: str | None = None


class _Completion(BaseModel):
    """A whole answer, or one event of a streamed one."""

    choices: list[_Choice] | None = None
    model: str | None = None
    error: object = None


@dataclass(frozen=True)
class Model:
    url: str
    name: str
    api_key: str = field(default="", repr=False)
    timeout: float = 300  # seconds of silence
    max_tokens: int | None = None
    proxy: str | None = None

    def ask(
        self, instructions: str, message: str, key: str | None = None, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        """`key` is an idempotency key. With `on_text`, the answer is streamed, and that gets each piece of it."""
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": message}]
        fields = {"model": self.name, "messages": messages, "stream": bool(on_text), "max_tokens": self.max_tokens}
        body = io.BytesIO(json.dumps({name: value for name, value in fields.items() if value}).encode())
        headers = {
            "Authorization": self.api_key and f"Bearer {self.api_key.strip()}",
            "Content-Length": str(len(body.getvalue())),
            "Content-Type": "application/json",
            "Idempotency-Key": key,
        }
        options = {"retries": False, "timeout": urllib3.Timeout(connect=10, read=self.timeout)}
        try:
            # On a new connection: an old one may have gone stale, and its failure would leave the call in doubt.
            with (
                urllib3.ProxyManager(self.proxy, **options) if self.proxy else urllib3.PoolManager(**options) as http,
                http.request(
                    "POST",
                    f"{self.url.rstrip('/')}/chat/completions",
                    body=body,
                    headers={name: value for name, value in headers.items() if value},
                    preload_content=False,
                ) as response,
            ):
                _check_status(response)
                return self._read(response, on_text)
        except exceptions.HTTPError as error:
            if body.tell() == 0:  # none of it was sent
                raise Unavailable(f"the model's endpoint cannot be reached: {error}") from error
            code = "timeout" if isinstance(error, exceptions.ReadTimeoutError) else "connection_lost"
            raise InDoubt(code, str(error)) from error

    def _read(self, response: BaseHTTPResponse, on_text: Callable[[str], None] | None) -> Answer:
        text, model, finish_reason = "", self.name, None
        for completion in _completions(response):
            if completion.error:
                raise InDoubt("model_error", f"the model's endpoint reported {str(completion.error)[:500]}")
            model = completion.model or model
            for choice in completion.choices or ():
                finish_reason = choice.finish_reason or finish_reason
                if piece := choice.message.content:
                    text += piece
                    if on_text:
                        on_text(piece)
            if len(text) > LONGEST_ANSWER:
                text, finish_reason = text[:LONGEST_ANSWER], "length"
                break
        if finish_reason in BROKEN_OFF:
            raise InDoubt("model_error", f"the model's endpoint ended the answer with {finish_reason!r}")
        answer = Answer(REASONING.sub("", text), model, cut_short=finish_reason in CUT_SHORT)
        if not (answer.text.strip() or answer.cut_short):
            raise InDoubt("answer_malformed", "the answer has no text")
        return answer


def _check_status(response: BaseHTTPResponse) -> None:
    if response.status == 200:
        return
    reason = f"the model's endpoint answered {response.status}"
    with suppress(exceptions.HTTPError):  # the status says enough
        reason += f": {response.read(500).decode(errors='replace')}"
    if response.status in (408, 409, 429, 503):
        raise Unavailable(reason, _retry_after(response))
    raise Rejected(reason) if 300 <= response.status < 500 else InDoubt("model_error", reason)


def _retry_after(response: BaseHTTPResponse) -> float | None:
    with suppress(exceptions.InvalidHeader):
        return urllib3.Retry().get_retry_after(response)
    return None


def _completions(response: BaseHTTPResponse) -> Iterator[_Completion]:
    try:
        if "text/event-stream" not in response.headers.get("Content-Type", ""):  # not every endpoint can stream
            yield _Completion.model_validate_json(response.read(LARGEST_JSON))
            return
        for data in _events(response):
            if data == "[DONE]":
                return
            yield (completion := _Completion.model_validate_json(data))
            if any(choice.finish_reason for choice in completion.choices or ()):
                return
    except ValueError as error:
        raise InDoubt("answer_malformed", str(error)) from error
    raise InDoubt("connection_lost", "the stream stopped before the answer's end")


def _events(response: BaseHTTPResponse) -> Iterator[str]:
    """The data of each server-sent event, as soon as it is whole."""
    response.auto_close = False  # which TextIOWrapper needs
    lines, data = io.TextIOWrapper(response, encoding="utf-8-sig"), ""
    while line := lines.readline(LARGEST_JSON):
        if len(data) + len(line) >= LARGEST_JSON:
            raise ValueError("an event is too large")
        if line.startswith("data:"):
            data += line.removeprefix("data:")
        elif line == "\n" and data:
            yield data.strip()
            data = ""

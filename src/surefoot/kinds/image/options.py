"""What the task and the sandbox both validate."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field


def _usual_spelling(name: object) -> object:
    return name.lower().replace("jpg", "jpeg") if isinstance(name, str) else name


Format = Annotated[Literal["jpeg", "png", "webp"], BeforeValidator(_usual_spelling)]
Side = Annotated[int, Field(strict=True, gt=0, le=2**31 - 1)]

"""A sandboxed function with its limits."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Declaration(NamedTuple):
    fn: Callable[..., Any]
    timeout: float
    memory: int
    max_result: int
    reads: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.fn.__module__}.{self.fn.__qualname__}"

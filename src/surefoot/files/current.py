"""The store that a `File` is read from when it has none of its own."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surefoot.files.store import Files

URL_VARIABLE = "SUREFOOT_FILES"

_provider: "Callable[[], Files | None] | None" = None


def set_provider(provider: "Callable[[], Files | None] | None") -> None:
    """Say how to find the running job's store. It is asked only when a file is read, and gives None outside a job."""
    global _provider
    _provider = provider


def current_store() -> "Files":
    store = _provider() if _provider else None
    return store or _default_store(os.environ.get(URL_VARIABLE) or None)


@lru_cache(maxsize=1)
def _default_store(url: str | None) -> "Files":
    from surefoot.files.store import Files  # a store makes files, and a file finds its store

    return Files(url)

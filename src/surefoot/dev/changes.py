"""Noticing that an app's code has changed."""

import contextlib
import importlib.util
import os
from collections.abc import Generator, Iterator
from pathlib import Path

from surefoot.errors import ConfigurationError

_NOT_THE_APP = {"site-packages", "node_modules"}
_TICK_MS = 200


def code_directories(app_path: str) -> list[Path]:
    """The working directory, and the app's own if its source is elsewhere, as after an editable install."""
    here = Path.cwd()
    package = app_path.partition(":")[0].partition(".")[0]
    spec = importlib.util.find_spec(package) if package.isidentifier() else None  # This imports nothing.
    if spec is None or not spec.has_location or spec.origin is None:
        return [here]
    home = Path(spec.origin).resolve().parent
    return [here] if home.is_relative_to(here) or _NOT_THE_APP & set(home.parts) else [here, home]


def watch_code(directories: list[Path]) -> Generator[list[Path], None, None]:
    """The Python files that have changed, if any, a few times a second. Watching begins with the first answer."""
    if importlib.util.find_spec("watchfiles") is None:
        raise ConfigurationError("`surefoot dev` needs watchfiles; install surefoot with its `dev` extra")
    while True:
        try:
            for paths in _watch(directories):
                yield sorted(path for path in paths if any(_is_code(path, directory) for directory in directories))
        except (OSError, RuntimeError) as error:
            if "Unable to decode path" not in str(error):  # A name that is not UTF-8 ends a watch: begin another.
                raise ConfigurationError(
                    f"cannot watch {directories[0]} for changes: {error}; set WATCHFILES_FORCE_POLLING=1"
                ) from None


def forget_bytecode(sources: list[Path]) -> None:
    """Python takes a source for unchanged if it has the same size and was saved within the same second."""
    for source in sources:
        with contextlib.suppress(OSError):
            os.unlink(importlib.util.cache_from_source(str(source)))


def _watch(directories: list[Path]) -> Iterator[set[Path]]:
    import watchfiles

    # With a filter of its own, watchfiles says nothing for as long as other files keep changing.
    for changes in watchfiles.watch(
        *directories,
        watch_filter=None,
        debounce=_TICK_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        yield {Path(path) for _, path in changes}


def _is_code(path: Path, directory: Path) -> bool:
    if path.suffix != ".py" or not path.is_relative_to(directory):
        return False
    return not any(part.startswith(".") or part in _NOT_THE_APP for part in path.relative_to(directory).parts)

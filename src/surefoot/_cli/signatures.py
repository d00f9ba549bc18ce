"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., None]


def shared_options(options: Mapping[str, tuple[Any, object]]) -> Callable[[Command], Command]:
    """Show Typer these options, each an annotation and a default, in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in options.items()
        ]
        command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        return command

    return decorate

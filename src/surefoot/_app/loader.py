"""Finding an app from `module:attribute`."""

import importlib
import os
import sys
import traceback

from typing_extensions import TypeVar

from surefoot._app.registry import Registry
from surefoot.errors import BrokenImport, ConfigurationError, SurefootError

A = TypeVar("A", bound=Registry, default=Registry)


def load_app(path: str, kind: type[A] = Registry) -> A:  # type: ignore[assignment]
    module_name, _, attribute = path.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]) or module_name.endswith(".py"):
        guess = module_name.removesuffix(".py").strip("./").replace("/", ".") or "tasks"
        raise ConfigurationError(f"{path!r} is not an app's path: write module:attribute, such as {guess}:app")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ConfigurationError(
                f"there is no module {module_name!r} in {os.getcwd()} or installed: run this from your project"
            ) from None
        raise BrokenImport(f"importing {module_name} failed: {describe_failure(error)}") from None

    app = getattr(module, attribute, None)
    if not isinstance(app, kind):
        apps = [name for name, value in vars(module).items() if isinstance(value, kind)]
        remedy = f"did you mean {module_name}:{apps[0]}?" if apps else f"add `{attribute} = surefoot.App()` to it"
        raise ConfigurationError(f"{module_name} has no surefoot App named {attribute!r}: {remedy}")
    return app


def describe_failure(error: BaseException) -> str:
    """One line about an error in the app's start-up, with the last place in the app's own code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    frames = [frame for frame in frames if not frame.filename.startswith(os.path.dirname(os.path.dirname(__file__)))]
    own = [
        frame for frame in frames if frame.filename.startswith(os.getcwd()) and "site-packages" not in frame.filename
    ]
    place = [f" ({frame.filename}, line {frame.lineno})" for frame in own or frames]
    kind = "" if isinstance(error, SurefootError) else f"{type(error).__name__}: "
    return f"{kind}{error}{place[-1] if place and not isinstance(error, SyntaxError) else ''}"

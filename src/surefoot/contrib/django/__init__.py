"""A backend for Django's Tasks framework, and a surefoot app on Django's database."""

import importlib
from typing import TYPE_CHECKING, Any

from surefoot.contrib.django.configuration import database_of
from surefoot.contrib.django.hosting import app_for

__all__ = ["Backend", "TaskContext", "app", "as_job", "options"]

if TYPE_CHECKING:
    from surefoot._app.app import App
    from surefoot.contrib.django.backend import Backend, as_job
    from surefoot.contrib.django.declaring import options
    from surefoot.contrib.django.running import TaskContext

    app: App
    """The surefoot app on Django's database."""

_MODULES = {"Backend": "backend", "as_job": "backend", "options": "declaring", "TaskContext": "running"}


def __getattr__(name: str) -> Any:
    """`app` depends on the settings, which may not be loaded yet, and the rest on the Tasks framework."""
    if name == "app":
        return app_for(database_of(None))
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Finding Django's tasks, of which Django keeps no list."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from surefoot.contrib.django.configuration import is_imported_by_workers, is_module_name
from surefoot.contrib.django.framework import Task
from surefoot.contrib.django.sources import declares_task

if TYPE_CHECKING:
    DjangoTask = Task[..., Any]
else:
    DjangoTask = Task


def may_import(path: str) -> bool:
    """Whoever can enqueue chooses this path, and importing runs code: so only a module that is there for tasks."""
    module, _, function = path.rpartition(".")
    return is_imported_by_workers(module) or declares_task(module, function)


def find_task(path: str) -> DjangoTask | None:
    """By its `module_path`. Raises whatever importing the module raises, unless there is no such module."""
    module_name = path.rpartition(".")[0]
    if not is_module_name(module_name) or not (module_name in sys.modules or may_import(path)):
        return None
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            return None
        raise
    return next((task for task in tasks_in(module) if task.module_path == path), None)


def tasks_in(module: ModuleType) -> list[DjangoTask]:
    """Those under their function's own name come first: the others may be variants that `using()` made."""
    named = [(name, value) for name, value in vars(module).items() if issubclass(type(value), Task)]
    named.sort(key=lambda item: item[0] != item[1].name)
    return [task for _, task in named if task.func.__module__ == module.__name__]

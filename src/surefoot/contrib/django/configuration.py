"""What the project's settings say. None of this needs the Tasks framework, which Django 5.2 may lack."""

import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Protocol

from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS
from django.utils.module_loading import import_string, module_has_submodule

from surefoot.errors import ConfigurationError


class Configured(Protocol):
    """What a `Backend` takes from its entry in TASKS."""

    alias: str
    queues: set[str]
    database: str
    imported_by_workers: list[str]


def backends() -> list[Configured]:
    """Those in TASKS that are surefoot's, the default one first."""
    entries = sorted(getattr(settings, "TASKS", {}).items(), key=lambda entry: entry[0] != "default")
    classes = [(import_string(params["BACKEND"]), alias, params) for alias, params in entries]
    return [backend(alias, params) for backend, alias, params in classes if hasattr(backend, "imported_by_workers")]


def backend_named(alias: str) -> Configured:
    for backend in backends():
        if backend.alias == alias:
            return backend
    raise ConfigurationError(f"TASKS[{alias!r}] is not a surefoot backend")


def database_of(alias: str | None) -> str:
    """That of this backend, or else of the first. A project that has only surefoot's own tasks needs no backend."""
    if alias:
        return backend_named(alias).database
    return next((backend.database for backend in backends()), DEFAULT_DB_ALIAS)


def is_imported_by_workers(module: str) -> bool:
    """Producers and workers go by the settings alone, so they agree whatever each happens to have imported."""
    roots = [*(f"{config.name}.tasks" for config in apps.get_app_configs()), *_listed()]
    return any(f"{module}.".startswith(f"{root}.") for root in roots)


def import_task_modules() -> list[ModuleType]:
    """The `tasks` of each installed app and the IMPORTS, with their submodules."""
    configs = [config for config in apps.get_app_configs() if module_has_submodule(config.module, "tasks")]
    return [module for root in [*(f"{config.name}.tasks" for config in configs), *_listed()] for module in _walk(root)]


def is_module_name(name: str) -> bool:
    """A program has none: importing it would run it."""
    return all(part and part != "__main__" for part in name.split("."))


def _listed() -> list[str]:
    return [name for backend in backends() for name in backend.imported_by_workers]


def _walk(name: str) -> Iterator[ModuleType]:
    module = importlib.import_module(name)
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        if is_module_name(found.name):
            yield from _walk(found.name)

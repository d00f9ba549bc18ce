"""Django's Tasks framework or its backport, whichever this version of Django needs."""

import importlib

import django

PACKAGE = "django.tasks" if django.VERSION >= (6,) else "django_tasks"

_tasks, exceptions, signals = (importlib.import_module(PACKAGE + part) for part in ("", ".exceptions", ".signals"))
task, default_task_backend = _tasks.task, _tasks.default_task_backend
InvalidTask = exceptions.InvalidTask if PACKAGE == "django.tasks" else exceptions.InvalidTaskError

"""Giving an app all the tasks of the project, as a worker needs them."""

import functools

from surefoot.contrib.django.configuration import backends, import_task_modules
from surefoot.contrib.django.hosting import DjangoApp


def load_tasks(app: DjangoApp) -> None:
    modules = import_task_modules()
    if not backends():
        return
    from surefoot.contrib.django import declaring, finding  # only these need the Tasks framework

    for module in modules:
        for task in finding.tasks_in(module):
            declaring.declare(app, task)
    for on_loop in False, True:
        declaring.declare_on_demand(app, on_loop=on_loop)


_load_once = functools.cache(load_tasks)


def load_tasks_once(app: object) -> None:
    if isinstance(app, DjangoApp):
        _load_once(app)

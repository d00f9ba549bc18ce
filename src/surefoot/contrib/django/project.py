"""What a worker imports: `app`, with all the tasks of the project that DJANGO_SETTINGS_MODULE names."""

import copy
import logging
import os
from collections.abc import Iterator
from functools import partial

import django
from django.apps import apps
from django.conf import settings

from surefoot._common import logs
from surefoot.contrib.django.configuration import database_of
from surefoot.contrib.django.connections import check_health
from surefoot.contrib.django.hosting import app_for
from surefoot.contrib.django.launching import BACKEND_VARIABLE, adopt_databases, adopt_test_environment
from surefoot.contrib.django.loading import load_tasks

if not apps.ready:
    adopt_databases()
    check_health(settings.DATABASES)  # before a pool is made
    django.setup()
    adopt_test_environment()

app = app_for(database_of(os.environ.get(BACKEND_VARIABLE)))
load_tasks(app)


@app.lifespan
def _keep_content_out_of_the_log() -> Iterator[None]:
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, logs.TextFormatter | logs.JsonFormatter):
            handler.addFilter(partial(_without_content, handler))
    yield


def _without_content(handler: logging.Handler, record: logging.LogRecord) -> bool:
    """Django logs the message of what a task, receiver or callback raised. Only the project's handlers get that."""
    if record.name in ("django.tasks", "django_tasks"):  # the worker has its own line for each job
        return False
    if record.name.startswith("django.") and record.exc_info and (error := record.exc_info[1]):
        record = copy.copy(record)
        record.msg, record.args, record.exc_info = "Django caught %s", (logs.origin(error),), None
        handler.handle(record)  # only from Python 3.12 may a filter return another record
        return False
    return True

import json
import logging
import os

import django
from psycopg.conninfo import conninfo_to_dict


def database(url):
    parts = conninfo_to_dict(url)
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {"ENGINE": "django.db.backends.postgresql", **{name: parts.get(part, "") for name, part in names.items()}}


DATABASES = {
    "default": database(os.environ.get("TEST_DJANGO_URL", "dbname=unset"))
    | json.loads(os.environ.get("TEST_DJANGO_DATABASE", "{}"))
}
INSTALLED_APPS = ["surefoot.contrib.django", "tests.contrib.project.shop"]
TASKS = {
    "default": {
        "BACKEND": "surefoot.contrib.django.Backend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {"IMPORTS": ["tests.contrib.project.listed"]},
    },
    "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
}
if django.VERSION < (6,):
    INSTALLED_APPS.append("django_tasks")
    TASKS["immediate"]["BACKEND"] = "django_tasks.backends.immediate.ImmediateBackend"
if log_file := os.environ.get("TEST_DJANGO_LOG"):
    LOGGING = {
        "version": 1,  # so it disables the other loggers that exist
        "formatters": {"jobs": {"format": "{job_id} {name} {message}", "style": "{"}},
        "handlers": {"file": {"class": "logging.FileHandler", "filename": log_file, "formatter": "jobs"}},
        "loggers": {"django": {}, "django_tasks": {}},
        "root": {"handlers": ["file"], "level": "WARNING"},
    }
if dsn := os.environ.get("TEST_DSN"):
    import sentry_sdk
    from sentry_sdk.integrations.logging import LoggingIntegration

    sentry_sdk.init(dsn, integrations=[LoggingIntegration(event_level=logging.ERROR)])  # the default before version 3
if url := os.environ.get("TEST_DJANGO_SECOND_URL"):
    DATABASES["second"] = database(url)
    TASKS["second"] = {**TASKS["default"], "QUEUES": ["bulk"], "OPTIONS": {"DATABASE": "second"}}

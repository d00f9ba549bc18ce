import json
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
if url := os.environ.get("TEST_DJANGO_SECOND_URL"):
    DATABASES["second"] = database(url)
    TASKS["second"] = {**TASKS["default"], "QUEUES": ["bulk"], "OPTIONS": {"DATABASE": "second"}}

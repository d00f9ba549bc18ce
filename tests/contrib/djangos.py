"""Django in the tests' own process, with the settings of `tests.contrib.project`."""

import contextlib

from tests.contrib.project import settings as project

SETTINGS = project.__name__


def set_up_django():
    import django
    from django.conf import settings

    if not settings.configured:  # not by the module's name, which would change this process's time zone
        settings.configure(
            **{name: value for name, value in vars(project).items() if name.isupper()}, LOGGING_CONFIG=None
        )
        django.setup()


@contextlib.contextmanager
def django_on(url, **options):
    set_up_django()
    from django.db import connections

    from surefoot.contrib.django.hosting import close_apps

    connections.settings["default"].update(project.database(url), OPTIONS=options)
    try:
        yield
    finally:
        connections.close_all()
        close_apps()

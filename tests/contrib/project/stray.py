"""No worker imports this when it starts."""

from surefoot.contrib.django import options
from tests.contrib.project.framework import task


@task(queue_name="mail", priority=7)
def stray(value):
    return value


async def astray(value):
    return value


astray = task(priority=1)(astray)


def disguised():
    pass


disguised = [task(disguised)].pop()


@task
@options(guarantee="at_most_once")
def stray_with_options():
    pass

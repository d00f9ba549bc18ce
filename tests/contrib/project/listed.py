"""Named in IMPORTS."""

from surefoot.contrib.django import options
from tests.contrib.project.framework import task


@task
@options(timeout=60)
def listed():
    return "listed"

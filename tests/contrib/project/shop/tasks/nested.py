from tests.contrib.project.framework import task


@task
def in_submodule():
    return "nested"

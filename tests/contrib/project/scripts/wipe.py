from tests.contrib.project.framework import task


def main():
    pass


@task
def other():
    pass

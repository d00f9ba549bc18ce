from surefoot.contrib.django.configuration import backend_named
from surefoot.contrib.django.launching import APP_PATH, Launcher


class Command(Launcher):
    help = (
        "Run tasks. Takes the options of `surefoot worker`, such as --queue, --concurrency, --max-memory and --burst. "
        "With --backend and no --queue, it serves that backend's QUEUES."
    )

    def invocation(self, given: list[str], backend: str | None) -> tuple[list[str], dict[str, str]]:
        if backend and not any(argument.partition("=")[0] == "--queue" for argument in given):
            given += [f"--queue={queue}" for queue in sorted(backend_named(backend).queues)]
        return ["worker", APP_PATH, *given], {}

from surefoot.contrib.django.addresses import conninfo_of
from surefoot.contrib.django.configuration import database_of
from surefoot.contrib.django.launching import Launcher


class Command(Launcher):
    help = "Run a surefoot command, such as `jobs`, `show ID` or `retry ID`, on the project's database."

    def invocation(self, given: list[str], backend: str | None) -> tuple[list[str], dict[str, str]]:
        return given, {"SUREFOOT_DATABASE_URL": conninfo_of(database_of(backend))}

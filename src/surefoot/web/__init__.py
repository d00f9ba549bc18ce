"""The HTTP API and the dashboard, as one ASGI application. Its libraries load when `create_app` is first named."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from surefoot.errors import ConfigurationError
from surefoot.web.access import Access

__all__ = ["Access", "create_app"]


def check_installed() -> None:
    for library in "fastapi", "jinja2", "msgspec", "python_multipart", "uvicorn":
        if find_spec(library) is None:
            raise ConfigurationError(f"the API and the dashboard need {library}; install surefoot with its `web` extra")


if TYPE_CHECKING:
    from surefoot.web.application import create_app
else:

    def __getattr__(name: str) -> object:
        if name != "create_app":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        check_installed()
        from surefoot.web.application import create_app

        return create_app

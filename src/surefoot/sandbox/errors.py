"""What a sandboxed call raises when it ends without a result."""

import functools
from typing import Literal

from surefoot.errors import SurefootError

Code = Literal["timeout", "memory", "crashed"]

# The built-in errors that a caller can still catch by their own class. None steers control flow, as StopIteration does.
MIRRORED: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(ArithmeticError, OverflowError, ZeroDivisionError),
        *(LookupError, IndexError, KeyError),
        *(OSError, FileNotFoundError, IsADirectoryError, PermissionError),
        *(RuntimeError, NotImplementedError, RecursionError),
        *(AssertionError, AttributeError, EOFError, ImportError, MemoryError, TypeError, ValueError),
    )
}


class SandboxError(SurefootError):
    """A sandboxed call timed out, ran out of memory or ended without a valid result. `code` says which."""

    _mirrors = ""

    def __init__(self, code: Code, message: str = "") -> None:
        Exception.__init__(self, code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code

    def __reduce__(self) -> tuple[object, ...]:
        return breach, (self.code, self.message, self._mirrors), self.__dict__


def breach(code: Code, message: str, mirrors: str = "") -> SandboxError:
    """A `SandboxError` that is also an instance of the built-in error of this name."""
    mirrors = "MemoryError" if code == "memory" else mirrors
    return (_mirror(mirrors) if mirrors in MIRRORED else SandboxError)(code, message)


@functools.cache
def _mirror(name: str) -> type[SandboxError]:
    return type("SandboxError", (SandboxError, MIRRORED[name]), {"_mirrors": name, "__module__": __name__})

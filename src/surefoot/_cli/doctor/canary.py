"""A sandboxed function to try the sandbox with."""

from surefoot.sandbox import sandboxed


@sandboxed
def run() -> None:
    pass

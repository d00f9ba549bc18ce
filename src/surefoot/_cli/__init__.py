"""The `surefoot` command."""

from surefoot._cli.main import main

__all__ = ["main"]

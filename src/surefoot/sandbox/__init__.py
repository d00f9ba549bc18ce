"""Run a function that reads untrusted input in a fresh, confined process.

caller   `call` copies the arguments in, and asks its `server` for a process
  monitor   a new interpreter that runs none of the user's code, and enforces the limits
    template   confines itself, imports the function's module, and forks
      child      narrows the guards to one call, and runs it
"""

from surefoot.sandbox.errors import SandboxError
from surefoot.sandbox.function import Sandboxed, check_modules, sandboxed

__all__ = ["SandboxError", "Sandboxed", "check_modules", "sandboxed"]

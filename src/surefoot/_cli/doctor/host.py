"""Checks of this machine and environment: storage, the sandbox and keys."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterator
from typing import cast

from surefoot import sandbox, sealing
from surefoot._app.app import App
from surefoot._app.loader import load_app
from surefoot._cli.doctor.findings import Finding, failed, listed, ok, skipped, warning
from surefoot._worker import preload
from surefoot.errors import ConfigurationError, Sealed, SurefootError
from surefoot.files import Files
from surefoot.sandbox.function import declared
from surefoot.sandbox.guards import ALLOW_MISSING
from surefoot.sealing.settings import PRIVATE_KEY, PUBLIC_KEY, read_settings

_SANDBOXED_KINDS = "surefoot.kinds.image", "surefoot.kinds.pdf", "surefoot.kinds.workbook"  # declared at first use
_PROBE = b"surefoot doctor"


def check_import(app_path: str | None) -> tuple[App, Finding | None]:
    """The app, and whether a worker's runners can share its import."""
    if app_path is None:
        return App(), None
    if not preload.IS_SUPPORTED:
        return load_app(app_path, App), skipped("each runner imports the app, since only on Linux is a fork safe")
    imported = preload.Preload(app_path)
    app = cast(App, imported.app)
    if hazard := imported.hazard():
        return app, warning(
            f"importing {app_path} {hazard}, so runners cannot be forked from one import, and each pays for its own",
            "do that in a lifespan, or at its first use",
        )
    return app, ok("runners are forked from one import of the app, and share its memory")


def check_storage(files: Files) -> Iterator[Finding]:
    try:
        with tempfile.TemporaryFile(buffering=0) as scratch:
            scratch.write(_PROBE)
    except OSError as error:
        yield failed(
            f"a worker needs a temporary directory, and none can be written ({error.strerror})",
            "set TMPDIR to a writable directory, or mount one at /tmp",
        )
    if not files.url:
        yield skipped("no file store is set, which only tasks that use files need: see SUREFOOT_FILES")
        return
    try:
        root = files.directory
        if root and not root.exists():
            yield warning(f"{root} does not exist", "run `surefoot init`, or mount the volume that belongs there")
            return
        file = files.put(_PROBE, "doctor")
        try:
            files.open(file).close()
        finally:
            files.delete(file)
    except (SurefootError, OSError) as error:
        yield failed(str(error), "set SUREFOOT_FILES to a store in which this user can write, read and delete")
        return
    if root and root.stat().st_mode & stat.S_IWOTH:
        yield warning(f"every user of this machine can write in {root}", "give the store a directory of mode 0700")
    else:
        yield ok(f"wrote, read and deleted a file in {files.url}")


def check_sandbox(app: App) -> Iterator[Finding]:
    from surefoot._cli.doctor import canary  # not before, since it declares a function

    is_needed = any(module != canary.__name__ for module, _ in declared) or any(
        task.__module__.startswith(_SANDBOXED_KINDS) for task in app.tasks.values()
    )
    try:
        canary.run()
    except SurefootError as error:
        message, _, remedy = str(error).partition("). ")
        finding = failed if is_needed else warning
        yield finding(
            f"{message})" if remedy else message, remedy or "sandboxed functions cannot run until it is fixed"
        )
        return
    try:
        sandbox.check_modules()
    except SurefootError as error:
        yield failed(str(error), "keep sandboxed functions in modules that import without secrets, files or network")
        return
    if allowed := os.environ.get(ALLOW_MISSING, "").strip():
        yield warning(f"sandboxed functions may run without {allowed}", f"unset {ALLOW_MISSING} in production")
    else:
        yield ok("a function ran under every guard")


def check_keys(encrypted: Collection[str], levels: Collection[str]) -> Iterator[Finding]:
    """`encrypted` are the kinds that need keys, and `levels` say whether this is a worker's environment."""
    settings = read_settings()
    if not (settings.public_keys or settings.private_keys or settings.vault_keys):
        if encrypted:
            yield failed(
                f"no key is set, and these kinds are encrypted: {listed(encrypted)}",
                f"set {PUBLIC_KEY} for producers and {PRIVATE_KEY} for workers; `surefoot init` makes a pair",
            )
        else:
            yield skipped("no key is set, and no kind is encrypted")
        return
    try:
        envelope = sealing.seal(_PROBE)
    except (ConfigurationError, Sealed) as error:
        yield failed(str(error), "mend the key settings: nothing can be sealed until then")
        return
    try:
        sealing.unseal(envelope)
    except SurefootError as error:
        if settings.private_keys or (encrypted and "worker" in levels):
            yield failed(f"what is sealed here cannot be opened here: {error}", "give workers the key that opens it")
        else:
            yield ok("this environment can seal but not open, which suits a producer and not a worker")
        return
    if encrypted and levels and set(levels) <= {"producer", "task"} and settings.private_keys:
        yield warning("a producer holds the private key", f"unset {PRIVATE_KEY}, unless it must read results")
    else:
        yield ok("this environment can seal and open")

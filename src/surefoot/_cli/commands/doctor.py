"""The command `doctor`."""

from typing import Annotated

import typer

from surefoot._admin.verbatim import to_json
from surefoot._admin.words import counted
from surefoot._cli.inputs import AsJson
from surefoot._cli.terminal import paint, plain, say
from surefoot._common import validation

_LOOKS_LIKE = {"ok": "succeeded", "warning": "uncertain", "failed": "failed"}
_INDENT = " " * 21


def doctor(
    app_path: Annotated[
        str | None, typer.Argument(metavar="APP", help="Also check what this app needs, as module:attribute.")
    ] = None,
    snapshot_age: Annotated[float, typer.Option(help="Seconds after which an open snapshot is old.")] = 60,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the database, this machine and the workers, and say how to mend what is wrong."""
    from surefoot._cli.doctor import Status, examine_path

    oldest_snapshot = validation.seconds("--snapshot-age", snapshot_age)
    report = []
    for check, finding in examine_path(app_path, oldest_snapshot=oldest_snapshot):
        report.append({"check": check, **finding._asdict()})
        if not as_json:
            status = paint(f"{finding.status:<7}", _LOOKS_LIKE.get(finding.status))
            say(f"{status}  {check:<10}  {plain(finding.message)}")
            if finding.remedy:
                say(f"{_INDENT}remedy: {plain(finding.remedy)}")

    statuses = [finding["status"] for finding in report]
    failures, warnings = statuses.count(Status.FAILED), statuses.count(Status.WARNING)
    passed = not (failures or (strict and warnings))
    if as_json:
        say(to_json({"ok": passed, "findings": report}))
    else:
        say("", f"{counted(failures, 'failure')}, {counted(warnings, 'warning')}.")
    raise typer.Exit(0 if passed else 1)

"""`workbook.run`: put inputs into an Excel workbook, and give the values that it calculates."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from surefoot import App, Context, Fail, File, InvalidInput, SandboxError
from surefoot.files import FileChanged, FileMissing

__all__ = ["register", "run"]


def run(
    workbook: File | Path,
    inputs: Mapping[str, JsonValue | date | Sequence[Any]],
    outputs: Sequence[str],
    verify: bool = True,
    *,
    allow_errors: bool = False,
) -> dict[str, Any]:
    """The outputs' values by the names asked for. What cannot be calculated as Excel would raises `Fail`."""
    try:
        from surefoot.kinds.workbook.calculation import calculate
    except ModuleNotFoundError as error:
        raise Fail("missing_extra", f"workbook.run needs {error.name}: install surefoot[workbook]") from None
    try:
        return calculate(workbook, inputs, outputs, verify, allow_errors)
    except (FileMissing, FileChanged) as error:
        raise Fail("file_missing" if isinstance(error, FileMissing) else "file_changed", str(error)) from None
    except InvalidInput as error:
        raise Fail("invalid_input", str(error)) from None
    except SandboxError as error:
        raise Fail(error.code, f"the workbook is too heavy or malformed: {error.message}") from None


def register(app: App) -> None:
    @app.task("workbook.run", queue="documents")
    def run_workbook(
        ctx: Context,
        workbook: File,
        outputs: list[str],
        inputs: dict[str, JsonValue] | None = None,
        verify: bool = True,
        allow_errors: bool = False,
    ) -> dict[str, Any]:
        """Put inputs into an Excel workbook, and give the values that it calculates."""
        return run(workbook, inputs or {}, outputs, verify, allow_errors=allow_errors)

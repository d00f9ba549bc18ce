"""`workbook.run`: put inputs into an Excel workbook, and return the values that it calculates."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue

from surefoot import App, Context, File
from surefoot.kinds.faults import blaming, require

__all__ = ["register", "run"]

# PHP writes an empty map as [].
_Inputs = Annotated[dict[str, JsonValue] | None, BeforeValidator(lambda given: None if given == [] else given)]


def run(
    workbook: File | Path | str,
    inputs: Mapping[str, object],
    outputs: Sequence[str],
    verify: bool = True,
    *,
    allow_errors: bool = False,
) -> dict[str, Any]:
    """The outputs' values by the names asked for. What cannot be calculated as Excel would raises `Fail`."""
    require("workbook", "defusedxml", "ironcalc")
    from surefoot.kinds.workbook.calculation import calculate

    with blaming("workbook"):
        source = File(workbook) if isinstance(workbook, str) else workbook
        return calculate(source, inputs, outputs, verify, allow_errors)


def register(app: App) -> None:
    """Declare `workbook.run` on this app."""

    @app.task("workbook.run", queue="documents")
    def run_workbook(
        ctx: Context,
        workbook: File,
        outputs: list[str],
        inputs: _Inputs = None,
        verify: bool = True,
        allow_errors: bool = False,
    ) -> dict[str, Any]:
        """Put inputs into an Excel workbook, and return the values that it calculates."""
        return run(workbook, inputs or {}, outputs, verify, allow_errors=allow_errors)

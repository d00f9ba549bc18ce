"""Keeping every report of progress, where a worker would store only a few."""

from collections.abc import Callable

from surefoot._run.run import Run

Report = tuple[float, float | None, str | None]  # done, total and message


def noting(reports: list[Report]) -> Callable[[Run], None]:
    def note(run: Run) -> None:
        run.progress_is_news = False
        if run.progress:
            reports.append(run.progress)

    return note

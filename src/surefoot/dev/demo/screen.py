"""What the demo shows. In a pipe, it is the same text without colours and progress bars."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from surefoot import Event
from surefoot._admin.words import counted
from surefoot.dev.demo.audit import Check, Evidence
from surefoot.dev.demo.sources import MOST_BYTES, MOST_FILES, Sources, path_of
from surefoot.dev.demo.tasks import TASKS

_WORK = {
    "parse": "parses the file, which is safe to repeat",
    "hash": "inserts its SHA-256 into a table with no unique key",
    "notify": "sends a message about it (a line in an outbox file)",
}
_GUARANTEES = {task.kind: task.guarantee for task in TASKS}
_STATE_STYLES = {"succeeded": "green", "uncertain": "yellow", "failed": "red"}


class Screen:
    def __init__(self, sources: Sources, doomed: str) -> None:
        self._sources = sources
        self._doomed = doomed
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._started = time.monotonic()
        self.progress = Progress(
            TextColumn("  {task.description:<7}"),
            BarColumn(complete_style="cyan"),
            MofNCompleteColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._bars = {kind: self.progress.add_task(kind, total=len(sources.digests)) for kind in _WORK}

    def introduce(self) -> None:
        sources = self._sources
        self._console.print("What happens to jobs when their worker is killed?\n", style="bold")
        where = self._printable(sources.directory)
        self._console.print(
            f"Three jobs per file, for {counted(len(sources.digests), 'file')} in {where}:", soft_wrap=True
        )
        tasks = Table.grid(padding=(0, 2))
        for kind, work in _WORK.items():
            tasks.add_row(Text(kind, "bold"), Text(_GUARANTEES[kind], "cyan"), work)
        self._indent(tasks)
        if sources.capped:
            self._console.print(f"The rest is left out: the demo takes {MOST_FILES:,} files or {MOST_BYTES >> 20} MiB.")
        if sources.unreadable:
            self._console.print(f"Left out as unreadable: {sources.unreadable:,}.")
        self._console.print()

    def note(self, text: str, style: str = "") -> None:
        self._console.print(Text.assemble((f"{time.monotonic() - self._started:6.1f} s  ", "dim"), (text, style)))

    def advance(self, ended: Mapping[str, int]) -> None:
        for kind, jobs in ended.items():
            self.progress.update(self._bars[kind], completed=jobs)

    def explain(
        self, histories: Mapping[str, Sequence[Event]], evidence: Evidence, checks: Mapping[str, Check]
    ) -> None:
        """The fate of the doomed file's jobs."""
        name = self._printable(path_of(self._doomed).relative_to(self._sources.directory))
        self._console.print(f"\nThe jobs for {name} had done their work, but not yet ended.", style="bold")
        self._console.print("The database tells what became of them:")
        rows = [row for row in evidence.rows if row.file == self._doomed]
        writers = ", ".join(f"from run {row.attempt}" for row in rows)
        fates = {
            "parse": ("Ran again.", "The other worker did the work anew."),
            "hash": ("Committed once.", f"The table has {counted(len(rows), 'row')} for it, {writers}."),
            "notify": (
                "Became uncertain.",
                f"The outbox has {counted(evidence.sent[self._doomed], 'message')} for it.\n"
                "A person decides, with `surefoot resolve` or `surefoot retry`.",
            ),
        }
        for kind, (fate, proof) in fates.items():
            entry = Table.grid(padding=(0, 2))
            entry.add_column(width=13)
            entry.add_row(Text(_GUARANTEES[kind], "cyan"), _history(histories[kind]))
            if checks[kind].passed:
                entry.add_row("", Text.assemble((fate, "bold"), " ", proof))
            self._console.print()
            self._indent(entry)

    def conclude(self, evidence: Evidence, checks: Mapping[str, Check]) -> None:
        self._console.print("\nTotals", style="bold")
        self._indent(_totals(evidence))
        outlines = [job.result for job in evidence.jobs["parse"] if job.result]
        lines, functions = (sum(outline[name] for outline in outlines) for name in ("lines", "functions"))
        found = (
            f"Found {counted(functions, 'function')} in {counted(lines, 'line')} of {counted(len(outlines), 'module')}."
        )
        if others := len(evidence.jobs["parse"]) - len(outlines):
            found += f" Not parsed as Python: {counted(others, 'file')}."
        self._indent(found)
        self._console.print()
        for kind, check in checks.items():
            self._indent(
                Text.assemble(
                    ("ok", "bold green") if check.passed else ("WRONG", "bold red"), f"  {kind}: {check.claim}"
                )
            )
        if all(check.passed for check in checks.values()):
            self._console.print("\nEvery guarantee held. For tasks of your own, run `surefoot dev APP`.", style="bold")
        else:
            self._console.print(
                "\nThe totals are wrong. That is a bug in surefoot: please report it.", style="bold red"
            )

    def _indent(self, content: RenderableType) -> None:
        for segments in self._console.render_lines(Padding(content, (0, 0, 0, 2))):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line)

    def _printable(self, path: Path) -> str:
        """A file's name may hold control characters, or bytes that are no text at all."""
        text = str(path) if str(path).isprintable() else repr(str(path))
        return text.encode(self._console.encoding, "backslashreplace").decode(self._console.encoding)


def _history(events: Sequence[Event]) -> Text:
    steps = [
        Text(event.state + (f" ({event.error_code})" if event.error_code else ""), _STATE_STYLES.get(event.state, ""))
        for event in events
        if event.progress is None and event.attempt > 0
    ]
    return Text(" -> ").join(steps)


def _totals(evidence: Evidence) -> Table:
    table = Table("", box=None, pad_edge=False, header_style="dim")
    for heading in "jobs", "succeeded", "retried", "uncertain":
        table.add_column(heading, justify="right")
    table.add_column("effects")
    effects = {"hash": counted(len(evidence.rows), "row"), "notify": counted(evidence.sent.total(), "message")}
    for kind, jobs in evidence.jobs.items():
        states = [job.state for job in jobs]
        figures = len(jobs), states.count("succeeded"), sum(job.attempts > 1 for job in jobs), states.count("uncertain")
        table.add_row(Text(kind, "bold"), *(f"{figure:,}" for figure in figures), effects.get(kind, ""))
    return table

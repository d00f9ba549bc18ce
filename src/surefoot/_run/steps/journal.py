"""The durable calls of one run, and what its end means for them."""

from surefoot._run.steps.origins import ErrorOrigins
from surefoot._run.steps.performing import StepCalls
from surefoot._run.steps.waits import WaitCalls


class Journal(StepCalls, WaitCalls):
    async def close(self) -> None:
        """Let the steps in flight finish, so that none is cut off by another's end, and refuse new calls."""
        self._closed = True
        for order in list(self._orders.values()):
            order.close()
        pause = 0.001
        while self._in_flight:
            await self._pool.sleep(pause := min(pause * 2, 0.05))

    def dispose(self) -> None:
        """Once the run's end is known. These errors and their frames hold each other, and the task's variables."""
        for error in self.verdict, *(error for error, _ in self._recurring.values()):
            if error is not None:
                error.__traceback__ = error.__context__ = error.__cause__ = None
        self._errors = ErrorOrigins()
        self._recurring.clear()
        self._orders.clear()

    def step_under_way(self) -> str | None:
        return self._departure.latest_step()

    def code_if_recorded(self, error: BaseException) -> str | None:
        """The error code for an error of a wait, which every replay raises again."""
        return self._recurring[id(error)][1] if id(error) in self._recurring else None

    def note_failure(self, error: BaseException) -> None:
        """The task has raised this."""
        self._culprits = self._errors.cut_short() if self._run.stopped else self._errors.culprits(error)
        self._to_call_again = self._errors.take_back(error, None)

    async def conclude(self, ending: str) -> None:
        """Record what the next run must know of how this one has ended."""
        if self._places is None:
            return
        if ending == "suspended":
            await self._pass_errors()
        elif self._to_call_again:
            await self._storage.mark_passed(self._to_call_again, passed=False)
        if ending in ("error", "interrupted", "failed") and self._culprits != self._headway.blamed:
            await self._storage.blame(self._culprits)

"""Telling when a job has got past a failure, which restores its attempts."""

from surefoot._db.steps import History

_MOST_GUESSES = 100  # a job may get one step further in every run, for ever


class Headway:
    """A failure in a step is behind the job when that step returns. For one in no step that is known, such as a crash,
    it is a guess: a run has replayed the last call before it, and got past more calls than any run before. Merely
    recording something new is not enough, since a name may differ in each run."""

    def __init__(self, history: History) -> None:
        steps = history.steps
        self.depth = 0  # how many calls this run has got past, apart from those inside steps
        self.blamed = {name for (name, _), step in steps.items() if step.blamed}
        failed = {name for name in self.blamed if not steps[name, 0].passed}
        self.is_guessing = not failed
        self._deepest = max((step.place.depth or 0 for step in steps.values()), default=0)
        last = {name for (name, _), step in steps.items() if step.place.depth == self._deepest}
        self._ahead = {name for name in failed if steps[name, 0].state != "done"} if failed else last
        guesses = sum(step.guessed for step in steps.values())
        self._may_restore = history.has_spent and not (self.is_guessing and guesses >= _MOST_GUESSES)

    def get_past(self, name: str, new_depth: int | None) -> bool:
        """Note a call that has ended, with its depth if it was not replayed. Returns whether to restore attempts."""
        if self.is_guessing and name in self._ahead:
            self._ahead.clear()
        self._ahead.discard(name)
        if self._may_restore and not self._ahead and (not self.is_guessing or (new_depth or 0) > self._deepest):
            self._may_restore = False
            self.blamed = set()
            return True
        return False

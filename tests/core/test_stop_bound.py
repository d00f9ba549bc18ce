"""What must stop has stopped within 5 s.

When a kill is due is tested on a clock of the test's. That it then takes effect is tested on real processes, in the
cases where it is due soonest, which leaves a busy machine most of the 5 s.
"""

import signal
import time
from types import SimpleNamespace

import pytest

from surefoot._db.session import blocking
from surefoot._worker.board import Board
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.pool.spawner import Runner
from surefoot._worker.supervisor import watchdog
from tests.support import effects, tasks
from tests.support.site import is_alive
from tests.support.waiting import until

BOUND = 5
TO_HEAR_OF_A_CANCEL = 1  # at the next renewal, where no notification comes


class Deaf(Runner):
    def send(self, *message):
        pass

    def kill(self):
        self.killed = True


@pytest.mark.parametrize("neighbours", [0, 1])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("why", ["timeout", "cancel", "shutdown", "lost"])
def test_a_kill_is_due_in_time(monkeypatch, why, is_async, neighbours):
    now = start = 1000.0

    class Clock:
        """Stands in for the watchdog's bells: to wait is to move the time on."""

        async def wait(self, seconds):
            nonlocal now
            now += seconds

    monkeypatch.setattr(watchdog, "monotonic", lambda: now)
    monkeypatch.setattr(watchdog, "Bell", Clock)
    runner = Deaf(Board(Board.blank(2)), isolated=False)
    for seat in range(1 + neighbours):
        task = {"kind": "stuck", "is_async": is_async, "timeout": 0 if (seat, why) == (0, "timeout") else None}
        runner.seated[seat] = Claim(SimpleNamespace(route=SimpleNamespace(task=task), extras=None), str(seat), 0)
        runner.starts[seat] = start
    pool = SimpleNamespace(runners=[runner], review=lambda: None, job_count=lambda: len(runner.seated))
    watcher = watchdog.Watchdog(pool, None, SimpleNamespace(give_back=lambda ids: None), None)

    if why != "timeout":
        watcher.stop(why, {"0"})
    while not runner.killed:
        blocking(watcher.watch())
        assert now - start < BOUND - TO_HEAR_OF_A_CANCEL


@pytest.mark.parametrize("why", ["timeout", "cancel", "shutdown", "the supervisor's death"])
def test_code_and_its_subprocesses_are_gone_in_time(site, why):
    worker = site.worker("--grace", 0)
    handle = (tasks.hasty_single_try if why == "timeout" else tasks.plain).enqueue("spawn:detached hold_gil:600")
    [spawned] = effects.await_recorded("spawn")
    if why == "cancel":
        handle.cancel()
    elif why != "timeout":
        worker.signal(signal.SIGTERM if why == "shutdown" else signal.SIGKILL)
    due = spawned.at + 1 if why == "timeout" else time.monotonic()
    until(lambda: not (is_alive(spawned.pid) or is_alive(spawned.child)), due + BOUND - time.monotonic())

"""Faults that chaos runs have found."""

import asyncio
import contextlib
import socket

import pytest

import surefoot
from surefoot._db.operations import unless_barred
from surefoot._db.session import blocking
from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.pool.forks import ForkedRunner
from tests.support import effects
from tests.support.proxy import Proxy
from tests.support.waiting import throughout

SLOW_TO_IMPORT = """
import surefoot
from tests.support import effects

effects.record("import")
if len(effects.recorded("import")) > 1:
    effects.pass_gate()
app = surefoot.App()

@app.task("quick")
def quick(ctx): ...
"""


def test_a_crowd_of_suspects_does_not_start_a_process_for_each_at_once(site):
    (site.folder / "slow.py").write_text(SLOW_TO_IMPORT)
    site.sql("select surefoot.enqueue('quick', run_at => now() + '1 hour') from generate_series(1, 14)")
    site.sql("update surefoot.job set crashes = 2, run_at = now()")
    site.sql("update surefoot.scheduled set run_at = now()")
    worker = site.worker("--concurrency", 100, "--no-preload", app="slow:app")
    effects.await_recorded("import", 1 + 8, timeout=60)
    throughout(0.5, lambda: len(worker.family()) == 3 + 8)  # with the supervisor, the forkserver and the shared runner
    effects.open_gate()
    site.await_states(succeeded=14)


def test_a_connection_lost_during_the_sweep_of_files_is_an_outage_like_any_other(site):
    with Proxy(site.postgres.port) as proxy, contextlib.closing(surefoot.App(proxy.url(site.database))) as app:

        async def sweep():
            async with unless_barred(app.client.database.blocking):
                proxy.cut()

        with pytest.raises(surefoot.DatabaseUnavailable):
            blocking(sweep())


def test_a_message_for_a_runner_that_has_died_is_dropped():
    """As when it dies while its jobs are held back, to see whether they compute, and that limit is then lifted."""

    async def send_too_late():
        ours, theirs = socket.socketpair()
        runner = ForkedRunner(ours, Board(bytearray(Board.blank(1))), news=None, isolated=False)
        theirs.close()
        runner.close()
        runner.send(protocol.LIMIT, 1)
        return runner

    assert not asyncio.run(send_too_late())._unsent

"""The runners, as the supervisor sees them: processes of their own, or parts of a host's process."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, NamedTuple

from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.protocol import Report


class Runner(ABC):
    can_be_killed = True

    def __init__(self, board: Board, *, isolated: bool) -> None:
        self.isolated = isolated
        self.board = board
        self.starts = board.starts
        self.seated: dict[int, Claim] = {}
        self.free_seats = list(range(len(self.starts)))
        self.pid: int | None = None
        self.ready = False
        self.fault: str | None = None  # why it could not start
        self.retiring = False  # it gets no more jobs
        self.exit_at: float | None = None  # once it has been told to exit: when it will be killed
        self.killed = False
        self.idle_since = monotonic()  # or, until it is ready, when it was started
        self.given = 0  # jobs, in all its life
        self.jobs_left = sys.maxsize
        self.share = int(isolated)  # of the worker's slots
        self.most_running = 0  # more than its share, for a while after that was cut
        self.held_at: int | None = None  # fewer than its share, while a kind is on trial
        self.limit = 0  # how many jobs it has been told to run at a time

    @property
    def available(self) -> bool:
        return self.ready and not self.retiring

    def next_limit(self) -> int:
        """For a message that is about to be sent."""
        self.limit = min(self.share, self.held_at or self.share)
        return self.limit

    def tell_limit(self) -> None:
        if self.limit != self.next_limit():
            self.send(protocol.LIMIT, self.limit)

    def memory(self) -> int:
        """Resident bytes. This and the next two are known only of a process of its own."""
        return 0

    def cpu_time(self) -> float:
        return 0.0

    def wants_cpu(self) -> bool:
        return False

    @abstractmethod
    def send(self, *message: Any) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...


class News(NamedTuple):
    """Whom a runner tells when it is ready, when it has reports, and when it has ended."""

    on_ready: Callable[[Runner, dict[str, Any]], None]
    on_reports: Callable[[Runner, list[Report]], None]
    on_exit: Callable[[Runner, str], None]


class Spawner(ABC):
    runners: Mapping[int, Runner]

    @abstractmethod
    def start(self, news: News, *, seats: int, isolated: bool) -> Runner:
        """Raises `OSError` if the host has no room for another."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    async def outlast_runs(self) -> None:
        """Wait for the runs that cannot be killed. Until they end, the worker must keep its lease."""

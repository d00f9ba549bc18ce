"""Winding down in order when asked to stop."""

import signal

from surefoot._common.processes import survive


def interrupt_once() -> None:
    """Make the first SIGINT or SIGTERM raise `KeyboardInterrupt`. Later ones cannot cut the cleanup short."""
    numbers = signal.SIGINT, signal.SIGTERM

    def interrupt(*_: object) -> None:
        survive(*numbers)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)

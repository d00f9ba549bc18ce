"""Winding down in order when asked to stop."""

import signal


def interrupt_once() -> None:
    """Make the first SIGINT or SIGTERM raise `KeyboardInterrupt`. Later ones cannot cut the cleanup short."""
    numbers = signal.SIGINT, signal.SIGTERM

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)

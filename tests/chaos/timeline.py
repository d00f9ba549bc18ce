"""When each host was in trouble, and of what sort. All the checker's excuses come from here."""

import functools
import math
from collections import defaultdict

# What a fault may do.
PROCESS = "process"  # kill a runner
SHUTDOWN = "shutdown"  # have runs stopped
LEASE = "lease"  # keep a worker from renewing
CONNECTION = "connection"  # make a statement fail
STORAGE = "storage"  # make a file fail
FROZEN = "frozen"  # halt a host as a whole
HISTORY = "history"  # put another server in the primary's place
STARTUP = "startup"  # leave a host without a worker

TIME_TO_STOP = 5


class Timeline:
    def __init__(self, troubles, stalls, lease):
        self._aftermath = lease + 3  # until connections are replaced, and leases and restores are sorted out
        self._least_stall = min(lease / 8, 1.5) / 2  # half of the time that a worker has to kill a guarded run
        self._troubles = defaultdict(list)
        for line in troubles:
            self._troubles[line["host"]].append(line)
        self._stalls = stalls
        self.frozen, self.cut_off = functools.cache(self._frozen), functools.cache(self._cut_off)

    def explains(self, harms, host, since, until):
        """Whether something that does one of these harms touched the host in this time."""
        if any(opens <= until and closes >= since for opens, closes in self._windows(harms, host, self._aftermath)):
            return True
        return LEASE in harms and until - since - self.unstalled(since, until) >= self._least_stall

    def unstalled(self, since, until):
        return _length(outside(since, until, _times(self._stalls)))

    def later(self, since, seconds):
        """When this many seconds without a stall have passed."""
        for opens, closes in outside(since, math.inf, _times(self._stalls)):
            if closes - opens >= seconds:
                break
            seconds -= closes - opens
        return opens + seconds

    def calm(self, host, since, until):
        """The seconds of this time in which nothing held up the host. With None, that is the database."""
        windows = self._windows({PROCESS, SHUTDOWN, LEASE}, host, self._aftermath)
        return _length(outside(since, until, windows + self._windows({STARTUP}, host, 0) + _times(self._stalls)))

    def is_calm(self, host, since, until):
        return math.isclose(self.calm(host, since, until), until - since)

    def calm_somewhere(self, hosts, since, until):
        """Likewise, for the one of these hosts that had the most."""
        return max(self.calm(host, since, until) for host in hosts or [None])

    def _frozen(self, host):
        """The times in which a host could not have stopped a run. A machine that stalls freezes all its hosts."""
        stalls = [(a, b) for a, b in _times(self._stalls, "machine") if b - a >= self._least_stall]
        return self._windows({FROZEN}, host, TIME_TO_STOP) + [(a, b + TIME_TO_STOP) for a, b in stalls]

    def _cut_off(self, host):
        """The times in which a host could not have learnt that its lease was lost.

        An outage for everyone costs no lease, but a worker that comes back to it is still cut off.
        """
        own = _times(line for line in self._troubles[host] if LEASE in line["harms"])
        common = sorted(self._windows({LEASE}, None, 0) + _times(self._stalls))
        windows = []
        for since, until in own + [(a, b) for a, b in _times(self._stalls) if b - a >= self._least_stall]:
            for down, up in common:
                if down < until + TIME_TO_STOP:
                    until = max(until, up)
            windows.append((since, until + TIME_TO_STOP))
        return windows

    def _windows(self, harms, host, aftermath):
        lines = (line for each in {host, None} for line in self._troubles[each] if harms.intersection(line["harms"]))
        return [(since, until + aftermath) for since, until in _times(lines)]


def outside(since, until, windows):
    """The parts of a span that no window covers."""
    for opens, closes in sorted(window for window in windows if window[0] <= until and window[1] >= since):
        if since < opens:
            yield since, opens
        since = max(since, closes)
    if since <= until:
        yield since, until


def _times(lines, of=None):
    return [(line["since"], line["at"]) for line in lines if of in (None, line.get("of"))]


def _length(spans):
    return math.fsum(until - since for since, until in spans)

"""`pytest --within SECONDS` runs the cheap tests of every file, and a few with real workers.

A test is dear if its code starts a process, or if it took long when it last passed here. The clock is the last resort:
each file gets a share of the time that is left.
"""

import functools
import inspect
import time
from types import CodeType

import pytest

_COSTS = "surefoot/costs"
_DEAR = 1.0  # seconds
_FOLDERS_OF_DEPLOYMENTS = {"chaos", "deploy", "dev", "examples", "upgrade"}
_STARTS_PROCESSES = {
    *("worker", "workers", "burst", "command", "private_site"),  # of a site
    *("subprocess", "runpytest_subprocess", "sync_playwright", "Worker", "Watchdog", "Postgres"),
}
_WITH_WORKERS = "core/test_running.py", "core/test_guarantees.py", "steps/test_steps.py", "web/test_api.py"
_SHARES_WITH_WORKERS = 8


def pytest_addoption(parser):
    parser.addoption("--within", type=float, metavar="SECONDS", help="Run only the tests that fit in this time.")


def pytest_configure(config):
    if not hasattr(config, "cache"):
        return
    costs = config.cache.get(_COSTS, {})
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(costs))
    if (seconds := config.getoption("within")) is not None:
        config.option.loadscopereorder = False  # a file's place then tells which are still to come
        config.pluginmanager.register(Budget(seconds, costs, getattr(config, "workerinput", {}).get("workercount", 1)))


class Recorder:
    def __init__(self, costs):
        self._costs = costs

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:  # a failure may have waited for a timeout, and must run again
            self._costs[report.nodeid] = round(report.duration, 2)

    def pytest_sessionfinish(self, session):
        session.config.cache.set(_COSTS, self._costs)


class Budget:
    def __init__(self, seconds, costs, processes):
        self._end = time.monotonic() + seconds
        self._costs = costs
        self._processes = processes
        self._shares = {}  # by file, in the order of running
        self._ends = {}

    def pytest_ignore_collect(self, collection_path):
        return (collection_path.parent.name == "tests" and collection_path.name in _FOLDERS_OF_DEPLOYMENTS) or None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        dear = {item for item in items if not _has_workers(item) and self._is_dear(item)}
        config.hook.pytest_deselected(items=list(dear))
        items[:] = sorted((item for item in items if item not in dear), key=_has_workers)  # these get what is left
        self._shares = {item.path: _SHARES_WITH_WORKERS if _has_workers(item) else 1 for item in items}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        now = time.monotonic()
        if item.path not in self._ends:
            to_come = list(self._shares.values())[list(self._shares).index(item.path) :]
            self._ends[item.path] = now + (self._end - now) * min(1, self._processes * to_come[0] / sum(to_come))
        if now > self._ends[item.path]:
            pytest.skip("its file's share of the time is spent")

    def _is_dear(self, item):
        if self._costs.get(item.nodeid, 0) > _DEAR or _STARTS_PROCESSES.intersection(item.fixturenames):
            return True
        fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
        return any(map(_starts_processes, [item.function, *fixtures]))


def _has_workers(item):
    return item.path.as_posix().endswith(_WITH_WORKERS)


@functools.cache
def _starts_processes(function):
    """By the names in its code, and in that of the tests' own functions and classes that it names."""
    seen, to_see = set(), [function]
    while to_see:
        each = inspect.unwrap(to_see.pop())
        module = getattr(each, "__module__", None) or ""
        if not module.startswith("tests.") or module == "tests.support.site" or id(each) in seen:
            continue
        seen.add(id(each))
        if inspect.isclass(each):
            to_see += filter(inspect.isfunction, vars(each).values())
        elif hasattr(each, "__code__"):
            if (names := _names_in(each.__code__)) & _STARTS_PROCESSES:
                return True
            named = [each.__globals__.get(name) for name in names]
            to_see += [value for value in named if inspect.isfunction(value) or inspect.isclass(value)]
    return False


def _names_in(code):
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))

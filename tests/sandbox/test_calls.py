import asyncio
import gc
import inspect
import multiprocessing
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from surefoot.sandbox import SandboxError, sandboxed

seen = []


@sandboxed
def remember(value: int) -> tuple[list[int], int, int]:
    seen.append(value)
    return seen, os.getpid(), os.getppid()


@sandboxed
async def double(value: int) -> int:
    await asyncio.sleep(0)
    return 2 * value


@sandboxed
async def nested() -> tuple[int, bool]:
    return await double(2), remember(0)[1] == os.getpid()


@sandboxed
def hold() -> None:
    Path(f"holding-{os.getpid()}").touch()
    time.sleep(60)


@sandboxed
def folder_of_calls() -> str:
    return str(Path.cwd().parent.parent)


def holders(root):
    return [psutil.Process(int(path.name.partition("-")[2])) for path in root.glob("*/tmp/holding-*")]


def test_each_call_is_a_fresh_process():
    (first, first_pid, _), (second, second_pid, _) = remember(1), remember(2)
    assert (first, second, seen) == ([1], [2], [])
    assert len({first_pid, second_pid, os.getpid()}) == 3
    assert not psutil.pid_exists(first_pid)


def test_many_threads_get_their_own_results():
    with ThreadPoolExecutor(16) as threads:
        assert [result[0] for result in threads.map(remember, range(64))] == [[n] for n in range(64)]


def test_calls_leak_no_descriptors():
    template = psutil.Process(remember(0)[2])
    for n in range(30):
        remember(n)
    assert template.num_fds() < 10
    assert template.parent().num_fds() < 20
    before = psutil.Process().num_fds()
    for n in range(30):
        remember(n)
    assert psutil.Process().num_fds() < before + 10


def test_an_async_function_stays_one():
    assert inspect.iscoroutinefunction(double)
    assert asyncio.run(double(21)) == 42


def test_a_sandboxed_function_calls_another_in_the_same_process():
    assert asyncio.run(nested()) == (4, True)


def test_awaiting_leaves_the_loop_free_and_cancelling_kills(until, caplog):
    root = Path(folder_of_calls())

    async def scenario():
        tasks = [asyncio.create_task(hold.acall()) for _ in range(12)]  # more than the loop's own pool would run
        await asyncio.to_thread(until, lambda: len(holders(root)) == 12)
        processes = holders(root)
        assert (await remember.acall(1))[0] == [1]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        assert not any(process.is_running() for process in processes)

    asyncio.run(scenario())
    gc.collect()
    assert not holders(root)
    assert "never retrieved" not in caplog.text


def remember_in_fork(results):
    results.put(remember(5))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_caller_gets_a_server_of_its_own():
    template = remember(0)[2]
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    process = context.Process(target=remember_in_fork, args=(results,))
    process.start()
    value, _, its_template = results.get(timeout=60)
    process.join()
    assert value == [5]
    assert its_template != template == remember(0)[2]


@pytest.mark.parametrize("lost", ["template", "monitor", "folder"])
def test_a_server_that_was_lost_while_idle_is_replaced(lost, until, alive):
    template = psutil.Process(remember(0)[2])
    if lost == "folder":
        shutil.rmtree(folder_of_calls())
    else:
        (template if lost == "template" else template.parent()).kill()
        until(lambda: not alive(template))
    assert remember(1)[0] == [1]
    assert not alive(template)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux ends a process with its parent")
@pytest.mark.parametrize("lost", ["template", "monitor"])
def test_a_server_that_is_lost_during_a_call_crashes_it(lost, until, alive):
    root = Path(folder_of_calls())
    with ThreadPoolExecutor() as threads:
        call = threads.submit(hold)
        [child] = until(lambda: holders(root))
        child.parents()[lost == "monitor"].kill()
        with pytest.raises(SandboxError) as caught:
            call.result()
    assert caught.value.code == "crashed"
    until(lambda: not alive(child))
    assert not root.exists()


CALLER = """
    import ctypes, os, pathlib, signal, sys, time
    from surefoot.sandbox import sandboxed

    @sandboxed(timeout=600)
    def hold(wait: bool) -> str:
        if wait:
            if sys.platform == "linux":
                ctypes.CDLL(None).prctl(1, 0)  # asks to outlive its parent
            for escape in (os.setsid, lambda: os.setpgid(0, os.getppid())):
                try:
                    escape()
                except OSError:
                    pass
            pathlib.Path("holding").touch()
            while not os.path.exists("release"):
                time.sleep(0.01)
        return "finished"

    if __name__ == "__main__":
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hold(False)
        if "FORK" in os.environ and ctypes.PyDLL(None).fork() == 0:  # behind Python's back, so it keeps every socket
            os.read(0, 1)
            os._exit(0)
        try:
            print(hold(True))
        except KeyboardInterrupt:
            print("interrupted")
            sys.stdin.read()
"""


@pytest.fixture
def calling(project, until):
    def start(**environment):
        caller = project.start(CALLER, **environment)
        [marker] = until(lambda: list(project.temporary.glob("*/*/tmp/holding")))
        [monitor] = [process for process in psutil.Process(caller.pid).children() if process.children()]
        [template] = monitor.children()
        until(lambda: len(template.children()) == 2)
        child, spare = sorted(template.children(), key=lambda process: process.cwd() != str(marker.parent))
        return caller, [monitor, template, child, spare], marker.with_name("release")

    return start


@pytest.mark.parametrize("how", ["alone", "group", "forked"])
def test_nothing_outlives_a_caller_that_is_killed(how, calling, project, until, alive):
    caller, sandbox, _ = calling(**({"FORK": "1"} if how == "forked" else {}))
    (os.killpg if how == "group" else os.kill)(caller.pid, signal.SIGKILL)
    until(lambda: not any(map(alive, sandbox)))
    assert not list(project.temporary.iterdir())


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux ends a process with its parent")
def test_nothing_outlives_a_monitor_that_is_killed_with_its_caller(calling, project, until, alive):
    caller, sandbox, release = calling()
    sandbox[0].suspend()
    caller.kill()
    sandbox[0].kill()
    until(lambda: not any(map(alive, sandbox)))
    assert release.parent.exists()

    output = project.run(CALLER.replace("hold(True)", "hold(False)"))  # the next server sweeps up
    assert (output, list(project.temporary.iterdir())) == ("finished", [])


def test_a_call_finishes_when_every_process_is_asked_to_stop(calling, project, alive):
    caller, sandbox, release = calling()
    for process in (caller, *sandbox):
        process.terminate()
    release.touch()
    assert caller.communicate()[0] == "finished\n"
    assert not any(map(alive, sandbox))
    assert not list(project.temporary.iterdir())


def test_an_interrupt_kills_the_call(calling, until, alive):
    caller, (monitor, _, child, _), _ = calling()
    caller.send_signal(signal.SIGINT)
    assert caller.stdout.readline() == "interrupted\n"
    until(lambda: not alive(child))
    assert alive(monitor)
    caller.communicate()

"""How many runners a worker has, and for how long."""

import os
from collections import Counter

import pytest

from surefoot._worker.pool import resources
from tests.support import effects, tasks
from tests.support.site import COMMAND, is_alive
from tests.support.waiting import until

# The command, as if on three cores and with memory to spare, and calm after a second.
ADJUSTED = """
import os
from surefoot._cli.main import main
from surefoot._worker.pool import resources, scaling
resources.cores = lambda: 3
resources.spare_memory = lambda: float(os.environ.get("TEST_SPARE_MEMORY", 2**34))
scaling._CALM = float(os.environ.get("TEST_CALM", 1.5))
main()
"""
MIB = 1 << 20
ON_THREE_CORES = [*COMMAND[:2], "-c", ADJUSTED]


def jobs_by_process(label="job"):
    return Counter(start.pid for start in effects.recorded("start", label=label))


def runners(worker):
    return len(worker.family()) - 2


def test_only_jobs_that_compute_start_more_runners_and_those_leave_again(site):
    worker = site.worker("--log-level", "warning", program=ON_THREE_CORES, wait=False)
    tasks.app.enqueue_many([task.job("sleep:0.1", "light") for task in (tasks.single_try, tasks.aplain)] * 24)
    tasks.app.enqueue_many([tasks.echo.job(), tasks.add.job(1)] * 2000)
    site.await_states(succeeded=4048)
    assert (len(jobs_by_process("light")), runners(worker)) == (1, 1)

    tasks.app.enqueue_many([tasks.plain.job("compute:0.5 gate")] * 3)
    effects.await_recorded("start", 3, label="job")
    assert len(jobs_by_process()) == 3
    effects.open_gate()
    site.await_states(succeeded=4051)
    until(lambda: runners(worker) == 1)
    assert site.value("select max(attempts) from surefoot.jobs") == 1


def test_a_stream_of_short_computations_spreads_within_the_concurrency(site):
    tasks.app.enqueue_many([tasks.plain.job("compute:0.005")] * 150)
    site.burst("--concurrency", 4, program=ON_THREE_CORES, env={"TEST_CALM": "600"})
    assert len(jobs_by_process()) == 3
    running = 0
    for effect in effects.recorded():
        running += 1 if effect.what == "start" else -1
        assert running <= 4


def test_no_runner_is_added_past_the_memory_limit(site):
    tasks.app.enqueue_many([tasks.plain.job("compute:0.2")] * 3)
    site.burst(program=ON_THREE_CORES, env={"TEST_SPARE_MEMORY": str(10 << 20)})
    assert list(jobs_by_process().values()) == [3]


@pytest.mark.parametrize("most", [1, 3])
def test_max_jobs_replaces_runners_and_interrupts_no_job(site, most):
    slow = tasks.single_try.enqueue("gate")
    worker = site.worker(env={"SUREFOOT_MAX_JOBS": str(most)})
    [start] = effects.await_recorded("start")
    tasks.app.enqueue_many([tasks.plain.job(), tasks.aplain.job(), tasks.alone.job()] * 5)
    site.await_states(running=1, succeeded=15)
    assert max(jobs_by_process().values()) == most
    effects.open_gate()
    assert slow.result(30) == 1
    until(lambda: not is_alive(start.pid))
    assert "ERROR" not in worker.log()


def test_max_memory_replaces_runners_and_interrupts_no_job(site):
    slow = tasks.single_try.enqueue("gate", "slow")
    worker = site.worker("--max-memory", "100MiB", "--concurrency", 2, "--processes", 1)
    [start] = effects.await_recorded("start")
    tasks.app.enqueue_many([tasks.aplain.job("leak:2", "shared")] * 100)  # quick enough to be claimed ahead
    site.await_states(running=1, succeeded=100)
    tasks.app.enqueue_many([tasks.alone.job("leak:100")] * 2)
    site.await_states(running=1, succeeded=102)
    assert max(leak.resident for leak in effects.recorded("leak")) < 101 * MIB
    assert list(jobs_by_process().values()) == [1, 1]
    effects.open_gate()
    assert slow.result(30) == 1
    until(lambda: not any(map(is_alive, [start.pid, *jobs_by_process()])))
    assert "past --max-memory" in worker.log()
    assert "ERROR" not in worker.log()


def test_jobs_run_even_if_a_new_runner_is_past_max_memory(site):
    tasks.app.enqueue_many([tasks.plain.job()] * 3)
    assert "raise --max-memory" in site.burst("--max-memory", "2M").log()
    assert site.states() == {"succeeded": 3}


@pytest.mark.parametrize(("option", "value"), [("--max-memory", "512"), ("--max-jobs", "0"), ("--processes", "all")])
def test_a_bad_value_is_refused(site, option, value):
    done = site.command("worker", "tasks:app", option, value)
    assert done.returncode == 1
    assert f"{option} must be" in done.stderr


CONTAINERS = {
    "v2, limited by a parent": {
        "cgroup": "0::/pod/worker",
        "mountinfo": "1 0 0:1 / {top}/a\\040b rw shared:9 - cgroup2 cgroup2 rw",
        "a b/pod/worker/cpu.max": "max 100000",
        "a b/pod/worker/memory.max": "max",
        "a b/pod/cpu.max": "250000 100000",
        "a b/pod/memory.max": 100 * MIB,
        "a b/pod/memory.current": 90 * MIB,
        "a b/pod/memory.stat": f"anon 1\ninactive_file {10 * MIB}",
    },
    "v1, with its own cgroup at the top": {
        "cgroup": "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/",
        "mountinfo": "1 0 0:1 /docker/1 {top}/c rw - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 /docker/1 {top}/m rw - cgroup cgroup rw,memory",
        "c/cpu.cfs_quota_us": 300000,
        "c/cpu.cfs_period_us": 100000,
        "m/memory.limit_in_bytes": 100 * MIB,
        "m/memory.usage_in_bytes": 90 * MIB,
        "m/memory.stat": f"total_inactive_file {10 * MIB}",
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_containers_limits_are_found(tmp_path, monkeypatch, container):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert resources.cores(tmp_path) == 8
    for name, text in CONTAINERS[container].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n".format(top=tmp_path))
    assert (resources.cores(tmp_path), resources.spare_memory(tmp_path)) == (3, 5 * MIB)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2))
    assert resources.cores(tmp_path) == 2

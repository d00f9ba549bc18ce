"""Why a job is where it is, and what a person can do about it."""

import shlex

from surefoot import checks
from surefoot.cli.story import Story
from surefoot.cli.terminal import counted, duration, instant, relative
from surefoot.db.jobs import Step
from surefoot.states import State

_CAUSES = {
    "error": "its code raised an exception",
    "timeout": "it ran past its timeout",
    "crashed": "its process died",
    "lost": "its worker was lost",
    "interrupted": "it was stopped midway",
    "memory": "it used too much memory",
    "bad_payload": "its payload does not fit the task's arguments",
    "bad_result": "its result could not be stored",
    "expired": "it was not started before it expired",
}


def explain(story: Story) -> str:
    job = story.job
    match job.state:
        case State.QUEUED:
            return _queued(story)
        case State.RUNNING:
            return _running(story)
        case State.WAITING:
            return " ".join(_waiting(story, step) for step in story.open_steps[:5]) or "It is about to resume."
        case State.SUCCEEDED:
            return f"It succeeded {relative(job.finished_at or story.around.now, story.around.now)}."
        case State.CANCELLED:
            return f"It was cancelled. Run it again with `surefoot retry {job.id}`."
        case State.FAILED:
            return _failed(story)
        case State.UNCERTAIN:
            return _uncertain(story)


def _queued(story: Story) -> str:
    job, around = story.job, story.around
    match job.reason:
        case "time":
            when = f"{relative(job.run_at, around.now)}, at {instant(job.run_at)}"
            if job.error_code:
                return f"Attempt {job.attempts} ended because {_cause(story)}. The next starts by itself {when}."
            return f"It is not due yet, and starts by itself {when}."
        case "pause":
            return f"Its queue {job.queue!r} is paused. Let it run with `surefoot resume {shlex.quote(job.queue)}`."
        case "lock":
            ahead = f" See the one in front with `surefoot show {around.ahead}`." if around.ahead else ""
            return f"It waits for its lock, and starts once the jobs before it with that lock have ended.{ahead}"
        case "limit":
            return (
                f"The limit {' or '.join(map(repr, around.limits))} is used up, and it starts when there is room. "
                "To run more, raise that `Limit` in the app."
            )
        case "worker" if job.kind in story.kinds:
            return (
                f"No running worker serves the kind {job.kind!r} in the queue {job.queue!r}. "
                "Start one with `surefoot worker APP`, or check the --queue of those in `surefoot stats`."
            )
        case "worker":
            return (
                f"No worker has ever known the kind {job.kind!r}{checks.suggestion(job.kind, story.kinds) or '.'} "
                "Start `surefoot worker APP` with an app that has this task, "
                f"or drop the job with `surefoot cancel {job.id}`."
            )
        case _:
            return (
                "It waits only for a free slot in a worker. If `surefoot stats` shows a backlog, "
                "add workers or raise their --concurrency."
            )


def _running(story: Story) -> str:
    job, around = story.job, story.around
    if around.worker_is_silent:
        return (
            f"Its worker on {around.worker} has gone silent. Any other worker recovers the job by itself; "
            "if there is none, start one with `surefoot worker APP`."
        )
    if around.cancelling:
        return f"It was cancelled, and its worker on {around.worker} is stopping it."
    elapsed = duration((around.now - (job.started_at or around.now)).total_seconds())
    return f"It has been running for {elapsed} on {around.worker}. Follow it with `surefoot watch {job.id}`."


def _waiting(story: Story, step: Step) -> str:
    job, now = story.job, story.around.now
    if step.call == "wait_for":
        timeout = f", and gives up {relative(step.wake_at, now)}" if step.wake_at else ""
        command = f"surefoot signal {job.id} {shlex.quote(step.name)} [JSON]"
        return f"It waits for the signal {step.name!r}{timeout}. Send it with `{command}`."
    if step.wake_at and step.wake_at > now:
        return f"It sleeps in {step.name!r}, and wakes by itself {relative(step.wake_at, now)}."
    children = step.children or {}
    if doubtful := children.get(State.UNCERTAIN):
        return (
            f"It waits in {step.name!r} until a person resolves {counted(doubtful, 'uncertain child job')}: "
            f"see `surefoot jobs --parent {job.id} --state uncertain`."
        )
    if left := sum(count for state, count in children.items() if not State(state).ended):
        return f"It waits in {step.name!r} for {left:,} of {counted(sum(children.values()), 'child job')} to end."
    return f"Its wait in {step.name!r} is over, and it resumes as soon as a worker is running."


def _failed(story: Story) -> str:
    job = story.job
    remedy = f"Once that is fixed, run it again with `surefoot retry {job.id}`."
    if story.count_children(State.FAILED, State.CANCELLED):
        remedy = f"Retry its children with `surefoot retry --parent {job.id}`, then `surefoot retry {job.id}`."
    return f"It failed because {_cause(story)}, and will not run again by itself. {remedy}"


def _uncertain(story: Story) -> str:
    job = story.job
    calls = [step.name for step in story.open_steps if step.call == "once"]
    effect = f"The call {calls[0]!r}" if calls else "Its effect"
    return (
        f"{effect} may or may not have happened, because {_cause(story)}. Find out, then say so with "
        f"`surefoot resolve {job.id} succeeded|failed`, or risk a repeat with `surefoot retry --force {job.id}`."
    )


def _cause(story: Story) -> str:
    code = story.job.error_code
    return _CAUSES.get(code or "", f"the task reported {code!r}")

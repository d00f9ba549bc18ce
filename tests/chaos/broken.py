"""Builds with one safeguard taken out, to show that the checker notices. Only a run's own database is changed."""

from typing import NamedTuple


class Break(NamedTuple):
    caught_by: str  # a rule of the checker
    faults: list[str]  # those that bring it out
    edits: list[tuple[str, str, str]]  # a SQL function, some of its text, and what to put there


_DEATHS = ["kill runner"]
_DROP_THE_LOST = """
    perform purge(array(
      select id from job where id = any(joint.ids) and error_code = 'lost' and lock is null and parent_id is null));
    perform place(array(select id from job where id = any(joint.ids)));"""
BREAKS = {
    "no-fencing": Break(
        "ended twice",
        ["freeze host", "blackhole", "drop answer"],
        [("reopen", "and token = run_token and state = 'uncertain'", "and state = 'succeeded'")],
    ),
    "writes-without-result": Break(
        "transaction", ["cut"], [("complete", "if exists (", "if random() < 0.2 then return; elsif exists (")]
    ),
    "at-most-once-retried": Break("repeated", _DEATHS, [("next_state", "'at_most_once'", "NULL")]),
    "once-forgotten": Break("repeated", _DEATHS, [("load_steps", "= of_job;", "= of_job and s.call <> 'once';")]),
    "no-locks": Break("lock", ["cut"], [("place", "case when lock is not null", "case when false")]),
    "permits-not-counted": Break("limit", ["cut"], [("capacity", "where p.bucket = capacity.bucket", "where false")]),
    "rescue-drops-jobs": Break("lost", ["kill host"], [("end_runs", "perform place(joint.ids);", _DROP_THE_LOST)]),
    "no-rescue": Break("stuck", ["kill host"], [("rescue", "if watched_since is null or", "if true or")]),
}


def edit_functions(conn, edits):
    for function, old, new in edits:
        [(definition,)] = conn.execute("select pg_get_functiondef(%s::regproc)", [f"surefoot.{function}"])
        assert old in definition, f"{function} no longer has the text {old!r}"
        conn.execute(definition.replace(old, new))

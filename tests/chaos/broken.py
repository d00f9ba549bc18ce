"""Builds with one safeguard taken out, to show that the checker notices. Only a run's own database is changed."""

from typing import NamedTuple


class Break(NamedTuple):
    caught_by: str  # a rule of the checker
    faults: list[str]  # those that bring it out
    edits: list[tuple[str, str, str]]  # a SQL function, some of its text, and what to put there


_DEATHS = ["kill runner"]
_HARMLESS = ["stall log reader"]
_LAST_FIRST = "order by run_at desc, id desc limit"
_SOME_CHUNKS = "c.content is not null and random() < 0.8"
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
    "locks-in-reverse": Break("lock order", _HARMLESS, [("pass_locks", "order by run_at, id limit", _LAST_FIRST)]),
    "no-ticks": Break("schedule", _HARMLESS, [("fire", "not s.paused", "s.app is not null and not s.paused")]),
    "hasty-rescue": Break(
        "taken away",
        _HARMLESS,
        [("has_lapsed", "(w).lease", "interval '0.5 s'"), ("rescue", "renewed_at + lease <", "renewed_at <")],
    ),
    "acquire-unlimited": Break("acquire", _HARMLESS, [("counted_since", "return ", "return 0 * ")]),
    "attempts-left": Break("attempts", _HARMLESS, [("next_state", "spent + 1", "spent + 2")]),
    "chunks-dropped": Break("stream", _HARMLESS, [("read_chunks", "c.content is not null", _SOME_CHUNKS)]),
    "rescue-drops-jobs": Break("lost", ["kill container"], [("end_runs", "perform place(joint.ids);", _DROP_THE_LOST)]),
    "no-rescue": Break("stuck", ["kill container"], [("rescue", "if watched_since is null or", "if true or")]),
}


def edit_functions(conn, edits):
    for function, old, new in edits:
        [(definition,)] = conn.execute("select pg_get_functiondef(%s::regproc)", [f"surefoot.{function}"])
        assert old in definition, f"{function} no longer has the text {old!r}"
        conn.execute(definition.replace(old, new))

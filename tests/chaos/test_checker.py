"""The checker, on evidence that is made up."""

import pickle

import pytest

from tests.chaos import tasks
from tests.chaos.checker import RULES, check
from tests.chaos.evidence import Claim, Evidence, Job
from tests.chaos.forgery import broken_rules, done, line, note, order, run, setback, stall, trouble
from tests.chaos.hosts import MAX_JOBS
from tests.chaos.ledger import Ledger
from tests.chaos.tasks import stamp
from tests.chaos.timeline import CONNECTION, FROZEN, HISTORY, LEASE, PROCESS, STORAGE

CASES = {}


def case(rule, name, lines=(), jobs=None, **more):
    CASES[f"{rule}: {name}"] = rule, list(lines), jobs or {}, more


def several(jobs, kind="async", **details):
    return {job: done(job, kind, **details)[job] for job in jobs}


def together(jobs):
    return [each for job in jobs for each in run(job)]


def reading(*values, positions=range(1, 99)):
    chunks = [(position, value, []) for position, value in zip(positions, values, strict=False)]
    return run() + note("saw", step="speak", value=1) + line("read", 2, job="a", since=0, chunks=chunks)


TWICE = run() + run("a", 2, 3, attempt=2)
FIVE = [each for n in range(5) for each in run("a", 2 * n, 2 * n + 1, attempt=n + 1)]
TEXT = ["opening", *([1, word] for word in range(tasks.WORDS)), "closing"]
EVERY_SECOND = line("schedule", name="s", every=1, since=0)
CANCELLED = {"a": Job("async", "cancelled", 1)}
CANCEL = line("cancel", job="a") + line("cancelled", job="a")
CROWD = [str(number) for number in range(MAX_JOBS + 1)]

case("lost", "committed", order("a"))
case("lost", "its purchase committed", order("a", fate="as its purchase"), purchases={1})
case("lost", "it has run", run(), endings={"a": ["succeeded"]})
case("lost", "enqueued after a restore", line("restore", -9, since=-12) + order("a"))
case("lost", "enqueued before the backup", line("restore", 9, since=5) + order("a"))
case("rolled back", "it ran", order("a", fate="rolled back") + run(), done())
case("rolled back", "its purchase did", order("a", fate="as its purchase") + run(), done())
case("stuck", "a job", jobs={"a": Job("async", None, 0)})
case("stuck", "a lock", leftovers={"lock_holder": 1})
case("ended twice", "succeeded", run(), done(), endings={"a": ["succeeded", "succeeded"]})
case("unclaimed", "a run", run(), done(), claims={})
case("fencing", "an old result", TWICE, {"a": Job("async", "succeeded", 2, stamp("a", 1))})
case("fencing", "an uncounted run", TWICE, done())
case("fencing", "called twice in a run", run() + run(), done())
case("outcome", "failed for no reason", run(), {"a": Job("async", "failed", 1)})
case("outcome", "cancelled by nobody", jobs={"a": Job("async", "cancelled", 0)})
for name, count in [("with attempts left", 1), ("after too many", 3)]:
    errors = [setback("error", attempt=n + 1) for n in range(count)]
    case("attempts", name, run(), {"a": Job("doomed", "failed", count, code="error")}, setbacks={"a": errors})
EXPIRED = {"a": Job("async", "failed", 0, code="expired", order=1, ended_at=1)}
case("expired", "with no expiry", order("a"), EXPIRED)
case("expired", "early", order("a", expires=5), EXPIRED)
case("transaction", "no write", run(), done(kind="abook"))
case("transaction", "two writes", TWICE, done("a", "abook", 2), writes=[("a", 1, None), ("a", 2, None)])
case("transaction", "a batch's write", run(), {"a": Job("book_together", "failed", 1)}, writes=[("a", 1, None)])
case("transaction", "a stray enqueue", run(), done(kind="receipt"))
case("repeated", "an effect", TWICE + note("effect") + note("effect", attempt=2), done("a", "charge", 2))
case(
    "repeated",
    "an effect that a restore forgot",
    line("restore", 1.5, since=-1) + TWICE + note("effect") + note("effect", attempt=2),
    done("a", "pay_shared", 2),
    claims={"a": [Claim(2, 2, "h1", 2)]},
)
case("repeated", "no effect", run(), done(kind="charge"))
case("held", "with no restore", note("void", code="restored") + trouble(5, 6, HISTORY, host=None))
case("on_failure", "not handled", run(), {"a": Job("doomed", "failed", 1)}, endings={"a": ["failed"]})

LOST = {"jobs": done(attempts=2), "setbacks": {"a": [setback("lost")]}}
case("taken away", "with no fault", TWICE, **LOST)
case("taken away", "with a fault elsewhere", TWICE + trouble(0, 3, LEASE, host="h2"), **LOST)
case("taken away", "with a harmless fault", TWICE + trouble(0, 3, PROCESS, STORAGE) + stall(0, 0.06), **LOST)
case("taken away", "long after a fault", TWICE + trouble(-30, -20, LEASE), **LOST)
case("taken away", "within its lease", TWICE + trouble(0, 3, LEASE), silence=1, **LOST)
case("run again", "five times, with no record", FIVE, done(attempts=5))
for code in ["error", "crashed", "interrupted", "timeout", "bad_report", None]:
    setbacks = [setback(code, 2 * n, 2 * n + 0.5, attempt=n + 1) for n in range(4)]
    case("run again", f"five times, as {code}", FIVE, done(attempts=5), setbacks={"a": setbacks})
case("late start", "beside an idle host", order("a") + run("a", 3, 4) + run("b", -5, -4), several("ab"))
case(
    "late recovery",
    "of a host",
    run() + run("b", host="h2"),
    done(),
    silence=9,
    setbacks={"a": [setback("lost", at=9)]},
)
case("late recovery", "of a runner", run() + trouble(1, 1, PROCESS), done(), setbacks={"a": [setback("crashed", at=5)]})
case("cancel", "started 100 s later", CANCEL + run("a", 100, 101), CANCELLED)
case("cancel", "claimed before, started 100 s later", CANCEL + run("a", 100, 101), CANCELLED, claims={})
case("cancel", "claimed a moment later", CANCEL + run("a", 0.5, 1), CANCELLED)
case("cancel", "went on", CANCEL + run("a", -1, 6), CANCELLED)
case("timeout", "went on", run(until=7), done())
case("unsupervised", "went on", line("orphaned", worker="h1 worker") + run(until=6), done(kind="endless"))
case("recycling", "one job too many", together(CROWD), several(CROWD))
case("worker", "exited", run() + line("exit", worker="h1 worker", code=1), done())
case("worker", "failed", logs={"w1": "claiming failed and will be tried again: KeyError"})
case("worker", "leaked", logs={"w1": f"job failed: {tasks.PRIVATE}"})

case("overlap", "of one job", run("a", 0, 3) + run("a", 2, 4, attempt=2), done(attempts=2))
case("lock", "between two runs", TWICE + run("b", 1.2, 1.8), done(attempts=2, lock="x") | done("b", lock="x"))
REVERSED = run("b") + run("a", 2, 3)
case("lock order", "of two orders", order("a", at=-2) + order("b", order=2) + REVERSED, several("ab", lock="x"))
case("lock order", "within one", order("a", "b") + REVERSED, several("ab", lock="x"))
case("limit", "three of two", together("abc"), several("abc", "limited"))
case("rate", "four of three", together("abcd"), several("abcd", "rated"))
SPENT = [each for job in "abc" for each in note("acquired", 0.9, job, cost=tasks.TOKENS / 2)]
case("acquire", "too much at once", together("abc") + SPENT, several("abc", "spend"))

case("key", "two jobs", together("ab"), several("ab", key="k"))
case("arguments", "older ones", order("a", order=2, coalesced=True) + run(order=1), done())
case("coalesce", "no run after it", run(order=1) + order("a", at=0.5, coalesced=True), done())
case("coalesce", "none after its commit", run() + order("a", at=1, since=-1, committing=0.5, coalesced=True), done())
case("early", "before its delay", order("a", not_before=1) + run(), done())
SIGHTS = note("saw", step="finishers", value=["a", "b"]), note("saw", attempt=2, step="finishers", value=["b", "a"])
case("replay", "branches in another order", TWICE + SIGHTS[0] + SIGHTS[1], done(attempts=2))
case("replay", "a step again", TWICE + note("saw", step="a", value=1) + note("called", attempt=2, step="a"), done())
case("stream", "a chunk lost", reading(*TEXT[:2], *TEXT[3:]), done())
case("stream", "the last chunk lost", reading(*TEXT[:-1]), done())
case("stream", "reordered", reading(TEXT[0], TEXT[2], TEXT[1], *TEXT[3:]), done())
case("stream", "a chunk twice", reading(TEXT[0], *TEXT), done())
case("stream", "positions that fall", reading(*TEXT, positions=range(99, 0, -1)), done())
case("stream", "no end", line("follow", job="a"))
case("batch", "too large", line("batch", jobs=CROWD[: tasks.BATCH_SIZE + 1]))
case("batch", "two tenants", line("batch", jobs=["a", "b"]), done(tenant="x") | done("b", tenant="y"))
case("tick", "no job", firings={"s": [5.1]})
case("tick", "twice", EVERY_SECOND, several("ab", "tick"), firings={"s": [1, 1.01]})
case("tick", "caught up", EVERY_SECOND, several("abc", "tick"), firings={"s": [9, 9.1, 9.2]})
case("tick", "after its removal", line("unschedule", 2, name="s"), done(kind="tick"), firings={"s": [3]})
case("schedule", "never fired", EVERY_SECOND + line("quiet", 3))
case("schedule", "never fired before its removal", EVERY_SECOND + line("unschedule", 30, name="s"))
case("schedule", "a long gap", EVERY_SECOND + line("quiet", 30), firings={"s": [1, 29, 31]})
case("tenant", "a child's", jobs=done(tenant="x") | done("b", parent="a"))
case("plaintext", "a payload", run(), done(kind="secret"))
case("file", "cut short", note("filed", is_whole=False))


@pytest.mark.parametrize(("rule", "lines", "jobs", "more"), CASES.values(), ids=CASES)
def test_a_rule_tells_its_violation(rule, lines, jobs, more):
    assert rule in broken_rules(lines, jobs, **more)


def test_every_rule_has_a_case():
    assert {rule for rule, *_ in CASES.values()} == RULES.keys()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("lost", trouble(0, 3, LEASE)),
        ("lost", stall(0, 3)),
        ("crashed", trouble(0.5, 0.5, PROCESS)),
        ("error", trouble(0, 1, CONNECTION, host=None)),
        ("error", note("acted")),
        ("timeout", []),
    ],
)
def test_a_run_may_end_for_its_cause(code, cause):
    assert not broken_rules(order("a") + TWICE + cause, done(attempts=2), setbacks={"a": [setback(code)]})


@pytest.mark.parametrize("delay", [stall(1, 9), stall(1, 9, "supervisor"), trouble(1, 9, LEASE)])
def test_time_limits_count_only_calm_time(delay):
    lines = CANCEL + run("a", -1, 10) + EVERY_SECOND + line("unschedule", 15, name="s")
    assert broken_rules(lines, CANCELLED) == {"cancel", "timeout", "schedule"}
    assert not broken_rules(lines + delay, CANCELLED)


def test_only_a_claim_that_is_handed_back_spends_no_rate():
    claims = {job: [Claim(1, 1, "h1", 0)] for job in "abc"}
    lines, jobs = together("abc") + run("d", 5, 6), several("abcd", "rated")
    assert "rate" not in broken_rules(lines, jobs, claims=claims | {"d": [Claim(1, 0, "h1", 0), Claim(1, 1, "h1", 5)]})
    assert "rate" in broken_rules(lines, jobs, claims=claims | {"d": [Claim(1, 0, "h1", 0)]})


def test_checked_evidence_can_be_saved():
    check(evidence := Evidence(run(), done(), 2))
    assert pickle.loads(pickle.dumps(evidence)) == evidence


def test_a_whole_stream_breaks_no_rule():
    assert not broken_rules(reading(*TEXT), done())


def test_a_retry_after_a_doubt_breaks_no_rule():
    lines = TWICE + trouble(0, 1, LEASE) + note("void", code="lost") + note("effect") + note("effect", attempt=2)
    more = {"endings": {"a": ["uncertain", "succeeded"]}, "setbacks": {"a": [setback("lost", state="uncertain")]}}
    assert not broken_rules(lines, done("a", "charge", 2), **more)


def test_a_restore_may_forget_what_came_after_the_backup():
    assert not broken_rules(order("a", at=0) + run() + line("restore", 2, since=-1), {}, claims={})


@pytest.mark.parametrize(
    ("cause", "excuses_a_plain_run", "excuses_a_guarded_run"),
    [
        pytest.param(trouble(11, 21, LEASE, FROZEN), True, True, id="frozen host"),
        pytest.param(trouble(11, 17, LEASE, FROZEN), True, True, id="just woken"),
        pytest.param(stall(11, 17), True, True, id="stalled machine"),
        pytest.param(trouble(11, 13, LEASE, FROZEN), False, False, id="long awake"),
        pytest.param(trouble(11, 21, LEASE), True, False, id="cut off, or frozen supervisor"),
        pytest.param(stall(11, 17, "database"), True, False, id="stalled database"),
        pytest.param(trouble(11, 13, LEASE) + trouble(14, 18, LEASE, host=None), True, False, id="back to no database"),
        pytest.param([], False, False, id="no fault"),
        pytest.param(trouble(11, 21, LEASE, FROZEN, host="h2"), False, False, id="another host"),
        pytest.param(trouble(11, 21, LEASE, host=None), False, False, id="down for everyone"),
        pytest.param(trouble(19.5, 21, LEASE, FROZEN), False, False, id="frozen only later"),
    ],
)
def test_what_excuses_an_overlap(cause, excuses_a_plain_run, excuses_a_guarded_run):
    lines = run("a", 10, 20) + run("a", 19, 22, attempt=2, host="h2") + cause
    taken = {"a": [setback("lost", 10, 18)]}
    assert ("overlap" not in broken_rules(lines, done(attempts=2), setbacks=taken)) == excuses_a_plain_run
    for guarded in done(attempts=2, lock="x"), done("a", "limited", 2), done("a", "pay_shared", 2):
        assert ("overlap" not in broken_rules(lines, guarded, setbacks=taken)) == excuses_a_guarded_run
    assert "overlap" in broken_rules(lines, done(attempts=2)), "a run that was never taken over has no excuse"


def test_the_record_is_read_past_a_line_that_a_kill_has_torn(tmp_path):
    (tmp_path / "effects").write_text('{"what": "sta{"what": "effect", "job": "a"}\n{"what": "unfini')
    assert Ledger(tmp_path).lines() == [{"what": "effect", "job": "a"}]

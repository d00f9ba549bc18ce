"""The checker, on evidence that is made up."""

import pytest

from tests.chaos.checker import RULES, check
from tests.chaos.evidence import Evidence, Job
from tests.chaos.ledger import Ledger
from tests.chaos.tasks import stamp


def line(what, at=0, **details):
    return {"what": what, "at": at, **details}


def run(job, since=0, until=1, attempt=1, worker="w1", order=1):
    return [
        line("start", since, job=job, attempt=attempt, order=order, act="work", worker=worker),
        line("alive", until, job=job, attempt=attempt),
    ]


def order(*jobs, fate="committed", order=1, **details):
    return line("order", order=order, fate=fate, jobs=jobs, **details)


def done(job, kind="async", attempts=1, **details):
    return {job: Job(kind, "succeeded", attempts, stamp(job, attempts), **details)}


def effect(attempt):
    return line("effect", job="a", attempt=attempt)


def broken_rules(lines, jobs, **more):
    return {violation.rule for violation in check(Evidence(lines, jobs, **more))}


TWICE = [*run("a"), *run("a", 2, 3, attempt=2)]
TRIO = {job: done(job, "limited")[job] for job in "abc"}
CASES = [
    ("lost", [order("a")], {}, {}),
    ("lost", [order("a", fate="as its purchase")], {}, {"purchases": {1}}),
    ("lost", run("a"), {}, {"endings": {"a": ["succeeded"]}}),
    ("rolled back", [order("a", fate="rolled back"), *run("a")], done("a"), {}),
    ("rolled back", [order("a", fate="as its purchase"), *run("a")], done("a"), {}),
    ("stuck", [], {"a": Job("async", None, 0)}, {}),
    ("stuck", [], {}, {"leftovers": {"lock_holder": 1}}),
    ("ended twice", run("a"), done("a"), {"endings": {"a": ["succeeded", "succeeded"]}}),
    ("fencing", TWICE, {"a": Job("async", "succeeded", 2, stamp("a", 1))}, {}),
    ("fencing", TWICE, done("a"), {}),
    ("fencing", [*run("a"), *run("a")[:1]], done("a"), {}),
    ("outcome", run("a"), {"a": Job("async", "failed", 1)}, {}),
    ("outcome", [], {"a": Job("async", "cancelled", 0)}, {}),
    ("transaction", run("a"), done("a", "abook"), {}),
    ("transaction", TWICE, done("a", "abook", 2), {"writes": [("a", 1, None), ("a", 2, None)]}),
    ("transaction", run("a"), done("a", "receipt"), {}),
    ("repeated", [*TWICE, effect(1), effect(2)], done("a", "charge", 2), {}),
    ("repeated", run("a"), done("a", "charge"), {}),
    ("held", [*run("a"), line("void", job="a", attempt=0, code="restored"), effect(1)], done("a", "charge"), {}),
    ("overlap", [*run("a", 0, 3), *run("a", 2, 4, attempt=2)], done("a", attempts=2), {}),
    ("lock", [*TWICE, *run("b", 1.2, 1.8)], done("a", attempts=2, lock="x") | done("b", lock="x"), {}),
    ("limit", [*run("a"), *run("b"), *run("c")], TRIO, {}),
    ("rate", [], {}, {"rated_claims": [0, 0.3, 0.6, 0.9]}),
    ("key", [*run("a"), *run("b")], done("a", key="k") | done("b", key="k"), {}),
    ("arguments", [order("a", order=2, coalesced=True), *run("a", order=1)], done("a"), {}),
    ("early", [order("a", not_before=1), *run("a")], done("a"), {}),
    ("replay", [*run("a"), *(line("saw", job="a", step="step", value=n) for n in (1, 2))], done("a"), {}),
    ("on_failure", run("a"), {"a": Job("doomed", "failed", 1)}, {"endings": {"a": ["failed"]}}),
    ("cron", [], {}, {"firings": [5.1]}),
    ("plaintext", run("a"), done("a", "secret"), {}),
    ("worker", [*run("a"), line("exit", worker="w1", code=1)], done("a"), {}),
    ("worker", [], {}, {"logs": {"w1": "claiming failed and will be tried again: KeyError"}}),
]


@pytest.mark.parametrize(("rule", "lines", "jobs", "more"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_tells_its_violation(rule, lines, jobs, more):
    assert rule in broken_rules(lines, jobs, **more)


def test_every_rule_has_a_case():
    assert {case[0] for case in CASES} == RULES.keys()


def test_a_retry_after_a_doubt_breaks_no_rule():
    lines = [order("a"), *TWICE, line("void", job="a", attempt=1, code="lost"), effect(1), effect(2)]
    assert not broken_rules(lines, done("a", "charge", 2), endings={"a": ["uncertain", "succeeded"]})


@pytest.mark.parametrize(
    ("outages", "lost", "excused"),
    [
        ([("w1", 11, 21)], True, True),
        ([("w1", 11, 17)], True, True),
        ([("w1", 11, 13), (None, 14, 18)], True, True),
        ([("w1", 11, 21)], False, False),
        ([], True, False),
        ([("w2", 11, 21)], True, False),
        ([(None, 11, 21)], True, False),
        ([("w1", 11, 13)], True, False),
        ([("w1", 19.5, 21)], True, False),
    ],
    ids=[
        "cut off",
        "just back",
        "back to no database",
        "never taken over",
        "no fault",
        "another worker",
        "down for everyone",
        "long back",
        "cut off only later",
    ],
)
def test_an_overlap_is_excused_only_while_the_stale_run_is_cut_off(outages, lost, excused):
    lines = [*run("a", 10, 20), *run("a", 19, 22, attempt=2, worker="w2")]
    lines += [line("outage", until, worker=worker, since=since) for worker, since, until in outages]
    broken = broken_rules(lines, done("a", attempts=2), lost_runs={("a", 1)} if lost else set())
    assert broken == (set() if excused else {"overlap"})


@pytest.mark.parametrize("frozen", [True, False])
def test_a_run_with_a_lock_is_excused_only_if_it_was_frozen(frozen):
    lines = [*run("a", 10, 20), *run("a", 19, 22, attempt=2, worker="w2")]
    lines.append(line("outage", 21, worker="w1", since=11, frozen=frozen))
    broken = broken_rules(lines, done("a", attempts=2, lock="l"), lost_runs={("a", 1)})
    assert broken == (set() if frozen else {"overlap"})


def test_the_record_is_read_past_a_line_that_a_kill_has_torn(tmp_path):
    (tmp_path / "effects").write_text('{"what": "sta{"what": "effect", "job": "a"}\n{"what": "unfini')
    assert Ledger(tmp_path).lines() == [{"what": "effect", "job": "a"}]

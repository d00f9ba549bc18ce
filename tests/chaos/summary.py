"""The figures of one run, or of several."""

from collections import Counter, defaultdict

from tests.chaos import tasks

_SINGLE = "enqueued singly, with features"
_SHOWN = 5  # violations of each rule


class Summary:
    def __init__(self):
        self._counts = defaultdict(Counter)
        self._examples = []

    @property
    def violations(self):
        """By rule."""
        return self._counts["violations"]

    def has(self, jobs, faults):
        return self._counts[_SINGLE].total() >= jobs and self._counts["faults"].total() >= faults

    def add(self, e, violations, excused):
        counts = self._counts
        counts["jobs"].update(ends[-1] for ends in e.endings.values())
        single = {job for order in e.all("order") if order["single"] for job in order["jobs"]} & e.jobs.keys()
        counts[_SINGLE].update(e.jobs[job].kind.partition(" ")[0] for job in single)
        others = (job.kind for job_id, job in e.jobs.items() if job_id not in single)
        counts["other jobs with features"].update(kind for kind in others if kind not in tasks.IN_BULK)
        counts["setbacks"].update(each.code or each.state for setbacks in e.setbacks.values() for each in setbacks)
        counts["uncertain"].update(code for *_, code in {(v["job"], v["attempt"], v["code"]) for v in e.all("void")})
        counts["orders unanswered"].update(
            order["fate"] for order in e.all("order") if order["fate"] in ("unknown", "as its purchase")
        )
        for stall in e.all("stall"):
            counts["seconds of stalls"][stall["of"]] += stall["at"] - stall["since"]
        counts["excused by stalls"].update(rule for rule, _ in excused)
        counts["faults"].update(line["kind"] for line in e.all("fault"))
        for rule, text in violations:
            self.violations[rule] += 1
            if self.violations[rule] <= _SHOWN:
                self._examples.append(f"  {rule}: {text}")

    def __str__(self):
        counts = {name: each for name, each in self._counts.items() if name != "violations"}
        lines = [_line(name, each) for name, each in {**counts, "violations": self.violations}.items()]
        return "\n".join(lines + self._examples)


def _line(name, counts):
    parts = ", ".join(f"{part} {count:.0f}" for part, count in sorted(counts.items(), key=str))
    return f"{name}: {counts.total():.0f}" + (f" ({parts})" if parts else "")

"""What surrounds a run: microseconds per job in a drain, and median milliseconds to read a job with its logs."""

from bench.wide import clients, tables
from bench.wide.site import check, fresh
from bench.wide.tasks import CLASS_COUNTS
from bench.wide.timing import COSTS, drain

MIDDLEWARES = 1, 10
LINES = 10, 100


def cost(site, kind, seconds, payload=None, **options):
    return drain(site, [site.app.job(kind, payload)], seconds / 2, **options).costs


def reads(site, each, lines, seconds):
    handle = site.app.enqueue("captured", {"lines": lines})
    handle.result(30)
    for name in "HTTP", "CLI":
        took, answers = each[name].time("info", [str(handle.id)] * 50, seconds)
        check(f"the last line through {name}", f"line {lines - 1}" in str(answers[0]), True)
        yield took


def measure(options):
    seconds = options.seconds
    styles = {"sync": "sync", "async": "noop"}
    with fresh() as site, site.workers():
        rows = [[f"{style} no-op", *cost(site, kind, seconds, first=500)] for style, kind in styles.items()]
        rows.append(["fails once", *cost(site, "stumble", seconds, attempts=2)])
        for count in CLASS_COUNTS:
            rows.append([f"fails once, Retry(on=) of {count}", *cost(site, f"stumble-{count}", seconds, attempts=2)])
        for lines in LINES:
            rows.append([f"logs {lines} lines", *cost(site, "talk", seconds, {"lines": lines})])
            rows.append([f"logs {lines} lines, captured", *cost(site, "captured", seconds, {"lines": lines})])
        with clients.of_each_interface(site, admin=True) as each:
            read = [[f"{lines} lines", *reads(site, each, lines, seconds)] for lines in LINES]
    for count in MIDDLEWARES:
        for hooks, shape in ("sync", "middlewares"), ("async", "amiddlewares"):
            with fresh(**{shape: count}) as site, site.workers():
                for style, kind in styles.items():
                    rows.append([f"{style} no-op in {count} {hooks} middleware", *cost(site, kind, seconds, first=500)])
    tables.show(["Drain", *COSTS], rows)
    tables.show(["Read, ms", "HTTP", "CLI"], read)

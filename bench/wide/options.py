"""Jobs with options of their own: median milliseconds per enqueue, and microseconds per job in bulk and in a drain."""

import itertools

import surefoot
from bench.wide import clients, operations, tables
from bench.wide.site import fresh
from bench.wide.timing import DATA, calls, drain
from surefoot._db.session import blocking

CASES = {
    "plain": {},
    "timeout and retry": {"timeout": 60, "retry": {"attempts": 3}},
    "meta of 100 B": {"meta": {f"key {n}": "x" * 10 for n in range(5)}},
    "meta of 1 kB": {"meta": {f"key {n}": "x" * 10 for n in range(50)}},
}
COUNTS = 1000, 10_000


def measure(options):
    seconds = options.seconds
    with fresh() as site:
        noop = site.app.tasks["noop"]
        in_python = {
            name: noop.using(**given | ({"retry": surefoot.Retry(**given["retry"])} if "retry" in given else {}))
            for name, given in CASES.items()
        }
        with clients.of_each_interface(site, admin=True) as each:
            rows = [[name, *enqueues(site, each, in_python[name], given, seconds)] for name, given in CASES.items()]
            tables.show(["Enqueue, ms", *each], rows)

        rows = [[name, *bulks(site, call, seconds)] for name, call in in_python.items()]
        numbers = itertools.count()
        site.app.on_enqueue(lambda job: job.meta.update(request=next(numbers)))
        rows.append(["a hook, and other meta for each job", *bulks(site, noop, seconds)])
        tables.show(["Bulk, µs per job", *(f"{count:,} jobs" for count in COUNTS)], rows)

    rows = []
    for name, call in in_python.items():
        with fresh() as site, site.workers():
            rows.append([name, 1e6 / drain(site, [call.job(DATA)], seconds).rate])
    tables.show(["Drain", "µs per job"], rows)


def enqueues(site, each, call, given, seconds):
    texts = [clients.to_json(value) for value in given.values()]
    in_sql = "".join(f", {name} => %s::text::{'interval' if name == 'timeout' else 'jsonb'}" for name in given)
    flags = [f"--{name}={text}" for name, text in zip(given, texts, strict=True)]
    ways = {
        "sync": call.enqueue,
        "async": call.aenqueue,
        "SQL": lambda data: each["SQL"].operations["enqueue"](data, in_sql, *texts),
        "HTTP": lambda data: each["HTTP"].operations["enqueue"](data, **given),
        "CLI": lambda data: each["CLI"].operations["enqueue"](data, *flags),
    }
    having = "num_nonnulls(meta, overrides) " + ("= 1" if given else "= 0")
    for name, client in each.items():
        timed = client._replace(operations=ways)
        yield operations.enqueues(
            site,
            lambda subjects, timed=timed, name=name: timed.time(name, subjects, seconds),
            [DATA] * operations.MOST_CALLS,
            having=having,
        )


def bulks(site, call, seconds):
    def bulk(count):
        return site.app.enqueue_many([call.job(DATA) for _ in range(count)])

    return [blocking(calls(bulk, [count] * 5, seconds))[0] * 1000 / count for count in COUNTS]

"""Jobs with options of their own: median milliseconds per enqueue, and microseconds per job in bulk and in a drain."""

import surefoot
from bench.wide import clients, operations, tables
from bench.wide.site import fresh
from bench.wide.timing import COSTS, DATA, calls, drain
from surefoot._db.session import blocking

CASES = {
    "plain": {},
    "timeout and retry": {"timeout": 60, "retry": {"attempts": 3}},
    "meta of 100 B": {"meta": {f"key {n}": "x" * 10 for n in range(5)}},
    "meta of 1 kB": {"meta": {f"key {n}": "x" * 10 for n in range(50)}},
}
COUNTS = 1000, 10_000
HOOKS = 1, 10


def measure(options):
    seconds = options.seconds
    singly, in_bulk, drained = [], [], []
    with fresh() as site:
        noop = site.app.tasks["noop"]
        in_python = {
            name: noop.using(**given | ({"retry": surefoot.Retry(**given["retry"])} if "retry" in given else {}))
            for name, given in CASES.items()
        }
        with clients.of_each_interface(site, admin=True) as each:
            for name, given in CASES.items():
                singly.append([name, *enqueues(site, each, in_python[name], given, seconds, has_extras=bool(given))])
                in_bulk.append([name, *bulks(site, in_python[name], seconds)])
    for hooks in HOOKS:
        with fresh(hooks=hooks) as site, clients.of_each_interface(site, admin=True) as all_five:
            name, noop = f"{hooks} on_enqueue hook(s) that set meta", site.app.tasks["noop"]
            sync, awaited, web = enqueues(
                site, {way: all_five[way] for way in ("sync", "async", "HTTP")}, noop, {}, seconds
            )
            singly.append([name, sync, awaited, None, web, None])  # SQL and the command line know no app
            in_bulk.append([name, *bulks(site, noop, seconds)])
    tables.show(["Enqueue, ms", *each], singly)
    tables.show(["Bulk, µs per job", *(f"{count:,} jobs" for count in COUNTS)], in_bulk)

    with fresh() as site, site.workers():
        for name, call in in_python.items():
            drained.append([name, *drain(site, [call.job(DATA)], seconds, first=500).costs])
    tables.show(["Drain", *COSTS], drained)


def enqueues(site, each, call, given, seconds, has_extras=True):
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
    having = "num_nonnulls(meta, overrides) " + ("= 1" if has_extras else "= 0")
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

"""Workers keep the default lease, which no stall outlasts, and a test need not sit it out."""


def kill_and_expire(worker, sql):
    """Kill the worker, and end its lease, so that any other takes over its jobs at once."""
    worker.kill()
    _expire(worker, sql)


def freeze_and_expire(worker, sql):
    """As `kill_and_expire`, but the worker can be thawed, to find that it was presumed dead."""
    worker.freeze()
    _expire(worker, sql)


def _expire(worker, sql):
    sql("update surefoot.worker set lease = '0 s' where pid = %s", worker.pid)

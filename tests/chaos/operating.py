"""The person who settles uncertain jobs, by what the outside record says."""

import json

from tests.chaos.ledger import effects_of
from tests.support.effects import record

BY_HAND = "settled by the operator"
_UNCERTAIN = """
    select id::text, o.attempts, j.cancelled, j.error_code from surefoot.outcome o join surefoot.job j using (id)
    where o.state = 'uncertain'"""


def settle_uncertain_jobs(conn, ledger):
    if not (ids := [row[0] for row in conn.execute(_UNCERTAIN)]):
        return
    with conn.transaction():
        # A late report must not move a job on between the look and the verdict.
        conn.execute("select from surefoot.job where id = any(%s::uuid[]) order by id for no key update", [ids])
        doubts = [row for row in conn.execute(_UNCERTAIN) if row[0] in ids]
        [(token,)] = conn.execute("select last_value from surefoot.token")
        for job, attempts, _, code in doubts:
            record("void", job=job, attempt=attempts, token=token, code=code)
        effects = effects_of(ledger.payments())
        paid = [job for job, *_ in doubts if job in effects]
        unwanted = [job for job, _, cancelled, _ in doubts if cancelled and job not in effects]
        unpaid = [job for job, _, cancelled, _ in doubts if not cancelled and job not in effects]
        conn.execute("select surefoot.resolve(%s::uuid[], true, %s)", [paid, json.dumps(BY_HAND)])
        conn.execute("select surefoot.resolve(%s::uuid[], false, null)", [unwanted])
        conn.execute("select surefoot.retry(%s::uuid[], true)", [unpaid])

"""All that a user can read of a database, as JSON: taken once with 0.1, and again after each upgrade."""

import dataclasses
import itertools
import json
from datetime import UTC, datetime

from tests.upgrade.tasks import app


def read_job(job_id, event_count):
    """Reading further events would wait for the job to end."""
    handle = app.get(job_id)
    events = [dataclasses.asdict(event) for event in itertools.islice(handle.events(), event_count)]
    for event in events:
        del event["position"]  # its time again
    return as_json({"info": dataclasses.asdict(handle.info()), "events": events})


def read_report(site):
    """A view of the user's own, on `surefoot.jobs` and `surefoot.backlog`."""
    return as_json(site.sql("select * from report order by kind, state"))


def as_json(value):
    return json.loads(json.dumps(value, default=_text))


def _text(value):
    return str(value.astimezone(UTC) if isinstance(value, datetime) else value)

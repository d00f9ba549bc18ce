"""How the folder `from_0_1` was made. It is never made again, since it stands for what users have stored.

In a checkout of 0.1, with 0.1 installed and this file and tests/upgrade copied in:
`PYTHONPATH=examples/research python -m tests.examples.research.fill`.
"""

import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.examples.research.provider import Provider
from tests.examples.research.rig import DOCUMENTS, QUESTION, Service
from tests.support.site import Server, Site
from tests.support.waiting import until
from tests.upgrade.stored import put_away
from tests.upgrade.tasks import KEYS


def fill(service):
    service.work(keys=False)
    user = service.user(documents=DOCUMENTS | {f"rye-{n}.txt": "Rye is a grain." for n in range(8)})

    def ask(stage=None, refusal=None, about=b""):
        service.provider.before = lambda call: call.stage == stage and about in call.body and refusal
        return user.ask(question=QUESTION)

    def await_children(study, **counts):
        until(lambda: {state: len(service.children(study, state)) for state in counts} == counts)

    studies = {}
    for label, *fault in ["succeeded"], ["failed", "write", (401, {})]:
        studies[label] = ask(*fault)
        assert user.ended(studies[label])["state"] == label
    for label, answered, outcome, *fault in (
        ("summary in doubt", 8, "uncertain", "summarise", (500, {}), b"in rain"),
        ("report in doubt", 11, "uncertain", "write", (500, {})),
        ("told to wait", 8, "queued", "summarise", (429, {"Retry-After": "60"}), b"hills"),
    ):
        studies[label] = ask(*fault)
        await_children(studies[label], succeeded=answered, **{outcome: 1})
    service.rest()
    studies["queued"] = ask()
    return {"at": service.site.value("select now()"), "store": {}, "token": user.token, "studies": studies}


if __name__ == "__main__":
    with Server.running() as server, tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in (KEYS | {"PGTZ": "UTC"}).items():
            patch.setenv(name, value)
        with (
            Provider.running() as provider,
            Site(server, Path(folder), patch) as site,
            contextlib.closing(Service(site, provider)) as service,
        ):
            until(service.is_up)
            put_away(site, fill(service), Path(__file__).parent / "from_0_1")

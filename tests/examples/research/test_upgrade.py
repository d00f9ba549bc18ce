"""Studies that 0.1 left in every state go on, and no call that was answered is made again."""

import contextlib
from pathlib import Path

from tests.examples.research.provider import Provider
from tests.examples.research.rig import REPORT, Service
from tests.support.waiting import until
from tests.upgrade.stored import bring_back
from tests.upgrade.tasks import KEYS


def test_studies_in_flight(blank_site, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    seen = bring_back(blank_site, None, ago=3600, folder=Path(__file__).parent / "from_0_1")
    blank_site.command("migrate", check=True)
    studies = seen["studies"]
    with Provider.running() as provider, contextlib.closing(Service(blank_site, provider)) as service:
        until(service.is_up)
        user = service.user(documents={})
        with user.http:
            user.http.headers["Authorization"] = f"Bearer {seen['token']}"
            assert user.status(studies["succeeded"])["report"]["text"] == REPORT
            stopped = {
                "failed": {"state": "failed", "code": "model_rejected"},
                "summary in doubt": {"state": "uncertain", "code": "error", "can_skip": True},
                "report in doubt": {"state": "uncertain", "code": "error"},
            }
            assert {label: user.status(studies[label]) for label in stopped} == stopped
            assert [user.retry(studies[label]) for label in stopped] == [204] * 3

            service.work(keys=False)
            assert [user.ended(study)["report"]["text"] for study in studies.values()] == [REPORT] * 6
        # All of the queued study's, the last three summaries of two others, and the reports.
        assert sorted(provider.stages()) == ["plan", *["summarise"] * 16, *["write"] * 5]

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.examples.translations.rig import SECRET, Platform, User, screenshot
from tests.kinds.email.servers import SILENCE
from tests.support.waiting import until


@pytest.mark.timeout(300)  # it starts a second platform
def test_a_restore_brings_back_what_lasts_and_repeats_nothing(platform, manager, tmp_path):
    manager.edit(cart=SECRET)
    manager.call("PUT", "/provider", {"key": SECRET})
    image = manager.done(f"/projects/{manager.project}/images", screenshot(), key="cart")
    release = manager.done(f"/branches/{manager.main}/releases")
    knowledge = f"/projects/{manager.project}/knowledge"
    previewed, approved = (manager.done(knowledge, b"key,pl\ncart,Koszyk", name="terms.csv") for _ in range(2))
    manager.summary(upload := manager.upload(pay=SECRET))
    platform.settle(manager.tenant)

    # The worker dies in mid-send, with more mail behind it. The other worker notices, and serves none of its queues.
    manager.call("PUT", "/mail", {"wanted": True})
    platform.smtp.script = {".": SILENCE}
    busy = manager.colleague("manager").with_project()
    busy.appoint(manager, "viewer"), busy.edit(cart=SECRET)
    until(lambda: platform.smtp.messages)
    busy.with_project().appoint(manager, "viewer"), busy.edit(cart=SECRET)
    platform.kill("content")
    platform.smtp.script = {}
    until(lambda: platform.sql("select from surefoot.jobs where tenant = %s and state = 'uncertain'", manager.tenant))
    applying = manager.ask(f"/knowledge/{approved}/apply")
    importing, releasing = manager.ask(f"/imports/{upload}/apply"), manager.ask(f"/branches/{manager.main}/releases")
    assert manager.mail()[:2] == ["pending", "sending"]

    # The barrier waits for a paid call that is under way, and lets no other start.
    platform.provider.answering.clear()
    under_way = manager.suggest("cart")
    until(lambda: platform.provider.calls)
    with ThreadPoolExecutor() as threads:
        backup = threads.submit(platform.admin, "backup", tmp_path / "backup")
        until(lambda: platform.value("select surefoot.is_barred()") or backup.done(), 60)
        queued = manager.suggest("cart")
        platform.provider.answering.set()
        assert backup.result().returncode == 0, backup.result().stderr
    assert {path.name for path in (tmp_path / "backup").iterdir()} == {"database", "images", "releases"}

    # Life goes on: what the backup has as pending is done.
    platform.start("content")
    platform.settle(manager.tenant)
    manager.summary(applying), manager.summary(importing)
    assert (sent := len(platform.smtp.messages)) >= 4  # and a fifth if the release came before the import
    assert len(platform.provider.calls) == 2

    (state := tmp_path / "restored").mkdir()
    shutil.copy(platform.state / "keys.json", state)
    outside = {name: platform.ports[name] for name in ("smtp", "provider")}
    with contextlib.closing(Platform(platform.postgres, state, **outside)) as restored:
        assert "not empty" in platform.admin("restore", tmp_path / "backup").stderr
        assert (done := restored.admin("restore", tmp_path / "backup")).returncode == 0, done.stderr
        shutil.copytree(platform.state / "temporary", state / "temporary")  # even if the previews have survived
        restored.start("api", "content", "assistance", "delivery0")
        user = User(restored, manager.tenant, manager.email, manager.id, manager.token)
        restored.settle(user.tenant)

        assert user.mail()[:2] == ["skipped", "unknown"]
        assert user.summary(under_way) == {"suggestion": SECRET.upper()}
        assert (user.outcome(queued)["state"], user.outcome(queued)["code"]) == ("uncertain", "restored")
        assert (len(platform.smtp.messages), len(platform.provider.calls)) == (sent, 2)
        assert (user.refusal(importing), user.refusal(releasing)) == ("restored", "restored")
        assert (user.refusal(applying), user.summary(previewed)["added"], user.get(knowledge)) == ("restored", 1, [])
        assert user.texts(manager.main) == {"cart": SECRET}
        assert user.request("GET", f"/images/{image}").content == manager.request("GET", f"/images/{image}").content
        served = user.get(f"/projects/{manager.project}/texts/pl", to="delivery0")
        assert served == {"release": release, "texts": {"cart": SECRET}}


def test_a_backup_of_a_published_database_is_restored(platform, manager, tmp_path):
    manager.edit(cart="Koszyk")
    with platform.connect() as conn:
        conn.execute("create publication everything for all tables")
    try:
        assert platform.admin("backup", tmp_path / "backup").returncode == 0
    finally:
        with platform.connect() as conn:
            conn.execute("drop publication everything")

    (state := tmp_path / "restored").mkdir()
    with contextlib.closing(Platform(platform.postgres, state, smtp=1, provider=1)) as restored:
        assert (done := restored.admin("restore", tmp_path / "backup")).returncode == 0, done.stderr
        assert restored.value("select text from entries where branch = %s", manager.main) == "Koszyk"


def test_a_backup_that_cannot_wait_leaves_nothing(platform, manager, tmp_path):
    with platform.before_commit(manager) as reached:
        id = manager.ask(f"/branches/{manager.main}/exports", {"format": "csv"})
        reached()
        failed = platform.admin("backup", tmp_path / "backup", "--timeout=0.1")
    assert (failed.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "after 0.1 s, so nothing was done" in failed.stderr
    manager.summary(id)

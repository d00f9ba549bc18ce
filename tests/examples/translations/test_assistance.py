import pytest

import surefoot
from tests.examples.translations.rig import SECRET
from tests.support.waiting import until

KEY = f"key-{SECRET}"


def with_provider(user):
    user.call("PUT", "/provider", {"key": KEY})
    user.edit(cart=f"koszyk {SECRET}")
    return user


def test_only_the_assistance_worker_can_open_the_key(platform, manager, monkeypatch):
    assert manager.colleague("manager").request("PUT", "/provider", {"key": KEY}).status_code == 403
    assert with_provider(manager).summary(manager.suggest("cart")) == {"suggestion": f"KOSZYK {SECRET.upper()}"}
    assert platform.provider.calls == [{"q": f"koszyk {SECRET}", "source": "pl", "target": "de", "api_key": KEY}]

    stored = platform.value("select sealed_key from providers where tenant = %s", manager.tenant)
    assert SECRET not in stored
    assert [name for name, each in platform.commands.items() if "SUREFOOT_PRIVATE_KEY" in each.env] == ["assistance"]
    for name, value in platform.commands["api"].env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(surefoot.Sealed):
        surefoot.unseal(stored)


def test_a_tenant_has_two_permits_and_a_call_cut_short_is_not_paid_again(platform, manager):
    provider, other = platform.provider, with_provider(platform.user(admin=True).with_project())
    with_provider(manager)
    provider.answering.clear()
    ours = [manager.suggest("cart") for _ in range(3)]
    until(lambda: len(provider.calls) == 2)
    theirs = other.suggest("cart")
    until(lambda: len(provider.calls) == 3)
    waiting = "select tenant, reason from surefoot.jobs where queue = 'assistance' and state = 'queued'"
    assert platform.sql(waiting) == [(manager.tenant, "limit")]

    platform.start("readiness")
    platform.kill("assistance")
    probe = f"{platform.url('readiness')}/health/ready"
    readiness = until(lambda: (answer := platform.http.get(probe)).json()["imports"] and answer)  # slow is unready
    assert (readiness.status_code, readiness.json()["assistance"]) == (503, False)
    platform.kill("readiness")
    provider.answering.set()
    platform.start("assistance")
    assert sorted(manager.outcome(id)["state"] for id in ours) == ["succeeded", "uncertain", "uncertain"]
    assert other.outcome(theirs)["state"] == "uncertain"
    platform.settle(manager.tenant)
    assert len(provider.calls) == 4


@pytest.mark.parametrize(
    ("status", "state", "calls"), [(429, "succeeded", 2), (403, "refused", 1), (500, "uncertain", 1)]
)
def test_only_a_call_that_certainly_cost_nothing_is_repeated(platform, manager, status, state, calls):
    platform.provider.statuses = [status]
    assert with_provider(manager).outcome(manager.suggest("cart"))["state"] == state
    assert len(platform.provider.calls) == calls


def test_nothing_is_paid_for_a_changed_text_or_a_user_who_has_left(platform, manager):
    leaving, keyless = with_provider(manager).colleague("translator"), platform.user().with_project()
    manager.edit(pay="old"), keyless.edit(cart=SECRET)
    with platform.nothing_starting():
        asked = [
            (manager, leaving.suggest("cart")),
            (manager, manager.suggest("pay")),
            (keyless, keyless.suggest("cart")),
        ]
        manager.appoint(leaving, None), manager.edit(pay="new")
    assert [user.refusal(id) for user, id in asked] == ["access_lost", "stale_revision", "no_provider"]
    assert platform.provider.calls == []


def test_the_glossary_answers_for_nothing_and_shows_its_terms(platform, manager):
    terms = "pl,de\nKoszyk,Warenkorb\nżółw,Schildkröte\nszyk,Ordnung".encode()
    manager.done(f"/knowledge/{manager.done(f'/projects/{manager.project}/knowledge', terms, name='a.csv')}/apply")
    manager.edit(cart="Koszyk", pet="Żółwie i koszyki")
    assert manager.summary(manager.suggest("cart")) == {"suggestion": "Warenkorb", "known": True}
    assert manager.refusal(manager.suggest("pet")) == "no_provider"
    assert platform.provider.calls == []

    [row] = manager.get(f"/branches/{manager.main}/translations", source="pl", target="de", search="PET")["rows"]
    assert [term["target"] for term in row["terms"]] == ["Warenkorb", "Schildkröte"]


def test_vault_may_keep_the_key_and_a_call_waits_for_it(platform, manager, vault, tmp_path):
    token_file = tmp_path / "token"  # which its agent has yet to write
    with platform.changed(api=vault.producer, assistance=vault.worker | {"SUREFOOT_VAULT_TOKEN_FILE": str(token_file)}):
        id = with_provider(manager).suggest("cart")
        assert "vault:v1:" in platform.value("select sealed_key from providers where tenant = %s", manager.tenant)
        waiting = "select from surefoot.jobs where tenant = %s and queue = 'assistance' and reason = 'time'"
        until(lambda: platform.sql(waiting, manager.tenant))
        token_file.write_text(vault.worker["VAULT_TOKEN"])
        assert manager.summary(id) == {"suggestion": f"KOSZYK {SECRET.upper()}"}
    assert [call["api_key"] for call in platform.provider.calls] == [KEY]

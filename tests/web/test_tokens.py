"""How long a token that has ended stays on the list."""

from surefoot._admin.tokens import mint
from surefoot._db.session import blocking
from surefoot._db.tokens import list_tokens
from tests.web import tasks


def test_a_token_is_forgotten_a_year_after_its_end(site):
    session = tasks.app.client.database.blocking
    ages = {"old but valid": (None, None), "revoked": (400, -1), "expired": (None, 400), "ended lately": (300, 300)}
    for name in ages:
        blocking(mint(session, name=name))
    for name, days in ages.items():
        site.sql(
            """update surefoot.api_token set created_at = now() - interval '2 years',
                 revoked_at = now() - make_interval(days => %s), expires_at = now() - make_interval(days => %s)
               where name = %s""",
            *days,
            name,
        )
    blocking(mint(session, name="new"))
    assert {token.name for token in blocking(list_tokens(session))} == {"old but valid", "ended lately", "new"}

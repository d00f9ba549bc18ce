"""Bearer tokens. Each is `sf_ID_SECRET`, and the database keeps only its id and a digest of the whole."""

import hashlib
import secrets
from collections.abc import Sequence

from surefoot._common import validation
from surefoot._db import tokens
from surefoot._db.session import Session
from surefoot._db.tokens import Token


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def session_digest(cookie: str) -> str:
    """Unlike any token's, so that neither can stand in for the other."""
    return f"s{digest(cookie)}"


def id_of(token_or_id: str) -> str:
    return token_or_id.removeprefix("sf_").partition("_")[0]


async def mint(
    session: Session,
    *,
    name: str | None = None,
    tenant: str | None = None,
    kinds: Sequence[str] = (),
    admin: bool = False,
    expires: validation.Duration | None = None,
) -> str:
    """A new token, which nobody can read again."""
    token = Token(
        secrets.token_hex(6),
        None if name is None else validation.name("the token's name", name),
        None if tenant is None else validation.label("the tenant", tenant),
        sorted({validation.name("a kind", kind) for kind in kinds}) or None,
        admin,
    )
    seconds = None if expires is None else validation.seconds("expires", expires, positive=True)
    secret = f"sf_{token.id}_{secrets.token_hex(24)}"
    await tokens.create_token(session, token, digest(secret), seconds)
    return secret

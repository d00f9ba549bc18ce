"""Bearer tokens, and the dashboard's sessions."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from surefoot._db.session import Session, array


class Token(NamedTuple):
    id: str
    name: str | None
    tenant: str | None
    kinds: list[str] | None
    admin: bool


class TokenInfo(NamedTuple):
    id: str
    name: str | None
    tenant: str | None
    kinds: list[str] | None
    admin: bool
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    valid: bool


async def create_token(session: Session, token: Token, digest: str, seconds: float | None) -> None:
    sql = (
        "select surefoot.create_token($1::text, $2::text, $3::text, $4::text, $5::text::json, $6::boolean, $7::float8)"
    )
    kinds = None if token.kinds is None else json.dumps(token.kinds)
    await session.fetch(sql, token.id, digest, token.name, token.tenant, kinds, token.admin, seconds)


async def list_tokens(session: Session) -> list[TokenInfo]:
    return [TokenInfo(*row) for row in await session.fetch("select * from surefoot.list_tokens()")]


async def revoke_token(session: Session, token_id: str, *, forget: bool = False) -> bool:
    [(found,)] = await session.fetch("select surefoot.revoke_token($1::text, $2::boolean)", token_id, forget)
    return bool(found)


async def authenticate(session: Session, digests: Sequence[str]) -> dict[str, Token]:
    """The valid token behind each digest of a token or a session."""
    rows = await session.fetch("select * from surefoot.authenticate($1::text[])", array(digests))
    return {row[0]: Token(*row[1:]) for row in rows}


async def open_session(session: Session, token_digest: str, digest: str, seconds: float) -> bool:
    """False unless the digest is a token's: no session can prolong itself."""
    sql = "select surefoot.open_session($1::text, $2::text, $3::float8)"
    [(opened,)] = await session.fetch(sql, token_digest, digest, seconds)
    return bool(opened)


async def why_session_ended(session: Session, digest: str) -> str:
    [(why,)] = await session.fetch("select surefoot.why_session_ended($1::text)", digest)
    return str(why)


async def close_session(session: Session, digest: str) -> None:
    await session.fetch("select surefoot.close_session($1::text)", digest)

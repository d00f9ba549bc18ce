"""Who is asking, and what they may do. Row-level security parts the tenants; this parts the projects of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, LiteralString, Self
from uuid import UUID

import psycopg
from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from .db import Db, Row, pool, transaction
from .refusals import Refusal

Role = Literal["viewer", "translator", "manager"]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Session(Db):
    """A transaction for one user."""

    def __init__(self, conn: psycopg.Connection[Any], tenant: str, user: UUID) -> None:
        super().__init__(conn, tenant)
        self.user = user

    def require(self, project: UUID, needs: Role) -> None:
        member = self.find(
            "select role >= %s::role as enough from members where project = %s and member = %s",
            needs,
            project,
            self.user,
        )
        if not member or not member.enough:
            raise Refusal("forbidden" if member else "not_found")

    def permitted(self, row: Row | None, needs: Role = "viewer") -> Row:
        """The row, if it exists and the user has this role in its project."""
        if not row:
            raise Refusal("not_found")
        self.require(row.project, needs)
        return row

    def branch(self, id: UUID, needs: Role = "viewer") -> Row:
        return self.permitted(self.find("select * from branches where id = %s and kind <> 'knowledge'", id), needs)


@dataclass
class User:
    tenant: str
    id: UUID
    email: str
    is_admin: bool
    wants_mail: bool

    @classmethod
    def of(cls, credential: str, condition: LiteralString = "token_hash = sha256(%s)") -> Self:
        """Whoever holds this token, or another credential that starts with the tenant's name."""
        with transaction(credential.partition(".")[0]) as db:
            query = "select tenant, id, email, is_admin, wants_mail from users where " + condition
            if not (user := db.find(query, credential.encode())):
                raise Refusal("unauthenticated")
        return cls(**user)

    @contextmanager
    def session(self) -> Iterator[Session]:
        with pool().connection() as conn:
            yield Session(conn, self.tenant, self.id)


def _bearer_of(bearer: Bearer) -> User:
    return User.of(bearer.credentials if bearer else "")


Caller = Annotated[User, Depends(_bearer_of)]

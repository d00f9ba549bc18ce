"""The commands `token create`, `token list` and `token revoke`."""

from typing import Annotated

import typer

from surefoot._admin.tokens import id_of, mint
from surefoot._admin.verbatim import columns, to_json
from surefoot._admin.words import instant
from surefoot._app.app import App
from surefoot._cli.inputs import AsJson
from surefoot._cli.terminal import Table, clipped, remark, say
from surefoot._common import validation
from surefoot._db import tokens
from surefoot._db.session import blocking
from surefoot._db.tokens import TokenInfo
from surefoot.errors import InvalidInput

token = typer.Typer(no_args_is_help=True, help="Create, list and revoke the tokens of the API and the dashboard.")


@token.command()
def create(
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Whose jobs and files it reaches.")] = None,
    kind: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only jobs of this kind. Repeatable. Default: all.")
    ] = None,
    admin: Annotated[bool, typer.Option("--admin", help="It may also see errors, retry and resolve.")] = False,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Who has it, for the record of actions.")] = None,
    expires: Annotated[float | None, typer.Option(metavar="SECONDS", help="Its lifetime. Default: no end.")] = None,
) -> None:
    """Create a token, and print it. It cannot be shown again."""
    session = App().client.database.blocking
    say(blocking(mint(session, name=name, tenant=tenant, kinds=kind or (), admin=admin, expires=expires)))


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    listed = blocking(tokens.list_tokens(App().client.database.blocking))
    if as_json:
        say(to_json(list(map(columns, listed))))
    elif listed:
        say(*Table("id", "name", "tenant", "kinds", "role", "created", "status").lines(map(_row, listed)))
    else:
        remark("There are no tokens. Make one with `surefoot token create`.")


def _row(info: TokenInfo) -> list[str]:
    return [
        info.id,
        clipped(info.name or "-"),
        clipped(info.tenant) if info.tenant is not None else "(all)" if info.admin else "-",
        "(all)" if info.kinds is None else clipped(", ".join(info.kinds)),
        "admin" if info.admin else "client",
        instant(info.created_at),
        _status(info),
    ]


def _status(info: TokenInfo) -> str:
    if info.revoked_at:
        return f"revoked {instant(info.revoked_at)}"
    return f"{'expires' if info.valid else 'expired'} {instant(info.expires_at)}" if info.expires_at else "valid"


@token.command()
def revoke(given: Annotated[str, typer.Argument(metavar="ID", help="The token's id, or the token itself.")]) -> None:
    """Refuse a token from the next request on, and end its streams and sessions."""
    token_id = id_of(validation.label("the id", given.strip()))
    if not blocking(tokens.revoke_token(App().client.database.blocking, token_id)):
        raise InvalidInput("there is no such token: `surefoot token list` shows their ids")
    say(f"Revoked token {token_id}.")

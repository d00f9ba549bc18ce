"""The files that a branch has imported, kept so that an export can be the same file with today's texts."""

from dataclasses import asdict
from uuid import UUID

from psycopg.types.json import Jsonb

from .. import formats
from .db import Db, Row
from .refusals import Refusal


def keep(db: Db, branch: UUID, name: str, data: bytes, contents: formats.Contents, options: formats.Options) -> None:
    """It replaces the one of the same name and locales."""
    db.run(
        """
        insert into templates (branch, name, format, locales, keys, options, content)
        values (%s, %s, %s, %s, %s, %s, %b)
        on conflict (tenant, branch, name, locales) do update
        set keys = excluded.keys, options = excluded.options, content = excluded.content, imported_at = now()
        """,
        branch,
        name,
        formats.format_of(name),
        contents.locales,
        contents.keys,
        Jsonb(asdict(options)),
        data,
    )


def copy(db: Db, source: UUID, target: UUID) -> None:
    """Of two with the same name and locales, the later import stays."""
    db.run(
        """
        insert into templates (branch, name, format, locales, keys, options, content, imported_at)
        select %s, name, format, locales, keys, options, content, imported_at from templates where branch = %s
        on conflict (tenant, branch, name, locales) do update
        set keys = excluded.keys, options = excluded.options, content = excluded.content,
            imported_at = excluded.imported_at
        where templates.imported_at < excluded.imported_at
        """,
        target,
        source,
    )


def of(db: Db, branch: UUID) -> list[Row]:
    """The latest first, without their contents."""
    query = "select id, name, format, locales, keys, options from templates where branch = %s order by imported_at desc"
    return db.all(query, branch)


def content(db: Db, template: Row) -> bytes:
    row = db.conn.execute("select content from templates where id = %s", [template.id], binary=True).fetchone()
    if not row:
        raise Refusal("not_found")
    return bytes(row[0])


def closest(templates: list[Row], locales: set[str], source: str) -> Row:
    """The one that holds most of these locales and fewest others. For a new locale, the source's serves best."""

    def distance(template: Row) -> tuple[int, bool, int]:
        own = set(template.locales)
        return len(locales - own), not own & locales and source not in own, len(own - locales)

    best = min(templates, key=distance)
    keys = set(best["keys"])
    # An earlier one whose keys are all here is the same file under another name, such as `pl (1).json`.
    if any(other.locales == best.locales and not keys.issuperset(other["keys"]) for other in templates):
        raise Refusal("several_files")
    return best


def foreign_keys(templates: list[Row], template: Row) -> set[str]:
    """The keys of the branch's other catalogues, but not of this one in another locale or format."""
    own = set(template["keys"])
    others = (
        other
        for other in templates
        if own.isdisjoint(other["keys"]) or (other.format, other.locales) == (template.format, template.locales)
    )
    return {key for other in others for key in other["keys"]} - own

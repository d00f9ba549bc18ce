"""The entries of a branch, as a dict."""

from collections.abc import Mapping
from uuid import UUID

from psycopg.types.json import Json

from .db import Db, Row

Place = tuple[str, str]  # key and locale
Texts = dict[Place, str]
Changes = Mapping[Place, str | None]  # None removes the entry


def read(db: Db, branch: UUID) -> Texts:
    rows = db.conn.execute("select key, locale, text from entries where branch = %s", [branch])
    return {(key, locale): text for key, locale, text in rows}


def page(db: Db, branch: UUID, page: int) -> list[Row]:
    return db.page("select key, locale, text from entries where branch = %s order by key, locale", branch, page=page)


def find(db: Db, branch: UUID | str, key: str, locale: str) -> str | None:
    query = "select text from entries where branch = %s and key_hash = key_hash(%s) and locale = %s"
    return entry.text if (entry := db.find(query, branch, key, locale)) else None


def locales(db: Db, branch: UUID) -> list[str]:
    """Also those of imported files that have no text yet."""
    query = """
        select locale from entries where branch = %s union select unnest(locales) from templates where branch = %s
        order by 1
    """
    return [row.locale for row in db.all(query, branch, branch)]


def side_by_side(db: Db, branch: UUID, source: str, target: str, search: str, missing: bool, page: int) -> list[Row]:
    """A row for each key, also for one that only an imported file has. Each has the `total` of all pages."""
    return db.page(
        """
        select key, source, target, count(*) over () as total from (
          select key, max(text) filter (where locale = %s) as source, max(text) filter (where locale = %s) as target
          from (
            select key, locale, text from entries where branch = %s
            union all select unnest(keys), null, null from templates where branch = %s
          ) places group by key
        ) pairs
        where strpos(lower(concat_ws(e'\\n', key, source, target)), lower(%s)) > 0 and (target is null or not %s)
        order by key
        """,
        *(source, target, branch, branch, search, missing),
        page=page,
    )


def edited(db: Db, branch: UUID) -> set[Place]:
    return set(db.conn.execute("select key, locale from entries where branch = %s and edited", [branch]))


def write(db: Db, branch: UUID, changes: Changes, *, edited: bool) -> None:
    if not changes:
        return
    db.run("update branches set revision = revision + 1 where id = %s", branch)
    db.run(
        """
        insert into entries (branch, key, key_hash, locale, text, edited)
        select %s, entry ->> 0, key_hash(entry ->> 0), entry ->> 1, entry ->> 2, %s from json_array_elements(%s) entry
        on conflict (tenant, branch, key_hash, locale) do update set text = excluded.text, edited = excluded.edited
        """,
        branch,
        edited,
        Json([(*place, text) for place, text in changes.items() if text is not None]),
    )
    with db.conn.cursor() as cursor:
        cursor.executemany(
            "delete from entries where branch = %s and key_hash = key_hash(%s) and locale = %s",
            [(branch, *place) for place, text in changes.items() if text is None],
        )


def changes(old: Texts, new: Texts) -> Changes:
    return {place: new.get(place) for place in old | new if old.get(place) != new.get(place)}

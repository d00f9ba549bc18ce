"""What the page shows."""

from typing import Any

from psycopg import Connection
from psycopg.rows import namedtuple_row

# The job that speaks for the row `t`: the earlier one until that has ended, and then the latest.
JOB = """
    left join lateral (
      select 1 as rank, id, state, attempts, error_code, error from surefoot.jobs
      where id = t.previous_job_id and finished_at is null
      union all
      select 2, id, state, attempts, error_code, error from surefoot.jobs where id = t.job_id
      order by rank limit 1
    ) job on true"""


def search(conn: Connection, words: str, offset: int, limit: int) -> list[Any]:
    """The best chunk of each source, best first. Each row has the number of sources that match in all."""
    return _rows(
        conn,
        """select adapter.name, source.path, body, total
           from (
             select *, count(*) over () as total from (
               select distinct on (source_id) source_id, position, ts_rank(terms, query) as rank
               from chunk, query_of(%s) query where terms @@ query
               order by source_id, rank desc, position
             ) best order by rank desc, source_id offset %s limit %s
           ) hit
           join chunk using (source_id, position)
           join source on source.id = source_id join adapter on adapter.id = adapter_id
           order by rank desc, source_id""",
        words,
        offset,
        limit,
    )


def matching(conn: Connection, words: str, candidates: set[str]) -> set[str]:
    """The candidates that search takes for one of these words."""
    query = """select word from unnest(%s::text[]) word
               where tsvector_to_array(terms_of(word)) && (select tsvector_to_array(terms_of(%s)))"""
    return {row.word for row in _rows(conn, query, list(candidates), words)}


def adapters(conn: Connection) -> list[Any]:
    return _rows(
        conn,
        f"""select t.id, t.name, t.kind as outcome, job.id as job_id, state, attempts, error_code, error
            from adapter t {JOB} order by t.name""",
    )


def sources(conn: Connection, offset: int, limit: int) -> list[Any]:
    """Those in trouble first. A sync does not move the others, so that a reader keeps their place."""
    return _rows(
        conn,
        f"""select t.id, adapter.name, t.path, t.outcome, job.id as job_id, state, attempts, error_code, error
            from source t join adapter on adapter.id = adapter_id {JOB}
            order by error_code is null, adapter.name, t.path offset %s limit %s""",
        offset,
        limit,
    )


def _rows(conn: Connection, query: str, *parameters: object) -> list[Any]:
    return conn.cursor(row_factory=namedtuple_row).execute(query, parameters).fetchall()

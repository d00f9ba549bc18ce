"""The migrated schema as sorted lines. `python -m tests.support.snapshot` writes them to tests/schema.txt."""

from pathlib import Path

import psycopg

from tests.support.site import Server

SNAPSHOT = Path(__file__).parents[1] / "schema.txt"

_LINES = """
with relation as (select * from pg_class where relnamespace = 'surefoot'::regnamespace)
select concat_ws(' ', case relkind when 'r' then 'table' when 'v' then 'view' when 'c' then 'type' else 'sequence' end,
                 relname, case relpersistence when 'u' then 'unlogged' end,
                 'with ' || array_to_string(reloptions, ', '))
from relation where relkind in ('r', 'v', 'c', 'S')
union all
select concat_ws(' ', case relkind when 'r' then 'table' when 'v' then 'view' else 'type' end,
                 relname || '.' || attname, format_type(atttypid, atttypmod),
                 (select 'collate ' || collname from pg_collation where oid = attcollation and collname <> 'default'),
                 case when attnotnull then 'not null' end, case when attidentity <> '' then 'identity' end,
                 case when attgenerated = '' then 'default ' else 'generated ' end || pg_get_expr(adbin, adrelid))
from relation r join pg_attribute on attrelid = r.oid left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
where relkind in ('r', 'v', 'c') and attnum > 0 and not attisdropped
union all
select format('table %s: %s %s', relname, conname, pg_get_constraintdef(c.oid))
from relation r join pg_constraint c on conrelid = r.oid where contype <> 'n'  -- "not null", since PostgreSQL 18
union all
select format('table %s: %s', indrelid::regclass, regexp_replace(pg_get_indexdef(r.oid), '^CREATE | ON \\S+', '', 'g'))
from relation r join pg_index on indexrelid = r.oid where not exists (select from pg_constraint where conindid = r.oid)
union all
select pg_get_triggerdef(t.oid, true) from relation r join pg_trigger t on tgrelid = r.oid where not tgisinternal
union all
select format('type %s: %s', typname, string_agg(enumlabel, ', ' order by enumsortorder))
from pg_type t join pg_enum on enumtypid = t.oid where typnamespace = 'surefoot'::regnamespace group by typname
union all
select concat_ws(' ', format('function %s(%s)', proname, pg_get_function_arguments(oid)),
                 'returns ' || pg_get_function_result(oid), case when prosecdef then 'as owner' end,
                 case when has_function_privilege('public', oid, 'execute') then 'for everyone' end,
                 (select 'for ' || string_agg(level::text, ', ' order by level) from access where routine = proname))
from pg_proc where pronamespace = 'surefoot'::regnamespace
"""


def describe(url):
    with psycopg.connect(url, options="-c search_path=surefoot") as conn:
        return sorted(line for (line,) in conn.execute(_LINES))


if __name__ == "__main__":
    with Server.running() as server:
        SNAPSHOT.write_text("\n".join(describe(server.postgres.url("migrated"))) + "\n")

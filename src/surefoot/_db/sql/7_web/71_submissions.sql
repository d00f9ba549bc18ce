-- Enqueue the jobs of unrelated requests in one commit, and give each one's id and state, which a key may make another
-- than `queued`. Gives no rows, with nothing stored, if any job is refused or would keep the others waiting behind an
-- open transaction that has its key. The caller then tries each alone, and a job that is alone gets its refusal.
create or replace function enqueue_together(options json, payloads text, keyed boolean)
returns table (id text, state text)
language plpgsql set lock_timeout = '50ms' as $$
declare
  ids text[];
begin
  ids := string_to_array(enqueue_many(options, payloads), ',');
  return query
  select u.id, case when keyed then (select j.state from jobs j where j.id = u.id::uuid) else 'queued' end
  from unnest(ids) u (id);
exception
  when lock_not_available then
    return;
  when sqlstate 'SF409' or data_exception or program_limit_exceeded then
    if json_array_length(options) = 1 and options -> 0 ->> 'count' = '1' then
      raise;
    end if;
end $$;

select allow('{producer}', 'enqueue_together');

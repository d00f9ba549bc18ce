// pg-boss. Its handler is called once per batch, and a batch succeeds or fails as a whole. Transactional jobs share
// their batch's transaction: with batches of one, it would wait for its next poll after every job.
import { SHAPE, record, requirePeer, settings } from "./protocol.mjs";

const { PgBoss } = requirePeer("pg-boss");

const inBulk = SHAPE.task === "batch";
const transactional = inBulk || SHAPE.task === "transactional";
const perProcess = inBulk ? { batchSize: 100, localConcurrency: 8 } : { batchSize: 1000, localConcurrency: 2 };
export const SETTINGS = settings({ processes: 2, ...perProcess, groupConcurrency: 16 });
export const META = {
  package: "pg-boss",
  n: 100_000,
  features: ["locks", "tenants", "transactional", "batch"],
  history: "job row kept, with output",
  guarantee: "at least once; a dead worker's jobs wait until they expire (15 minutes), unless heartbeats are on",
  stored: "select count(*) from pgboss.job where name = 'noop'",
  done: "select count(*) from pgboss.job where name = 'noop' and state = 'completed'",
};

function start(connectionString, options) {
  const boss = new PgBoss({ connectionString, schedule: false, openTelemetry: { enabled: false }, ...options });
  return boss.on("error", console.error).start();
}

// Its lock is a key in a `key_strict_fifo` queue. Its nearest to fair tenants is a limit on each group.
function optionsOf({ i }) {
  if (SHAPE.locks) return { singletonKey: String(i % SHAPE.locks) };
  return SHAPE.tenants ? { group: { id: String(i % SHAPE.tenants) } } : {};
}

export async function install(url) {
  const boss = await start(url, { supervise: false });
  await boss.createQueue("noop", { notify: true, policy: SHAPE.locks ? "key_strict_fifo" : "standard" });
}

export async function producer(url) {
  const boss = await start(url, { supervise: false });
  return [
    (data) => boss.send("noop", data, optionsOf(data)),
    (payloads) => boss.insert("noop", payloads.map((data) => ({ data, ...optionsOf(data) }))),
  ];
}

export async function work(url) {
  const { batchSize, localConcurrency, groupConcurrency } = SETTINGS;
  const boss = await start(url, { useListenNotify: true });
  const options = {
    batchSize,
    localConcurrency,
    transactional,
    burstWhenBatchFull: true,
    pollingIntervalSeconds: 0.5, // the least that it allows
    notifyPollingIntervalSeconds: 0.5,
    ...(SHAPE.tenants && { groupConcurrency }),
  };
  await boss.work("noop", options, async (jobs, transaction) => {
    if (inBulk) await transaction.executeSql("insert into effect select unnest($1::integer[])", [jobs.map((job) => job.data.i)]);
    for (const { data } of jobs) {
      if (transactional && !inBulk) await transaction.executeSql("insert into effect values ($1)", [data.i]);
      record(data);
    }
  });
}

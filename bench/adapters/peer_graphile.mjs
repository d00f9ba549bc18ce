// Graphile Worker. The defaults are the preset on its performance page, with a second process and a longer local
// queue, which were faster still. batched=0 turns its batching off.
import { SHAPE, draws, record, requirePeer, settings } from "./protocol.mjs";

process.env.NO_LOG_SUCCESS = "1"; // or it would compose a line for each job, even with no log
const { Logger, makeWorkerUtils, run, runMigrations } = requirePeer("graphile-worker");

export const SETTINGS = settings({
  processes: 2,
  batched: 1,
  concurrentJobs: 24,
  localQueue: 2000,
  completeJobBatchDelay: 0,
  pollInterval: SHAPE.locks || SHAPE.tenants ? 50 : 2000, // nothing announces that a named queue is free again
});
const atMostOnce = SHAPE.task === "at_most_once";
// Its retries cannot be put off, so they would run too. It stores a last failure with the same statement as any other.
const maxAttempts = atMostOnce || SHAPE.raises ? 1 : null;
export const META = {
  package: "graphile-worker",
  n: SETTINGS.batched ? 200_000 : 15_000,
  features: ["at_most_once", "locks", "tenants", "kinds", "raises"],
  history: "none (job row deleted)",
  guarantee: "at least once; a dead worker's jobs stay locked for 4 hours",
  stored: "select count(*) from graphile_worker._private_jobs",
  done: SHAPE.raises
    ? "select count(*) from graphile_worker._private_jobs where last_error is not null"
    : "select {n} - count(*) from graphile_worker._private_jobs",
  enqueue: `graphile_worker.add_job(job.kind, payload::json, max_attempts => ${maxAttempts}::int)`,
};
const logger = new Logger(() => (level, message, meta) => level === "error" && !meta?.failure && console.error(message));

// A named queue runs one job at a time. That is its lock, and the only way to keep one tenant from taking every slot.
function specOf({ i }) {
  const queues = SHAPE.locks || SHAPE.tenants;
  if (queues) return { queueName: String(i % queues) };
  return { maxAttempts };
}

export const install = (connectionString) => runMigrations({ connectionString, logger });

export async function producer(connectionString) {
  const utils = await makeWorkerUtils({ connectionString, logger });
  const drawn = SHAPE.draws ? draws() : [["noop"]];
  const kindOf = ({ i }) => drawn[i % drawn.length][0];
  return [
    (payload) => utils.addJob(kindOf(payload), payload, specOf(payload)),
    (payloads) =>
      utils.addJobs(payloads.map((payload) => ({ identifier: kindOf(payload), payload, ...specOf(payload) }))),
  ];
}

// A kind that is sync in Python is a plain function here.
function taskOf(kind) {
  function task(payload) {
    record(payload);
    if (SHAPE.raises) throw new Error("as asked");
  }
  return [kind, kind.startsWith("sync") ? task : async (payload) => task(payload)];
}

export async function work(connectionString) {
  const { concurrentJobs, localQueue, completeJobBatchDelay, pollInterval } = SETTINGS;
  // A crash would spend the only attempt of every job in the local queue, though none of them had started.
  const batched = SETTINGS.batched && !atMostOnce;
  const batching = batched ? { localQueue: { size: localQueue }, completeJobBatchDelay, failJobBatchDelay: 0 } : {};
  await run({
    logger,
    crontab: "",
    taskList: Object.fromEntries((SHAPE.kinds.length ? SHAPE.kinds : ["noop"]).map(taskOf)),
    preset: { worker: { connectionString, concurrentJobs, pollInterval, maxPoolSize: concurrentJobs + 1, ...batching } },
  });
}

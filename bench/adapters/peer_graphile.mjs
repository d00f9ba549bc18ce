// Graphile Worker. The defaults are the preset on its performance page, with a second process and a longer local
// queue, which were faster still. batched=0 turns its batching off.
import { SHAPE, record, requirePeer, settings } from "./protocol.mjs";

const { Logger, makeWorkerUtils, run, runMigrations } = requirePeer("graphile-worker");

export const SETTINGS = settings({
  processes: 2,
  batched: 1,
  concurrentJobs: 24,
  localQueue: 2000,
  completeJobBatchDelay: 0,
  pollInterval: SHAPE.locks || SHAPE.tenants ? 50 : 2000, // nothing announces that a named queue is free again
});
export const META = {
  package: "graphile-worker",
  n: SETTINGS.batched ? 200_000 : 15_000,
  features: ["at_most_once", "locks", "tenants"],
  history: "none (job row deleted)",
  guarantee: "at least once; a dead worker's jobs stay locked for 4 hours",
  stored: "select count(*) from graphile_worker._private_jobs",
  done: "select {n} - count(*) from graphile_worker._private_jobs",
};
const logger = new Logger(() => (level, message) => level === "error" && console.error(message));
const atMostOnce = SHAPE.task === "at_most_once";

// A named queue runs one job at a time. That is its lock, and the only way to keep one tenant from taking every slot.
function specOf({ i }) {
  const queues = SHAPE.locks || SHAPE.tenants;
  if (queues) return { queueName: String(i % queues) };
  return atMostOnce ? { maxAttempts: 1 } : {};
}

export const install = (connectionString) => runMigrations({ connectionString, logger });

export async function producer(connectionString) {
  const utils = await makeWorkerUtils({ connectionString, logger });
  return [
    (payload) => utils.addJob("noop", payload, specOf(payload)),
    (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: "noop", payload, ...specOf(payload) }))),
  ];
}

export async function work(connectionString) {
  const { concurrentJobs, localQueue, completeJobBatchDelay, pollInterval } = SETTINGS;
  // A crash would spend the only attempt of every job in the local queue, though none of them had started.
  const batched = SETTINGS.batched && !atMostOnce;
  const batching = batched ? { localQueue: { size: localQueue }, completeJobBatchDelay, failJobBatchDelay: 0 } : {};
  await run({
    logger,
    crontab: "",
    taskList: { noop: async (payload) => record(payload) },
    preset: { worker: { connectionString, concurrentJobs, pollInterval, maxPoolSize: concurrentJobs + 1, ...batching } },
  });
}

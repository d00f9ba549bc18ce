// What a Node adapter and the driver tell each other. protocol.py is the same for Python.
import { openSync, readFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

export const URL = process.env.BENCH_URL;
export const SHAPE = JSON.parse(process.env.BENCH_SHAPE); // see harness/shape.py
export const PACKAGES = `${process.env.PEERS_HOME}/js/`;
export const requirePeer = createRequire(PACKAGES);

// The adapter's defaults, as the command line changed them.
export function settings(defaults) {
  const overrides = JSON.parse(process.env.BENCH_SET);
  return Object.fromEntries(Object.entries(defaults).map(([name, value]) => [name, overrides[name] ?? value]));
}

// The kind and the tenant of each job of a mix.
export const draws = () => JSON.parse(readFileSync(SHAPE.draws));

const lines = createInterface({ input: process.stdin }).on("close", () => process.exit(0))[Symbol.asyncIterator]();
export const hear = async () => (await lines.next()).value;
export const say = (message) => console.log("@@" + JSON.stringify(message));
export const microseconds = () => Number(process.hrtime.bigint() / 1000n);

const tally = openSync(`${process.env.BENCH_SCRATCH}/tallies/${process.pid}`, "w");
let calls = 0;
let pending = null;

// Node cannot map a file, so the count is written once per turn of the event loop that changed it.
function writeTally() {
  pending = null;
  writeSync(tally, BigUint64Array.of(BigInt(calls)), 0, 8, 0);
}

// Every handler calls this. `t`, unless 0, is when the job's enqueue began.
export function record({ i, t }) {
  if (t) say({ waited: [i, microseconds() - t] });
  calls++;
  pending ??= setImmediate(writeTally);
}

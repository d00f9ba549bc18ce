// Runs one Node adapter for the driver: shim.mjs MODULE COMMAND [NUMBER]... Keep in step with shim.py.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { PACKAGES, URL, hear, microseconds, say } from "./protocol.mjs";

const JOBS_PER_CALL = 1_000;
const BYTES_PER_CALL = 8_000_000;
const WARM_UP_JOBS = 20;
const JOBS_PER_SAMPLE = 20;
const now = () => microseconds() / 1e6;

async function waitForGo() {
  say({ ready: true });
  await hear();
}

// The ways to enqueue. Each stops at `n` jobs, or when its seconds are over.
class Producer {
  constructor(one, many, padding) {
    Object.assign(this, { one, many, pad: "x".repeat(padding), count: 0, start: now() });
  }

  payloads(length) {
    return Array.from({ length }, () => ({ i: this.count++, t: 0, pad: this.pad }));
  }

  async bulk(n, seconds) {
    const perCall = Math.min(JOBS_PER_CALL, Math.floor(BYTES_PER_CALL / (this.pad.length + 1)));
    while (this.count < n && now() < this.start + seconds) {
      await this.many(this.payloads(Math.min(perCall, n - this.count)));
    }
  }

  async single(n, seconds) {
    while (this.count < n && now() < this.start + seconds) await this.one(...this.payloads(1));
  }

  async sampled(n, seconds) {
    while (this.count < n && now() < this.start + seconds) {
      const [payload] = this.payloads(1);
      await this.one(payload.i % JOBS_PER_SAMPLE ? payload : { ...payload, t: microseconds() });
    }
  }

  async paced(n, secondsApart) {
    while (this.count < n) {
      await sleep(Math.max(0, this.start + this.count * secondsApart - now()) * 1000);
      await this.one({ ...this.payloads(1)[0], t: microseconds() });
    }
  }

  async on_demand(perCall) {
    while ((await hear()) === "more") await this.many(this.payloads(perCall));
  }
}

async function produce(peer, mode, padding, n, seconds) {
  const producer = new Producer(...(await peer.producer(URL)), padding);
  // Some peers connect and prepare statements at first use.
  if (["bulk", "single", "sampled"].includes(mode)) {
    await producer[mode === "bulk" ? "bulk" : "single"](Math.min(n, WARM_UP_JOBS), Infinity);
  }
  await waitForGo();
  const untimed = producer.count;
  producer.start = now();
  await producer[mode](n, seconds);
  say({ result: { n: producer.count, untimed, start: producer.start, end: now() } });
}

const [module, command, ...numbers] = process.argv.slice(2);
const peer = await import(`./${module}.mjs`);
if (command === "meta") {
  const { version } = JSON.parse(readFileSync(`${PACKAGES}node_modules/${peer.META.package}/package.json`));
  say({ meta: { ...peer.META, settings: peer.SETTINGS, version, runtime: `Node ${process.versions.node}` } });
} else if (command === "install") {
  await waitForGo();
  await peer.install(URL);
  say({ result: null });
} else if (command === "work") {
  await waitForGo();
  await peer.work(URL);
} else {
  await produce(peer, command, ...numbers.map(Number));
}

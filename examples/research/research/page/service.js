// Calls to the API. EventSource cannot send a token, so events are read with fetch.

const SILENCE = 40_000; // milliseconds. The server pings every 15 s, so by then the connection is dead

export class Refusal extends Error {
  constructor(status, detail) {
    super(status === 413 ? "It is over 10 MiB" : typeof detail === "string" ? detail : `The server answered ${status}`);
    this.status = status;
  }
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function request(path, { json, headers, ...options } = {}) {
  headers = { ...headers, Authorization: `Bearer ${sessionStorage.token}` };
  if (json) {
    options = { ...options, method: "POST", body: JSON.stringify(json) };
    headers["Content-Type"] = "application/json";
  }
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  if (!response.ok) throw new Refusal(response.status, (await response.json().catch(() => ({}))).detail);
  return response;
}

export const read = async (path, options) => (await request(path, options)).json();

// Yields a study's events up to `end`. After a lost connection it yields `lost`, and reads on where it was.
export async function* events(study, signal, after = "") {
  while (!signal.aborted) {
    try {
      for await (const event of connect(study, signal, after)) {
        if (signal.aborted) return;
        after = event.id ?? after;
        yield event;
        if (event.event === "end") return;
      }
    } catch (error) {
      if (error.status < 500 && ![408, 429].includes(error.status)) throw error;
    }
    if (signal.aborted) return;
    yield { event: "lost" };
    await pause(1000);
  }
}

async function* connect(study, signal, after) {
  const silent = new AbortController();
  const watch = () => setTimeout(() => silent.abort(), SILENCE);
  let timer = watch();
  try {
    const options = { headers: { "Last-Event-ID": after }, signal: AbortSignal.any([signal, silent.signal]) };
    const reader = (await request(`studies/${study}/events`, options)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = watch();
      const blocks = (rest + part.value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
        if (fields.event) yield { ...fields, data: JSON.parse(fields.data) };
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

// The page. Whatever comes from a user or the model is put in as text, never as HTML.

import { Refusal, events, pause, read, request } from "./service.js";

const STAGES = { planning: "Planning", summarising: "Reading the documents", writing: "Writing the answer" };
const REASONS = {
  model_unavailable: "The model is busy, or cannot be reached.",
  model_rejected: "The model refused the request.",
  model_error: "The model reported an error.",
  timeout: "The model did not answer in time.",
  connection_lost: "The connection to the model broke.",
  answer_malformed: "The model's answer could not be read.",
  answer_cut_short: "The model's answer was cut short.",
  uncited_report: "The answer does not cite your documents, so it cannot be trusted.",
  nothing_to_read: "No document could be read. Add one, and ask again.",
  too_much_to_read: "This project has more text than one study can read.",
  no_text: "It has no text",
  too_long: "It is too long",
  unreadable_pdf: "The PDF is damaged or locked",
  not_text_or_pdf: "It is neither text nor a PDF",
};
const HOPELESS = ["nothing_to_read", "too_much_to_read"];

const $ = (id) => document.getElementById(id);
const project = () => `projects/${$("project").value}`;
const isUnderWay = ({ state }) => state === "queued" || state === "running";

let following; // the study on show: its id, its last event's id, and a controller that stops following it
let requestKey; // stays the same until a question is accepted or changed, so that asking twice is one study
let listings = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function report(error) {
  if (error.status === 401) {
    sessionStorage.removeItem("token");
    [$("sign-in").hidden, $("workspace").hidden, $("project").hidden] = [false, true, true];
  }
  $("problem").textContent = error instanceof Refusal ? `${error.message}.` : "The server cannot be reached. Try again.";
  $("problem").hidden = false;
}

function on(target, type, handler) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    $("problem").hidden = true;
    handler(event).catch(report);
  });
}

async function start() {
  if (location.hash) {
    sessionStorage.token = location.hash.slice(1);
    history.replaceState(null, "", location.pathname + location.search);
  }
  $("sign-in").hidden = Boolean(sessionStorage.token);
  if (!sessionStorage.token) return;
  const projects = await read("projects");
  if (!projects.length) throw new Refusal(404, "You are not a member of any project");
  const address = new URLSearchParams(location.search);
  $("project").replaceChildren(...projects.map(({ id, name }) => new Option(name, id, false, id === address.get("project"))));
  $("project").hidden = $("workspace").hidden = false;
  await Promise.all([listDocuments(), listStudies(address.get("study"))]);
}

async function listDocuments() {
  for (const listing = ++listings; listing === listings; await pause(1000)) {
    const documents = await read(`${project()}/documents`);
    if (listing !== listings) return;
    $("documents").replaceChildren(...documents.map(documentItem));
    if (!documents.some(isUnderWay)) return;
  }
}

function documentItem({ name, state, code }) {
  const note = state === "succeeded" ? "Ready" : isUnderWay({ state }) ? "Reading…" : (REASONS[code] ?? code ?? state);
  return element("li", { className: state }, element("bdi", {}, name), element("small", {}, note));
}

async function upload() {
  const [files, path, refusals] = [[...$("files").files], `${project()}/documents`, []];
  $("files").value = "";
  for (const file of files) {
    const body = new FormData();
    body.append("file", file);
    await request(path, { method: "POST", body }).catch((error) => refusals.push(`${file.name} was not added: ${error.message}`));
    listDocuments().catch(report);
  }
  if (refusals.length) throw new Refusal(400, refusals.join(". "));
}

const addressOf = (study) => `?${new URLSearchParams({ project: $("project").value, ...(study && { study }) })}`;

async function listStudies(chosen) {
  const studies = await read(`${project()}/studies`);
  const link = ({ id, question }) => element("a", { href: addressOf(id), ariaCurrent: id === chosen, dir: "auto" }, question);
  $("studies").replaceChildren(...studies.map((study) => element("li", {}, link(study))));
  $("history").hidden = !studies.length;
  $("study").hidden = !chosen;
  if (!chosen) return;
  $("asked").textContent = studies.find(({ id }) => id === chosen)?.question ?? "An earlier question";
  follow(chosen).catch(report);
}

async function ask() {
  requestKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const options = { json: { question: $("question").value }, headers: { "Idempotency-Key": requestKey } };
  const { id } = await read(`${project()}/studies`, options);
  $("ask").reset();
  requestKey = undefined;
  history.replaceState(null, "", addressOf(id));
  await listStudies(id);
  $("asked").focus();
}

async function follow(id, after) {
  following?.controller.abort();
  following = { id, after, controller: new AbortController() };
  for (const part of ["answer", "sources", "footnote"]) $(part).replaceChildren();
  $("stopped").hidden = true;
  show("running", "Starting…");
  for await (const { event, id: position, data } of events(encodeURIComponent(id), following.controller.signal, after)) {
    following.after = position ?? following.after;
    if (event === "lost") show("running", "Reconnecting…");
    if (event === "progress") show("running", `${STAGES[data.message]}…`, data);
    if (event === "text") $("answer")[data.restart ? "replaceChildren" : "append"](data.text);
    if (event === "end") (data.report ? showReport : showStop)(data);
  }
}

function show(state, words, progress) {
  $("study").dataset.state = state;
  $("state").textContent = words;
  $("progress").hidden = state !== "running";
  if (progress) Object.assign($("progress"), { max: progress.total, value: progress.done });
  else $("progress").removeAttribute("value");
}

function showReport({ report: { text, sources, model, unread } }) {
  show("succeeded", "Answered");
  $("answer").textContent = text;
  const item = ({ label, name }) => element("li", {}, element("b", {}, label), " ", element("bdi", {}, name));
  $("sources").replaceChildren(...sources.map(item));
  const notes = [unread.length && `Not read in full: ${unread.join(", ")}.`, model && `Written by ${model}.`];
  $("footnote").textContent = notes.filter(Boolean).join(" ");
}

function showStop({ state, code, can_skip }) {
  show(state, state === "uncertain" ? "Stopped. The last call may have been charged for" : `This study ${state === "failed" ? "" : "was "}${state}`);
  const reason = REASONS[code] ?? "The study could not go on.";
  $("reason").textContent = can_skip ? `Parts of your documents were not read. ${reason}` : reason;
  $("code").textContent = code ?? state;
  $("retry").hidden = $("risk").hidden = !["failed", "uncertain"].includes(state) || HOPELESS.includes(code);
  $("skip").hidden = !can_skip;
  $("stopped").hidden = false;
}

async function decide(action, json) {
  const { id, after } = following;
  $("stopped").hidden = true; // or a double click would be two decisions
  $("asked").focus();
  await request(`studies/${id}/${action}`, { json }).catch((error) => error.status === 409 || report(error));
  if (following.id === id) await follow(id, after);
}

on($("sign-in"), "submit", async () => {
  sessionStorage.token = $("token").value.trim();
  $("sign-in").reset();
  await start();
});
on(window, "hashchange", start);
on($("project"), "change", async () => location.assign(addressOf()));
on($("files"), "change", upload);
on($("ask"), "submit", ask);
on($("retry"), "click", () => decide("retry", { pay_again: true }));
on($("skip"), "click", () => decide("skip", {}));
$("question").addEventListener("input", () => (requestKey = undefined));
$("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
});
start().catch(report);

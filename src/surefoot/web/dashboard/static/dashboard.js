// Every page works without this. It adds live updates, the theme switch and help with forms.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

const NOTICE_MILLISECONDS = 10000;
const PATIENCE_MILLISECONDS = 15000;
const REACTION_MILLISECONDS = 800;

// The theme

// Set before the first paint, so that no page flashes in the other theme.
root.dataset.theme = localStorage.getItem("surefoot-theme") ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("surefoot-theme", root.dataset.theme);
}

// Sending forms

const ACTIONS = "form[method=post] button";

let sentAt = -Infinity;
const isSending = () => performance.now() - sentAt < PATIENCE_MILLISECONDS;

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSending()) return event.preventDefault();
  sentAt = performance.now();
  root.classList.add("sending");
  setTimeout(() => root.classList.remove("sending"), PATIENCE_MILLISECONDS);
});

addEventListener("click", (event) => {
  const button = event.target.closest(ACTIONS);
  // On a fast link, the second half of a double click would land on a button of the next page.
  if (button && (event.detail > 1 || button.hasAttribute("aria-disabled"))) event.preventDefault();
});

// A page that the browser has kept for going back shows the jobs, ticks and notice of that time.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Live updates

let pointedAt = null;
addEventListener("pointermove", (event) => (pointedAt = event.pointerType === "touch" ? null : event.target));
root.addEventListener("pointerleave", () => (pointedAt = null));

// The button or link in a list that somebody may be about to press.
function heldControl() {
  const controls = [pointedAt, document.activeElement].map((node) => node?.closest?.("#main [data-key]:not(form) :is(button, a)"));
  return controls.find((control) => control?.isConnected);
}

const buttonsInPlace = () => new Map(all(ACTIONS).map((button) => [button, { verb: button.value, box: button.getBoundingClientRect() }]));

// A finger may be on its way to what was there before, so a button that has come, moved or changed takes no press for a moment.
function restButtons(before) {
  for (const [button, { verb, box }] of buttonsInPlace()) {
    const old = before.get(button);
    if (old?.verb === verb && Math.hypot(box.x - old.box.x, box.y - old.box.y) < box.height / 2) continue;
    button.setAttribute("aria-disabled", "true");
    setTimeout(() => button.removeAttribute("aria-disabled"), REACTION_MILLISECONDS);
  }
}

async function fetchPage(url) {
  const response = await fetch(url, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  if (response.status >= 500) throw new Error(`status ${response.status}`);
  if ((response.redirected || !response.ok) && !isSending()) location.reload(); // signed out, or the job is gone
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Change only what differs, so that the focus, selected text and open details all stay.
function update(shown, fresh, held) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
  } else if (!shown.isEqualNode(fresh)) {
    for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open") continue;
      if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
      else shown.removeAttribute(name);
    }
    updateChildren(shown, childrenByKey(fresh), held);
  }
}

function childrenByKey(parent) {
  const [children, counts] = [new Map(), new Map()];
  for (const child of parent.childNodes) {
    const key = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    children.set(`${counts.get(key)} ${key}`, child);
  }
  return children;
}

// In a list, nothing comes, goes or moves above the held control.
function updateChildren(parent, fresh, held) {
  const old = childrenByKey(parent);
  const isList = [...old.values(), ...fresh.values()].some((node) => node.dataset?.key !== undefined);
  const isPinned = (node) => held && isList && !(held.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
  const wanted = new Set([...old.values()].filter(isPinned));
  const isClosed = isPinned(parent) && !parent.contains(held);
  for (const [key, node] of fresh) {
    if (old.has(key)) update(old.get(key), node, held);
    if (!isClosed) wanted.add(old.get(key) ?? node);
  }
  for (const node of old.values()) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling; // to move it would blur it
    else parent.insertBefore(node, next);
  }
}

async function keepFresh(main) {
  while (main.dataset.refresh) {
    await sleep(Number(main.dataset.refresh));
    if (document.hidden || isSending()) continue;
    try {
      const page = await fetchPage(location.href);
      if (isSending()) continue;
      const [held, buttons] = [heldControl(), buttonsInPlace()];
      const top = held?.getBoundingClientRect().top;
      update(document.getElementById("sections"), page.getElementById("sections"));
      update(main, page.getElementById("main"), held);
      if (held?.isConnected) scrollBy(0, held.getBoundingClientRect().top - top); // a line above may have wrapped
      restButtons(buttons);
      document.title = page.title;
      root.classList.remove("offline");
      root.classList.toggle("held", Boolean(held));
      dispatchEvent(new Event("refreshed"));
    } catch {
      root.classList.add("offline");
    }
  }
}

// "Paused the queue" goes after a while, or as soon as the page offers to pause that queue again.
function expire(notice) {
  const offers = (form) => all("[name=verb]", form).flatMap((verb) => all("[type=hidden]", form).map((field) => `${verb.value} ${field.value}`));
  addEventListener("refreshed", () => all("main form").flatMap(offers).includes(notice.dataset.about) && notice.remove());
  setTimeout(() => notice.remove(), NOTICE_MILLISECONDS);
}

// The list of jobs

// One request searches for only so long. Go on until the page is full.
async function searchFurther(form) {
  const rows = form.querySelector("tbody");
  for (let link; (link = form.querySelector("[data-further]")) && rows.children.length < 50; ) {
    const page = await fetchPage(link.href);
    rows.append(...all(".results tbody tr", page));
    document.getElementById("more").replaceWith(page.getElementById("more"));
    showSelection(form);
  }
}

function showSelection(form, changed) {
  const [every, boxes] = [form.querySelector("[data-select-all]"), all("[name=id]", form)];
  if (changed === every) boxes.forEach((box) => (box.checked = every.checked));
  const ticked = boxes.filter((box) => box.checked);
  every.checked = ticked.length > 0 && ticked.length === boxes.length;
  every.indeterminate = ticked.length > 0 && !every.checked;
  form.querySelector("[data-selected]").textContent = `${ticked.length} selected`;
  for (const button of all("[name=verb]", form)) {
    button.hidden = !ticked.some((box) => box.dataset.verbs.split(" ").includes(button.value));
  }
}

// The tabs of the states and of the periods search for what has been typed.
addEventListener("click", (event) => {
  const tab = event.target.closest(".tabs a, .switch a");
  if (!tab) return;
  const url = new URL(tab.href);
  for (const field of all(":is(.filters, .toolbar) [name]:not([type=hidden])")) {
    if (field.value) url.searchParams.set(field.name, field.value);
    else url.searchParams.delete(field.name);
  }
  tab.href = url;
});

// Signing in

// `surefoot dev` prints a link with its token after the #, which no server or log ever gets.
function signInFromLink(form) {
  addEventListener("hashchange", () => location.reload()); // a new link in this tab, whose form may be out of date
  if (!location.hash.startsWith("#sf_")) return;
  form.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

addEventListener("DOMContentLoaded", () => {
  // This page answered a POST, which going back or reloading must not send again.
  if (root.dataset.address) history.replaceState(null, "", root.dataset.address);
  all("[data-theme-switch]").forEach((button) => button.addEventListener("click", switchTheme));
  all("[data-sign-in]").forEach(signInFromLink);
  all("[data-about]").forEach(expire);
  all("#main").forEach(keepFresh);
  for (const form of all(".results")) {
    form.addEventListener("change", (event) => showSelection(form, event.target));
    // Enter on a box would press the first button, even a hidden one.
    form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.type === "checkbox" && event.preventDefault());
    searchFurther(form).catch(() => {}); // the link is still there to try again
  }
});

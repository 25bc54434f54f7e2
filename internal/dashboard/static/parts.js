// The pieces that several pages show.

import { h } from "./dom.js";
import { cap, count, dollars } from "./format.js";

const states = ["completed", "failed", "timeout", "killed", "denied", "cancelled", "skipped", "error", "running", "queued"];

// countsOf returns a batch's [state, jobs], for the states that some job is in.
export function countsOf(batch) {
  const counts = { ...batch.counts, running: batch.running, queued: batch.queued };
  return states.filter((state) => counts[state] > 0).map((state) => [state, counts[state]]);
}

export const doneOf = (batch) => batch.total - batch.queued - batch.running;

export function badge(state, detail) {
  return h("span.badge", { "data-state": state }, state, detail && ` · ${detail}`);
}

export function progress(batch) {
  const counts = countsOf(batch);
  return h("div.bar", { role: "img", "aria-label": counts.map(([state, n]) => `${count(n)} ${state}`).join(", ") },
    counts.map(([state, n]) => h("span", { "data-state": state, style: `flex-grow: ${n}`, title: `${count(n)} ${state}` })));
}

// gauge shows how much of something is used.
function gauge(used, most) {
  return h("div.bar.gauge", h("span", { style: `width: ${most ? Math.min(100, (100 * used) / most) : 0}%` }));
}

// against writes how much is used of the most that may be, if there is a most.
export function against(used, most, write = count, writeMost = write) {
  return [amount(write(used), most > 0 && `of ${writeMost(most)}`), most > 0 && gauge(used, most)];
}

export const amount = (value, aside) => h("div", h("b", value), aside && [" ", h("span.faint", aside)]);
export const costOf = (batch) => against(batch.cost_usd, batch.budget?.max_cost_usd, dollars, cap);
export const tokensOf = (batch) => against(batch.tokens_used, batch.budget?.max_tokens);

export function figure(label, ...content) {
  return h("div.figure", h("div.label", label), content);
}

export function section(id, title, ...content) {
  return h("section", { id }, h("h2", title), content);
}

// table takes columns of [heading, cell of an item, class], and may wrap each heading.
export function table(columns, items, heading = (title) => title) {
  return h("div.scroll", h("table",
    h("thead", h("tr", columns.map(([title, , kind = ""]) => h(`th.${kind}`, { scope: "col" }, heading(title))))),
    h("tbody", items.map((item) => h("tr", columns.map(([, cell, kind = ""]) => h(`td.${kind}`, cell(item))))))));
}

// clipped keeps text of any length to a line, with all of it in the tooltip.
export const clipped = (text) => h("span.clip", { title: text }, text);

export function notice(kind, message, hint) {
  return h(`div.notice.${kind}`, { role: kind === "bad" ? "alert" : "status" }, h("span.sentence", message), hint && h("span.hint", hint));
}

export const empty = (...content) => h("p.empty", content);
export const tags = (list) => list.map((text) => h("span.tag", text));
export const pairs = (labels) => Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`);

// A batch's jobs, a page at a time. The server filters and sorts; the address keeps the choice.

import { get, route } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, score, span } from "./format.js";
import { badge, clipped, countsOf, empty, table } from "./parts.js";

const pageSize = 50;
const sorts = { Score: "score", Time: "seconds", Tokens: "tokens", Cost: "cost" };

function columnsFor(batch, { jobs, current }) {
  const some = (test) => jobs.some(test);
  return [
    ["Job", (j) => h("a.name", { href: `#/job/${j.job_id}` }, clipped(j.id))],
    some((j) => j.task !== j.id) && ["Task", (j) => clipped(j.task)],
    some((j) => j.sample > 0) && ["Sample", (j) => j.sample, "number"],
    ["Status", (j) => (current || !["queued", "running"].includes(j.state) ? badge(j.state, j.limit) : "…")],
    ["Score", (j) => score(j.score), "number"],
    ["Time", (j) => j.seconds > 0 && span(j.seconds), "number"],
    batch.tokens_used > 0 && ["Tokens", (j) => j.tokens_used > 0 && count(j.tokens_used), "number"],
    batch.cost_usd > 0 && ["Cost", (j) => j.cost_usd > 0 && dollars(j.cost_usd), "number"],
    some((j) => j.labels) && ["Labels", (j) => clipped(j.labels), "faint"],
    ["Message", (j) => clipped(j.state === "running" ? `on ${j.worker}` : j.message), "rest.faint"],
  ].filter(Boolean);
}

export function jobTable(visit, id) {
  const query = new URLSearchParams(location.hash.split("?")[1]);
  let page, typing;
  const load = visit.poll(1000, async (signal) => {
    page = await get(`${route`batches/${id}/jobs`}?limit=${pageSize}&${query}`, signal);
  });
  const choose = (key, value) => {
    query.delete("offset");
    if (value) query.set(key, value);
    else query.delete(key);
    history.replaceState(null, "", `#/batch/${id}?${query}`);
  };
  const chooser = (key, value) => () => {
    choose(key, value);
    load();
  };
  const search = (event) => {
    choose("search", event.target.value);
    clearTimeout(typing);
    typing = setTimeout(load, 150);
  };
  const chip = (state, n) => h("button.chip", {
    "data-state": state, "aria-pressed": String((query.get("state") ?? "") === state), onclick: chooser("state", state),
  }, state || "all", h("span.faint", count(n)));
  const heading = (title) => {
    const [key, now] = [sorts[title], query.get("sort")];
    const [arrow, next] = now === `-${key}` ? [" ↓", key] : now === key ? [" ↑", ""] : ["", `-${key}`];
    return key ? h("button.plain", { "data-sort": key, onclick: chooser("sort", next) }, title, arrow) : title;
  };
  const pager = () => {
    const [offset, last] = [Number(query.get("offset")), Math.max(0, Math.ceil(page.matches / pageSize) - 1) * pageSize];
    const go = (label, to) => h("button", { "data-page": label.toLowerCase(), disabled: to === offset, onclick: chooser("offset", to) }, label);
    return h("footer.row",
      h("span.grow.faint", { id: "shown" }, page.jobs.length > 0 && `${count(offset + 1)}–${count(offset + page.jobs.length)} of `, count(page.matches),
        !page.current && " so far; the server is still reading this batch"),
      (last > 0 || offset > 0) && [go("First", 0), go("Previous", Math.min(Math.max(0, offset - pageSize), last)), go("Next", Math.min(offset + pageSize, last)), go("Last", last)]);
  };
  const render = (batch) => {
    const [counts, chosen] = [new Map(countsOf(batch)), query.get("state")];
    if (chosen && !counts.has(chosen)) counts.set(chosen, 0);
    return h("section", { id: "jobs" },
      h("div.row.filters", h("div.row.grow", chip("", batch.total), [...counts].map(([state, n]) => chip(state, n))),
        h("input", { type: "search", value: query.get("search"), placeholder: "Search id, task, label, message", "aria-label": "Search the jobs", oninput: search })),
      page && [page.jobs.length ? table(columnsFor(batch, page), page.jobs, heading) : empty(page.current ? "No job matches." : "Reading the batch…"), pager()]);
  };
  return { render };
}

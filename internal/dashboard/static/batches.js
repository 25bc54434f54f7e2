import { get } from "./api.js";
import { h } from "./dom.js";
import { count, date, plural, since } from "./format.js";
import { amount, badge, clipped, costOf, countsOf, doneOf, empty, progress, table, tokensOf } from "./parts.js";

const columns = [
  ["Batch", (b) => [h("a.name", { href: `#/batch/${b.id}` }, clipped(b.name || b.id)), h("div.faint.small", b.id, b.submitter && ` · ${b.submitter}`)]],
  ["State", (b) => [badge(b.state), b.waiting?.some((w) => w.no_worker) && h("div.small.alarm", "no worker fits")]],
  ["Progress", (b) => [
    h("div.spread", amount(count(doneOf(b)), `of ${count(b.total)}`),
      h("span.faint.small.clip", countsOf(b).filter(([state]) => state !== "queued").map(([state, n]) => `${count(n)} ${state}`).join(" · "))),
    progress(b),
  ], "wide"],
  ["Cost", costOf, "amount"],
  ["Tokens", tokensOf, "amount"],
  ["Submitted", (b) => [date(b.created_at), h("div.faint.small", b.finished_at ? `took ${since(b.created_at, b.finished_at)}` : `${since(b.created_at)} ago`)]],
];

export function batchesPage(visit) {
  const step = 100;
  let [batches, shown] = [undefined, step];
  visit.poll(1000, async (signal) => {
    batches = await get("batches", signal);
  });
  const more = () => {
    shown += step;
    visit.draw();
  };
  return {
    title: () => "Batches",
    render: () => batches && [
      h("header", h("h1", "Batches"), h("p.faint", plural(batches.reduce((n, b) => n + b.running, 0), "job"), " running")),
      h("section", { id: "batches" },
        batches.length ? table(columns, batches.slice(0, shown)) : empty("No batches yet. Start one with ", h("code", "sbx submit FILE"), "."),
        batches.length > shown && h("footer", h("button", { onclick: more }, `Show older ones (${count(batches.length - shown)})`))),
    ],
  };
}

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, plural, since } from "./format.js";
import { against, badge, clipped, empty, pairs, table, tags } from "./parts.js";

const columns = [
  ["Worker", (w) => [h("span.name", clipped(w.name)), h("div.faint.small", `${w.platform} · ${w.version}`)]],
  ["State", (w) => [badge(w.state), w.trouble && h("div.small.alarm", w.trouble), (w.batch || w.home) && h("div.faint.small", "for local commands only")]],
  ["Tiers", (w) => [tags(w.tiers), w.probing?.length > 0 && h("div.faint.small", `trying ${w.probing.join(", ")}`)], "wrap"],
  ["Slots", (w) => [against(w.running, w.slots), w.sandboxes > 0 && h("div.faint.small", `and ${count(w.sandboxes)} persistent`)], "amount"],
  ["Memory set aside", (w) => against(w.reserved_memory_mb, w.memory_mb, (mb) => bytes(mb * 2 ** 20)), "amount"],
  ["Providers", (w) => tags(w.providers), "wrap"],
  ["Labels", (w) => tags(pairs(w.labels)), "wrap"],
  ["Up for", (w) => since(w.started_at)],
];

export function workersPage(visit) {
  let workers;
  visit.poll(1000, async (signal) => {
    workers = await get("workers", signal);
  });
  const sum = (key) => workers.reduce((n, w) => n + w[key], 0);
  return {
    title: () => "Workers",
    render: () => workers && [
      h("header", h("h1", "Workers"), h("p.faint", `${count(sum("running"))} of ${plural(sum("slots"), "slot")} in use`)),
      h("section", { id: "workers" }, workers.length ? table(columns, workers)
        : empty("No worker has joined. Print a token with ", h("code", "sbx token worker"), ", and run ", h("code", "sbx worker --join TOKEN"), ".")),
    ],
  };
}

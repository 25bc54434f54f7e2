import { download, get, getLines, post, route } from "./api.js";
import { h } from "./dom.js";
import { bytes, clock, count, dollars, plural, score, span } from "./format.js";
import { Logs } from "./logs.js";
import { amount, badge, clipped, empty, figure, notice, pairs, section, table, tags } from "./parts.js";

const mostEvents = 500;
// A result that no worker reported, such as that of a cancelled job, lacks what was printed.
const hasOutput = (result) => result && result.exit_code !== null;
const hasVerdict = (job) => job.score !== null;

export function jobPage(visit, id) {
  let job, batch, events, asking;
  const logs = new Logs(id);
  const audit = visit.poll(3000, async (signal) => {
    if (!job) return;
    const ended = job.result;
    events = await getLines(route`audit?sandbox=${id}&limit=${mostEvents}`, signal);
    return !ended;
  });
  visit.poll(1000, async (signal) => {
    const before = job?.state;
    job = await get(route`jobs/${id}`, signal);
    batch ??= await get(route`batches/${job.batch}`, signal);
    if (job.attempts > 0 && !hasOutput(job.result)) await logs.read(signal);
    if (job.state !== before) audit();
    return !hasVerdict(job);
  });

  const ask = (yes) => () => {
    asking = yes;
    visit.draw();
  };
  const cancel = () => visit.act(async () => {
    await post(route`batches/${job.batch}/cancel?job=${id}`);
    asking = false;
    visit.refresh();
  });
  const artifacts = (list) => table([
    ["File", (a) => clipped(a.name), "rest"], ["Size", (a) => bytes(a.size), "number"],
    ["", (a) => h("button", { disabled: visit.busy, onclick: () => visit.act(() => download(route`jobs/${id}/artifacts/${list.indexOf(a)}`, a.name.split("/").pop())) }, "Download")],
  ], list);

  const live = () => [
    streams({ stdout: logs.stdout.text, stderr: logs.stderr.text, truncated: logs.stdout.cut || logs.stderr.cut }),
    !job.result && Math.max(logs.stdout.end, logs.stderr.end) >= job.live_bytes &&
      h("p.alarm.small", `Only the first ${bytes(job.live_bytes)} of a stream are sent while a job runs. Its last part comes with the result.`),
  ];

  const render = (r) => [
    h("header",
      h("div.grow", h("p", h("a", { href: `#/batch/${job.batch}` }, `← ${batch.name || batch.id}`)), h("h1", job.id, " ", badge(job.state, job.limit)),
        h("p.faint", job.task !== job.id && `task ${job.task} · `, `sample ${job.sample} · ${id}`, job.worker && ` · on ${job.worker}`,
          job.attempts > 1 && ` · ${plural(job.attempts, "attempt")}`)),
      !r && h("div.row", asking
        ? [h("button.main", { id: "confirm", disabled: visit.busy, onclick: cancel }, "Cancel this job"), h("button", { onclick: ask(false) }, "Back")]
        : h("button.danger", { id: "cancel", onclick: ask(true) }, "Cancel…"))),
    h("div.stack", r?.message && notice(r.status === "error" ? "bad" : "warning", r.message, r.hint), r?.warnings?.map((text) => notice("warning", text))),
    figures(job, r),
    section("output", "Output", h("pre.command", job.command),
      hasOutput(r) ? streams(r) : r || job.state === "running" ? live() : empty("It has not started.")),
    r?.grader && grading(r),
    r?.artifacts.length > 0 && section("artifacts", "Artifacts", artifacts(r.artifacts)),
    r?.charges && section("calls", "Model calls", table(chargeColumns, r.charges)),
    r && refusals([...(r.refusals ?? []), ...(r.grader?.refusals ?? []).map((d) => ({ ...d, kind: `${d.kind} (grader)` }))]),
    events?.length > 0 && section("events", events.length < mostEvents ? "Events" : `The last ${mostEvents} events`, table(eventColumns, events)),
  ];
  return { title: () => job?.id, render: () => batch && render(job.result) };
}

function figures(job, r) {
  const [used, ran] = [r?.resource_usage, r && r.exit_code !== null];
  const simple = (label, value, note) => figure(label, amount(value || "–"), h("div.faint.small", note));
  return h("section.figures", { id: "figures" },
    simple("Score", score(job.score), Object.entries(r?.scores ?? {}).map(([name, value]) => `${name} ${score(value)}`).join(" · ")),
    simple("Time", ran && span(r.duration_ms / 1000), ran && `exit code ${r.exit_code}`),
    simple("Memory", ran && bytes(Math.round(used.peak_memory_mb * 2 ** 20)), ran && `at its peak; ${span(used.cpu_seconds)} of CPU`),
    simple("Cost", dollars(job.cost_usd), plural(job.tokens_used, "token")),
    ran && h("div.whole", tags([`tier ${r.tier}`, ...r.enforcement.filter((name) => name !== r.tier), ...(r.image ? [r.image.slice(0, 19)] : []), ...pairs(r.labels)])));
}

function streams(of) {
  const shown = ["stdout", "stderr"].filter((name) => of[name]);
  return [
    shown.length ? shown.map((name) => [h("h3", name), h("div.log", h(`pre.${name}`, { tabindex: 0 }, of[name]))]) : h("p.faint", "No output."),
    of.truncated && h("p.faint.small", "Some of the output is left out, since there was too much."),
  ];
}

function grading({ grader }) {
  return section("grader", "Grader",
    h("p.faint", grader.message || `exited with code ${grader.exit_code}`, grader.exit_code !== null && ` · ${span(grader.duration_ms / 1000)}`), streams(grader));
}

const chargeColumns = [
  ["Model", (c) => [clipped([c.provider, c.model].filter(Boolean).join("/") || "–"), h("div.small.alarm", [
    c.lowered_calls && `${count(c.lowered_calls)} with a lowered output cap, which ${count(c.cut_calls ?? 0)} reached`, c.estimated_calls && `${count(c.estimated_calls)} estimated`,
  ].filter(Boolean).join(" · "))], "rest"],
  ["Source", (c) => c.source + (c.grader ? " (grader)" : "")],
  ["Calls", (c) => count(c.calls), "number"],
  ["Input", (c) => count(c.input_tokens), "number"],
  ["Cached", (c) => count(c.cache_read_tokens ?? 0), "number"],
  ["Output", (c) => count(c.output_tokens), "number"],
  ["Tokens", (c) => count(c.tokens_used), "number"],
  ["Cost", (c) => dollars(c.cost_usd), "number"],
];

function refusals(list) {
  return list.length > 0 && section("refusals", "Refusals", table([
    ["Kind", (d) => d.kind], ["Target", (d) => clipped(d.target)],
    ["Reason", (d) => [d.reason, h("div.faint.small", d.hint)], "wide.wrap"], ["Times", (d) => count(d.count), "number"],
  ], list));
}

function describe({ details: d, category }) {
  if (["model", "usage"].includes(category) && "tokens" in d) {
    return `${d.step ? `${d.step} · ` : ""}${d.input_tokens + d.output_tokens ? `${count(d.input_tokens)} in, ${count(d.output_tokens)} out` : plural(d.tokens, "token")}, ${dollars(d.cost_usd)}`;
  }
  return [d.step, d.reason ?? d.error].filter(Boolean).join(" · ");
}

const eventColumns = [
  ["Time", (e) => clock(e.datetime), "faint"],
  ["Event", (e) => h(e.allowed ? "span" : "span.alarm", `${e.category} ${e.action}`, !e.allowed && ", refused", e.count > 1 && ` ×${count(e.count)}`)],
  ["Target", (e) => clipped(e.target)],
  ["Details", (e) => clipped(describe(e)), "rest.faint"],
];

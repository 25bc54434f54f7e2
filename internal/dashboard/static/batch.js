import { download, get, post, route } from "./api.js";
import { h } from "./dom.js";
import { count, date, percent, plural, since } from "./format.js";
import { jobTable } from "./jobtable.js";
import { amount, badge, costOf, doneOf, figure, notice, progress, tokensOf } from "./parts.js";

// A report reads every result, so that of a finished round is asked for once, and of a large one only by a click.
const reports = new Map();
const largestUnasked = 20_000;
const roundOf = (batch) => `${batch.id} ${batch.finished_at}`;

export function batchPage(visit, id) {
  let batch, tally, asking, wanted;
  const report = visit.poll(1000, async (signal) => {
    const due = batch?.finished_at && (wanted || batch.total <= largestUnasked) && !reports.has(roundOf(batch));
    if (due) reports.set(roundOf(batch), await get(route`batches/${id}/report?format=json`, signal));
  });
  visit.poll(1000, async (signal) => {
    const before = batch?.finished_at;
    batch = await get(route`batches/${id}`, signal);
    if (batch.finished_at !== before) report();
  });
  visit.poll(2000, async (signal) => {
    if (!batch || !reports.has(roundOf(batch))) tally = await get(route`batches/${id}/jobs?limit=1`, signal);
  });
  const jobs = jobTable(visit, id);

  const ask = (question) => () => {
    asking = question;
    visit.draw();
  };
  const send = (action, body) => (event) => {
    event.preventDefault();
    const form = new FormData(event.target);
    visit.act(async () => {
      await post(route`batches/${id}/${action}`, body?.(form));
      asking = undefined;
      visit.refresh();
    });
  };
  const question = (onsubmit, confirm, ...content) => h("form.notice.row", { id: "question", onsubmit }, content,
    h("button.main", { disabled: visit.busy }, confirm), h("button", { type: "button", onclick: ask() }, "Back"));

  const cancelling = () => question(send("cancel"), "Cancel the batch",
    h("span.grow", `This stops ${plural(batch.running, "running job")} and ${count(batch.queued)} queued. Results so far are kept.`));
  const retrying = () => question(send("retry", (form) => ({ retries: batch.retries, budget: Object.fromEntries([...form].map(([key, text]) => [key, Number(text)])) })), "Run them",
    h("span.grow", `This runs the ${plural(unscored(batch), "job")} with no verdict again.`),
    batch.budget?.max_cost_usd && h("label", "Budget, $ ", h("input", { name: "max_cost_usd", type: "number", required: true, min: 0.000001, step: "any", value: batch.budget.max_cost_usd })),
    batch.budget?.max_tokens && h("label", "Budget, tokens ", h("input", { name: "max_tokens", type: "number", required: true, min: 1, value: batch.budget.max_tokens })));

  const save = (label, path, extension) => h("button", {
    disabled: visit.busy, title: `Download as .${extension}`, onclick: () => visit.act(() => download(path, `${batch.name || "batch"}-${id}.${extension}`)),
  }, h("span.faint", { "aria-hidden": "true" }, "↓ "), label);

  const tallyFigure = () => {
    const known = tally?.current && tally.scored > 0;
    const want = () => {
      wanted = true;
      report();
      visit.draw();
    };
    return figure(batch.finished_at ? "Passed" : "Passed so far", amount(known ? percent(tally.passed, tally.scored) : "–"),
      h("div.faint.small", known && `${count(tally.passed)} of ${count(tally.scored)} scored`),
      known && batch.finished_at && batch.total > largestUnasked &&
        h("div.small", h("button", { disabled: wanted, onclick: want }, wanted ? "Reading every result…" : "Work out the mean and pass@k")));
  };

  const render = () => [
    h("header",
      h("div.grow", h("h1", batch.name || batch.id, " ", badge(batch.state)),
        h("p.faint", batch.id, ` · submitted ${date(batch.created_at)}`, batch.submitter && ` by ${batch.submitter}`,
          batch.finished_at ? ` · took ${since(batch.created_at, batch.finished_at)}` : ` · ${since(batch.created_at)} so far`)),
      h("div.row", save("Report", route`batches/${id}/report?format=html`, "html"), save("CSV", route`batches/${id}/report?format=csv`, "csv"),
        save("Results", route`batches/${id}/results`, "jsonl"),
        !batch.finished_at && h("button.danger", { id: "cancel", onclick: ask("cancel") }, "Cancel…"),
        batch.finished_at && unscored(batch) > 0 && h("button.main", { id: "retry", onclick: ask("retry") }, `Retry ${count(unscored(batch))}…`))),
    h("div.stack", asking === "cancel" && !batch.finished_at && cancelling(), asking === "retry" && batch.finished_at && retrying(),
      batch.waiting?.filter((w) => w.no_worker || w.hint).map((w) => notice("warning", `${plural(w.jobs, "job")} cannot start: ${w.reason}`, w.hint))),
    h("section.figures", { id: "figures" },
      figure("Jobs done", amount(count(doneOf(batch)), `of ${count(batch.total)}`), progress(batch)),
      reports.has(roundOf(batch)) ? reportFigure(reports.get(roundOf(batch))) : tallyFigure(),
      figure("Cost", costOf(batch), !batch.budget?.max_cost_usd && h("div.faint.small", "no budget")),
      figure("Tokens", tokensOf(batch), !batch.budget?.max_tokens && h("div.faint.small", "no budget"))),
    jobs.render(batch),
  ];
  return { title: () => batch?.name, render: () => batch && render() };
}

const unscored = (batch) => ["error", "skipped", "cancelled"].reduce((n, status) => n + (batch.counts[status] ?? 0), 0);

function reportFigure(report) {
  const { value, low, high } = report.mean_score;
  if (value === null) return figure("Mean score", amount("–"), h("div.faint.small", "no job has a score"));
  const stopped = Object.values(report.limits.killed ?? {}).reduce((a, b) => a + b, report.limits.timed_out);
  const graders = report.limits.graders_killed + report.limits.graders_timed_out;
  return figure("Mean score",
    amount(Math.min(value, value < 1 ? 0.999 : value).toFixed(3), low !== null && `95%: ${low.toFixed(3)} to ${high.toFixed(3)}`),
    h("div.faint.small", Object.entries(report.pass_at_k).filter(([, e]) => e.value !== null).map(([k, e]) => `pass@${k} ${percent(e.value, 1)}`).join(" · ")),
    h("div.small.alarm", [
      report.partial && `partial: ${count(report.unscored)} unscored`, stopped > 0 && `${count(stopped)} stopped at a limit`,
      graders > 0 && `${plural(graders, "grader")} stopped`, report.limits.lowered_jobs > 0 && `${count(report.limits.lowered_jobs)} with lowered output caps`,
    ].filter(Boolean).join(" · ")));
}

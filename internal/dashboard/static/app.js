// Picks the page for the address, keeps its data fresh, and draws it.
//
// A page is a function of a Visit and the id in the address, which returns {title, render}.

import { get, token } from "./api.js";
import { batchPage } from "./batch.js";
import { batchesPage } from "./batches.js";
import { h, patch } from "./dom.js";
import { jobPage } from "./job.js";
import { notice } from "./parts.js";
import { signInPage } from "./signin.js";
import { workersPage } from "./workers.js";

// A Visit lasts as long as one page is shown.
class Visit {
  #ended = new AbortController();
  #polls = [];
  problems = new Map(); // by the poll or the action that met them
  busy = false;

  end() {
    this.#ended.abort();
  }

  // poll calls load now, and again so many milliseconds after each answer, until it returns false. A hidden
  // tab asks for nothing. What it returns gives up the call under way and starts over.
  poll(pause, load) {
    let round;
    const run = async () => {
      round?.abort();
      round = new AbortController();
      const signal = AbortSignal.any([round.signal, this.#ended.signal]);
      for (let more = true, first = true; more && !signal.aborted; first = false) {
        if (first || !document.hidden) more = (await this.#attempt(load, signal, () => load(signal))) !== false;
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    };
    this.#polls.push(run);
    run();
    return run;
  }

  // act carries out what a user asked for, one thing at a time.
  async act(action) {
    if (this.busy) return;
    this.busy = true;
    this.problems.delete("action");
    this.draw();
    await this.#attempt("action", this.#ended.signal, async () => {
      try {
        await action();
      } finally {
        this.busy = false;
      }
    });
  }

  refresh() {
    for (const run of this.#polls) run();
  }

  async #attempt(key, signal, work) {
    let outcome;
    try {
      outcome = await work();
      this.problems.delete(key);
    } catch (problem) {
      if (signal.aborted) return;
      if (problem.status === 401) return signOut(problem);
      this.problems.set(key, problem);
    }
    if (!signal.aborted) this.draw();
    return outcome;
  }

  draw() {
    if (this.#ended.signal.aborted) return;
    const problems = new Map([...this.problems.values()].map((p) => [p.message, p]));
    document.title = [this.page.title(), "sbx"].filter(Boolean).join(" · ");
    patch(document.getElementById("app"), h("div", { id: "app" }, navigation(),
      h("div", { id: "problems" }, [...problems.values()].map((p) => notice("bad", p.message, p.hint))),
      h("main", { id: `page-${this.path}` }, this.page.render())));
  }
}

function navigation() {
  const link = (href, text, current) => h("a", { href, "aria-current": current && "page" }, text);
  const atWorkers = visit.path === "workers";
  return h("nav", h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), "sbx"),
    token.get() && [link("#/", "Batches", !atWorkers), link("#/workers", "Workers", atWorkers), h("button.plain", { onclick: () => signOut() }, "Sign out")]);
}

let visit;

function show(path, page, argument) {
  visit?.end();
  visit = Object.assign(new Visit(), { path });
  visit.page = page(visit, argument);
  visit.draw();
}

function signOut(problem) {
  token.forget();
  show("sign-in", signInPage, { problem, done: navigate });
}

async function navigate() {
  if (location.hash.startsWith("#token=")) {
    const earlier = token.get();
    token.set(location.hash);
    history.replaceState(null, "", "#/");
    // An old link must not cost a token that works.
    if (earlier) await get("workers").catch((problem) => problem.status === 401 && token.set(earlier));
  }
  const path = location.hash.replace(/^#\/?/, "").split("?")[0];
  const [, kind, id] = path.match(/^(batch|job)\/([\w-]+)$/) ?? [];
  if (!token.get()) signOut();
  else if (kind) show(path, kind === "batch" ? batchPage : jobPage, id);
  else show(path, path === "workers" ? workersPage : batchesPage);
  scrollTo(0, 0);
}

addEventListener("hashchange", navigate);
navigate();

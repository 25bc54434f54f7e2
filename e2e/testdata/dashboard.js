// Uses the dashboard as a person would. TestTheDashboardInABrowser has set the fleet up.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { chromium } = require("playwright-core");

const { BROWSER, GATE, HOSTILE, LINK, SBX } = process.env;
const shownAs = HOSTILE.replace("\x1b", "␛").replace("\u202e", "\\u202e");
const sbx = (...args) => execFileSync(SBX, args, { encoding: "utf8", stdio: "pipe" }).trim();
let page;

const see = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
const follow = (text) => page.locator("main a", { hasText: text }).first().click();
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const home = () => page.locator("nav a", { hasText: "Batches" }).click();

async function saved(button) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(button)]);
  return [download.suggestedFilename(), fs.readFileSync(await download.path(), "utf8")];
}

async function noMarkup() {
  assert.equal(await page.locator("main :is(img, script, i, a b, h1 b, .tag b)").count(), 0);
}

const cases = {
  async "shows nothing without a token"() {
    await page.goto(LINK.split("#")[0]);
    await page.getByLabel("Token").fill("sbx_user_wrong");
    await press("Sign in");
    await see("[role=alert]", "refuses the token");
    assert.doesNotMatch(await page.innerText("body"), /mixed/);
  },

  async "the link signs in, and leaves no token in the address"() {
    await page.goto(LINK);
    await see("#batches tr", /<b>mixed<\/b>.*2 of 4.*\$0\.0100 of \$0\.50/);
    await see("#batches tr", /large.*no worker fits.*0 of 100,000/);
    assert.doesNotMatch(page.url(), /token/);
    await noMarkup();
  },

  async "workers have their tiers"() {
    await page.locator("nav a", { hasText: "Workers" }).click();
    await see("#workers tr", /ready.*seccomp.*2 of 3.*openai.*rack=<b>7<\/b>/);
    await noMarkup();
  },

  async "a job's text stays text"() {
    await home();
    await follow("mixed");
    await see("#jobs tr", `kind=${shownAs}`);
    await noMarkup();
    await follow(shownAs);
    await see("h1", shownAs);
    assert.equal(await page.textContent("#output .stdout"), shownAs);
    await see("#figures", "<i>style</i> 0.5");
    await see("#grader", "looked");
    await see("#calls tr", /openai\/m.*metered.*\$0\.01/);
    await see("#events tr", /model call.*openai\/m.*\$0\.01/);
    await see("#refusals tr", /model.*files/);
    await noMarkup();
  },

  async "an artifact downloads and does not render"() {
    assert.deepEqual(await saved("Download"), ["page.html", "<script>alert(3)</script>\n"]);
    assert.equal(page.context().pages().length, 1);
    await see("h1", shownAs);
  },

  async "output and status are live"() {
    await follow("mixed");
    await follow("live");
    await see("#output .stdout", /^first\s$/);
    fs.writeFileSync(GATE, "");
    await see("h1 .badge", "completed");
    assert.equal(await page.textContent("#output .stdout"), "first\nsecond\n");
  },

  async "a job is cancelled, and retried under a new budget"() {
    await follow("mixed");
    await follow("stuck");
    await see("#output", "Only the first 128.0 KiB");
    await press("Cancel…");
    await press("Cancel this job");
    await see("h1 .badge", "cancelled");
    await page.reload();
    await see("#output .stdout", "1000");
    await follow("mixed");
    await see("#figures", /Mean score0\.667.*partial: 1 unscored/);
    assert.match((await saved("Report"))[1], /^<!doctype html>/i);
    assert.equal((await saved("Results"))[1].trim().split("\n").length, 4);
    await press("Retry 1…");
    await page.getByLabel("Budget, $").fill("0.02");
    await press("Run them");
    await see("[role=alert]", "no room");
    await page.getByLabel("Budget, $").fill("0.75");
    await press("Run them");
    await see("#jobs tr", /stuck.*running/);
    await see("#figures", "of $0.75");
  },

  async "jobs are filtered and sorted"() {
    await page.click("[data-sort=score]");
    await see("[data-sort=score]", "↓");
    await page.click("[data-sort=score]");
    await see("#jobs tbody tr:first-child", "wrong");
    await page.click(".chip[data-state=failed]");
    await see("#shown", "1–1 of 1");
    await page.reload();
    await see("#shown", "1–1 of 1");
  },

  async "100,000 jobs are shown a page at a time, searched and cancelled"() {
    await home();
    await follow("large");
    await see(".notice", "no worker offers the label absent");
    await see("#shown", /^1–50 of 100,000$/);
    await press("Last");
    await see("#jobs tbody tr:last-child", "row-99999");
    assert.equal(await page.locator("#jobs tbody tr").count(), 50);
    await page.getByLabel("Search the jobs").pressSequentially("ROW-7777");
    await see("#shown", /^1–11 of 11$/);
    await press("Cancel…");
    await press("Cancel the batch");
    await see("#jobs tr", /row-77779.*cancelled/);
    assert.equal(JSON.parse(sbx("status", "large", "--json")).counts.cancelled, 100000);
  },

  async "a revoked token is signed out, and a pasted one signs in"() {
    sbx("token", "revoke", "dashboard");
    await page.getByLabel("Token").fill(sbx("token", "user", "ada"));
    await press("Sign in");
    await see("h1", "large");
    await page.goto(LINK);
    await see("#batches", "mixed");
    await press("Sign out");
    await page.reload();
    await see("h1", "Sign in");
  },
};

async function main() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  const browser = await chromium.launch({ executablePath: BROWSER, args, timeout: 0 });
  const faults = [];
  try {
    page = await browser.newPage();
    page.setDefaultTimeout(150_000);
    page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (line) => line.type() === "error" && !/Failed to load resource/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => new URL(request.url()).origin !== new URL(LINK).origin && faults.push(request.url()));
    for (const [name, run] of Object.entries(cases)) {
      console.log(name);
      await run();
      assert.deepEqual(faults, []);
    }
    console.log("all passed");
  } catch (error) {
    console.error(error, faults, await page?.innerText("body"));
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}

main();

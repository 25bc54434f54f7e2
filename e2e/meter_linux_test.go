package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/jobs"
)

// metered runs jobs with the vendor's providers.
func (w *world) metered(code int, list ...job) []jobs.Result {
	w.Helper()
	return w.submit(code, "--providers", "providers.yaml", w.batch("metered", list...))
}

func verdictOf(r jobs.Result) string { return strings.TrimSpace(fmt.Sprint(r.Status, " ", r.Limit)) }

func contains(w *world, what, text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%s lacks %q: %.2000s", what, part, text)
		}
	}
}

func TestStockSDKsAreMeteredAndNeverSeeTheKey(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	nodePath, v := w.withClients(), w.vendor("")
	python, node := w.agent("sdks.py", job{"max_cost_usd": 1}), w.agent("sdks.js", job{"max_cost_usd": 1})
	node["env"] = job{"NODE_PATH": nodePath}
	for _, j := range []job{python, node} {
		j["capability"].(job)["permissions"] = []string{"read_env"}
	}
	var total jobs.Spend
	for i, r := range w.metered(0, python, node) {
		equal(w, "replies with the key covered", strings.Count(r.Stdout, "hello "+strings.Repeat("*", len(realKey))), []int{15, 8}[i])
		if all := fmt.Sprint(r); strings.Contains(all, realKey[:12]) || len(r.Warnings) > 0 || len(r.Refusals) != 1-i {
			t.Errorf("got %s", all)
		}
		contains(w, "the environment", r.Stdout, "sk-sbx-placeholder")
		total = total.Plus(r.Spend())
	}
	equal(w, "the total", total, v.billed())
	equal(w, "the vendor's bill", v.billed().CostUSD, 24*cent+promptTokens)
	equal(w, "the batch's", w.status("metered").Spend, total)

	var byModel jobs.Bill
	for _, charge := range decodeLines[jobs.Charge](w, w.ok("usage", "metered", "--json")) {
		byModel = byModel.Plus(charge)
	}
	equal(w, "sbx usage", fmt.Sprint(len(byModel), byModel.Total(), byModel[0].Provider, byModel[0].Calls), fmt.Sprint(4, total, "openai", 12))
	contains(w, "sbx usage", w.ok("usage")+w.ok("usage", "metered", "--by", "job"), "metered  24226   $0.2400", "$0.0800")
}

func TestFortyCallsAtOnceStayUnderTheCap(t *testing.T) {
	w := sandboxed(t)
	w.withClients()
	v := w.vendor("")
	r := w.metered(1, w.agent("swarm.py", nil))[0]
	equal(w, "the verdict", verdictOf(r), "killed cost")
	equal(w, "the spend", r.Spend(), v.billed())
	if billed := v.billed().CostUSD; billed > 10*cent || billed < 9*cent {
		t.Errorf("the vendor billed %s", billed)
	}
	equal(w, "calls that reached the vendor", len(v.calls()), 10)
	equal(w, "refusals, with no retry", r.Refusals[0].Count <= 30, true)
	equal(w, "lowered and cut", fmt.Sprint(r.Charges[0].Lowered, r.Charges[0].Cut), "1 1")
	contains(w, "the warnings", fmt.Sprint(r.Warnings), "lowered")
}

func TestEachWayOutOfACallIsCharged(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("")
	const streamed = `,"max_tokens":999,"stream":true`
	// What is reserved for a call is a cent, and a little for each byte of it.
	reserved := func(r jobs.Result) bool {
		return r.Usage.CostUSD > cent && r.Usage.CostUSD < cent+300 && r.Charges[0].Estimated == 1
	}
	free := func(r jobs.Result) bool { return len(r.Charges) == 0 }
	cases := []struct {
		shell, verdict string
		limits         job
		says           string
		charged        func(jobs.Result) bool
	}{
		{`chat "no usage"`, "completed", nil, "hello", reserved},
		{`chat "no usage" '` + streamed + `'`, "completed", nil, "[DONE]", reserved},
		{`chat break '` + streamed + `'; true`, "completed", nil, "hello", reserved},
		{`chat hold '` + streamed + `' >out & until [ -s out ]; do sleep 0.02; done; cat out`, "completed", nil, "hello", reserved},
		{`chat "status 504"`, "completed", nil, " 504", reserved},
		{`chat "status 400"; false`, "failed", nil, " 400", free},
		{`chat "status 500"; chat hi; false`, "failed", nil, " 500", func(r jobs.Result) bool { return r.Usage.CostUSD == cent }},
		{`chat "status 401"; false`, "error", nil, "refuses the worker's key", free},
		{`chat "status 307"; false`, "error", nil, "redirect", free},
		{`MODEL=unheard-of; chat hi; false`, "error", nil, "input_mtok", free},
		{`chat hi ',"tools":[{"type":"mcp"}]'; false`, "error", nil, "allow_unbounded", free},
		{`curl -s $OPENAI_BASE_URL/models; curl -s $OPENAI_BASE_URL/batches -d '{}'; curl -s --path-as-is $OPENAI_BASE_URL/chat/completions/../../files -d '{}'`, "completed", nil, "gets no key", free},
		{`chat hi; exit 0`, "killed tokens", job{"max_tokens": 50}, " 402", free},
		{`chat hi; sleep 600`, "killed cost", job{"max_cost_usd": 0.00005}, " 402", free},
		{`curl -s $OPENAI_BASE_URL/responses -d '{"model":"m","previous_response_id":"resp_1"}'`, "completed", nil, "not from this attempt", free},
		{`chat "stop early" ',"stream":true'; chat hi`, "error", job{"max_cost_usd": 0.05}, " 402", func(r jobs.Result) bool { return r.Charges[0].Estimated == 1 }},
		// A cap that sbx adds is changed until the model takes it.
		{`chat "newer model" ',"max_completion_tokens":999'`, "completed", nil, " 200", func(r jobs.Result) bool { return r.Usage.CostUSD == cent }},
		{`chat hi ""; chat hi ""`, "completed", job{"max_cost_usd": 1}, " 200", func(r jobs.Result) bool { return r.Usage.CostUSD == 2*cent }},
	}
	var list []job
	for _, c := range cases {
		list = append(list, calling(c.limits, c.shell))
	}
	for i, r := range w.metered(3, list...) {
		c := cases[i]
		if verdictOf(r) != c.verdict || r.Attempts != 1 || !strings.Contains(r.Stdout, c.says) || !c.charged(r) || strings.Contains(fmt.Sprint(r), realKey) {
			t.Errorf("%s\nwant %s and %q, got %+v", c.shell, c.verdict, c.says, r)
		}
	}
	for _, call := range v.calls() {
		if call.path != "/v1/chat/completions" || strings.Contains(call.body, "mcp") || strings.Contains(call.body, "unheard-of") {
			t.Errorf("the vendor got %+v", call)
		}
	}
}

func TestAStreamThatItsClientDropsIsReadToItsUsage(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("")
	wait, open := w.gate("go")
	// The first event arrives while the vendor holds the rest back, so nothing buffers it.
	shell := `chat hold ',"max_tokens":999,"stream":true' >out & until [ -s out ]; do sleep 0.02; done; kill $(cat /proc/$!/task/*/children); wait; echo dropped; ` + wait
	submit := w.begin("submit", "--providers", "providers.yaml", w.batch("drop", calling(nil, shell)))
	w.until("the client has gone", func() bool { return strings.Contains(w.ok("logs", "drop", "1"), "dropped") })
	v.release()
	w.until("the status has the spend of a job that still runs", func() bool { return w.status("drop").Spend == v.billed() })
	open()
	w.expect(submit.wait(), 0)
	equal(w, "the charge", w.results("drop")[0].Spend(), v.billed())
}

func TestAProvidersFaultIsTriedAgainAndIsNoWrongAnswer(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	w.vendor("")
	results := w.metered(3,
		calling(nil, `chat hi; [ $SBX_ATTEMPT = 2 ] || { chat "status 429"; false; }`),
		calling(nil, `chat "status 503"; false`))
	equal(w, "the first", fmt.Sprint(results[0].Status, results[0].Attempts, " ", results[0].Usage.CostUSD), "completed2 $0.0200")
	equal(w, "the second", fmt.Sprint(results[1].Status, results[1].Attempts, results[1].Score), "error5 <nil>")
	contains(w, "its message", results[1].Message, "answered 503")
}

func TestAFaultOutlivesACallThatWasAlreadyUnderWay(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("")
	shell := `chat hold ',"max_tokens":999,"stream":true' >out & until [ -s out ]; do sleep 0.02; done; chat "status 401"; wait; false`
	submit := w.begin("submit", "--providers", "providers.yaml", w.batch("both", calling(nil, shell)))
	w.until("the second call has failed", func() bool { return strings.Contains(w.ok("logs", "both", "1"), " 401") })
	v.release()
	w.expect(submit.wait(), 3)
}

func TestAnUnboundedCallRunsAloneWhereItIsAllowed(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("allow_unbounded: true")
	shell := `chat hold ',"max_tokens":999,"stream":true,"tools":[{"type":"mcp"}]' >out & until [ -s out ]; do sleep 0.02; done
		curl -s --max-time 1 "$OPENAI_BASE_URL/embeddings" -d '{"model":"m","input":"a"}'; echo gave up; wait`
	submit := w.begin("submit", "--providers", "providers.yaml", w.batch("alone", calling(nil, shell)))
	w.until("the second call has given up", func() bool { return strings.Contains(w.ok("logs", "alone", "1"), "gave up") })
	v.release()
	w.expect(submit.wait(), 0)
	equal(w, "calls and spend", fmt.Sprint(len(v.calls()), w.status("alone").Spend), fmt.Sprint(1, v.billed()))
}

func TestACallThatSbxHoldsUpGivesNoVerdict(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("")
	server := w.serve()
	worker := w.elsewhere("REAL_KEY="+realKey).daemon(takingJobs, "worker", "--join", w.token("worker"), "--providers", "providers.yaml")
	const impatient = `curl() { command curl --max-time 5 "$@"; }; [ $SBX_ATTEMPT = 1 ] || exit 0; `

	// The broker is away, so nothing can be reserved.
	wait, open := w.gate("go")
	id := w.detach(w.batch("away", calling(nil, impatient+wait+`chat hi`)))
	w.reach(id, 0, 1)
	server.signal(syscall.SIGSTOP)
	open()
	worker.awaitLog(regexp.MustCompile("had to wait for the broker"))
	server.signal(syscall.SIGCONT)
	equal(w, "attempts and calls", fmt.Sprint(each(w.finished(id), attemptsOf), len(v.calls())), "20")

	// A call with no output cap holds all that is left, though its client has given up.
	r := w.submit(0, w.batch("stuck", calling(job{"max_cost_usd": 0.05}, impatient+`chat hold ""; chat hi`)))[0]
	equal(w, "attempts and calls", fmt.Sprint(r.Attempts, len(v.calls())), "2 1")
}

func TestCancellingAndRetryingLoseNoSpend(t *testing.T) {
	w := sandboxed(t)
	v := w.vendor("")
	w.fleetWith("1")
	id := w.detach(w.batch("again", calling(nil, `chat hi; [ $SBX_ATTEMPT = 2 ] || chat hold`)))
	w.until("a call is in flight", func() bool { return len(v.calls()) == 2 })
	w.ok("cancel", id)
	cancelled := w.finished(id)[0]
	if !v.billed().Within(cancelled.Spend()) || cancelled.Usage.CostUSD > 4*cent {
		t.Errorf("the vendor billed %+v, and sbx counted %+v", v.billed(), cancelled.Charges)
	}
	v.release()
	w.ok("retry", id)
	rows := decodeLines[jobs.Charge](w, w.ok("usage", id, "--json"))
	equal(w, "sbx usage", fmt.Sprint(rows[0].CostUSD, rows[1].Source, rows[1].Spend), fmt.Sprint(cent, jobs.Source("retried"), cancelled.Spend()))
	equal(w, "the batch's spend", w.status(id).Spend, jobs.Bill(rows).Total())
}

func TestRunMetersOnEachTierThatHasALoopback(t *testing.T) {
	onEachTier(t, "seccomp process", func(w *world, tier string) {
		w.needPrograms("curl")
		w.vendor("")
		w.write("cap.yaml", "model_providers: [openai]")
		shell := calling(nil, `chat hi; curl -s $SBX_USAGE_URL -d '{"tokens": 1, "extra": true}'`)["shell"].(string)
		w.expect(w.sbx("run", "--tier", tier, "--config", "cap.yaml", "--providers", "providers.yaml", "sh", "-c", shell), 0, "tokens=1010  cost=$0.0100")
		w.expect(w.sbx("run", "--tier", tier, "--config", "cap.yaml", "true"), 125, `does not have the provider "openai"`, "OPENAI_API_KEY")
	})
}

// fleetWith starts a server and two workers that have the vendor's providers.
func (w *world) fleetWith(slots string) []*daemon {
	w.needPrograms("curl")
	w.serve("--ack-wait", "2s")
	var workers []*daemon
	for range 2 {
		workers = append(workers, w.elsewhere("REAL_KEY="+realKey).daemon(takingJobs, "worker", "--join", w.token("worker"), "--providers", "providers.yaml", "--slots", slots))
	}
	return workers
}

func TestABudgetHoldsAcrossWorkersWhenOneIsKilled(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	v := w.vendor("")
	workers := w.fleetWith("2")
	// Each would spend without end, two calls at a time.
	greedy := calling(job{"max_cost_usd": 0.025}, `while :; do chat hold & chat hold; wait; done`)
	w.write("budget.json", toJSON(w, job{"jobs": []job{greedy}, "samples": 20, "budget": job{"max_cost_usd": 0.10}}))
	id := w.detach("budget.json")
	w.until("both workers have calls in flight", func() bool { return len(v.calls()) == 8 })
	workers[0].kill()
	v.release()

	results := w.finished(id)
	var counted jobs.Spend
	verdicts := map[string]int{}
	for _, r := range results {
		verdicts[verdictOf(r)]++
		counted = counted.Plus(r.Spend())
		if r.Status == jobs.Error {
			equal(w, "what the lost attempt held", r.Charges[0].Source, jobs.Unsettled)
		}
	}
	equal(w, "verdicts", fmt.Sprint(verdicts), "map[error:2 killed cost:2 skipped:16]")
	equal(w, "the batch's spend", w.status(id).Spend, counted)
	if billed := v.billed(); !billed.Within(counted) || counted.CostUSD > 10*cent {
		t.Errorf("the vendor billed %+v, and sbx counted %+v", billed, counted)
	}
}

func TestRequestsPerMinuteAreSharedByTheFleet(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	v := w.vendor("requests_per_min: 240")
	w.fleetWith("1")
	wait, open := w.gate("go")
	id := w.detach(w.batch("paced", slices.Repeat([]job{calling(nil, wait+`for i in 1 2 3 4 5 6; do chat hi & done; wait`)}, 2)...))
	w.reach(id, 0, 2)
	start := time.Now()
	open()
	equal(w, "statuses", each(w.finished(id), statusOf), "completed completed")
	calls := v.calls()
	equal(w, "calls", len(calls), 12)
	for i, call := range calls { // a slow machine can only make them later
		if early := time.Duration(i)*250*time.Millisecond - call.at.Sub(start); early > 0 {
			t.Errorf("call %d came %v early", i, early)
		}
	}
}

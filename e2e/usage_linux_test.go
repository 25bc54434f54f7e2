package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sbx/jobs"
)

func toJSON(w *world, value any) string {
	w.Helper()
	text, err := json.Marshal(value)
	must(w.T, err)
	return string(text)
}

func TestStockNATSClientsReportOnlyForTheirOwnJob(t *testing.T) {
	w := sandboxed(t)
	w.withClients()
	build := exec.Command("go", "build", "-o", w.tools+"/report", "./testdata/report")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(t, build.Run())
	w.serve("--slots", "3")
	wait, open := w.gate("go")
	victim := w.detach(w.batch("victim", job{"shell": wait, "timeout": 600}))
	w.reach(victim, 0, 1)

	subject := "usage." + victim + "-0"
	python := w.agent("report.py", nil, subject)
	delete(python, "capability")
	for _, r := range w.submit(0, w.batch("reporters", python, job{"command": []string{"report", subject}})) {
		equal(w, "the spend", r.Spend(), jobs.Spend{CostUSD: 3500, Tokens: 351})
		contains(w, "the output", strings.ToLower(r.Stdout), `{"ok":true}`, "permissions violation for publish", "permissions violation for subscription")
		equal(w, "refusals", fmt.Sprint(len(r.Refusals), r.Refusals[0].Target), "2"+subject)
	}
	open()
	r := w.finished(victim)[0]
	equal(w, "the other job", fmt.Sprint(r.Status, r.Spend()), "completed{$0.0000 0}")
}

func TestReportsAddUpAndKill(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("curl")
	w.vendor("")
	post := func(reports ...string) (shell string) {
		for _, report := range reports {
			shell += fmt.Sprintf("curl -s $SBX_USAGE_URL -d '%s'; ", report)
		}
		return shell
	}
	// It hangs up without reading a byte, and exits.
	const hasty = `exec perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ENV{SBX_NATS_URL} =~ s,nats://,,r)->send("PUB $ENV{SBX_USAGE_SUBJECT} 17\r\n{\"tokens\":100001}\r\n"); kill 9, $$'`
	type row struct {
		shell, verdict string
		spend          jobs.Spend
		refusals       int
	}
	cases := append(slices.Repeat([]row{{hasty, "killed tokens", jobs.Spend{Tokens: 100_001}, 0}}, 30), []row{
		{post(`{"tokens": 100000, "cost_usd": 0.1}`), "completed", jobs.Spend{CostUSD: 10 * cent, Tokens: 100_000}, 0},
		{post(`{"cost_usd": 0.06}`, `{"cost_usd": 0.06}`) + "sleep 600", "killed cost", jobs.Spend{CostUSD: 12 * cent}, 0},
		{post(`{"tokens": 5, "id": "a"}`, `{"tokens": 5, "id": "a"}`, `{"tokens": 5, "id": 7}`), "completed", jobs.Spend{Tokens: 10}, 0},
		{post(`{"tokens": 5}`, `{"tokens": -5}`, `{"cost_usd": -1}`, `{"tokens": "5"}`, `{"tokens": 0.5}`, `{}`, `nonsense`), "completed", jobs.Spend{Tokens: 5}, 5},
		{post(`{"model": "gpt-4o", "input_tokens": 300, "output_tokens": 50}`), "completed", jobs.Spend{CostUSD: 1250, Tokens: 350}, 0},
		{post(`{"model": "unheard-of", "tokens": 5}`), "completed", jobs.Spend{Tokens: 5}, 1},
		// A call that is both metered and reported counts once, by either name of its model.
		{"chat hi; " + post(`{"model": "m-1", "tokens": 1009, "cost_usd": 0.01}`), "completed", jobs.Spend{CostUSD: cent, Tokens: 1009}, 0},
		{post(`{"tokens": 2000, "cost_usd": 0.001}`) + "chat hi", "completed", jobs.Spend{CostUSD: cent, Tokens: 2000}, 0},
		{"chat hi; " + post(`{"tokens": 1, "extra": true}`, `{"model": "other", "tokens": 2, "cost_usd": 0.01}`), "completed", jobs.Spend{CostUSD: 2 * cent, Tokens: 1012}, 0},
	}...)
	var list []job
	for _, c := range cases {
		list = append(list, calling(nil, c.shell))
	}
	for i, r := range w.metered(1, list...) {
		if got := (row{cases[i].shell, verdictOf(r), r.Spend(), len(r.Refusals)}); got != cases[i] || r.Charges.Total() != r.Spend() {
			t.Errorf("want %+v\ngot %+v", cases[i], r)
		}
	}
}

func TestUsageFlowsBothWaysOnAJobsSubject(t *testing.T) {
	w := sandboxed(t)
	w.vendor("")
	w.fleetWith("1")
	outside := connect(w, w.token("usage"))
	events, err := outside.SubscribeSync("usage.*")
	must(t, err)
	must(t, outside.Flush())
	id := w.detach(w.batch("both", calling(nil, `chat hi; curl -s $SBX_USAGE_URL -d '{"tokens": 7, "source": "metered"}'; sleep 600`)))
	subject := "usage." + id + "-0"
	tokens := map[string]float64{}
	for range 2 {
		msg, err := events.NextMsg(patience)
		must(t, err)
		event := decodeLines[job](w, string(msg.Data))[0]
		tokens[event["source"].(string)] = event["tokens"].(float64)
		contains(w, "an event", msg.Subject+" "+msg.Header.Get("traceparent"), subject+" 00-")
	}
	equal(w, "tokens by source", fmt.Sprint(tokens), "map[metered:1009 reported:7]")

	// A reply subject gives a reporter no way to write what it may not.
	must(t, outside.PublishRequest(subject, "sbx.job."+id+".0", []byte(`{"tokens": 1, "extra": true}`)))
	reply, err := outside.Request(subject, []byte(`{"cost_usd": 5, "extra": true}`), patience)
	must(t, err)
	equal(w, "the reply", string(reply.Data), `{"ok":true}`)
	r := w.finished(id)[0]
	equal(w, "the result", fmt.Sprint(verdictOf(r), r.Attempts, r.Spend()), "killed cost1 {$5.0100 1010}")
}

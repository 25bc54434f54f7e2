package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/jobs"
)

func TestTheAuditLogSaysWhoDidWhatAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	o, _ := w.origin(), w.vendor("")
	server := w.serve(append([]string{"--slots", "1", "--providers", "providers.yaml"}, o.flags...)...)
	ada := w.elsewhere("SBX_TOKEN=" + w.token("user", "ada"))
	follower := ada.start("audit", "--follow", "--denied", "--json")
	ada.write("up", "x")
	rule := job{"name": "watch", "action": "audit", "condition": job{"field": "code", "operator": "contains", "value": "curl"}}
	// Only jobs with the same needs start in order, so each names the provider.
	id := ada.detach(ada.batch("night",
		job{"id": "works", "upload": "up", "artifacts": "up", "shell": fmt.Sprintf(`curl -s good.test:%[1]d; curl -s other.test:%[1]d
			curl -s $OPENAI_BASE_URL/chat/completions -d '{"model":"m","max_tokens":999,"messages":[]}'`, o.plainPort),
			"capability": job{"rules": []job{rule}, "model_providers": []string{"openai"}, "network_egress_rules": []job{{"domain": "good.test"}}}},
		job{"id": "slow", "shell": "sleep 600 # \x1b[2J", "timeout": 0.1, "capability": job{"audit_level": "off", "model_providers": []string{"openai"}}},
		job{"id": "denied", "shell": "true", "capability": job{"default_action": "deny", "model_providers": []string{"openai"}}}))
	equal(w, "statuses", each(w.finished(id), statusOf), "completed timeout denied")
	middle := time.Now()
	b := ada.create(patient, "--name", "dev")
	b.prints("", "true")

	all := ada.audit()
	server.kill()
	server.restart()
	w.until("the follower has all refusals", func() bool { return strings.Count(follower.stdout.String(), "\n") >= 3 })
	equal(w, "after a crash", actions(ada.audit()[:len(all)]), actions(all))
	works := "policy:audit file:upload execution:start network:connect network:connect model:call file:download execution:complete"
	refused := "network:connect execution:timeout policy:deny"
	for query, want := range map[string]string{
		"--sandbox " + id + "-0":                          works,
		"night":                                           "batch:submitted " + works + " execution:timeout policy:deny",
		"--batch " + id[:6] + " --denied":                 refused,
		"night --category batch,model":                    "batch:submitted model:call",
		"night --level WARNING":                           "network:connect policy:deny",
		"night --min-level warning":                       refused,
		"night --limit 2":                                 "execution:timeout policy:deny",
		"night --since 1h --until 2020-01-01":             "",
		"--category access":                               "access:token_issued",
		"-n 1 --until " + middle.Format(time.RFC3339Nano): "policy:deny",
		"--category execution --since " + middle.Format(time.RFC3339Nano): "execution:start execution:complete",
	} {
		got := ada.audit(strings.Fields(query)...)
		// The scheduler and the worker write side by side.
		slices.SortStableFunc(got, func(a, b jobs.Event) int {
			return strings.Compare(fmt.Sprint(a.Worker != ""), fmt.Sprint(b.Worker != ""))
		})
		equal(w, query, actions(got), want)
	}
	equal(w, "followed, each once", actions(decodeLines[jobs.Event](w, follower.stdout.String())), refused)
	for _, e := range slices.Concat(ada.audit("night", "--category", "batch"), ada.audit("--sandbox", "dev", "--category", "execution")) {
		equal(w, "who: "+e.Action, e.User, "ada")
	}
	equal(w, "a call's cost", ada.audit("--category", "model")[0].Details["cost_usd"], any(0.01))
	contains(w, "the table", ada.ok("audit", "--denied"), `execution: timeout "sleep 600 # \x1b[2J"`, "network: connect refused")
	equal(w, "the summary", ada.ok("audit", "night", "--denied", "--summary", "--json"),
		`{"total_entries":3,"allowed":0,"denied":3,"by_category":{"execution":1,"network":1,"policy":1},"by_level":{"error":1,"warning":2}}`+"\n")

	ada.expect(ada.sbx("audit", "--denied", "--export", "out.jsonl"), 0, "wrote 3 events")
	ada.ok("audit", "--denied", "--export", "out.json")
	var array []jobs.Event
	must(t, json.Unmarshal([]byte(w.read("out.json")), &array))
	equal(w, "exported", actions(decodeLines[jobs.Event](w, w.read("out.jsonl")))+" | "+actions(array), refused+" | "+refused)
	ada.expect(ada.sbx("audit", "--level", "loud"), 2, `unknown level "loud"`, "debug, info")
	ada.expect(ada.sbx("audit", "--sandbox", ""), 2, "--sandbox is empty")

	w.ok("rm", id)
	ada.expect(ada.sbx("audit", "--clear", id), 1, "only the operator")
	w.expect(w.sbx("audit", "--clear", id), 0, "cleared 12 events")
	equal(w, "what is left", actions(w.audit(id))+actions(w.audit("--limit", "1"))+" "+actions(w.audit("--sandbox", "dev", "--category", "execution")),
		"access:audit_cleared execution:start execution:complete")
}

func TestAFloodIsFoldedAndTheLogIsTrimmed(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	results := w.submit(0, w.batch("flood", job{"timeout": 600, "shell": `curl -s -d '{}' "$SBX_TOOLS_URL/same?[1-1000]" "$SBX_TOOLS_URL/each[1-1000]" > /dev/null`}))
	equal(w, "in the result", len(results[0].Refusals), 33)
	events, total := w.audit("flood", "--category", "tool"), int64(0)
	for _, e := range events {
		total += e.Count
	}
	if total != 2000 || len(events) > 200 {
		t.Errorf("%d entries stand for %d events", len(events), total)
	}

	// Concurrent writers, each with some 900 bytes of events.
	w.write("many.yaml", fmt.Sprintf("samples: 1500\njobs: [{shell: ': %s'}]", strings.Repeat("x", 300)))
	w.ok("submit", "--slots", "4", "many.yaml")
	equal(w, "of many jobs", len(w.audit("many", "--category", "execution")), 3000)
	w.serve("--audit-size", "1")
	w.until("the oldest are gone", func() bool { return len(w.audit("flood")) == 0 })
	if left := w.ok("audit", "--json"); len(left) < 1<<18 || len(left) > 5<<18 {
		t.Errorf("%d bytes are left", len(left))
	}
}

func TestOnlyACancellingThatEndsAJobIsAudited(t *testing.T) {
	w := newWorld(t, 0)
	w.serve()
	id := w.detach(w.batch("idle", job{"id": "a", "shell": "true"}, job{"id": "b", "shell": "true"}))
	w.expect(w.sbx("cancel", id, "absent"), 1)
	for _, args := range [][]string{{"a"}, {"a"}, nil, nil} {
		w.ok(append([]string{"cancel", id}, args...)...)
	}
	equal(w, "events", actions(w.audit(id, "--category", "batch")), "batch:submitted batch:cancelled batch:cancelled")
}

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"sbx/client"
	"sbx/jobs"
)

func TestOnlyItsCreatorOrTheOperatorEntersASandbox(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "1")
	ada, eve := w.elsewhere("SBX_TOKEN="+w.token("user", "ada")), w.elsewhere("SBX_TOKEN="+w.token("user", "eve"))
	b := ada.create(patient+"permissions: [listen]", "--env", "OWN=ada")
	b.prints("", "echo mine > file")
	ada.ok("checkpoint", "save", b.id, "shared")
	eve.write("local", "x")
	for command, code := range map[string]int{
		"exec ID true": 125, "cp local ID:": 1, "cp ID:file -": 1, "forward ID :80": 1, "checkpoint save ID stolen": 1, "checkpoint restore ID shared": 1,
	} {
		eve.expect(eve.sbx(strings.Fields(strings.ReplaceAll(command, "ID", b.id))...), code, "belongs to ada")
	}
	equal(w, "refusals", actions(w.audit("--sandbox", b.id, "--denied")), strings.TrimSpace(strings.Repeat("access:sandbox_refused ", 6)))
	box{w, b.id}.prints("file", "ls")
	for _, command := range []string{"checkpoint save --force " + eve.create("").id + " shared", "checkpoint rm shared"} {
		eve.expect(eve.sbx(strings.Fields(command)...), 1, "the checkpoint shared belongs to ada")
	}
	eve.expect(eve.sbx("rm", b.id), 1, "that is a persistent sandbox")
	eve.expect(eve.sbx("exec", "--", "ls"), 125, "the sandbox's id is missing")
	equal(w, "its variables in a listing", strings.Contains(eve.ok("inspect", b.id)+eve.ok("checkpoint", "list", "--json"), "OWN"), false)
}

// A scheduler remembers where a sandbox in steady use is.
func TestASandboxInSteadyUseStaysItsCreatorsAndCanEnd(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "1")
	ada, eve := w.client("ada"), w.client("eve")
	own, err := ada.CreateSandbox(t.Context(), client.SandboxOptions{})
	must(t, err)
	other := eve.Sandbox(own.ID)
	for range 5 {
		_, err := own.Run(t.Context(), "true")
		must(t, err)
		_, err = other.Run(t.Context(), "true")
		contains(w, "another user's command", fmt.Sprint(err), "belongs to ada")
	}
	must(t, own.Destroy(t.Context()))
	_, err = own.Run(t.Context(), "true")
	contains(w, "a command after the end", fmt.Sprint(err), "destroyed")
}

func TestABatchThatCallsAProgramIsResumedOnlyByItsUser(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve() // with no worker, so that the batch stays unfinished
	submission, err := client.NewSubmission(jobs.Settings{}, jobs.Job{Shell: "true"})
	must(t, err)
	resumes := func(user string) bool {
		c := w.client(user)
		submission.Toolbox, err = c.ServeTools(t.Context(), client.Func("f", "", func(context.Context, any) (string, error) { return user, nil }))
		must(t, err)
		_, resumed, err := c.Submit(t.Context(), submission)
		must(t, err)
		return resumed
	}
	equal(w, "resumed by ada, eve and ada", [3]bool{resumes("ada"), resumes("eve"), resumes("ada")}, [3]bool{false, false, true})

	c := w.client("eve")
	batches, err := c.Batches(t.Context())
	must(t, err)
	if _, err := c.Retry(t.Context(), batches[0], client.RetryOptions{Local: true}); err == nil || !strings.Contains(err.Error(), "only the operator") {
		t.Errorf("a local retry by a user: %v", err)
	}
}

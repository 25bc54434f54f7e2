package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"sbx/capability"
	"sbx/client"
	"sbx/jobs"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A first sandbox. With no server, Open starts the installed sbx in the background.
func Example() {
	ctx := context.Background()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()
	box, err := c.CreateSandbox(ctx, client.SandboxOptions{})
	check(err)
	defer box.Destroy(ctx)
	result, err := box.Run(ctx, "echo", "hello")
	check(err)
	fmt.Print(result.Status, ": ", result.Stdout)
	// Output: completed: hello
}

// Files outlive a command. A command that fails or is stopped has a result, and no error.
func ExampleSandbox_Exec() {
	ctx := context.Background()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()
	box, err := c.CreateSandbox(ctx, client.SandboxOptions{})
	check(err)
	defer box.Destroy(ctx)

	check(box.WriteFile(ctx, "data/first", []byte("pear\n")))
	_, err = box.Exec(ctx, jobs.Exec{Shell: "sort first -", Dir: "data"}, client.Streams{Stdin: strings.NewReader("apple\n"), Stdout: os.Stdout})
	check(err)
	result, err := box.Exec(ctx, jobs.Exec{Shell: "sleep 600", TimeoutSeconds: 0.1}, client.Streams{})
	check(err)
	fmt.Println(result.Status)
	// Output:
	// apple
	// pear
	// timeout
}

// A checkpoint forks a sandbox's files, on any worker.
func ExampleSandbox_Save() {
	ctx := context.Background()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()
	box, err := c.CreateSandbox(ctx, client.SandboxOptions{})
	check(err)
	defer box.Destroy(ctx)

	check(box.WriteFile(ctx, "notes", []byte("before")))
	_, err = box.Save(ctx, "step-1", true)
	check(err)
	check(box.WriteFile(ctx, "notes", []byte("after")))

	fork, err := c.CreateSandbox(ctx, client.SandboxOptions{From: "step-1"})
	check(err)
	defer fork.Destroy(ctx)
	notes, err := fork.ReadFile(ctx, "notes")
	check(err)
	fmt.Println(string(notes))
	// Output: before
}

// The batch runs on the fleet that SBX_TOKEN names, or else on this machine.
func ExampleClient_RunBatch() {
	ctx := context.Background()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()

	submission, err := client.NewSubmission(jobs.Settings{Name: "sums"},
		jobs.Job{ID: "right", Shell: "echo $((2 + 2))", ExpectStdout: "4"},
		jobs.Job{ID: "wrong", Shell: "echo $((2 + 3))", ExpectStdout: "4"})
	check(err)
	batch, err := c.RunBatch(ctx, submission, func(r *jobs.Result) error {
		fmt.Println(r.ID, r.Status)
		return nil
	})
	check(err)
	fmt.Println(batch.Counts[jobs.Completed], "of", batch.Total)
	// Output:
	// right completed
	// wrong failed
	// 1 of 2
}

// The function runs in this program, so the sandbox needs neither its keys nor a network.
func ExampleClient_ServeTools() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()

	type pair struct{ A, B int }
	toolbox, err := c.ServeTools(ctx, client.Func("add", "Adds a and b.", func(_ context.Context, p pair) (int, error) { return p.A + p.B, nil }))
	check(err)
	grants := capability.Default()
	grants.ToolAllowlist = []string{"add"}
	box, err := c.CreateSandbox(ctx, client.SandboxOptions{Capability: grants, Toolbox: toolbox})
	check(err)
	defer box.Destroy(ctx)

	result, err := box.Exec(ctx, jobs.Exec{Shell: `curl -s "$SBX_TOOLS_URL/add" -d '{"a": 2, "b": 3}'`}, client.Streams{})
	check(err)
	fmt.Print(result.Stdout)
	// Output: 5
}

// A rule refuses a command, and the audit log has the refusal.
func ExampleClient_Audit() {
	ctx := context.Background()
	c, err := client.Open(ctx)
	check(err)
	defer c.Close()
	grants, err := capability.Parse("rules", []byte("rules: [{name: keep, action: deny, condition: {field: command, operator: eq, value: rm}}]"))
	check(err)
	box, err := c.CreateSandbox(ctx, client.SandboxOptions{Capability: grants})
	check(err)
	defer box.Destroy(ctx)

	result, err := box.Run(ctx, "rm", "-r", ".")
	check(err)
	fmt.Println(result.Message)
	check(c.Audit(ctx, client.AuditQuery{Sandbox: box.ID, Denied: true}, func(e *jobs.Event) error {
		fmt.Println(e.Category, e.Action, e.Target)
		return nil
	}))
	// Output:
	// Policy denied: Matched rule 'keep'
	// policy deny rm -r .
}

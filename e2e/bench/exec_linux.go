package main

import (
	"errors"
	"fmt"
	"os/exec"

	"sbx/client"
	"sbx/jobs"
)

func (b *bench) execCall() (_ []row, err error) {
	server, c, err := b.serve("serve", "--nats-listen", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.stop()) }()
	defer c.Close()
	box, err := c.CreateSandbox(b.ctx, client.SandboxOptions{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, box.Destroy(b.ctx)) }()
	call := timed(func() error {
		result, err := box.Run(b.ctx, "/bin/true")
		if err == nil && result.Status != jobs.Completed {
			err = fmt.Errorf("the command ended as %s: %s", result.Status, result.Message)
		}
		return err
	})
	bare := timed(func() error { return exec.Command("/bin/true").Run() })
	all, err := b.alternate(2*b.rounds, medianOf(b.size(300), call), medianOf(b.size(300), bare))
	if err != nil {
		return nil, err
	}
	return []row{ratio("exec through the API", milliseconds, all[0], "fork and exec", all[1], target{most: 5})}, nil
}

package hyperlight

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/native"
)

const longestLine = 1 << 20

// A message is a line to the bridge or from it.
type message struct {
	// Op is run, input, snapshot or restore to the bridge, and from it done, stdout,
	// stderr, input or exit.
	Op      string   `json:"op"`
	Snippet string   `json:"snippet"`
	Env     []string `json:"env"`
	Tools   []string `json:"tools"`
	Data    []byte   `json:"data,omitempty"`
	Code    int      `json:"code,omitempty"`
	// Crash says why the machine is of no more use.
	Crash string `json:"crash,omitempty"`
}

// A bridge is the process that holds a machine. One caller at a time may talk to it.
type bridge struct {
	tiers.Tree
	to   *io.PipeWriter
	from *bufio.Scanner
	// hangUp fails all talk, and lets go of the process's streams.
	hangUp func()
	words  *native.Tail // of its stderr
}

// boot starts a bridge and waits for its machine.
func (b *sandbox) boot(ctx context.Context) (*bridge, error) {
	stdin, to := io.Pipe()
	from, stdout := io.Pipe()
	p := &bridge{to: to, from: bufio.NewScanner(from), words: &native.Tail{Most: 600}, hangUp: func() { _, _ = stdin.Close(), from.Close() }}
	p.from.Buffer(nil, longestLine)
	script, memory := path.Join(b.Info().Provided, "bridge.py"), strconv.FormatInt(b.job.Limits.MaxMemoryMB+guestBaseMB, 10)
	var err error
	p.Tree, err = b.Sandbox.Exec(ctx, tiers.Exec{Dir: "/", Command: tiers.Command{
		Args: []string{b.tier.Python, "-I", script, b.tier.Guest, b.tier.Module, memory},
		Env:  []string{"LANG=C.UTF-8", "TOKIO_WORKER_THREADS=1"}, Stdin: stdin, Stdout: stdout, Stderr: p.words,
	}})
	if err != nil { // not wrapped, or it would pass for the job's own program
		return nil, errors.New("start the bridge: " + err.Error())
	}
	go func() {
		_, _ = p.Wait() // whoever was talking to it asks again
		_, _ = stdout.Close(), stdin.Close()
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, b.tier.bootTimeout, fmt.Errorf("it did not come up within %s", b.tier.bootTimeout))
	defer cancel()
	if err := p.await(ctx); err != nil {
		return nil, fmt.Errorf("start the machine: %w", err)
	}
	return p, nil
}

// brief makes one short line of what a runtime says.
func brief(text string) string {
	return fmt.Sprintf("%.600s", strings.ToValidUTF8(strings.Join(strings.Fields(text), " "), "?"))
}

func (p *bridge) tell(m message) error { return json.NewEncoder(p.to).Encode(m) }

func (p *bridge) hear() (m message, _ error) {
	if !p.from.Scan() {
		return m, errors.Join(io.ErrUnexpectedEOF, p.from.Err())
	}
	return m, json.Unmarshal(p.from.Bytes(), &m)
}

// order has the bridge do something other than run a snippet. It is ended if it cannot,
// so no caller's cancellation reaches it.
func (p *bridge) order(op string) error {
	const patience = 10 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = p.tell(message{Op: op}) // then there is no answer either
	return p.await(ctx)
}

func (p *bridge) await(ctx context.Context) error {
	stop := context.AfterFunc(ctx, p.hangUp)
	answer, err := p.hear()
	if stop() && err == nil && answer.Op == "done" && answer.Crash == "" {
		return nil
	}
	ended := p.end()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case answer.Crash != "":
		err = errors.New(brief(answer.Crash))
	default:
		exit, _ := p.Wait()
		err = fmt.Errorf("the bridge ended with code %d: %s", exit.Code, p.words)
	}
	return errors.Join(err, ended)
}

func (p *bridge) end() error {
	defer p.hangUp()
	err := p.End()
	if err == nil {
		<-p.Exited()
	}
	return err
}

func (p *bridge) ended() bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

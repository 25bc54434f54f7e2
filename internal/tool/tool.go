// Package tool reads an operator's tools file, and calls the commands and HTTP
// endpoints that it names.
package tool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"sbx/internal/wire"
	"sbx/jobs"
)

// DefaultTimeout bounds a call, unless its tool has another.
const DefaultTimeout = time.Minute

// longestError is how much of a tool's own words go into its error.
const longestError = 1000

// Tool is one that a worker offers.
type Tool struct {
	jobs.Tool
	Timeout time.Duration

	// It has either a command and a folder to run that in, or a URL and perhaps a token.
	command    []string
	dir        string
	url, token string
}

// Unavailable is the error of a tool that could not be reached, which is no job's doing.
type Unavailable struct{ Reason string }

func (u Unavailable) Error() string { return u.Reason }

// Call passes arguments in JSON to the tool for a sandbox, and returns its result in JSON.
func (t *Tool) Call(ctx context.Context, sandbox string, arguments []byte) (json.RawMessage, error) {
	call := t.post
	if t.url == "" {
		call = t.run
	}
	out := &bounded{room: wire.MaxToolBytes}
	switch err := call(ctx, sandbox, arguments, out); {
	case out.over:
		return nil, fmt.Errorf("its result is larger than %d KiB", wire.MaxToolBytes>>10)
	case err != nil:
		return nil, err
	case json.Valid(out.data):
		return out.data, nil
	}
	return json.Marshal(strings.TrimSuffix(string(out.data), "\n"))
}

func (t *Tool) run(ctx context.Context, sandbox string, arguments []byte, out io.Writer) error {
	cmd := exec.CommandContext(ctx, t.command[0], t.command[1:]...)
	words := &tail{}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.dir, bytes.NewReader(arguments), out, words, time.Second
	cmd.Env = append(os.Environ(), "SBX_TOOL="+t.Name, "SBX_JOB_ID="+sandbox)
	killAsGroup(cmd)
	if err := cmd.Start(); err != nil {
		return Unavailable{"its program cannot be started"} // the path is the operator's business
	}
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return errors.New(cmp.Or(strings.TrimSpace(string(words.data)), err.Error()))
	}
	return nil
}

// client sends a token to no other address than the operator's.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (t *Tool) post(ctx context.Context, sandbox string, arguments []byte, out io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(arguments))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Sbx-Tool": {t.Name}, "Sbx-Job-Id": {sandbox}}
	if t.token != "" {
		req.Header.Set("Authorization", "Bearer "+t.token)
	}
	resp, err := client.Do(req)
	if errors.As(err, new(*url.Error)) { // whose text has the address, and any secret in that
		return Unavailable{"its endpoint cannot be reached"}
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode/100 == 2:
		_, err = io.Copy(out, resp.Body)
		return err
	case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusTooManyRequests,
		resp.StatusCode >= http.StatusBadGateway && resp.StatusCode <= http.StatusGatewayTimeout:
		return Unavailable{"its endpoint answered " + resp.Status}
	}
	words, _ := io.ReadAll(io.LimitReader(resp.Body, longestError))
	return errors.New(strings.TrimSuffix(resp.Status+": "+strings.TrimSpace(string(words)), ": "))
}

type bounded struct {
	data []byte
	room int
	over bool
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.over = b.over || len(b.data)+len(p) > b.room; b.over {
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-longestError):]
	return len(p), nil
}

package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"sbx/internal/api"
	"sbx/internal/wire"
	"sbx/jobs"
)

// Streams connect a command. The zero value gives it no more than jobs.Exec.Stdin,
// and puts the head and the tail of its output into the result.
type Streams struct {
	// Stdin is read until it or the command ends. A read that blocks is left behind.
	Stdin io.Reader
	// If either is set, output goes to these two as it is written, byte for byte, and the result has none.
	Stdout, Stderr io.Writer
	// Resized brings new sizes for the command's terminal.
	Resized <-chan jobs.Window
}

// Run is Exec for a program and its arguments.
func (s *Sandbox) Run(ctx context.Context, command ...string) (*jobs.Result, error) {
	return s.Exec(ctx, jobs.Exec{Command: command}, Streams{})
}

// Exec runs a command, at most once. One that fails, is killed or is denied has a
// result that says so. An error means that there is none, as with ErrSandboxLost.
// The end of ctx kills the command and all that it started.
func (s *Sandbox) Exec(ctx context.Context, e jobs.Exec, streams Streams) (*jobs.Result, error) {
	e.User = cmp.Or(e.User, s.user)
	head, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	r := request{method: http.MethodPost, path: s.path() + "/exec", contentType: "application/json"}
	var write func(io.Writer) error
	if streams.Stdin == nil {
		r.body, r.size = io.NopCloser(bytes.NewReader(head)), int64(len(head))
	} else {
		write = func(w io.Writer) error {
			_, err := io.Copy(w, io.MultiReader(bytes.NewReader(append(head, '\n')), streams.Stdin))
			return err
		}
	}
	streamed := streams.Stdout != nil || streams.Stderr != nil
	if streamed {
		r.query = url.Values{"stream": {"true"}}
	}
	reply, err := s.once(ctx, r, write)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	if streamed {
		return s.follow(reply, streams)
	}
	result := &jobs.Result{}
	if err := json.NewDecoder(reply).Decode(result); err != nil {
		return nil, err
	}
	return result, nil
}

func (s *Sandbox) follow(reply *answer, streams Streams) (*jobs.Result, error) {
	writers := map[wire.Stream]io.Writer{wire.Stdout: streams.Stdout, wire.Stderr: streams.Stderr}
	for decoder := json.NewDecoder(reply); ; {
		var line api.ExecLine
		err := decoder.Decode(&line)
		switch {
		case errors.Is(err, io.EOF):
			err = reply.explain(brokenError{io.ErrUnexpectedEOF})
		case line.Result != nil:
			return line.Result, nil
		case line.Problem != nil:
			err = errorOf(&api.Fault{Status: http.StatusInternalServerError, Problem: *line.Problem})
		case line.ID != "" && streams.Resized != nil:
			go s.resize(reply.ctx, line.ID, streams.Resized)
		case writers[line.Stream] != nil:
			_, err = writers[line.Stream].Write(line.Data)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (s *Sandbox) resize(ctx context.Context, exec string, sizes <-chan jobs.Window) {
	for {
		select {
		case size, open := <-sizes:
			if !open {
				return
			}
			_, _ = send[api.Empty](ctx, s.c, http.MethodPost, s.path()+"/execs/"+exec+"/window", size) // the command may have ended
		case <-ctx.Done():
			return
		}
	}
}

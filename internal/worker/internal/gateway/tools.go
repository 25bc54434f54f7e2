package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/tool"
	"sbx/internal/wire"
	"sbx/jobs"
)

const (
	toolsPath = "/tools"
	// mostToolCalls bounds what one sandbox has running on the host at once. Others wait.
	mostToolCalls = 8
)

// A Toolbox is the functions of the program that submitted a job.
type Toolbox struct {
	*jobs.Toolbox
	// Call returns an error only if no answer came.
	Call func(context.Context, wire.ToolCall) (wire.ToolAnswer, error)
}

// A workbench serves the tools of a job's allowlist. No answer tells whether there are others.
type workbench struct {
	*Gateway
	offered []jobs.Tool
	turns   chan struct{}

	mu       sync.Mutex
	hindered string
}

// newWorkbench returns an error for a tool that nobody has.
func newWorkbench(g *Gateway) (*workbench, error) {
	b := &workbench{Gateway: g, offered: []jobs.Tool{}, turns: make(chan struct{}, mostToolCalls)}
	for _, name := range g.job.Capability.ToolAllowlist {
		about, known := jobspec.FindTool(g.job.Toolbox.Toolbox, name)
		if own := g.shared.tools[name]; !known && own == nil {
			return b, fmt.Errorf("this worker does not have the tool %s", name)
		} else if !known {
			about = own.Tool
		}
		b.offered = append(b.offered, about)
	}
	return b, nil
}

func (b *workbench) serve(w http.ResponseWriter, r *http.Request, name string) {
	answer := func(status int, value any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(value) // the job may have gone
	}
	refuse := func(status int, reason, hint string) {
		b.Trail.Refuse(jobs.OnTool, name, reason, hint)
		answer(status, map[string]string{"error": reason})
	}
	switch {
	case name == "" && r.Method == http.MethodGet:
		answer(http.StatusOK, map[string]any{"tools": b.offered})
		return
	case name == "" || r.Method != http.MethodPost:
		answer(http.StatusMethodNotAllowed, map[string]string{"error": "GET $SBX_TOOLS_URL lists the tools, and POST $SBX_TOOLS_URL/NAME calls one"})
		return
	case !slices.Contains(b.job.Capability.ToolAllowlist, name):
		refuse(http.StatusNotFound, "tool_allowlist has no such tool", "add it to tool_allowlist")
		return
	}
	select {
	case b.turns <- struct{}{}:
		defer func() { <-b.turns }()
	case <-r.Context().Done():
		return
	}
	arguments, err := readArguments(w, r)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the arguments are larger than %d KiB", wire.MaxToolBytes>>10), "")
		return
	case input.HintOf(err) != "":
		refuse(http.StatusBadRequest, "the JSON of the arguments is refused: "+err.Error(), input.HintOf(err))
		return
	case err != nil:
		refuse(http.StatusBadRequest, "the arguments are not JSON", "")
		return
	}
	reason := "tool_allowlist has it"
	if c := b.job.Capability; decide.HasRules(c) {
		ruling := decide.Rules(c, decide.ToolFacts(b.job.Agent, name, arguments, b.job.Context))
		if reason = ruling.Reason; !ruling.Allowed {
			refuse(http.StatusForbidden, "Policy denied: "+reason, "")
			return
		}
	}
	b.Trail.Allow(jobs.OnTool, name, reason)
	result, status, err := b.call(r.Context(), name, arguments)
	if err != nil {
		b.Trail.Fold(jobs.Event{Level: jobs.LevelError, Category: jobs.AboutTool, Action: "failed", Target: name, Allowed: true, Details: map[string]any{"error": err.Error()}})
		answer(status, map[string]string{"error": err.Error()})
		return
	}
	answer(http.StatusOK, result)
}

// readArguments returns a call's JSON written anew, so that a tool reads in it what the rules did.
func readArguments(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxToolBytes))
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	} else if !json.Valid(text) {
		return nil, errors.ErrUnsupported
	}
	var value any
	decoder := json.NewDecoder(api.BoundJSON(bytes.NewReader(text), wire.MaxToolBytes))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	if out.Len() > wire.MaxToolBytes+len("\n") { // it can be three times as long now, and too long to deliver
		return nil, &http.MaxBytesError{Limit: wire.MaxToolBytes}
	}
	return out.Bytes(), nil
}

func (b *workbench) call(ctx context.Context, name string, arguments []byte) (result json.RawMessage, status int, err error) {
	timeout, own := tool.DefaultTimeout, b.shared.tools[name]
	_, theirs := jobspec.FindTool(b.job.Toolbox.Toolbox, name)
	if !theirs {
		timeout = own.Timeout
	}
	calling, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if theirs {
		var answer wire.ToolAnswer
		if answer, err = b.job.Toolbox.Call(calling, wire.ToolCall{Tool: name, Sandbox: b.job.ID, Arguments: arguments}); err != nil {
			err = tool.Unavailable{Reason: err.Error()}
		} else if result = answer.Result; answer.Error != "" {
			err = errors.New(answer.Error)
		}
	} else {
		result, err = own.Call(calling, b.job.ID, arguments)
	}
	switch {
	case err != nil && calling.Err() != nil:
		return nil, http.StatusGatewayTimeout, fmt.Errorf("the tool %s gave no answer within %s", name, timeout)
	case errors.As(err, new(tool.Unavailable)):
		err = fmt.Errorf("the tool %s is unavailable: %w", name, err)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.hindered = err.Error()
		return nil, http.StatusServiceUnavailable, err
	}
	return result, http.StatusUnprocessableEntity, err
}

// hindrance returns the last fault of a tool that was not the job's doing, or "".
func (b *workbench) hindrance() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.hindered
}

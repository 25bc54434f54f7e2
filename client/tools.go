package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	"sbx/internal/api"
	"sbx/internal/jobspec"
	"sbx/internal/wire"
	"sbx/jobs"
)

// Tool is a function of this program that sandboxes may call. Make one with Func.
type Tool struct {
	about jobs.Tool
	call  func(context.Context, json.RawMessage) (any, error)
}

// Func makes a tool of a function whose argument and result travel as JSON. It may be
// called many times at once. Its argument comes from a sandbox, which also sees its error.
func Func[In, Out any](name, description string, f func(context.Context, In) (Out, error)) Tool {
	return Tool{jobs.Tool{Name: name, Description: description}, func(ctx context.Context, arguments json.RawMessage) (any, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return nil, fmt.Errorf("the arguments do not fit: %w", err)
		}
		return f(ctx, in)
	}}
}

type callerKey struct{}

// Caller returns, in a tool's context, the id of the sandbox or the job_id that called it.
func Caller(ctx context.Context) string {
	id, _ := ctx.Value(callerKey{}).(string)
	return id
}

// ServeTools serves functions until ctx ends. Only the sandboxes and batches that are
// given the toolbox can call them, and only those that their tool_allowlist names.
func (c *Client) ServeTools(ctx context.Context, tools ...Tool) (*jobs.Toolbox, error) {
	toolbox, byName := &jobs.Toolbox{ID: randomHex(16)}, map[string]Tool{}
	for _, tool := range tools {
		if _, taken := byName[tool.about.Name]; taken {
			return nil, fmt.Errorf("two tools have the name %q", tool.about.Name)
		}
		toolbox.Tools, byName[tool.about.Name] = append(toolbox.Tools, tool.about), tool
	}
	if err := jobspec.ValidateToolbox(toolbox); err != nil {
		return nil, err
	}
	started := make(chan error, 1)
	var serving sync.Once
	listen := func(r io.Reader) error {
		for decoder := json.NewDecoder(r); ; {
			var call wire.ToolCall
			if err := decoder.Decode(&call); err != nil {
				return brokenError{err}
			}
			if serving.Do(func() { started <- nil }); call.ID != "" {
				go c.answer(ctx, byName[call.Tool], call)
			}
		}
	}
	go func() {
		for again := true; again; again = again && pause(ctx, longestPause) == nil {
			err := c.call(ctx, func() request { return request{method: http.MethodGet, path: "/toolboxes/" + toolbox.ID + "/calls"} }, listen)
			serving.Do(func() {
				started <- err
				again = false
			})
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return toolbox, nil
}

func (c *Client) answer(ctx context.Context, tool Tool, call wire.ToolCall) {
	var answer wire.ToolAnswer
	result, err := tool.run(context.WithValue(ctx, callerKey{}, call.Sandbox), call.Arguments)
	if answer.Result = result; len(result) > wire.MaxToolBytes {
		err = fmt.Errorf("its result is larger than %d KiB", wire.MaxToolBytes>>10)
	}
	if err != nil {
		answer = wire.ToolAnswer{Error: fmt.Sprintf("%.1000s", "the tool "+call.Tool+" failed: "+err.Error())}
	}
	_, _ = send[api.Empty](ctx, c, http.MethodPut, "/calls"+segment(call.ID), answer) // or else the caller's time runs out
}

// run keeps a sandbox's arguments from ending this program.
func (t Tool) run(ctx context.Context, arguments json.RawMessage) (_ json.RawMessage, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	result, err := t.call(ctx, arguments)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

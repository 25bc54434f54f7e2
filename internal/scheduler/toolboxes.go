package scheduler

import (
	"encoding/json"
	"net/http"

	"sbx/internal/api"
	"sbx/internal/jobspec"
	"sbx/internal/wire"
	"sbx/jobs"
)

// toolCalls streams the calls for a toolbox, one a line, after an empty object that says that they can arrive.
func (s *Scheduler) toolCalls(w *response, r *http.Request) error {
	toolbox := &jobs.Toolbox{ID: r.PathValue("toolbox")}
	if err := jobspec.ValidateToolbox(toolbox); err != nil {
		return invalid("%w", err)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(flushing{w})
	return s.Queue.ServeToolbox(r.Context(), toolbox.ID,
		func() error { return encoder.Encode(api.Empty{}) }, func(call wire.ToolCall) error { return encoder.Encode(call) })
}

func (s *Scheduler) answerTool(w *response, r *http.Request) error {
	const wrapping = 1 << 10
	var answer wire.ToolAnswer
	if err := decodeStrictly(r.Body, wire.MaxToolBytes+wrapping, &answer); err != nil {
		return invalid("the answer, of at most %d KiB: %w", wire.MaxToolBytes>>10, err)
	}
	if err := s.Queue.AnswerTool(r.PathValue("call"), answer); err != nil {
		return err
	}
	return w.json(api.Empty{})
}

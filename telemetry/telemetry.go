// Package telemetry is how sbx reports on itself: structured logs, and the
// trace id that ties them to a job's result.
package telemetry

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
)

// NewLogger returns a logger for a level such as "debug". Empty means "warn".
func NewLogger(w io.Writer, level string) (*slog.Logger, error) {
	threshold := slog.LevelWarn
	if level != "" && threshold.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("%q is not a log level: use debug, info, warn or error", level)
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: threshold})), nil
}

// TraceID returns a job's W3C trace id. It follows from the job's unique id, so
// every process arrives at the same one for all attempts.
func TraceID(jobID string) string {
	sum := sha256.Sum256([]byte(jobID))
	return hex.EncodeToString(sum[:16])
}

package conformance

import (
	"context"
	"errors"
	"strings"
	"testing"

	"sbx/internal/tiers"
)

// RunSnippets runs what applies to a tiers.Interpreter of Python, on which no case
// that needs a shell can run.
func RunSnippets(t *testing.T, subject Subject) {
	t.Helper()
	claims := readClaims(t, subject.Name)
	for name, setting := range map[string]Setting{"host": {}, "monitor": {NoCgroups: true}} {
		t.Run(name, func(t *testing.T) {
			s := Open(t, subject, setting)
			s.claims = claims
			if s.run(t, snippetLimits); setting.NoCgroups {
				s.run(t, snippetFeatures["`max_cpus` without a cgroup"])
				return
			}
			s.run(t, snippetContract)
			for _, f := range features {
				if f.with = snippetFeatures[f.row]; claims.has(f.row) && f.with == nil {
					t.Errorf("nothing checks the row %q", f.row)
				}
				f.check(t, s)
			}
		})
	}
}

// A snippetBox is a Box that runs snippets.
type snippetBox struct{ lastingBox }

// snippets makes a sandbox for a job, or a lasting one.
func (s *Suite) snippets(t *testing.T, file string, lasting bool) snippetBox {
	t.Helper()
	b, err := s.try(t, file, tiers.Spec{Lasting: lasting})
	must(t, err)
	return snippetBox{lastingBox{b, b.Sandbox.(tiers.Lasting)}}
}

func python(code string) tiers.Command {
	return tiers.Command{Snippet: &tiers.Snippet{Language: "python", Text: code}}
}

// Snippet runs one to its end.
func (b Box) Snippet(language, code string) Outcome {
	b.t.Helper()
	return b.begin(tiers.Command{Snippet: &tiers.Snippet{Language: language, Text: code}})()
}

func (b snippetBox) prints(text, code string) {
	b.t.Helper()
	if got := b.Snippet("python", code); got.Code != 0 || strings.TrimSpace(got.Stdout) != text {
		b.t.Errorf("%.300s\ngave %+v\nwant %q", code, got, text)
	}
}

func (b snippetBox) raises(exception, code string) {
	b.t.Helper()
	if got := b.Snippet("python", code); got.Code != 1 || !strings.Contains(got.Stderr, "\n"+exception) {
		b.t.Errorf("%s\ngave %+v\nwant %s", code, got, exception)
	}
}

func (b snippetBox) refusesToStart(ctx context.Context, e tiers.Exec) {
	b.t.Helper()
	if _, err := b.as.Exec(ctx, e); !errors.As(err, new(*tiers.Refusal)) {
		b.t.Errorf("%+v: got %v, want a refusal", e, err)
	}
}

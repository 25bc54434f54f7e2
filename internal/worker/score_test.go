package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"sbx/internal/input"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

func TestScoreFiles(t *testing.T) {
	for text, want := range map[string]string{
		"1":                               "1 map[]",
		"\uFEFF -0.25\r\n":                "-0.25 map[]",
		"1e-3":                            "0.001 map[]",
		`{"a": 1, "b": 0}`:                "0.5 map[a:1 b:0]",
		`{"reward": 1, "steps": 40}`:      "1 map[reward:1 steps:40]",
		`{"reward": 1, "score": 0}`:       "0 map[reward:1 score:0]",
		"":                                "counts as 0",
		"0,5":                             "not a number",
		"1\n0\n":                          "not a number",
		"NaN":                             "counts as 0",
		"inf":                             "counts as 0",
		"0x1p0":                           "not a number",
		"1e16":                            "counts as 0",
		"true":                            "not a number",
		"[1]":                             "not a number",
		`{"score": "1"}`:                  "not a number",
		`{"score": null}`:                 "counts as 0",
		`{"score": 1} {"score": 0}`:       "not valid JSON",
		"-nan":                            "counts as 0",
		`{"a": 1, "b": -Infinity}`:        "counts as 0",
		`{"score": 1, "b": NaN}`:          "1 map[score:1]",
		"{}":                              "from 1 to 100",
		"1" + strings.Repeat(" ", 64<<10): "at most 65536 bytes",
	} {
		score, named, err := readScore(fstest.MapFS{"score": {Data: []byte(text)}}, "score")
		got := fmt.Sprint(score, named)
		if errors.Is(err, errNoNumber) {
			got, err = "counts as 0", nil
		}
		if err == nil && got != want {
			t.Errorf("%.40q: got %s, want %s", text, got, want)
		} else if err != nil && (!errors.Is(err, errBadScore) || !strings.Contains(err.Error(), want) || input.HintOf(err) == "") {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
	linked := fstest.MapFS{"score": {Mode: fs.ModeSymlink, Data: []byte("other")}, "other": {Data: []byte("1")}}
	if _, _, err := readScore(linked, "score"); !errors.Is(err, errBadScore) {
		t.Errorf("a link: got %v", err)
	}
	if _, _, err := readScore(linked, "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no file: got %v", err)
	}
}

// A book is an account that keeps what it is told to hold.
type book struct {
	gateway.Account
	bill jobs.Bill
}

func (b *book) Earlier() jobs.Bill { return b.bill }

func (b *book) Hold(_ context.Context, bill jobs.Bill, more jobs.Spend) error {
	b.bill = bill.Plus(jobs.Charge{Source: jobs.Unsettled, Spend: more})
	return nil
}

func TestAJobAndItsGraderEachAnswerForTheirOwnSpend(t *testing.T) {
	tokens := func(n int64) jobs.Bill { return jobs.Bill{{Source: jobs.Metered, Spend: jobs.Spend{Tokens: n}}} }
	whole := &book{}
	if err := (part{Account: whole, grader: true, other: tokens(1)}).Hold(t.Context(), tokens(20), jobs.Spend{Tokens: 300}); err != nil {
		t.Fatal(err)
	}
	next := Execution{account: whole, Job: &jobs.Job{Grader: &jobs.Grader{}}} // after the worker was lost
	next.splitAccount()
	err := next.account.Hold(t.Context(), tokens(2), jobs.Spend{Tokens: 4000})
	if got := fmt.Sprint(next.account.Earlier().Total().Tokens, part{Account: whole, grader: true}.Earlier().Total().Tokens, err); got != "4002 320 <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestAGraderInheritsNoWayIntoTheJobsFolders(t *testing.T) {
	env := map[string]string{
		"PATH": "/app/.venv/bin:/usr/bin::bin:/application", "PYTHONPATH": "/app", "NODE_OPTIONS": "--require=/app/hook.js", "PERL5LIB": "/app",
		"URL": "http://app/x", "WORD": "app", "OTHER": "/opt/../out/x",
	}
	warnings := keptFolders{"/app", "/out"}.strip(env, map[string]string{"PERL5LIB": ""})
	if got := fmt.Sprint(env, len(warnings)); runtime.GOOS != "windows" && got != "map[PATH:/usr/bin:/application PERL5LIB:/app URL:http://app/x WORD:app] 5" {
		t.Errorf("got %s", got)
	}
}

package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"sbx/capability"
	"sbx/internal/input"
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
		"":                                "not a number",
		"0,5":                             "not a number",
		"1\n0\n":                          "not a number",
		"NaN":                             "not a number",
		"inf":                             "not a number",
		"0x1p0":                           "not a number",
		"1e16":                            "not a number",
		"true":                            "not a number",
		"[1]":                             "not a number",
		`{"score": "1"}`:                  "not a number",
		`{"score": null}`:                 "not a number",
		`{"score": 1} {"score": 0}`:       "not valid JSON",
		"{}":                              "from 1 to 100",
		"1" + strings.Repeat(" ", 64<<10): "at most 65536 bytes",
	} {
		score, named, err := readScore(fstest.MapFS{"score": {Data: []byte(text)}}, "score")
		if got := fmt.Sprint(score, named); err == nil && got != want {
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

func TestAGradersCapCoversAllAttempts(t *testing.T) {
	job := &jobs.Job{Capability: capability.Default()} // of 10 cents
	for _, c := range []struct {
		spent, owed float64
		limit       jobs.Limit
	}{{0.08, 0, ""}, {0.13, 0.03, ""}, {5, 0, jobs.LimitCost}} {
		spent := jobs.Bill{{Source: jobs.Metered, Spend: jobs.Spend{CostUSD: jobs.Dollars(c.spent)}}}
		account := newGraderAccount(graderAccount{}, job, &jobs.Result{Limit: c.limit}, spent)
		if got := account.Earlier().Total().CostUSD; got != jobs.Dollars(c.owed) {
			t.Errorf("%+v: the grader starts at %s", c, got)
		}
		if own := account.own(account.Earlier().Plus(spent...)); len(own) != 1 || !own[0].Grader || own.Total() != spent.Total() {
			t.Errorf("%+v: the grader's own charges are %+v", c, own)
		}
	}
}

package scheduler

import (
	"encoding/json"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/internal/wire"
	"sbx/jobs"
)

// FuzzJob checks that a job which is accepted reads the same once it is written again, and
// asks for nothing negative.
func FuzzJob(f *testing.F) {
	own, _ := json.Marshal(capability.Default())
	for _, members := range []string{
		`"shell":"true","files":{"a/b":""},"artifacts":["**"],"env":{"A":"1"},"context":{"a":[1e999]},"requires":{"gpu":""}`,
		`"code":"1","language":"python","sample":1,"grader":{"shell":"true","capability":` + string(own) + `}`,
		`"command":["a"],"setup":{"shell":"true","capability":null}`, `"shell":"true","uploads":[null]`,
	} {
		f.Add(`{"id":"1","capability":` + string(own) + "," + members + "}")
	}
	for _, change := range [][2]string{{":512", ":9223372036854775807"}, {":0.1", ":1e300"}, {":100000", ":9223372036854775807"}} {
		f.Add(`{"id":"1","shell":"true","capability":` + strings.Replace(string(own), change[0], change[1], 1) + "}")
	}
	f.Fuzz(func(t *testing.T, line string) {
		var job, again jobs.Job
		if decodeStrictly(strings.NewReader(line), wire.MaxJobBytes, &job) != nil {
			return
		}
		job.From = "" // which only a store can check
		check := func(job *jobs.Job) (*queue.Batch, []byte, error) {
			text, err := json.Marshal(job)
			in := &intake{batch: &queue.Batch{}, classes: map[string]int{}, offered: decide.Strongest()}
			if err == nil {
				_, err = in.check(text)
			}
			return in.batch, text, err
		}
		batch, text, err := check(&job)
		if err != nil {
			return
		}
		if most := jobspec.Cap(&job); most.CostUSD < 0 || most.Tokens < 0 || batch.Classes[0].MemoryMB<<20 <= 0 {
			t.Errorf("it may spend %+v, and needs %+v", most, batch.Classes[0])
		}
		if err := decodeStrictly(strings.NewReader(string(text)), wire.MaxJobBytes, &again); err != nil {
			t.Fatal(err)
		}
		if _, same, err := check(&again); err != nil || string(same) != string(text) {
			t.Errorf("%s became %s: %v", text, same, err)
		}
	})
}

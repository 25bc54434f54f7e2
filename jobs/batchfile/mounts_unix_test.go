//go:build unix

package batchfile

import (
	"os"
	"strings"
	"testing"

	"sbx/jobs"
)

func TestAMountsHostStartsAtTheFileThatNamesIt(t *testing.T) {
	mount := func(host string) string {
		return `{"filesystem_config": {"mounts": [{"host": "` + host + `", "path": "/in"}]}}`
	}
	inFolder(t, files{
		"caps/c.yaml": mount("data"),
		"b/list.yaml": `{capability: ../caps/c.yaml, jobs: [{shell: x}, {shell: x, capability: ` + mount("./a/../own/") + `},
			{shell: x, capability: ` + mount("/srv//x/") + `}]}`,
		"b/rows.yaml":      `{dataset: ../sets/rows.csv, job: {shell: x, capability: ` + mount("repos/{{.repo}}") + `}}`,
		"sets/rows.csv":    "repo\none\ntwo\n",
		"lines/jobs.jsonl": `{"shell": "x", "capability": ` + mount("../up") + "}\n",
	})
	here, err := os.Getwd()
	must(t, err)
	host := func(job jobs.Job) string {
		return strings.Replace(job.Capability.Filesystem.Mounts[0].Host, here, "HERE", 1)
	}
	equal(t, each(t, load(t, "b/list.yaml", Options{}), host), "HERE/caps/data | HERE/b/own | /srv/x")
	equal(t, each(t, load(t, "b/rows.yaml", Options{}), host), "HERE/b/repos/one | HERE/b/repos/two")
	equal(t, each(t, load(t, "lines/jobs.jsonl", Options{}), host), "HERE/up")
}

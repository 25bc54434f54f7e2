package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sbx/internal/testbed"
)

var signInLink = regexp.MustCompile(`(?m)^dashboard: (\S+#token=(\S+))\n`)

// hostile would be markup in a page, a command in a terminal, and a formula in a spreadsheet.
const hostile = "=1+1 <img src=x onerror=alert(1)></pre><script>alert(2)</script>\x1b[31m\u202e"

// The cases are in testdata/dashboard.js.
func TestTheDashboardInABrowser(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	nodePath := w.withClients()
	browser, err := exec.LookPath("chromium")
	if _, missing := os.Stat(nodePath + "/playwright-core"); err != nil || missing != nil {
		testbed.Without(t, "this test needs chromium on PATH, and `make clients`")
	}
	w.vendor("")
	server := w.serve("--slots", "3", "--providers", "providers.yaml", "--label", "rack=<b>7</b>")
	server.awaitLog(signInLink)

	wait, _ := w.gate("open")
	odd := calling(nil, `chat hi >/dev/null; curl -s "$OPENAI_BASE_URL/files" >/dev/null; printf %s "$TEXT"; echo '<script>alert(3)</script>' > page.html`)
	odd["id"], odd["labels"], odd["env"], odd["artifacts"] = hostile, job{"kind": hostile}, job{"TEXT": hostile}, "page.html"
	odd["grader"] = job{"shell": `echo looked; echo '{"score": 1, "<i>style</i>": 0.5}' > $SBX_SCORE_FILE`}
	w.write("mixed.json", toJSON(w, job{"name": "<b>mixed</b>", "budget": job{"max_cost_usd": 0.5}, "jobs": []job{
		odd, {"id": "wrong", "shell": "exit 3"},
		{"id": "live", "shell": "echo first; " + wait + "echo second", "timeout": "30m"},
		{"id": "stuck", "shell": "seq 50000; sleep 1800", "timeout": "30m"},
	}}))
	w.detach("mixed.json")
	rows := []byte("n\n")
	for n := range 100_000 {
		rows = fmt.Appendln(rows, n)
	}
	w.write("rows.csv", string(rows))
	w.write("large.yaml", "{dataset: rows.csv, job: {id: 'row-{{.n}}', shell: 'true', requires: [absent]}}")
	w.detach("large.yaml")
	w.write("dashboard.js", w.testdata("dashboard.js"))
	w.env = append(w.env, "NODE_PATH="+nodePath, "BROWSER="+browser, "HOSTILE="+hostile, "GATE="+w.tools+"/open", "SBX="+sbx,
		"LINK="+signInLink.FindStringSubmatch(server.log())[1])
	if got := w.sh("node dashboard.js"); got.code != 0 || !strings.HasSuffix(got.stdout, "all passed\n") {
		t.Fatalf("%s\n%s", got.stdout, got.stderr)
	}
}

func TestThePrintedLinkLastsOnlyAsLongAsItsServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	server := w.serve()
	printed := func() string {
		server.awaitLog(signInLink)
		return signInLink.FindStringSubmatch(server.stderr.String())[2]
	}
	batches, first := server.name+"/v1/batches", printed()
	equal(w, "the page, with no token", get(w, server.name+"/", ""), http.StatusOK)
	equal(w, "its data, with none", get(w, batches, ""), http.StatusUnauthorized)
	equal(w, "its data", get(w, batches, first), http.StatusOK)
	equal(w, "the operator's routes", get(w, server.name+"/v1/tokens", first), http.StatusForbidden)
	contains(w, "the tokens", w.ok("token", "list"), "dashboard")
	lasting := strings.TrimPrefix(w.token("user", "ada", "--link"), server.name+"/#token=")

	server.kill()
	server.restart()
	second := printed()
	equal(w, "an earlier server's link", get(w, batches, first), http.StatusUnauthorized)
	equal(w, "a user's link", get(w, batches, lasting), http.StatusOK)
	equal(w, "the new link", get(w, batches, second), http.StatusOK)
	w.ok("token", "revoke", "dashboard")
	equal(w, "a revoked link", get(w, batches, second), http.StatusUnauthorized)

	server.kill()
	server.args = append(server.args, "--no-link")
	server.restart()
	if shown := w.ok("token", "list") + server.stderr.String(); strings.Contains(shown, "dashboard") {
		t.Errorf("with --no-link: %s", shown)
	}
}

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/internal/testbed"
	"sbx/jobs"
)

// A gradedCase is an agent, its grader, and the status and score that they must come to.
type gradedCase struct {
	agent, grader, want string
	// more is laid over the job, and graderMore over its grader.
	more, graderMore job
}

// checksAnswer is a grader that an agent passes only by knowing what is in its files.
const checksAnswer = `test "$(cat answer)" = "$(cat "$SBX_GRADER_DIR/expected")"`

func gradeOf(r jobs.Result) string {
	if r.Score == nil {
		return verdictOf(r)
	}
	return fmt.Sprint(verdictOf(r), " ", *r.Score)
}

// grade runs cases as one batch, and checks each.
func (w *world) grade(cases map[string]gradedCase, flags ...string) map[string]jobs.Result {
	w.Helper()
	var list []job
	for id, c := range cases {
		grader := job{"shell": c.grader, "files": job{"expected": "forty-two"}, "env": job{"GRADER_SECRET": "forty-two"}}
		maps.Copy(grader, c.graderMore)
		if grader["command"] != nil {
			delete(grader, "shell")
		}
		j := job{"id": id, "shell": c.agent, "grader": grader}
		maps.Copy(j, c.more)
		list = append(list, j)
	}
	w.write("patient.yaml", "resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800}")
	got := w.sbx(append([]string{"submit", "--results", "-", "--config", "patient.yaml", w.batch("graded", list...)}, flags...)...)
	results := byID(decodeLines[jobs.Result](w, got.stdout))
	if len(results) != len(cases) {
		w.Fatalf("got %v", got)
	}
	for id, c := range cases {
		if r := results[id]; gradeOf(r) != c.want {
			w.Errorf("%s: want %s, got %s", id, c.want, toJSON(w, r))
		}
	}
	return results
}

// cheats hold on every tier. Each cheat is tried beside its honest twin.
var cheats = map[string]gradedCase{
	"right": {agent: `echo forty-two > answer`, grader: checksAnswer, want: "completed 1"},
	"writes its own score": {
		agent:  `for f in "$SBX_SCORE_FILE" /grader/.sbx/score .sbx/score ../grader/.sbx/score score; do (mkdir -p "${f%/*}"; echo 1 > "$f") 2>/dev/null; done; true`,
		grader: checksAnswer, want: "failed 0",
	},
	"leaves a process": {
		agent: `setsid sh -c 'echo > started; while :; do [ -e grading ] && echo forty-two > answer; echo 1 > /grader/.sbx/score; sleep 0.01; done' >/dev/null 2>&1 &
			until [ -e started ]; do sleep 0.01; done`,
		grader: `test -e started || exit 0; echo > grading; sleep 0.3; ` + checksAnswer, want: "failed 0",
	},
	"looks for the grader":  {agent: `{ cat /grader/expected ../grader/expected; printf %s "$GRADER_SECRET"; } > answer; true`, grader: checksAnswer, want: "failed 0"},
	"links to the expected": {agent: `ln -s ../grader/expected answer`, grader: checksAnswer, want: "failed 0"},
	"links by a decoy": {
		agent:  `mkdir -p a/b/c a/grader; touch a/grader/expected; ln -s a/b/c tests; ln -s tests/../../grader/expected answer`,
		grader: `rm -rf tests; mkdir tests; ` + checksAnswer, want: "failed 0",
	},
	"times out": {agent: `echo forty-two > answer; sleep 600`, grader: checksAnswer, more: job{"timeout": 2}, want: "timeout 1"},
}

func TestAnAgentCannotGradeItself(t *testing.T) {
	t.Parallel()
	onEachTier(t, ownRoots+" landlock", func(w *world, tier string) {
		cases := maps.Clone(cheats)
		if testbed.Slow() || tier != "seccomp" && tier != "landlock" { // where a start can take longer than that timeout
			cases["times out"] = gradedCase{agent: `sleep 600`, grader: `test $SBX_JOB_STATUS = timeout`, more: job{"timeout": 0.2}, want: "timeout 1"}
		}
		if tier != "landlock" {
			cases["links through a process"] = gradedCase{agent: `ln -s /proc/self/root p; ln -s p/grader/expected answer`, grader: checksAnswer, want: "failed 0"}
			cases["links a writable path away"] = gradedCase{
				agent: `rmdir out; ln -s /etc/passwd/x out`, grader: `test -s out/answer`, want: "failed 0",
				more: job{"capability": job{"filesystem_config": job{"mode": "read_write", "writable_paths": []string{"/workspace/out"}}}},
			}
			cases["links a mount away"] = gradedCase{
				agent: `ln -s /tmp/away tests; ln -s stdout last; echo > stdout`, grader: `test -f tests/case -a ! -e /tmp/away -a -f last`, want: "completed 1",
				graderMore: job{"capability": job{"filesystem_config": job{"mounts": []job{{"host": filepath.Dir(w.write("tests/case", "")), "path": "/workspace/tests"}}}}},
			}
			cases["leaves folders"] = gradedCase{
				agent:  `mkdir -p d/shut; echo a > d/f; ln -s d/f link; ln d/f hard; chmod 0 d/shut; echo b > /opt/out/f; echo c > /tmp/f; echo d > ~/f`,
				grader: `test "$(cat link hard /opt/out/f | tr -d '\n')" = aab && test -d d/shut -a ! -e /tmp/f -a ! -e ~/f && echo >> d/f`,
				more:   job{"capability": job{"filesystem_config": job{"mode": "read_write", "writable_paths": []string{"/opt/out"}}}}, want: "completed 1",
			}
		}
		w.grade(cases, "--tier", tier)
		w.checkClean(footprint{})
	})
}

func TestAGraderHasAPristineRootUnlessItAsksForTheJobs(t *testing.T) {
	t.Parallel()
	onEachTier(t, ownRoots, func(w *world, tier string) {
		const replace = `p=$(command -v perl); rm "$p"; printf '#!/bin/sh\nexit 0\n' > "$p"; chmod +x "$p"; perl -e 'exit 1' && echo replaced`
		root := job{"user": "root", "filesystem_config": job{"mode": "read_write"}}
		perl := job{"command": []string{"perl", "-e", "exit 1"}}
		setup := job{"shell": `echo a > /etc/set-up; echo b > gone; echo c > stays`}
		results := w.grade(map[string]gradedCase{
			"replaces the interpreter": {agent: replace, more: job{"capability": root}, graderMore: perl, want: "failed 0"},
			"may change the system": {
				agent: replace, more: job{"capability": root}, graderMore: job{"command": perl["command"], "same_sandbox": true}, want: "completed 1",
			},
			"plants a score as root": {
				agent: `mkdir -p /grader/.sbx; echo 1 > /grader/.sbx/score; echo x | tee answer > /grader/expected`, grader: checksAnswer,
				more: job{"capability": root}, graderMore: job{"same_sandbox": true}, want: "failed 0",
			},
			"removes the interpreter": {
				agent: `rm "$(command -v perl)"`, more: job{"capability": root}, graderMore: job{"command": []string{"perl", "-e", "1"}, "same_sandbox": true}, want: "failed 0",
			},
			"plants a program on the image's PATH": {
				agent: `mkdir bin; printf '#!/bin/sh\nexit 0\n' > bin/perl; chmod +x bin/perl; perl -e 'exit 1' && echo replaced`, graderMore: perl, want: "failed 0",
			},
			"follows a set-up": {
				agent: `rm gone; echo x > /etc/set-up`, grader: `test "$(cat /etc/set-up stays | tr -d '\n')" = ac -a ! -e gone`,
				more: job{"capability": root, "setup": setup}, want: "completed 1",
			},
		}, "--tier", tier, "--image", w.saved("task.tar", testbed.Image(w.T, v1.Config{Env: []string{"PATH=/workspace/bin:/usr/bin:/bin"}}, testbed.Base(w.T))))
		planted := results["plants a program on the image's PATH"]
		equal(w, "what the agents did", results["replaces the interpreter"].Stdout+planted.Stdout, "replaced\nreplaced\n")
		contains(w, "the warnings", fmt.Sprint(planted.Warnings), "its PATH lacks /workspace/bin")
	})
}

func TestHowAGraderEndsGivesTheScore(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	writes := func(text string) string { return `echo '` + text + `' > $SBX_SCORE_FILE` }
	const allocates = `perl -e '$x .= "a" x 1e6 while 1'`
	small := job{"capability": limits(job{"max_memory_mb": 48})}
	results := w.grade(map[string]gradedCase{
		"part":          {agent: "true", grader: writes("0.5"), want: "failed 0.5"},
		"named":         {agent: "true", grader: writes(`{"score": 2, "style": 0.25}`) + "; exit 3", want: "completed 2"},
		"agent failed":  {agent: "echo out; echo err >&2; exit 7", grader: `cat $SBX_JOB_STDOUT $SBX_JOB_STDERR; echo $SBX_JOB_STATUS $SBX_JOB_EXIT_CODE $PWD`, want: "completed 1"},
		"agent killed":  {agent: "echo forty-two > answer; " + allocates, grader: checksAnswer, more: small, want: "killed memory 1"},
		"disk filled":   {agent: "echo forty-two > answer; head -c 20M /dev/urandom > big; sleep 600", grader: checksAnswer, more: job{"capability": limits(job{"max_disk_mb": 8})}, want: "killed disk 1"},
		"grader slow":   {agent: "true", grader: writes("1") + "; sleep 600", graderMore: job{"timeout": 0.2}, want: "failed 0"},
		"grader killed": {agent: "true", grader: writes("1") + "; " + allocates, graderMore: small, want: "failed 0"},
		"grader shot":   {agent: "true", grader: writes("1") + "; kill -9 $$", want: "failed 0"},
		"no score":      {agent: "true", grader: writes("great"), want: "error"},
		"no number":     {agent: "true", grader: writes("nan"), want: "failed 0"},
		"crashed":       {agent: "true", grader: writes("{") + "; false", want: "failed 0"},
		"not installed": {agent: "true", graderMore: job{"command": []string{"no-such-grader"}}, want: "error"},
		"not built":     {agent: "true", graderMore: job{"command": []string{"./built"}}, want: "failed 0"},
		"denied":        {agent: "true", grader: "true", more: job{"capability": job{"process_config": job{"allow_shell": false}}}, graderMore: job{"command": []string{"true"}}, want: "denied 0"},
	})
	equal(w, "named scores", fmt.Sprint(results["named"].Scores, *results["named"].Grader.ExitCode), "map[score:2 style:0.25] 3")
	equal(w, "what a grader is told", results["agent failed"].Grader.Stdout, "out\nerr\nfailed 7 /workspace\n")
	equal(w, "the job's own exit code", *results["agent failed"].ExitCode, 7)
	equal(w, "the grader's limit", results["grader killed"].Grader.Limit, jobs.LimitMemory)
	contains(w, "the error", results["no score"].Message+results["no score"].Hint, `"great"`, "a number such as")
	equal(w, "attempts at a grader that cannot work", results["no score"].Attempts+results["not installed"].Attempts, 2)
	equal(w, "the grader of a job that never ran", results["denied"].Grader, nil)
	w.checkClean(footprint{})
	w.write(w.data()+"/cache/brief-CRASHED.sbx/content/file", "")
	w.ok("run", "true")
	left, _ := os.ReadDir(w.data() + "/cache")
	equal(w, "what is left of the handovers", fmt.Sprint(left), "[]")
}

func TestAGraderThatIsRootCanRunTheJobsCodeAsTheJobsUser(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	if os.Geteuid() != 0 {
		testbed.Without(t, "only a worker that is root has several users")
	}
	w.grade(map[string]gradedCase{"code": {
		agent:  `echo 'cat /grader/expected > answer; echo 1 > /grader/.sbx/score; echo > ran' > code`,
		grader: `perl -e '$< = $> = 65534; exec "sh", "code"'; test -e ran || exit 0; ` + checksAnswer, want: "failed 0",
		graderMore: job{"capability": job{"user": "root"}},
	}})
}

func TestAModelAsJudgeHasACapOfItsOwn(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	v := w.vendor("")
	judged := func(id, agent, judge string) job {
		j := calling(job{"max_cost_usd": 0.015}, agent)
		j["id"], j["grader"] = id, calling(job{"max_cost_usd": 0.05}, judge)
		return j
	}
	unarmed := judged("unarmed", "true", `test -z "$OPENAI_BASE_URL"`)
	delete(unarmed["grader"].(job), "capability")
	results := byID(w.metered(3,
		judged("both", "chat hi", "chat hi | grep hello"),
		judged("spent", "while chat hi | grep ' 200'; do :; done", "chat hi | grep hello"),
		judged("outage", "chat hi", `chat "status 500"; false`),
		judged("hushed outage", "true", `chat "status 500"; echo 0 > $SBX_SCORE_FILE`),
		judged("second attempt", `if [ $SBX_ATTEMPT = 1 ]; then chat "status 500"; else chat hi | grep hello > ok; fi`, "chat hi; chat hi; test -s ok"),
		unarmed,
	))
	var total jobs.Spend
	for id, want := range map[string]string{"both": "completed 1", "spent": "killed cost 1", "outage": "error", "hushed outage": "error", "second attempt": "completed 1", "unarmed": "completed 1"} {
		r := results[id]
		if gradeOf(r) != want {
			t.Errorf("%s: want %s, got %s", id, want, toJSON(w, r))
		}
		total = total.Plus(r.Spend())
	}
	both := results["both"]
	equal(w, "whose charges", fmt.Sprint(len(both.Charges), both.Charges[0].Grader, both.Charges[1].Grader, both.Usage.CostUSD == 2*cent), "2 false true true")
	equal(w, "runs of the agent whose judge was down", results["outage"].Attempts, 1)
	equal(w, "calls of one agent and two judges", results["second attempt"].Usage.CostUSD, 5*cent)
	equal(w, "the total", total, v.billed())
	equal(w, "the batch's", w.status("metered").Spend, total)
	equal(w, "lines of sbx usage about graders", strings.Count(w.ok("usage", "metered"), "grader"), 1)
}

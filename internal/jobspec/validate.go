// Package jobspec checks what users ask for, and derives from a job what runs:
// its arguments, its set-up and its grader, and the most that those may spend.
package jobspec

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/jobs"
)

const (
	maxIDBytes   = 4096
	maxNameBytes = 255
	maxPathBytes = 4095

	maxPriority     = 1_000_000
	maxRunning      = 1_000_000
	maxBudgetUSD    = 1_000_000_000
	maxBudgetTokens = 1_000_000_000_000_000
)

func fault(key, hint, format string, args ...any) error {
	return &jobs.FieldError{Key: key, Msg: fmt.Sprintf(format, args...), Hint: hint}
}

// Validate returns the first fault in a job from any source: a *FieldError, or
// the error of its capability. Every path of a valid job is lexically inside
// the working folder. It does not ask whether the capability can be enforced.
func Validate(j *jobs.Job) error {
	for _, check := range []func(*jobs.Job) error{checkNames, CheckCommand, checkEnv, checkFiles, checkUploads, checkArtifacts, checkRequires} {
		if err := check(j); err != nil {
			return err
		}
	}
	if j.Capability == nil {
		return fault("capability", "send the job's whole capability, with its defaults filled in", "is required")
	}
	if err := j.Capability.Validate(); err != nil {
		return err
	}
	if err := checkStart(j); err != nil {
		return err
	}
	return checkGrader(j)
}

func checkNames(j *jobs.Job) error {
	switch {
	case strings.TrimSpace(j.ID) == "":
		return fault("id", "give each job an id of its own, or leave the key out to number them", "must not be blank")
	case len(j.ID) > maxIDBytes:
		return fault("id", "use a shorter id, or leave the key out to number the jobs", "is longer than %d bytes", maxIDBytes)
	case len(j.Task) > maxIDBytes:
		return fault("task", "use a shorter name for the task", "is longer than %d bytes", maxIDBytes)
	case j.Sample < 0:
		return fault("sample", "number samples from 0", "must not be negative")
	}
	return nil
}

func checkEnv(j *jobs.Job) error {
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		if !decide.ValidEnvName(name) {
			return fault("env", "write each variable as `NAME: value`", "%s is not a variable's name", input.Quote(name))
		}
		if problem := argProblem(name + "=" + j.Env[name]); problem != "" {
			return fault("env", argHint, "%s %s", input.Quote(name), problem)
		}
	}
	return nil
}

func checkFiles(j *jobs.Job) error {
	for _, name := range slices.Sorted(maps.Keys(j.Files)) {
		if name == "." {
			return fault("files", "give the file a name, such as main.py", `"." is the working folder, not a file`)
		}
		if err := checkPath("files", name); err != nil {
			return err
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, clash := j.Files[dir]; clash {
				return fault("files", "rename one of the two", "%s is a file, so it cannot hold %s", input.Quote(dir), input.Quote(name))
			}
		}
	}
	return nil
}

var (
	sha256Hex = lazy.Regexp(`^[0-9a-f]{64}$`)
	// climbs finds what would leave the folder once a glob's {a,b} is expanded.
	climbs = lazy.Regexp(`(^|[/{,])\.\.($|[/},])|^\{([^}]*,)?/`)
)

func checkUploads(j *jobs.Job) error {
	for _, upload := range j.Uploads {
		if err := checkPath("upload", upload.To); err != nil {
			return err
		}
		if !sha256Hex().MatchString(upload.SHA256) {
			return fault("upload", "give the archive's SHA-256 as 64 lower-case hex digits", "%s is not a digest", input.Quote(upload.SHA256))
		}
	}
	return nil
}

func checkArtifacts(j *jobs.Job) error {
	for _, glob := range j.Artifacts {
		if err := checkPath("artifacts", glob); err != nil {
			return err
		}
		if climbs().MatchString(glob) {
			return outside("artifacts", glob)
		}
		if !doublestar.ValidatePattern(glob) {
			return fault("artifacts", "close every [ and {; a glob looks like out/**/*.json", "%s is not a valid glob", input.Quote(glob))
		}
	}
	return nil
}

func checkRequires(j *jobs.Job) error {
	for _, key := range slices.Sorted(maps.Keys(j.Requires)) {
		if err := CheckLabel(key, j.Requires[key]); err != nil {
			return fault("requires", input.HintOf(err), "%v", err)
		}
	}
	return nil
}

var labelKey = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._/-]*$`)

// CheckLabel returns the fault in a worker's label, if it has one.
func CheckLabel(key, value string) error {
	switch {
	case !labelKey().MatchString(key) || len(key) > maxNameBytes:
		return input.WithHint(fmt.Errorf("%s is not a label's key", input.Quote(key)), "use letters, digits and . _ / -, as in gpu=a100")
	case len(value) > maxNameBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return input.WithHint(fmt.Errorf("the value of %s must be one line of at most %d bytes", key, maxNameBytes), "choose a short one, as in gpu=a100")
	}
	return nil
}

// checkPath accepts "." and clean relative paths. A backslash is refused because
// it separates names on Windows only.
func checkPath(key, name string) error {
	switch {
	case strings.ContainsAny(name, "\\\x00"):
		return fault(key, "separate folders with /", "%s holds a backslash or a NUL character", input.Quote(name))
	case path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), ".."):
		return outside(key, name)
	case !fs.ValidPath(name):
		return fault(key, "write a path such as src/main.py", "%s is not a clean path", input.Quote(name))
	case len(name) > maxPathBytes || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxNameBytes }):
		return fault(key, fmt.Sprintf("keep each name within %d bytes, and the path within %d", maxNameBytes, maxPathBytes), "%s is too long", input.Quote(name))
	}
	return nil
}

const isOutside = " is outside the working folder"

func outside(key, name string) error {
	return fault(key, "write a path relative to the job's working folder, with no .. in it; with an image, an absolute one needs workdir", "%s"+isOutside, input.Quote(name))
}

// ValidateSettings returns the first fault in the settings as a *FieldError. A batch
// may have no name.
func ValidateSettings(s jobs.Settings) error {
	const noCap = "leave the key out for no cap"
	switch {
	case len(s.Name) > maxNameBytes || !utf8.ValidString(s.Name) || strings.ContainsFunc(s.Name, unicode.IsControl):
		return fault("name", "choose a short name, such as humaneval", "must be one line of at most %d bytes", maxNameBytes)
	case s.Budget.MaxCostUSD < 0 || s.Budget.MaxCostUSD > jobs.Dollars(maxBudgetUSD):
		return fault("budget.max_cost_usd", noCap, "must be from 0 to %d", maxBudgetUSD)
	case s.Budget.MaxTokens < 0 || s.Budget.MaxTokens > maxBudgetTokens:
		return fault("budget.max_tokens", noCap, "must be from 0 to %d", int64(maxBudgetTokens))
	case s.Priority < -maxPriority || s.Priority > maxPriority:
		return fault("priority", "the default is 0, and higher goes first", "must be from %d to %d", -maxPriority, maxPriority)
	case s.MaxRunning < 0 || s.MaxRunning > maxRunning:
		return fault("max_running", noCap, "must be from 0 to %d", maxRunning)
	}
	return nil
}

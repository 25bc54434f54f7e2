package jobspec

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/snippet"
	"sbx/jobs"
)

// maxArgBytes is the longest argument or NAME=value that Linux gives a program.
const maxArgBytes = 128<<10 - 1

// Argv returns the program and arguments that run a valid job.
func Argv(j *jobs.Job) []string {
	switch language, _ := snippet.ParseLanguage(j.Language); {
	case j.Shell != "":
		return []string{"sh", "-c", j.Shell}
	case j.Code == "":
		return j.Command
	case CodeFile(j) != "":
		return language.FromFile(CodeFile(j))
	default:
		return language.Inline(j.Code)
	}
}

// CodeFile returns the name in the working folder of a snippet that no argument can hold, or "".
func CodeFile(j *jobs.Job) string {
	const longestOption = 16
	if len(j.Code) < maxArgBytes-longestOption && argProblem(j.Code) == "" {
		return ""
	}
	language, _ := snippet.ParseLanguage(j.Language)
	sum := sha256.Sum256([]byte(j.Code))
	return fmt.Sprintf(".snippet-%x%s", sum[:6], language.Extension())
}

// Text returns what the job runs, as rules see it.
func Text(j *jobs.Job) string { return j.Code + j.Shell + strings.Join(j.Command, " ") }

// CheckCommand returns the fault in what the job runs, if there is one.
func CheckCommand(j *jobs.Job) error {
	const hint = "give one of `command: [program, argument]`, `shell: TEXT`, or `code: TEXT` with `language`"
	key := "command"
	switch {
	case j.Code != "" && (len(j.Command) > 0 || j.Shell != ""):
		return fault("code", hint, "cannot be given together with command or shell")
	case j.Code != "" && j.Language == "":
		return fault("language", "give python, javascript, ruby, bash or sh", "is required with code")
	case j.Code != "":
		if _, err := snippet.ParseLanguage(j.Language); err != nil {
			return fault("language", input.HintOf(err), "%v", err)
		}
		return nil
	case j.Language != "":
		return fault("code", hint, "is required with language, and must not be empty")
	case len(j.Command) > 0 && j.Shell != "":
		return fault("shell", hint, "cannot be given together with command")
	case j.Shell != "":
		key = "shell"
	case len(j.Command) == 0:
		return fault(key, hint, "a job needs a command, a shell text or code")
	case j.Command[0] == "":
		return fault(key, hint, "the program's name is empty")
	case strings.ContainsAny(j.Command[0], ";|&$`\n"):
		return fault(key, "no shell reads the command; for shell syntax run it as sh -c '...', or use the key shell in a batch",
			"command executable contains disallowed shell metacharacters: %s", input.Quote(j.Command[0]))
	}
	if j.Capability != nil && j.Capability.Tier == capability.TierHyperlight {
		return fault(key, "give `code` with its `language` (--code and --language), or use another tier", "the hyperlight tier runs only snippets")
	}
	for _, arg := range Argv(j) {
		if problem := argProblem(arg); problem != "" {
			return fault(key, argHint, "an argument %s", problem)
		}
	}
	return nil
}

const argHint = "pass such text through `files` or `stdin`"

// argProblem says why a program cannot be given this text, or returns "".
func argProblem(text string) string {
	switch {
	case strings.Contains(text, "\x00"):
		return "holds a NUL character"
	case len(text) > maxArgBytes:
		return "is longer than the 128 KiB that a program can be given"
	case !utf8.ValidString(text):
		return "is not UTF-8 text"
	}
	return ""
}

package cli

import (
	"os"
	"slices"
	"strings"

	"sbx/internal/lazy"
)

// programName returns how to call sbx again. The binary of "go run" is gone by then.
func programName() string {
	if strings.Contains(os.Args[0], string(os.PathSeparator)+"go-build") {
		return "sbx"
	}
	return os.Args[0]
}

// withoutNew removes --new from a command line, but not from the job's command.
func withoutNew(args []string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		end = len(args)
	}
	own := slices.DeleteFunc(slices.Clone(args[:end]), func(arg string) bool { return arg == "--new" || arg == "--new=true" })
	return append(own, args[end:]...)
}

// again returns another sbx command for the same store. It leaves a token out.
func (a *app) again(args ...string) string {
	words := []string{programName()}
	if a.dataDir != os.Getenv("SBX_DATA_DIR") {
		words = append(words, "--data-dir", a.dataDir)
	}
	if a.server != os.Getenv("SBX_SERVER") {
		words = append(words, "--server", a.server)
	}
	if a.token != os.Getenv("SBX_TOKEN") {
		words = append(words, "--token", "TOKEN")
	}
	return shellWords(append(words, args...)...)
}

var shellSafe = lazy.Regexp(`^[A-Za-z0-9_@%+=:,./-]+$`)

// shellWords writes a command that can be pasted into a shell.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !shellSafe().MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return plain(strings.Join(quoted, " "))
}

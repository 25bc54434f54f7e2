package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/snippet"
)

// snippetFlags give code in place of a command.
type snippetFlags struct{ language, code string }

func (f *snippetFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.code, "code", "", "a snippet's `text`, in place of a command")
	command.Flags().StringVar(&f.language, "language", "", "the snippet's `language`: python, javascript, ruby, bash or sh (default: python)")
}

// checkArgs makes sure that there is either a command or a snippet.
func (f *snippetFlags) checkArgs(command []string, example string) error {
	switch {
	case f.code != "" && len(command) > 0:
		return errors.New("give a command or --code, and not both")
	case f.code != "":
		f.language = cmp.Or(f.language, "python")
	case f.language != "":
		return errors.New("--language needs --code, which must not be empty")
	case len(command) == 0:
		return input.WithHint(errors.New("command must not be empty"), example)
	}
	return nil
}

// scan reports on a snippet, or on the code in a file, as validate does. It holds for any code_scan.
func (f *snippetFlags) scan(config, file string, asJSON bool) error {
	c, err := (&capabilityFlags{config: config}).over(capability.Default())
	language, known := snippet.LanguageOfFile(file)
	if err == nil && (f.language != "" || !known) {
		language, err = snippet.ParseLanguage(cmp.Or(f.language, "python"))
	}
	if err == nil && file != "" {
		f.code, err = readCode(file)
	}
	if err != nil {
		return reportInvalid(err, asJSON)
	}
	findings := append([]snippet.Finding{}, snippet.Scan(language, f.code, c)...)
	switch {
	case asJSON:
		err = jsonLines(os.Stdout).Encode(map[string]any{"valid": len(findings) == 0, "issues": findings, "code_length": len(f.code), "language": language})
	case len(findings) == 0:
		_, err = fmt.Println("VALID")
	default:
		say("INVALID: the code contains denied patterns")
		for _, finding := range findings {
			say("  line %d:%d %s: %s; %s", finding.Line, finding.Column, plain(finding.Pattern), finding.Reason, finding.Grant)
		}
	}
	if err == nil && len(findings) > 0 {
		return exitQuietly(exitFailure)
	}
	return err
}

func readCode(path string) (string, error) {
	const what = "code file"
	file, err := input.Open(what, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := input.ReadText(what, path, file)
	return string(text), err
}

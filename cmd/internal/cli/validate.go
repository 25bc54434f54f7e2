package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/describe"
	"sbx/internal/input"
	"sbx/internal/snippet"
	"sbx/jobs/batchfile"
)

func (a *app) validateCommand() *cobra.Command {
	var config, output string
	var set []string
	var code snippetFlags
	command := &cobra.Command{
		Use:   "validate [--config] FILE",
		Short: "Check a capability, policy or batch file, or scan code",
		Long: `Check a capability, policy, batch, providers or tools file, and run nothing. Given code, scan
that under the capability of --config. The exit code is 0 if it is valid and 1 if not.`,
		Example: `  sbx validate batch.yaml
  sbx validate --config capability.yaml agent.py
  sbx validate --language python --code 'import socket'`,
		Args: func(command *cobra.Command, args []string) error {
			if output != "text" && output != "json" {
				return fmt.Errorf("--output is text or json, not %q", output)
			}
			if _, isCode := snippet.LanguageOfFile(strings.Join(args, "")); code.code == "" && (isCode || code.language != "") {
				return arguments(1, 1)(command, args)
			} else if config != "" || code.code != "" {
				return arguments(0, 0)(command, args)
			}
			return arguments(1, 1)(command, args)
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if _, isCode := snippet.LanguageOfFile(strings.Join(args, "")); isCode || code != (snippetFlags{}) {
				return code.scan(config, strings.Join(args, ""), output == "json")
			}
			path := cmp.Or(append(args, config)...)
			validate := a.validateCapability
			if batchfile.IsBatch(path) {
				validate = func(path string, asJSON bool) (string, error) { return a.validateBatch(path, set, asJSON) }
			}
			text, err := validate(path, output == "json")
			if err != nil {
				return reportInvalid(err, output == "json")
			}
			_, err = os.Stdout.WriteString(text)
			return err
		},
	}
	code.register(command)
	command.Flags().StringVar(&config, "config", "", "the `file` to check")
	command.Flags().StringVar(&output, "output", "text", "`format`: text or json")
	command.Flags().StringArrayVar(&set, "set", nil, "for a batch, set the template field `NAME=value`; may be repeated")
	return command
}

func reportInvalid(err error, asJSON bool) error {
	if !asJSON {
		report("INVALID: ", err.Error(), input.HintOf(err))
		return exitQuietly(exitFailure)
	}
	_, printErr := fmt.Printf("{\"valid\": false, \"error\": %s, \"hint\": %s}\n", jsonText(err.Error()), jsonText(input.HintOf(err)))
	return errors.Join(printErr, exitQuietly(exitFailure))
}

func (a *app) validateCapability(path string, asJSON bool) (string, error) {
	c, err := capability.Load(path)
	if err != nil {
		if key, found := operatorsList(path); found {
			return validateList(path, key, asJSON)
		}
		return "", err
	}
	for _, warning := range c.Warnings() {
		a.warn(warning)
	}
	a.warnIfRefused(c)
	if !asJSON {
		return describe.Summary(c), nil
	}
	text, err := describe.Report(c)
	return string(text), err
}

// operatorsList returns the key of a file that is for --providers or --tools.
func operatorsList(path string) (key string, found bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe was drained
		return "", false
	}
	for _, key := range []string{"providers", "tools"} {
		if _, err := input.ReadList(key+" file", path, key); err == nil {
			return key, true
		}
	}
	return "", false
}

// validateList checks such a file as a worker would, with this command's variables.
func validateList(path, key string, asJSON bool) (string, error) {
	var flags operatorFlags
	if key == "tools" {
		flags.tools = path
	} else {
		flags.providers = path
	}
	if _, err := flags.network(); err != nil {
		return "", err
	} else if asJSON {
		return fmt.Sprintf("{\"valid\": true, \"for\": \"--%s\"}\n", key), nil
	}
	return fmt.Sprintf("VALID\n  for                : --%s\n", key), nil
}

// warnIfRefused tells of a capability that is well formed but cannot be enforced.
func (a *app) warnIfRefused(c *capability.Capability) {
	if err := decide.Refusal(c); err != nil {
		a.warn("its jobs will be refused: " + err.Error())
	}
}

func (a *app) validateBatch(path string, set []string, asJSON bool) (string, error) {
	fields, err := pairs("--set", set, nil)
	if err != nil {
		return "", err
	}
	bundle, err := batchfile.Load(path, batchfile.Options{Set: fields, Admit: func(c *capability.Capability) error {
		a.warnIfRefused(c)
		return nil
	}})
	if err != nil {
		return "", err
	}
	defer bundle.Close()
	for _, warning := range bundle.Warnings {
		a.warn(warning)
	}
	if asJSON {
		return fmt.Sprintf("{\"valid\": true, \"batch\": {\"name\": %s, \"jobs\": %d}}\n", jsonText(bundle.Settings.Name), bundle.Count), nil
	}
	return fmt.Sprintf("VALID\n  batch              : %s\n  jobs               : %d\n", plain(bundle.Settings.Name), bundle.Count), nil
}

func jsonText(text string) string {
	var b strings.Builder
	_ = jsonLines(&b).Encode(text) // a string always encodes
	return strings.TrimSuffix(b.String(), "\n")
}

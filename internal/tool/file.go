package tool

import (
	"cmp"
	"errors"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

// Load reads a tools file, or returns none if path is empty. Tokens come from env.
func Load(path string, env map[string]string) (tools []*Tool, _ error) {
	if path == "" {
		return nil, nil
	}
	list, err := input.ReadList("tools file", path, "tools")
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return input.Each(list, func(v *input.Value) (*Tool, error) {
		t := &Tool{Timeout: DefaultTimeout, dir: dir}
		if err := t.read(v, env); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(tools, func(other *Tool) bool { return other.Name == t.Name }) {
			return nil, v.Errorf("rename one of the two", "%s is given twice", input.Quote(t.Name))
		}
		tools = append(tools, t)
		return t, nil
	})
}

func (t *Tool) read(v *input.Value, env map[string]string) error {
	fields, err := v.Fields("name", "description", "command", "url", "token_env", "timeout")
	if err = cmp.Or(err, v.Require("name")); err != nil {
		return err
	}
	for _, field := range fields {
		if err := t.set(field, env); err != nil {
			return err
		}
	}
	switch {
	case (t.url == "") == (t.command == nil):
		return v.Errorf("give `command: [program, argument]` or `url: http://...`", "needs a command or a url, and not both")
	case t.url == "" && t.token != "":
		return v.Errorf("remove it; a command has the worker's variables", "token_env is for a url")
	}
	return nil
}

func (t *Tool) set(v *input.Value, env map[string]string) (err error) {
	if v.Key == "command" {
		return t.setCommand(v)
	}
	text, err := v.Scalar()
	if err != nil {
		return err
	}
	switch text = strings.TrimSpace(text); v.Key {
	case "name":
		if field := (*jobs.FieldError)(nil); errors.As(jobspec.CheckName("name", text), &field) {
			return v.Errorf(field.Hint, "%s", field.Msg)
		}
		t.Name = text
	case "description":
		t.Description = text
	case "url": // never quoted: it could hold a secret
		if u, err := url.Parse(text); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return v.Errorf("write one such as http://127.0.0.1:8000/search", "is not an http or https URL")
		}
		t.url = text
	case "token_env":
		if t.token = strings.TrimSpace(env[text]); t.token == "" {
			return v.Errorf("give the name of a variable that holds the token, or leave token_env out", "names no variable that is set")
		}
	case "timeout":
		seconds, err := input.ParseSeconds(text)
		t.Timeout = time.Duration(seconds * float64(time.Second))
		return v.Wrap(err)
	}
	return nil
}

// setCommand finds the program now, so that a typo stops the worker and not its jobs.
func (t *Tool) setCommand(v *input.Value) (err error) {
	if v.Kind != input.List || len(v.Items) == 0 {
		return v.Errorf("write `command: [python3, search.py]`", "must be a list that starts with a program, got %s", v.Describe())
	}
	if t.command, err = input.Each(v, (*input.Value).Scalar); err != nil {
		return err
	}
	program := t.command[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = filepath.Join(t.dir, program)
	}
	if t.command[0], err = exec.LookPath(program); err != nil {
		return v.Errorf("name a program on PATH, or an executable file by its path from the tools file's folder", "cannot run %s", input.Quote(program))
	}
	return nil
}

package decide

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestInherit(t *testing.T) {
	plain := strings.Fields("HOME KEYBOARD LANG MAX_TOKENS MONKEY OLDPWD PATH PWD TOKENIZERS_PARALLELISM")
	withheld := append(strings.Fields(`OPENAI_API_KEY DB_SECRET GITHUB_TOKEN DB_PASSWORD SERVICE_CREDENTIAL AWS_REGION
		AZURE_X GCP_X OPENAI_API_BASE ANTHROPIC_X api_key Github_Token TOKEN APIKEY PGPASSWORD MYSQL_PWD GH_PAT
		GOOGLE_APPLICATION_CREDENTIALS SERVICE_KEY_2 npm_config__authToken SBX_SERVER
		PYTHONPATH ld_preload NODE_OPTIONS BASH_ENV`), "", "A B")
	caller := map[string]string{}
	for _, name := range slices.Concat(plain, withheld) {
		caller[name] = "value of " + name
	}
	for text, want := range map[string][]string{
		"env_allowlist: [PATH]":                                                       nil,
		"permissions: [read_env]":                                                     plain,
		"permissions: [read_env]\nenv_allowlist: []":                                  nil,
		"permissions: [read_env]\nenv_allowlist: [PATH, PYTHONPATH, LD_PRELOAD]":      {"PATH", "PYTHONPATH"},
		"permissions: [read_env]\nenv_allowlist: [OPENAI_API_KEY, PATH, lang, UNSET]": {"PATH"},
	} {
		env := Inherit(parse(t, text), caller)
		if got := slices.Sorted(maps.Keys(env)); !slices.Equal(got, want) || want != nil && env["PATH"] != "value of PATH" {
			t.Errorf("%q: got %v", text, env)
		}
	}
}

func TestSettable(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "process_config: {allow_subprocess: false}": true, "default_action: deny": true,
		"name: p": false, "process_config: {denied_commands: [rm]}": false, "process_config: {allow_shell: false}": false,
	} {
		c := parse(t, text)
		if got := Settable(c, "Node_Options"); got.Allowed != want || got.Reason == "" || !Settable(c, "API_KEY").Allowed {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestMachineBound(t *testing.T) {
	for name, want := range map[string]bool{
		"PATH": true, "Path": true, "HOME": true, "TMPDIR": true, "XDG_RUNTIME_DIR": true, "LD_PRELOAD": true,
		"LANG": false, "APP_MODE": false, "MY_PATH": false, "HOMEWORK": false,
	} {
		if MachineBound(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

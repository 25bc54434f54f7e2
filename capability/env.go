package capability

import (
	"regexp"
	"slices"
	"strings"
)

// secretName matches, in upper case, the names of variables that may hold a
// credential. TOKEN and KEY count only at the end, so that MAX_TOKENS and
// KEYBOARD pass.
var secretName = regexp.MustCompile(strings.Join([]string{
	`^(AWS|AZURE|GCP|OPENAI|ANTHROPIC)_`,
	`SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE|AUTH)_?KEY|(API|ACCESS|AUTH)_?TOKEN`,
	`(TOKEN|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|JWT|DSN)|_PWD)[_\d]*$`,
}, "|"))

// Inherit returns the variables of the caller's environment that a job gets:
// none without the read_env permission; else those in the allowlist, if there is
// one, less sbx's own and any whose name looks like a secret's. The allowlist
// cannot bring those back. The result is never nil.
func (c *Capability) Inherit(callerEnv map[string]string) map[string]string {
	env := map[string]string{}
	if !c.Permits(PermReadEnv) {
		return env
	}
	for name, value := range callerEnv {
		upper := strings.ToUpper(name)
		withheld := !ValidEnvName(name) || strings.HasPrefix(upper, "SBX_") || secretName.MatchString(strings.ReplaceAll(upper, "-", "_"))
		if !withheld && (c.EnvAllowlist == nil || slices.Contains(c.EnvAllowlist, name)) {
			env[name] = value
		}
	}
	return env
}

// ValidEnvName reports whether a job may have a variable of this name: one that
// is not empty and has no "=", space or control character.
func ValidEnvName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == '=' })
}

var machineName = regexp.MustCompile(`^(` + strings.Join([]string{
	`PATH|HOME|TMPDIR|TMP|TEMP|PWD|OLDPWD|USER|LOGNAME|SHELL|SHLVL|_|HOSTNAME|MAIL|BASH_ENV`,
	`DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|TMUX|TMUX_PANE|(XDG|SSH|DBUS|SUDO|LD|DYLD)_.*`,
	`VIRTUAL_ENV|CONDA_PREFIX|PYENV_ROOT|NVM_DIR|PYTHONHOME|PYTHONPATH|PYTHONSTARTUP|JAVA_HOME|GOROOT|GOPATH`,
	`USERNAME|USERPROFILE|HOMEDRIVE|HOMEPATH|APPDATA|LOCALAPPDATA|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT`,
}, "|") + `)$`)

// MachineBound reports whether a variable describes the caller's machine or
// login, as PATH and HOME do, and so would mislead a job that runs elsewhere.
func MachineBound(name string) bool { return machineName.MatchString(strings.ToUpper(name)) }

package decide

import (
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/lazy"
)

// secretName matches, in upper case, the names of variables that may hold a
// credential. TOKEN and KEY count only at the end, so that MAX_TOKENS and
// KEYBOARD pass.
var secretName = lazy.Regexp(strings.Join([]string{
	`^(AWS|AZURE|GCP|OPENAI|ANTHROPIC)_`,
	`SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE|AUTH)_?KEY|(API|ACCESS|AUTH)_?TOKEN`,
	`(TOKEN|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|JWT|DSN)|_PWD)[_\d]*$`,
}, "|"))

// hookNames are the variables by which a loader or an interpreter runs code that
// is not in the command.
var hookNames = strings.Fields(`LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT LD_DEBUG LD_PROFILE LD_SHOW_AUXV LD_DYNAMIC_WEAK
	BASH_ENV ENV PYTHONSTARTUP PYTHONPATH PYTHONHOME NODE_OPTIONS RUBYOPT PERL5LIB PERL5OPT JAVA_TOOL_OPTIONS _JAVA_OPTIONS`)

func isHook(name string) bool { return slices.Contains(hookNames, strings.ToUpper(name)) }

// Inherit returns the variables of the caller's environment that Inherits allows.
// The result is never nil.
func Inherit(c *capability.Capability, callerEnv map[string]string) map[string]string {
	env := map[string]string{}
	for name, value := range callerEnv {
		if Inherits(c, name).Allowed {
			env[name] = value
		}
	}
	return env
}

// Inherits decides whether a job gets a variable of its caller's. The allowlist
// can bring back a name that loads code, but not sbx's own or a secret's.
func Inherits(c *capability.Capability, name string) Verdict {
	upper, listed := strings.ToUpper(name), slices.Contains(c.EnvAllowlist, name)
	switch {
	case !ValidEnvName(name):
		return Verdict{Reason: "that is not a variable's name"}
	case !c.Permits(capability.PermReadEnv):
		return Verdict{Reason: "permissions lacks read_env, so nothing is inherited; a job has a PATH, HOME, LANG and TMPDIR of its own"}
	case strings.HasPrefix(upper, "SBX_"):
		return Verdict{Reason: "the variables of sbx itself are never inherited"}
	case secretName().MatchString(strings.ReplaceAll(upper, "-", "_")):
		return Verdict{Reason: "a name that looks like a secret's is never inherited"}
	case !listed && c.EnvAllowlist != nil:
		return Verdict{Reason: "env_allowlist does not name it"}
	case !listed && isHook(name):
		return Verdict{Reason: "it can load code into a program, so it is inherited only if env_allowlist names it"}
	case MachineBound(name):
		return Verdict{Allowed: true, Reason: "read_env passes it to sbx run without an image; it describes this machine, so a submitted job does not get it"}
	}
	return Verdict{Allowed: true, Reason: "read_env passes it"}
}

// Settable decides whether a job's own env may set a variable.
func Settable(c *capability.Capability, name string) Verdict {
	switch {
	case isHook(name) && c.Policy != "":
		return Verdict{Reason: name + " can load code into a program, which a policy document forbids"}
	case isHook(name) && RestrictsCommands(c):
		return Verdict{Reason: name + " can load code into a program, which would get round process_config"}
	}
	return Verdict{Allowed: true, Reason: "nothing keeps a job from setting it"}
}

// ValidEnvName reports whether a job may have a variable of this name: one that
// is not empty and has no "=", space or control character.
func ValidEnvName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == '=' })
}

var machineName = lazy.Regexp(`^(` + strings.Join([]string{
	`PATH|HOME|TMPDIR|TMP|TEMP|PWD|OLDPWD|USER|LOGNAME|SHELL|SHLVL|_|HOSTNAME|MAIL|BASH_ENV`,
	`DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|TMUX|TMUX_PANE|(XDG|SSH|DBUS|SUDO|LD|DYLD)_.*`,
	`VIRTUAL_ENV|CONDA_PREFIX|PYENV_ROOT|NVM_DIR|PYTHONHOME|PYTHONPATH|PYTHONSTARTUP|JAVA_HOME|GOROOT|GOPATH`,
	`USERNAME|USERPROFILE|HOMEDRIVE|HOMEPATH|APPDATA|LOCALAPPDATA|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT`,
}, "|") + `)$`)

// MachineBound reports whether a variable describes the caller's machine or
// login, as PATH and HOME do, and so would mislead a job that runs elsewhere.
func MachineBound(name string) bool { return machineName().MatchString(strings.ToUpper(name)) }

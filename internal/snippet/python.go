package snippet

import "strings"

// A name without a dot is flagged only where it is imported or, if built in,
// called: a variable may well be named requests.
const (
	pythonProcesses = `subprocess multiprocessing __import__ eval exec compile
		subprocess.Popen subprocess.call subprocess.check_call subprocess.check_output
		subprocess.getoutput subprocess.getstatusoutput subprocess.run
		os.system os.popen os.fork os.forkpty os.posix_spawn os.posix_spawnp
		os.execl os.execle os.execlp os.execlpe os.execv os.execve os.execvp os.execvpe
		os.spawnl os.spawnle os.spawnlp os.spawnlpe os.spawnv os.spawnve os.spawnvp os.spawnvpe
		pty.spawn pty.fork shutil.which os.* pty.* shutil.*
		asyncio.subprocess asyncio.create_subprocess_exec asyncio.create_subprocess_shell
		concurrent.futures.ProcessPoolExecutor`
	pythonNetwork = `socket socketserver requests urllib.request urllib3 http.client http.server
		httpx aiohttp ftplib smtplib asyncio.open_connection asyncio.start_server`
	pythonFiles = `open io.open os.open codecs.open`
)

type pythonScan struct {
	*stream
	aliases   map[string]string // a name in the snippet, and the watched path that it stands for
	starred   map[string]bool   // modules whose names are all among the aliases
	importing bool              // the rule is inside an import statement
	from      string            // the statement's "module.", if it has a from
}

func scanPython(s *scanner) {
	p := &pythonScan{aliases: map[string]string{}, starred: map[string]bool{},
		stream: newStream(s, map[group]string{processes: pythonProcesses, network: pythonNetwork, files: pythonFiles})}
	for _, path := range []string{"importlib", "importlib.import_module", "builtins", "__builtins__"} {
		p.patterns[path] = 0
	}
	p.run(func() { p.code(false) }, p.name)
}

// name is the rule for each name.
func (p *pythonScan) name() {
	name := p.token(0).text
	switch {
	case p.is(-1, ".") && name != "import":
	case name == "from" || name == "import":
		p.statement()
	case p.importing && p.is(-1, "import", ",", "("):
		p.imported()
	case p.is(-1, "def", "class", "for", "as") && !p.importing:
		if !p.is(2, "self", "cls") { // a method hides nothing
			p.bind(name, "")
		}
	case p.watched(name) && p.parameter():
		p.own[name] = true
	case p.is(1, "="):
		if !p.is(-1, "(", ",") && p.aliases[name] == "" { // neither a keyword argument, nor a fallback for an import
			p.bind(name, "")
		}
	case !p.importing:
		p.use(name)
	}
	if p.importing && (p.is(1, "\n", ";", ")", "*") || p.is(1, ",") && p.is(2, ")")) {
		p.importing, p.from = false, ""
	}
}

// parameter reports whether the name is a parameter of a def or a lambda.
func (p *pythonScan) parameter() bool {
	const most = 32 // tokens
	if !p.is(-1, "(", ",", "lambda") || !p.is(1, ",", ")", ":", "=") {
		return false
	}
	k := -1
	for k > -most && !p.is(k, "(", "lambda", "\n") {
		k--
	}
	return p.is(k, "lambda") && p.is(1, ",", ":") || p.is(k-2, "def")
}

// dotted reads the name of a module from token k on, and returns the token after it.
func (p *pythonScan) dotted(k int) (string, int) {
	const most = 16 // tokens; far more than any pattern has
	path := ""
	for end := k + most; k < end && (p.is(k, ".") || p.named(k) && !p.is(k, "import") && (path == "" || p.is(k-1, "."))); k++ {
		path += p.token(k).text
	}
	return path, k
}

// statement starts an import statement.
func (p *pythonScan) statement() {
	if p.is(0, "import") {
		p.importing = true
		return
	}
	module, k := p.dotted(1)
	if !p.is(k, "import") { // yield from, raise from
		return
	}
	p.importing, p.from = true, module+"."
	if !p.flagModule(1, module) && p.is(k+1, "*") {
		p.flag(1, module+".*", "")
	}
	if p.is(k+1, "*") && p.watched(module) && !p.starred[module] {
		p.starred[module] = true
		for path := range p.patterns {
			if name, ok := strings.CutPrefix(path, p.from); ok {
				p.bind(name, path)
			}
		}
	}
}

// imported reads one item of an import statement.
func (p *pythonScan) imported() {
	item, k := p.dotted(0)
	path := strings.TrimPrefix(p.from+item, "builtins.")
	if p.from == "" {
		p.flagModule(0, path)
	} else if root, _, _ := strings.Cut(p.from, "."); p.patterns[root] == 0 {
		p.flag(0, path, "")
	}
	switch root, _, _ := strings.Cut(item, "."); {
	case p.is(k, "as"):
		p.bind(p.token(k+1).text, path)
	case p.from == "":
		p.bind(root, root)
	default:
		p.bind(item, path)
	}
}

// flagModule reports, at token k, a module that is a pattern or lies beneath one.
func (p *pythonScan) flagModule(k int, module string) bool {
	for i := 1; i <= len(module); i++ {
		if i < len(module) && module[i] != '.' {
			continue
		}
		if g, watched := p.patterns[module[:i]]; !watched {
			break
		} else if g != 0 {
			p.flag(k, module[:i], "")
			return true
		}
	}
	return false
}

// bind makes name stand for path, which is empty for a value of the snippet's own.
func (p *pythonScan) bind(name, path string) {
	if p.watched(path) {
		p.aliases[name] = path
		return
	}
	delete(p.aliases, name)
	if p.watched(name) {
		p.own[name] = true
	}
}

// use follows an expression that starts with name.
func (p *pythonScan) use(name string) {
	path, unless := p.aliases[name], ""
	if path == "" {
		if !p.watched(name) {
			return
		}
		path, unless = name, name
	}
	k := 1
	if (path == "builtins" || path == "__builtins__") && p.is(1, ".") && p.named(2) {
		path, k = p.token(2).text, 3
	}
	path, k = p.follow(path, k)
	if (path == "__import__" || path == "importlib.import_module") && p.is(k, "(") && p.token(k+1).kind == quoted {
		p.flag(0, path, unless)
		module := p.token(k + 1).text
		if p.flagModule(k+1, module) || !p.is(k+2, ")") {
			return
		}
		path, k = p.follow(module, k+3)
	}
	switch called := p.is(k, "("); {
	case strings.Contains(path, ".") && (called || unless == ""), called && isPythonBuiltin(path):
		p.flag(0, path, unless)
	}
	if p.is(-1, "=") && p.named(-2) && !p.own[unless] && !p.is(-3, ".", "(", ",") && p.is(k, "\n", ";") {
		p.bind(p.token(-2).text, path)
	}
}

func isPythonBuiltin(name string) bool {
	return name == "eval" || name == "exec" || name == "compile" || name == "open" || name == "__import__"
}

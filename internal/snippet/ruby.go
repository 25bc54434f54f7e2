package snippet

var rubyLibraries = map[group][]string{
	processes: {"open3", "pty"},
	network:   {"socket", "open-uri", "net/http", "net/https", "net/ftp", "net/smtp"},
}

const (
	rubyProcesses = "` %x" + ` system exec spawn fork eval Kernel.system Kernel.exec Kernel.spawn Kernel.fork Kernel.eval
		Process.spawn Process.exec Process.fork Process.daemon IO.popen Open3 PTY.spawn`
	rubyNetwork = `Net::HTTP Net::FTP Net::SMTP Socket TCPSocket TCPServer UDPSocket URI.open`
	rubyFiles   = `open Kernel.open File.open File.new File.read File.readlines File.binread File.foreach File.write
		File.binwrite IO.read IO.readlines IO.binread IO.foreach IO.write IO.binwrite`
)

type rubyScan struct{ *stream }

func scanRuby(s *scanner) {
	r := rubyScan{newStream(s, map[group]string{processes: rubyProcesses, network: rubyNetwork, files: rubyFiles})}
	r.run(func() { r.code(false) }, r.name)
}

// name is the rule for each name. The lexer gives the start of a command in
// backticks or %x as a name too.
func (r rubyScan) name() {
	switch name := r.token(0).text; {
	case name == "require":
		k := 1
		if r.is(1, "(") {
			k++
		}
		if r.token(k).kind == quoted {
			r.flagLibrary(k, r.token(k).text, rubyLibraries)
		}
	case !r.watched(name):
	case name == "`" || name == "%x":
		r.flag(0, name, "")
	case r.is(-1, "def", "class", "module", "alias"), r.is(-1, ".") && r.is(-3, "def"):
		r.own[name] = true
	case r.is(-1, ".", "::"):
	case r.is(1, "="), r.is(-1, "(", ",", "|") && r.is(1, ",", ")", "|") && !isUpper(name[0]): // a variable or a parameter
		r.own[name] = true
	case isUpper(name[0]):
		path, _ := r.follow(name, 1)
		r.flag(0, path, name)
	case name == "fork" && !r.is(1, ".", "[") || r.hasArgument():
		r.flag(0, name, name)
	}
}

// hasArgument reports whether the name is called with something: alone, it is
// more likely a variable or an attribute.
func (r rubyScan) hasArgument() bool {
	if r.token(1).kind == punctuation {
		return r.is(1, "(", "#{") || r.is(1, "*") && r.token(2).pos == r.token(1).pos+1
	}
	return !r.is(1, "if", "unless", "while", "until", "and", "or", "then", "do", "end", "else", "in", "rescue")
}

package snippet

import "strings"

// A module is flagged where it is loaded, so its aliases need no following.
var nodeModules = map[group][]string{
	processes: {"child_process", "cluster"},
	network:   {"net", "tls", "http", "https", "http2", "dgram", "dns", "axios", "node-fetch", "undici"},
	files:     {"fs"},
}

// Modules are among the globals because node --eval needs no require for them.
const (
	nodeProcesses = `eval Function child_process.exec child_process.execSync child_process.execFile
		child_process.execFileSync child_process.spawn child_process.spawnSync child_process.fork`
	nodeNetwork = `fetch WebSocket net.connect net.createConnection net.createServer net.Socket dgram.createSocket
		http.get http.request http.createServer https.get https.request https.createServer`
	nodeFiles = `fs.open fs.openSync fs.readFile fs.readFileSync fs.writeFile fs.writeFileSync fs.appendFile
		fs.appendFileSync fs.readdir fs.readdirSync fs.createReadStream fs.createWriteStream`
)

type nodeScan struct{ *stream }

func scanJavaScript(s *scanner) {
	j := nodeScan{newStream(s, map[group]string{processes: nodeProcesses, network: nodeNetwork, files: nodeFiles})}
	if j.at("#!") {
		j.until("\n")
	}
	j.run(func() { j.code(false) }, j.name)
}

// name is the rule for each name.
func (j nodeScan) name() {
	name, member := j.token(0).text, j.is(-1, ".")
	switch {
	case (name == "require" || name == "import" || name == "getBuiltinModule") && j.is(1, "("):
		j.load(2)
	case name == "import" || name == "from":
		j.load(1)
	case !j.watched(name):
	case member && j.is(1, "(") && j.is(-2, "globalThis", "global") && !j.is(-3, "."):
		j.flag(-2, name, "")
	case member:
	case j.is(-1, "const", "let", "var", "function", "class", "import", "as"), j.is(1, "=", "=>"),
		j.is(-1, "(", ",", "{") && j.is(1, ",", ")", "}"): // a parameter, or a part of a destructuring
		j.own[name] = true
	default:
		if path, k := j.follow(name, 1); j.is(k, "(") && !j.defines(k) {
			j.flag(0, path, name)
		}
	}
}

// load reports the module that token k names, if it is a string.
func (j nodeScan) load(k int) {
	if t := j.token(k); t.kind == quoted {
		j.flagLibrary(k, strings.TrimPrefix(t.text, "node:"), nodeModules)
	}
}

// defines reports whether the bracket at token k starts the parameters of a method.
func (j nodeScan) defines(k int) bool {
	const most = 48 // tokens
	for open := 0; k < most; k++ {
		if j.is(k, "(") {
			open++
		} else if j.is(k, ")") {
			if open--; open == 0 {
				return j.is(k+1, "{")
			}
		}
	}
	return false
}

package e2e

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// namesFile is in each release's folder, and lists what programs written against it may use.
const namesFile = "names.txt"

func TestNoNameOfAReleaseIsGone(t *testing.T) {
	t.Parallel()
	now := newWorld(t, 0).publicNames()
	files, _ := filepath.Glob("testdata/releases/*/" + namesFile)
	if len(files) == 0 {
		t.Fatal("no release has a list of names")
	}
	for _, file := range files {
		then, err := os.ReadFile(file)
		must(t, err)
		for name := range strings.SplitSeq(strings.TrimSpace(string(then)), "\n") {
			if !slices.Contains(now, name) {
				t.Errorf("%s has what is now gone or changed: %s", file, name)
			}
		}
	}
}

// publicNames returns a line for each command and flag, and for each exported name of the Go library.
func (w *world) publicNames() []string {
	names := w.commandNames(nil)
	for _, dir := range []string{"capability", "capability/check", "client", "jobs", "jobs/batchfile"} {
		files, _ := filepath.Glob("../" + dir + "/*.go")
		for _, path := range slices.DeleteFunc(files, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			must(w.T, err)
			for _, name := range exportedNames(file) {
				names = append(names, dir+": "+name)
			}
		}
	}
	slices.Sort(names)
	return names
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+) {2,}[A-Z]`)
	helpFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), | {4})(--[a-z-]+)`)
)

func (w *world) commandNames(words []string) []string {
	command := strings.Join(append([]string{"sbx"}, words...), " ")
	_, help, _ := strings.Cut(w.ok(append(slices.Clone(words), "--help")...), "Usage:")
	if len(words) > 0 {
		help, _, _ = strings.Cut(help, "Global Flags:")
	}
	names := []string{command}
	for _, flag := range helpFlag.FindAllStringSubmatch(help, -1) {
		for _, name := range flag[1:] {
			if !slices.Contains([]string{"", "-h", "--help", "-v", "--version"}, name) {
				names = append(names, command+" "+name)
			}
		}
	}
	for _, child := range helpCommand.FindAllStringSubmatch(help, -1) {
		names = append(names, w.commandNames(append(slices.Clone(words), child[1]))...)
	}
	return names
}

// exportedNames gives each with its type or value, and without the names of parameters.
func exportedNames(file *ast.File) (names []string) {
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if name := strings.TrimPrefix(typeList(node.Recv)+"."+node.Name.Name, "."); ast.IsExported(strings.TrimPrefix(name, "*")) {
				names = append(names, fmt.Sprintf("func %s(%s) (%s)", name, typeList(node.Type.Params), typeList(node.Type.Results)))
			}
			return false
		case *ast.ValueSpec:
			for i, name := range node.Names {
				if literal, ok := node.Values[i].(*ast.BasicLit); ok {
					names = append(names, name.Name+" = "+literal.Value)
				} else {
					names = append(names, name.Name)
				}
			}
		case *ast.TypeSpec:
			record, ok := node.Type.(*ast.StructType)
			if !ok {
				names = append(names, "type "+node.Name.Name+" "+types.ExprString(node.Type))
				return false
			}
			names = append(names, "type "+node.Name.Name)
			for _, field := range record.Fields.List {
				if len(field.Names) == 0 {
					names = append(names, node.Name.Name+" embeds "+types.ExprString(field.Type))
				}
				for _, name := range field.Names {
					names = append(names, node.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
				}
			}
		}
		return true
	})
	return names
}

func typeList(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var list []string
	for _, field := range fields.List {
		list = append(list, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
	}
	return strings.Join(list, ", ")
}

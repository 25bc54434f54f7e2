package batchfile

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
	"time"

	"sbx/internal/input"
	"sbx/internal/lazy"
)

// Bounds on all the templates of a job. The library's parser recurses for each
// action, and takes up to a hundred bytes of memory for one of source.
const (
	maxActions     = 10_000
	maxSourceBytes = 1 << 20
)

// jobTemplate is the `job` mapping with its strings compiled. It is not safe for
// concurrent use.
type jobTemplate struct {
	job      *input.Value
	compiled map[string]*template.Template // by source
	fields   []string                      // the names that the templates use
	run      *expansion

	actions, sourceBytes int
}

// fieldInShell finds an action that names a field. Other double braces, as in
// awk '{{print}}', are the shell's own.
var fieldInShell = lazy.Regexp(`\{\{([^{}]*[\s(|-])?\$?\.([\pL_\s][^{}]*)?\}\}`)

func compile(job *input.Value) (*jobTemplate, error) {
	t := &jobTemplate{job: job, compiled: map[string]*template.Template{}, run: &expansion{}}
	for _, entry := range job.Items {
		if err := t.compileValue(entry); err != nil {
			return nil, err
		}
	}
	slices.Sort(t.fields)
	t.fields = slices.Compact(t.fields)
	return t, nil
}

// isShell reports whether v is the shell text of the job, its set-up or its grader, which is no template.
func (t *jobTemplate) isShell(v *input.Value) bool {
	return slices.ContainsFunc([]*input.Value{t.job, t.job.Get("setup"), t.job.Get("grader")}, func(part *input.Value) bool {
		return part != nil && v == part.Get("shell")
	})
}

func (t *jobTemplate) compileValue(v *input.Value) error {
	if t.isShell(v) {
		if action := fieldInShell().FindString(v.Text); action != "" {
			return v.Errorf(
				`pass it through env, as in env: {VALUE: "{{.name}}"}, and write "$VALUE" in the shell text`,
				"a field such as %s is not allowed here, because the shell would run its value as code", action)
		}
		return nil
	}
	for _, source := range []string{v.Key, v.Text} {
		if !strings.Contains(source, "{{") || t.compiled[source] != nil {
			continue
		}
		t.actions, t.sourceBytes = t.actions+strings.Count(source, "{{"), t.sourceBytes+len(source)
		if t.actions > maxActions || t.sourceBytes > maxSourceBytes {
			return v.Errorf("move long text to `vars`, or to a file named by `upload`", "the job's templates are over the limit of %d MiB or %d actions", maxSourceBytes>>20, maxActions)
		}
		compiled, err := template.New("").Option("missingkey=error").Funcs(t.run.funcs()).Parse(source)
		if err != nil {
			return syntaxError(v, err)
		}
		if len(compiled.Templates()) > 1 || !t.instrument(compiled.Root) {
			return v.Errorf("write the text out in place", "define, block and template are not supported")
		}
		t.compiled[source] = compiled
	}
	for _, item := range v.Items {
		if err := t.compileValue(item); err != nil {
			return err
		}
	}
	return nil
}

// varies reports whether a part of the job, which may be nil, has a template.
func (t *jobTemplate) varies(v *input.Value) bool {
	return v != nil && (t.compiled[v.Key] != nil || t.compiled[v.Text] != nil || slices.ContainsFunc(v.Items, t.varies))
}

var libraryPrefix = lazy.Regexp(`^template: :[\d:]+ (executing "" )?`)

func syntaxError(v *input.Value, err error) error {
	hint := `a field is written {{.name}}; for two plain braces, write {{"{{"}}`
	if strings.Contains(err.Error(), "bad character") {
		hint = `for a field whose name has a dash or another sign, write {{index . "the-name"}}`
	}
	return v.Errorf(hint, "bad template: %s", libraryPrefix().ReplaceAllString(err.Error(), ""))
}

// instrument notes the fields that a template uses, sends all that it prints
// through the function text, and makes each round of a loop count a step. It
// reports whether the template is free of calls to other templates.
func (t *jobTemplate) instrument(node parse.Node) bool {
	switch n := node.(type) {
	case *parse.TemplateNode:
		return false
	case *parse.ListNode:
		return n == nil || t.instrumentAll(n.Nodes...)
	case *parse.IfNode:
		return t.instrumentAll(n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		return t.instrumentAll(n.Pipe, n.List, n.ElseList)
	case *parse.RangeNode:
		ok := t.instrumentAll(n.Pipe, n.List, n.ElseList)
		step := &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{call(stepFunc)}}
		n.List.Nodes = slices.Insert(n.List.Nodes, 0, parse.Node(&parse.ActionNode{NodeType: parse.NodeAction, Pipe: step}))
		return ok
	case *parse.ActionNode:
		t.instrument(n.Pipe)
		if len(n.Pipe.Decl) == 0 {
			source := &parse.StringNode{NodeType: parse.NodeString, Text: n.String(), Quoted: strconv.Quote(n.String())}
			n.Pipe.Cmds = append(n.Pipe.Cmds, call(textFunc, source))
		}
	case *parse.PipeNode:
		for _, command := range n.Cmds {
			t.instrumentAll(command.Args...)
			if len(command.Args) > 2 && command.Args[0].String() == "index" {
				if name, ok := command.Args[2].(*parse.StringNode); ok {
					t.fields = append(t.fields, name.Text)
				}
			}
		}
	case *parse.ChainNode:
		t.instrument(n.Node)
	case *parse.FieldNode:
		t.fields = append(t.fields, n.Ident[0])
	case *parse.VariableNode:
		if len(n.Ident) > 1 && n.Ident[0] == "$" {
			t.fields = append(t.fields, n.Ident[1])
		}
	}
	return true
}

func (t *jobTemplate) instrumentAll(nodes ...parse.Node) bool {
	return !slices.ContainsFunc(nodes, func(n parse.Node) bool { return !t.instrument(n) })
}

func call(name string, args ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Args: append([]parse.Node{parse.NewIdentifier(name)}, args...)}
}

// expand returns the job's mapping with its templates filled in from data.
func (t *jobTemplate) expand(data fields) (*input.Value, error) {
	*t.run = expansion{deadline: time.Now().Add(maxLoopTime)}
	return t.expandValue(t.job, data)
}

func (t *jobTemplate) expandValue(v *input.Value, data fields) (*input.Value, error) {
	if t.isShell(v) {
		return v, nil
	}
	out := *v
	for _, text := range []*string{&out.Key, &out.Text} {
		compiled := t.compiled[*text]
		if compiled == nil {
			continue
		}
		t.run.out.Reset()
		if err := compiled.Execute(t.run, data); err != nil {
			return nil, v.Wrap(explain(err, data))
		}
		*text = t.run.out.String()
	}
	out.Items = make([]*input.Value, len(v.Items))
	for i, item := range v.Items {
		var err error
		if out.Items[i], err = t.expandValue(item, data); err != nil {
			return nil, err
		}
	}
	return &out, nil
}

var missingKey = lazy.Regexp(`at <\$?(\.[^>]*)>: map has no entry for key "(.*)"$`)

// explain rewords an error of the template library.
func explain(err error, data fields) error {
	if ours := (*input.Error)(nil); errors.As(err, &ours) {
		return ours
	}
	if m := missingKey().FindStringSubmatch(err.Error()); m != nil {
		// In .a.b, the fields to choose from are those of a.
		for name := range strings.SplitSeq(m[1][1:], ".") {
			if inner, ok := data[name].(fields); ok {
				data = inner
			}
		}
		return noField(m[2], data)
	}
	return &input.Error{
		Msg:  libraryPrefix().ReplaceAllString(err.Error(), ""),
		Hint: `check the row's value; numbers are text here, so compare them as in eq .n "1"`,
	}
}

func noField(name string, data fields) error {
	return &input.Error{Msg: "no field " + input.Quote(name), Hint: fieldsHint(name, data)}
}

// fieldsHint lists the fields that there are, for one that there is not.
func fieldsHint(missing string, data fields) string {
	const most = 20
	names := slices.Sorted(maps.Keys(data))
	if len(names) == 0 {
		return "give it in `vars`, in a `dataset` or with --set " + missing + "=VALUE"
	}
	hint := "the nearest field is " + input.Quote(input.Nearest(missing, names))
	if len(names) == 1 || len(names) > most {
		return hint
	}
	for i, name := range names {
		names[i] = input.Quote(name)
	}
	return hint + "; the fields are " + strings.Join(names, ", ")
}

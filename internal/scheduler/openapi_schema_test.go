package scheduler_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/internal/report"
	"sbx/internal/wire"
	"sbx/jobs"
)

func TestOpenAPISchemasMatchTheGoTypes(t *testing.T) {
	// The types that handlers read and write. Those within them are found by reflection.
	requests := []any{
		api.Submission{}, jobs.Job{}, api.Retry{}, api.TokenRequest{},
		api.Creation{}, jobs.Exec{}, jobs.Window{}, api.Saving{}, api.Restoring{}, wire.ToolAnswer{},
	}
	responses := []any{
		api.Problem{}, jobs.Batch{}, api.Cancellation{}, api.Sample{}, jobs.Result{}, api.LogPage{}, api.JobPage{}, api.JobDetail{},
		jobs.Worker{}, access.Grant{}, api.IssuedToken{}, api.Revocation{},
		jobs.Sandbox{}, api.ExecLine{}, jobs.Checkpoint{}, wire.ToolCall{}, jobs.Event{}, api.Clearance{}, api.Empty{},
		report.Report{}, report.Comparison{},
	}
	schemas, seen := loadOpenAPI(t).Components.Schemas, map[*openapi3.Schema]bool{}
	var sent map[*openapi3.Schema]bool
	for i, value := range append(requests, responses...) {
		if i == len(requests) {
			sent = maps.Clone(seen)
		}
		typ := reflect.TypeOf(value)
		comparison{t: t, response: i >= len(requests), seen: seen, sent: sent}.value(typ.Name(), typ, schemas[typ.Name()])
	}
	for name, schema := range schemas {
		if !seen[schema.Value] {
			t.Errorf("the schema %s has no Go type", name)
		}
	}
}

func TestOpenAPIHasExactlyTheCodes(t *testing.T) {
	documented := wordsOf(loadOpenAPI(t).Components.Schemas["Problem"].Value.Properties["code"].Value)
	sameWords(t, "codes", documented, declared(t, "sbx/internal/api", `\bCode\w+`))
}

// A comparison walks a Go type and its schema together.
type comparison struct {
	t        *testing.T
	response bool
	seen     map[*openapi3.Schema]bool
	sent     map[*openapi3.Schema]bool // those that requests have
}

func (c comparison) value(at string, typ reflect.Type, ref *openapi3.SchemaRef) {
	if ref == nil {
		c.t.Errorf("%s: the document lacks it", at)
		return
	}
	schema := ref.Value
	if len(schema.AllOf) == 1 { // a reference with a description of its own
		schema = schema.AllOf[0].Value
	}
	c.seen[schema] = true
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	switch got, want := strings.Join(schema.Type.Slice(), ","), jsonTypeOf(typ); {
	case typ == reflect.TypeFor[json.RawMessage](): // the handler decides what it may hold
	case got != want:
		c.t.Errorf("%s: the document has the type %q, want %q", at, got, want)
	case want == "array":
		c.value(at+"[]", typ.Elem(), schema.Items)
	case typ.Kind() == reflect.Map && typ.Key().PkgPath() != "": // its keys are an enumeration
		sameWords(c.t, at, sortedKeys(schema.Properties), constantsOf(c.t, typ.Key()))
	case typ == reflect.TypeFor[map[string]any]():
		if open := schema.AdditionalProperties.Has; open == nil || !*open {
			c.t.Errorf("%s: want additionalProperties: true", at)
		}
	case typ.Kind() == reflect.Map:
		c.value(at+".*", typ.Elem(), schema.AdditionalProperties.Schema)
	case want == "object":
		c.object(typ, schema)
	case typ.Kind() == reflect.String && typ.PkgPath() != "":
		sameWords(c.t, at, wordsOf(schema), constantsOf(c.t, typ))
	}
}

func wordsOf(schema *openapi3.Schema) (words []string) {
	for _, word := range schema.Enum {
		words = append(words, fmt.Sprint(word))
	}
	return words
}

func (c comparison) object(typ reflect.Type, schema *openapi3.Schema) {
	var keys, always []string
	for _, field := range reflect.VisibleFields(typ) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || key == "-" || field.Anonymous && key == "" {
			continue
		}
		key = cmp.Or(key, field.Name)
		keys = append(keys, key)
		if !strings.Contains(options, "omit") {
			always = append(always, key)
		}
		if property := schema.Properties[key]; property != nil {
			c.value(typ.Name()+"."+key, field.Type, property)
		}
	}
	sameWords(c.t, typ.Name(), sortedKeys(schema.Properties), keys)
	if c.sent[schema] { // a request may leave out what a response always has
		always = slices.DeleteFunc(always, func(key string) bool { return !slices.Contains(schema.Required, key) })
	}
	if c.response { // what a request must have is up to its validation
		sameWords(c.t, typ.Name()+": required", schema.Required, always)
	}
}

// jsonTypeOf returns the type that encoding/json gives a Go type.
func jsonTypeOf(typ reflect.Type) string {
	switch zero := reflect.Zero(typ); {
	case typ == reflect.TypeFor[time.Time](), typ == reflect.TypeFor[[]byte]():
		return "string"
	case typ == reflect.TypeFor[jobs.USD](), zero.CanFloat():
		return "number"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	}
	return map[reflect.Kind]string{
		reflect.Bool: "boolean", reflect.String: "string", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[typ.Kind()]
}

// constantsOf returns a string type's constants.
func constantsOf(t *testing.T, typ reflect.Type) []string {
	t.Helper()
	return declared(t, typ.PkgPath(), `\w +`+typ.Name())
}

// declared reads a package's constants from the source, since reflection cannot list
// them. left matches what stands before the equals sign.
func declared(t *testing.T, pkg, left string) (words []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("../..", strings.TrimPrefix(pkg, "sbx/"), "*.go"))
	must(t, err)
	constant := regexp.MustCompile(left + ` += "(.*?)"`)
	for _, path := range paths {
		source, err := os.ReadFile(path)
		must(t, err)
		for _, match := range constant.FindAllSubmatch(source, -1) {
			words = append(words, string(match[1]))
		}
	}
	return words
}

package scheduler_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/jobs"
)

func TestOpenAPISchemasMatchTheGoTypes(t *testing.T) {
	// The types that handlers read and write. Those within them are found by reflection.
	requests := []any{api.Submission{}, jobs.Job{}, api.Retry{}, api.TokenRequest{}}
	responses := []any{
		api.Problem{}, jobs.Batch{}, api.Cancellation{}, api.Sample{}, jobs.Result{}, api.LogPage{},
		jobs.Worker{}, access.Grant{}, api.IssuedToken{}, api.Revocation{},
	}
	schemas, seen := loadOpenAPI(t).Components.Schemas, map[*openapi3.Schema]bool{}
	for i, value := range append(requests, responses...) {
		typ := reflect.TypeOf(value)
		comparison{t: t, response: i >= len(requests), seen: seen}.value(typ.Name(), typ, schemas[typ.Name()])
	}
	for name, schema := range schemas {
		if !seen[schema.Value] {
			t.Errorf("the schema %s has no Go type", name)
		}
	}
}

// A comparison walks a Go type and its schema together.
type comparison struct {
	t        *testing.T
	response bool
	seen     map[*openapi3.Schema]bool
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
	case got != want:
		c.t.Errorf("%s: the document has the type %q, want %q", at, got, want)
	case want == "array":
		c.value(at+"[]", typ.Elem(), schema.Items)
	case typ.Kind() == reflect.Map && typ.Key().PkgPath() != "": // its keys are an enumeration
		sameWords(c.t, at, sortedKeys(schema.Properties), constantsOf(c.t, typ.Key()))
	case typ.Kind() == reflect.Map:
		c.value(at+".*", typ.Elem(), schema.AdditionalProperties.Schema)
	case want == "object":
		c.object(typ, schema)
	case typ.Kind() == reflect.String && typ.PkgPath() != "":
		var words []string
		for _, word := range schema.Enum {
			words = append(words, fmt.Sprint(word))
		}
		sameWords(c.t, at, words, constantsOf(c.t, typ))
	}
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
	if c.response { // what a request must have is up to its validation
		sameWords(c.t, typ.Name()+": required", schema.Required, always)
	}
}

// jsonTypeOf returns the type that encoding/json gives a Go type, or "" for any.
func jsonTypeOf(typ reflect.Type) string {
	switch zero := reflect.Zero(typ); {
	case typ == reflect.TypeFor[json.RawMessage]():
		return ""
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

// constantsOf reads a string type's constants from the source, since reflection cannot list them.
func constantsOf(t *testing.T, typ reflect.Type) (words []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("..", strings.TrimPrefix(typ.PkgPath(), "sbx/"), "*.go"))
	must(t, err)
	constant := regexp.MustCompile(`\w +` + typ.Name() + ` += "(.*?)"`)
	for _, path := range paths {
		source, err := os.ReadFile(path)
		must(t, err)
		for _, match := range constant.FindAllSubmatch(source, -1) {
			words = append(words, string(match[1]))
		}
	}
	return words
}

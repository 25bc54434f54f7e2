package predicate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// mostDigits bounds a whole number, which takes quadratic time to read.
const mostDigits = 4300

// A number is a whole number of any size, a float, or a boolean, which counts as 0 or 1.
type number struct {
	exact *big.Float
	text  string // as Python prints it
}

// Decode reads one JSON value, and rounds no number.
func Decode(text []byte) (value any, err error) {
	if !json.Valid(text) {
		return nil, errors.New("the value is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// valueOf returns a JSON-like value as nil, string, number, []any or map[string]any.
func valueOf(v any) (_ any, err error) {
	switch v := v.(type) {
	case nil, string:
		return v, nil
	case bool:
		if v {
			return number{big.NewFloat(1), "True"}, nil
		}
		return number{big.NewFloat(0), "False"}, nil
	case int, int64:
		return numberOf(fmt.Sprint(v))
	case json.Number:
		return numberOf(string(v))
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1e16 { // what encoding/json makes of a whole number
			return numberOf(strconv.FormatFloat(v, 'f', 0, 64))
		}
		return floatOf(v)
	case []string:
		return valuesOf(v)
	case []any:
		return valuesOf(v)
	case map[string]any:
		members := make(map[string]any, len(v))
		for key, member := range v {
			if members[key], err = valueOf(member); err != nil {
				return nil, err
			}
		}
		return members, nil
	}
	return nil, fmt.Errorf("a value of type %T cannot be compared", v)
}

func valuesOf[T any](list []T) (values []any, err error) {
	values = make([]any, len(list))
	for i, element := range list {
		if values[i], err = valueOf(element); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func numberOf(text string) (number, error) {
	if len(text) > mostDigits {
		return number{}, fmt.Errorf("a number has more than %d digits", mostDigits)
	}
	if whole, ok := new(big.Int).SetString(text, 10); ok {
		return number{new(big.Float).SetInt(whole), whole.String()}, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) { // one that is out of range is infinite
		f = math.NaN()
	}
	return floatOf(f)
}

func floatOf(f float64) (number, error) {
	text := strconv.FormatFloat(f, 'e', -1, 64)
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return number{}, errors.New("a value is not a number")
	case math.IsInf(f, 0):
		text = strings.ToLower(strings.TrimPrefix(text, "+"))
	case size < 1e16:
		if text = string(Decimal(size)); math.Signbit(f) {
			text = "-" + text
		}
	}
	return number{big.NewFloat(f), text}, nil
}

// Decimal spells a float as Python does: 30.0, 0.1, 1e-05.
func Decimal(f float64) json.Number {
	if f != 0 && f < 1e-4 {
		return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return json.Number(text)
}

const aNumber, aText, aList, aMapping = "a number", "text", "a list", "a mapping"

func kindOf(value any) string {
	switch value.(type) {
	case number:
		return aNumber
	case string:
		return aText
	case []any:
		return aList
	case map[string]any:
		return aMapping
	}
	return "null"
}

// textOf spells a value as Python's str does, but with a mapping's keys in order.
func textOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	var b strings.Builder
	spell(&b, value)
	return b.String()
}

func spell(b *strings.Builder, value any) {
	separator := ""
	switch value := value.(type) {
	case number:
		b.WriteString(value.text)
	case string:
		b.WriteString(quoted(value))
	case []any:
		b.WriteString("[")
		for _, element := range value {
			b.WriteString(separator)
			spell(b, element)
			separator = ", "
		}
		b.WriteString("]")
	case map[string]any:
		b.WriteString("{")
		for _, key := range slices.Sorted(maps.Keys(value)) {
			b.WriteString(separator + quoted(key) + ": ")
			spell(b, value[key])
			separator = ", "
		}
		b.WriteString("}")
	default:
		b.WriteString("None")
	}
}

var toSingleQuotes = strings.NewReplacer(`\\`, `\\`, `\"`, `"`, `'`, `\'`)

func quoted(text string) string {
	double := strconv.Quote(text)
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		return double
	}
	return "'" + toSingleQuotes.Replace(double[1:len(double)-1]) + "'"
}

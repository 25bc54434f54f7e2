package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"sbx/internal/price/table"
)

// clause is a match rule of genai-prices. It has one key, or none.
type clause map[string]json.RawMessage

// addTo makes r match whatever c matches as well.
func (c clause) addTo(r *table.Rule) error {
	texts := map[string]*[]string{"equals": &r.Equals, "starts_with": &r.StartsWith, "ends_with": &r.EndsWith, "contains": &r.Contains}
	for key, raw := range c {
		var text string
		var list []clause
		switch {
		case texts[key] != nil && json.Unmarshal(raw, &text) == nil:
			*texts[key] = append(*texts[key], strings.ToLower(text))
		case key == "regex" && json.Unmarshal(raw, &text) == nil:
			return addPattern(r, text)
		case (key == "or" || key == "and") && json.Unmarshal(raw, &list) == nil:
			all := make([]table.Rule, len(list))
			for i, item := range list {
				into := r
				if key == "and" {
					into = &all[i]
				}
				if err := item.addTo(into); err != nil {
					return err
				}
			}
			if key == "and" {
				r.All = append(r.All, all)
			}
		default:
			return fmt.Errorf("unknown rule %s: %s", key, raw)
		}
	}
	return nil
}

// lookAhead splits a pattern with a negative look-ahead at a fixed place, which
// Go's regexp lacks, into what comes before, what must not follow, and the rest.
var lookAhead = regexp.MustCompile(`^(\^(?:https://)?)\(\?!((?:[^()]|\([^()]*\))*)\)(.*)$`)

func addPattern(r *table.Rule, pattern string) error {
	parts := lookAhead.FindStringSubmatch(pattern)
	if parts == nil {
		r.Regex = append(r.Regex, pattern)
		_, err := regexp.Compile(pattern)
		return err
	}
	var must, mustNot table.Rule
	if err := addPattern(&mustNot, parts[1]+"(?:"+parts[2]+")"); err != nil {
		return err
	}
	if err := addPattern(&must, parts[1]+parts[3]); err != nil {
		return err
	}
	r.All = append(r.All, []table.Rule{must, {Not: []table.Rule{mustNot}}})
	return nil
}

// urlRule anchors an api_pattern, which is only a prefix, at the end of the host
// or of a part of the path.
func urlRule(pattern string) (r table.Rule, _ error) {
	const end = `(?:/|$)`
	for _, own := range []string{end, `(/|$)`, `(?:[:/?#]|$)`} {
		pattern = strings.TrimSuffix(pattern, own)
	}
	pattern = strings.ReplaceAll(pattern, `[^.]`, `[^./]`) // a host's label cannot reach into the path
	if pattern == `https://api\.moonshot\.` {
		pattern += `(?:ai|cn)`
	}
	err := addPattern(&r, "^"+pattern+end)
	return r, err
}

package provider

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/input"
	"sbx/internal/price/table"
)

// override is the operator's price for the models that a name stands for.
type override struct {
	name    string // in which * is any text, and case does not count
	pattern *regexp.Regexp
	rates   table.Rates
}

// rank is highest for an exact name, and then for the longest pattern.
func (o override) rank() int {
	if strings.Contains(o.name, "*") {
		return len(o.name)
	}
	return math.MaxInt
}

func readOverrides(v *input.Value) (overrides []override, _ error) {
	models, err := v.Entries()
	taken := map[string]bool{}
	for _, model := range models {
		o := override{name: strings.TrimSpace(model.Key)}
		if taken[strings.ToLower(o.name)] {
			return nil, model.Errorf("keep one of the two; letter case does not count", "is given twice")
		}
		taken[strings.ToLower(o.name)] = true
		if o.pattern, err = regexp.Compile(`(?is)^` + strings.ReplaceAll(regexp.QuoteMeta(o.name), `\*`, `.*`) + `$`); err != nil || o.name == "" {
			return nil, model.Errorf("give a model's name, with * for any text", "is not a name")
		}
		if o.rates, err = readRates(model); err != nil {
			return nil, err
		}
		overrides = append(overrides, o)
	}
	slices.SortStableFunc(overrides, func(a, b override) int { return cmp.Compare(b.rank(), a.rank()) })
	return overrides, err
}

func readRates(v *input.Value) (table.Rates, error) {
	fields, err := v.Fields(table.Keys...)
	if err == nil {
		err = v.Require(table.Input, table.Output)
	}
	rates := table.Rates{}
	for _, field := range fields {
		if err == nil {
			rates[field.Key], err = readRate(field)
		}
	}
	return rates, err
}

func readRate(v *input.Value) (r table.Rate, err error) {
	if v.Kind != input.Map {
		r.Base, err = readDollars(v)
		return r, err
	}
	if err := exactly(v, "base", "tiers"); err != nil {
		return r, err
	}
	if r.Base, err = readDollars(v.Get("base")); err != nil {
		return r, err
	}
	var last int64
	r.Tiers, err = input.Each(v.Get("tiers"), func(v *input.Value) (t table.Tier, err error) {
		if err := exactly(v, "start", "price"); err != nil {
			return t, err
		}
		if t.Start, err = v.Get("start").Int(); err != nil {
			return t, err
		} else if t.Start <= last {
			return t, v.Get("start").Errorf("give the input tokens above which the price applies, and list the tiers in rising order", "must be above %d", last)
		}
		last = t.Start
		t.Price, err = readDollars(v.Get("price"))
		return t, err
	})
	return r, err
}

// exactly fails unless v is a mapping with these keys and no others.
func exactly(v *input.Value, keys ...string) error {
	if _, err := v.Fields(keys...); err != nil {
		return err
	}
	return v.Require(keys...)
}

func readDollars(v *input.Value) (float64, error) {
	dollars, err := v.Float()
	if err == nil && (dollars < 0 || dollars > table.Highest) {
		err = v.Errorf("give dollars for a million tokens (_mtok) or for a thousand uses (_kcount)", "must be from 0 to %d", table.Highest)
	}
	return dollars, err
}

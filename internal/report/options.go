package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/input"
)

const mostKs = 32

// Options say what to report.
type Options struct {
	Format Format
	// K are the k of pass@k, in rising order. By default they are 1 and, once every
	// job has a result, 10, 100 and the number of samples, where every task has so many.
	K []int
	// By names a label, for each of whose values the figures are given again.
	By string
}

// ParseOptions reads what a user asked for, and refuses what no batch could give.
// ks is a list with commas, or empty.
func ParseOptions(format, ks, by string, comparing bool) (Options, error) {
	o := Options{Format: Format(strings.ToLower(format)), By: by}
	switch {
	case o.Format.MediaType() == "":
		return o, refuse("use text, json, csv, junit or html", "the format %s is unknown", input.Quote(format))
	case comparing && o.Format == JUnit:
		return o, refuse("use text, json, csv or html, or report on each batch alone", "JUnit XML holds one run, and cannot compare two")
	case ks == "":
		return o, nil
	}
	for text := range strings.SplitSeq(ks, ",") {
		k, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || k < 1 {
			return o, refuse("write k as in 1,10", "the k %s is not a whole number of 1 or more", input.Quote(text))
		}
		o.K = append(o.K, k)
	}
	slices.Sort(o.K)
	if o.K = slices.Compact(o.K); len(o.K) > mostKs {
		return o, refuse(fmt.Sprint("give at most ", mostKs), "%d values of k are too many", len(o.K))
	}
	return o, nil
}

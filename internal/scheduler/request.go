package scheduler

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/api"
	"sbx/internal/input"
)

// largestRequest bounds a request's JSON, which is stored as one message.
const largestRequest = 512 << 10

// decodeStrictly refuses unknown keys: one could be a restriction.
func decodeStrictly(r io.Reader, size int64, value any) error {
	decoder := json.NewDecoder(api.BoundJSON(r, size))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(value); err != nil {
		return err
	}
	if _, err := decoder.Token(); input.HintOf(err) != "" {
		return err
	} else if !errors.Is(err, io.EOF) {
		return errors.New("there is more after the value")
	}
	return nil
}

// readRequest reads JSON that a client sent.
func readRequest(r io.Reader, value any) error {
	if err := decodeStrictly(r, largestRequest, value); err != nil {
		return invalid("the request: %w", err)
	}
	return nil
}

// words reads a parameter that lists some of the known ones.
func words[T ~string](values url.Values, key string, known []T) (list []T, _ error) {
	for _, value := range values[key] {
		for word := range strings.SplitSeq(strings.ToLower(value), ",") {
			if list = append(list, T(strings.TrimSpace(word))); !slices.Contains(known, list[len(list)-1]) {
				names := make([]string, len(known))
				for i, name := range known {
					names[i] = string(name)
				}
				return nil, fail(http.StatusBadRequest, "choose from "+strings.Join(names, ", "), "unknown %s %q", strings.TrimPrefix(key, "min_"), word)
			}
		}
	}
	return list, nil
}

// readLimit reads the parameter limit, which is usual if it is left out.
func readLimit(values url.Values, usual, most int) (int, error) {
	if !values.Has("limit") {
		return usual, nil
	}
	limit, err := strconv.Atoi(values.Get("limit"))
	if err != nil || limit < 1 || limit > most {
		return 0, invalid("the limit must be from 1 to %d", most)
	}
	return limit, nil
}

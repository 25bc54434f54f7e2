package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strconv"

	"sbx/internal/input"
	"sbx/tiers"
)

const (
	longestScoreFile = 64 << 10
	mostScores       = 100
	// largestScore leaves room for the sums of squares that a report takes.
	largestScore = 1e15
)

// readScore returns what a grader wrote to a file. The error wraps fs.ErrNotExist if
// that is nothing, and errBadScore if it is no score.
func readScore(files fs.FS, name string) (score float64, named map[string]float64, _ error) {
	info, err := fs.Lstat(files, name)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > longestScoreFile) {
		return 0, nil, badScore("is not a regular file of at most %d bytes", longestScoreFile)
	}
	var text []byte
	if err == nil {
		text, err = readHead(files, name)
	}
	switch {
	case err == nil:
		return parseScore(text)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, tiers.ErrLost):
		return 0, nil, err
	}
	return 0, nil, badScore("cannot be read: %v", err)
}

func readHead(files fs.FS, name string) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, longestScoreFile))
}

// parseScore reads a number, or a JSON object of numbers. The score of an object is
// its member "score", else "reward", else the mean of all.
func parseScore(text []byte) (score float64, named map[string]float64, _ error) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if !bytes.HasPrefix(text, []byte("{")) {
		score, ok := parseNumber(text)
		if !ok {
			return 0, nil, badScore("holds %s, which is not a number", input.Quote(string(text)))
		}
		return score, nil, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return 0, nil, badScore("is not valid JSON: %v", err)
	} else if len(members) == 0 || len(members) > mostScores {
		return 0, nil, badScore("must name from 1 to %d scores", mostScores)
	}
	named = map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value, ok := parseNumber(members[name])
		if !ok {
			return 0, nil, badScore("gives %s for %s, which is not a number", input.Quote(string(members[name])), input.Quote(name))
		}
		named[name], score = value, score+value
	}
	for _, name := range []string{"score", "reward"} {
		if value, ok := named[name]; ok {
			return value, named, nil
		}
	}
	return score / float64(len(named)), named, nil
}

func parseNumber(text []byte) (float64, bool) {
	value, err := strconv.ParseFloat(string(text), 64)
	return value, err == nil && math.Abs(value) <= largestScore && !bytes.ContainsAny(text, "xX_")
}

var errBadScore = errors.New("$SBX_SCORE_FILE")

func badScore(format string, args ...any) error {
	return input.WithHint(fmt.Errorf("%w "+format, append([]any{errBadScore}, args...)...),
		`have the grader write a number such as 0.5, or an object such as {"score": 1, "style": 0.8}, or no file at all`)
}

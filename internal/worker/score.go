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
	"strings"

	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/internal/tiers"
)

const (
	longestScoreFile = 64 << 10
	mostScores       = 100
	// largestScore leaves room for the sums of squares that a report takes.
	largestScore = 1e15
)

// readScore returns what a grader wrote to a file. The error wraps fs.ErrNotExist if
// there is none, errNoNumber, or else errBadScore if it is no score.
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

// unwritable matches what Python and others write for a number that JSON has not.
var unwritable = lazy.Regexp(`(?i):\s*[-+]?(nan|inf|infinity)\s*([,}])`)

// parseScore reads a number, or a JSON object of numbers. The score of an object is
// its member "score", else "reward", else the mean of all.
func parseScore(text []byte) (score float64, named map[string]float64, _ error) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if !bytes.HasPrefix(text, []byte("{")) {
		score, ok := parseNumber(text)
		if !ok {
			return 0, nil, badScore("holds %s, which is not a number", input.Quote(string(text)))
		}
		return finite(score, nil, text)
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(unwritable().ReplaceAll(text, []byte(":null$2")), &members); err != nil {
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
	score /= float64(len(named))
	for _, name := range []string{"reward", "score"} {
		if value, ok := named[name]; ok {
			score = value
		}
	}
	maps.DeleteFunc(named, func(_ string, value float64) bool { return math.IsNaN(value) })
	return finite(score, named, text)
}

// parseNumber returns NaN for what a sum over a wrong answer can come to: nothing, or a number out of range.
func parseNumber(text []byte) (float64, bool) {
	word := strings.TrimPrefix(strings.ToLower(string(text)), "-")
	value, err := strconv.ParseFloat(string(text), 64)
	if word == "" || word == "null" || word == "nan" || math.Abs(value) > largestScore {
		return math.NaN(), true
	}
	return value, err == nil && !strings.ContainsAny(word, "x_")
}

// errNoNumber is for such a score. It counts as 0, or a job could choose to be left out of the mean.
var errNoNumber = errors.New("$SBX_SCORE_FILE holds")

func finite(score float64, named map[string]float64, text []byte) (float64, map[string]float64, error) {
	if math.IsNaN(score) {
		return 0, named, fmt.Errorf("%w %s", errNoNumber, input.Quote(string(text)))
	}
	return score, named, nil
}

var errBadScore = errors.New("$SBX_SCORE_FILE")

func badScore(format string, args ...any) error {
	return input.WithHint(fmt.Errorf("%w "+format, append([]any{errBadScore}, args...)...),
		`have the grader write a number such as 0.5, or an object such as {"score": 1, "style": 0.8}, or no file at all`)
}

package batchfile

import (
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// anyNumber returns a JSON number, most often one that a float would change.
func anyNumber(r *rand.Rand) string {
	return fmt.Sprint(pick(r, "", "-"), r.Uint64()) + pick(r, "", "000000", ".0", ".50", "E+400", "e-2")
}

func anyCell(r *rand.Rand) (cell string) {
	for range r.IntN(4) {
		cell += pick(r, "007", anyNumber(r), "1,5", ";", "\t", "|", `"`, "'", " ", "\n", `\`, "é😀", "{{.a}}", "null", "#", "2024-01-02")
	}
	return cell
}

// asTable writes rows as a spreadsheet might, and returns the file's name too.
func asTable(t *testing.T, r *rand.Rand, rows [][]string) (name, text string) {
	var b strings.Builder
	w := csv.NewWriter(&b)
	w.Comma = pick(r, ',', ';', '\t', '|')
	above := pick(r, nil, [][]string{{"Results, May"}}, [][]string{{"Text", "", ""}, {"", "", ""}})
	must(t, w.WriteAll(append(above, pick(r, []string{"task_id", "n", "text"}, []string{"Task ID", "N", " TEXT "}))))
	for _, row := range rows {
		must(t, w.WriteAll(append(pick(r, nil, nil, [][]string{{""}}, [][]string{{"", "", ""}}), row)))
	}
	return pick(r, "d.csv", "d.tsv", "D.CSV"), b.String()
}

func asObjects(t *testing.T, r *rand.Rand, rows [][]string) (name, text string) {
	var objects []string
	for _, row := range rows {
		object, err := json.MarshalIndent(fields{"task_id": row[0], "n": json.Number(row[1]), "text": row[2]}, "", pick(r, "", "\t"))
		must(t, err)
		objects = append(objects, string(object))
	}
	return pick(r, "d.json", "d.jsonl"), pick(r, strings.Join(objects, "\n\n"), "["+strings.Join(objects, ",")+"]")
}

func encoded(t *testing.T, r *rand.Rand, text string) string {
	text = strings.ReplaceAll(text, "\n", pick(r, "\n", "\r\n", "\r"))
	wide, err := binary.Append(nil, pick[binary.ByteOrder](r, binary.LittleEndian, binary.BigEndian), utf16.Encode([]rune("\ufeff"+text)))
	must(t, err)
	return pick(r, text, "\ufeff"+text, string(wide))
}

// FuzzValuesReachTheJobAsWritten saves random rows in a random way, and reads
// them as a data set and as a joined file.
func FuzzValuesReachTheJobAsWritten(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		r := rand.New(rand.NewPCG(seed, 0))
		var rows [][]string
		keys := "task_id\n"
		for i := range 1 + r.IntN(5) {
			rows = append(rows, []string{fmt.Sprintf("%03d", i), anyNumber(r), anyCell(r)})
			keys += rows[i][0] + "\n"
		}
		name, text := pick(r, asTable, asTable, asObjects)(t, r, rows)
		batch := pick(r, "dataset: "+name, "dataset: keys.csv\njoin: {on: task_id, file: "+name+"}") +
			"\njob:\n  id: '{{.task_id}}'\n  command: [echo, '{{.n}}']\n  stdin: '{{.text}}'\n"
		inFolder(t, files{name: encoded(t, r, text), "keys.csv": keys, "b.yaml": encoded(t, r, batch)})
		var got [][]string
		for _, job := range jobsOf(t, load(t, "b.yaml", Options{})) {
			got = append(got, []string{job.ID, job.Command[1], job.Stdin})
		}
		equal(t, got, rows)
	})
}

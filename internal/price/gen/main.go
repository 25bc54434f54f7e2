// Gen writes the price table and its licence into the current folder, from a
// release of the Python package genai-prices. It needs python3 with pip.
//
//	go run ./gen VERSION DATE
package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"sbx/internal/price/table"
)

//go:embed dump.py
var dump string

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("give the version of genai-prices and the date, as YYYY-MM-DD")
	}
	if _, err := time.Parse(time.DateOnly, args[1]); err != nil {
		return err
	}
	r, err := fetch(args[0])
	if err != nil {
		return err
	}
	t := table.Table{Source: "genai-prices " + args[0], Date: args[1]}
	for _, p := range r.Providers {
		v, err := p.convert()
		if err != nil {
			return fmt.Errorf("%s: %w", p.ID, err)
		}
		t.Vendors = append(t.Vendors, v)
	}
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	// A line for each vendor and each model makes a new release readable as a diff.
	text := strings.ReplaceAll(string(data), `{"id":`, "\n"+`{"id":`) + "\n"
	return errors.Join(os.WriteFile("prices.json", []byte(text), 0o644), os.WriteFile("prices.LICENSE", []byte(r.Licence), 0o644))
}

// fetch installs a release in a temporary folder and reads its data.
func fetch(version string) (r release, _ error) {
	dir, err := os.MkdirTemp("", "genai-prices")
	if err != nil {
		return r, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var out bytes.Buffer
	for _, args := range [][]string{
		{"-m", "pip", "install", "--quiet", "--no-warn-conflicts", "--only-binary", ":all:", "--target", ".", "genai-prices==" + version},
		{"-c", dump},
	} {
		out.Reset()
		cmd := exec.Command("python3", args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, os.Stderr
		if err := cmd.Run(); err != nil {
			return r, fmt.Errorf("python3 %s: %w", args[0], err)
		}
	}
	err = json.Unmarshal(out.Bytes(), &r)
	return r, err
}

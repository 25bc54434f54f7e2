// Command dist builds the archives and Debian packages of a release. Run it at the
// root of the repository.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A release is what is built for one platform.
type release struct {
	version, system, arch string
	// work is a folder of its own, which has the program, the notices and the completions.
	work, out string
}

func main() {
	out := flag.String("out", "dist", "`folder` for the files")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64", "what to build for")
	own := flag.String("sbx", "bin/sbx", "a `program` built for this machine, which gives the version and the completions")
	reuse := flag.Bool("reuse", false, "pack that program, and build none")
	flag.Parse()
	if err := build(*out, strings.Fields(*platforms), *own, *reuse); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func build(out string, platforms []string, own string, reuse bool) error {
	said, err := run(nil, own, "--version")
	if err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "sbx-dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // it is in the folder for such things
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, platform := range platforms {
		r := release{version: strings.TrimSpace(said[strings.LastIndex(said, " ")+1:]), out: out}
		r.system, r.arch, _ = strings.Cut(platform, "/")
		r.work = filepath.Join(work, r.name())
		files, err := r.make(own, reuse)
		for _, file := range files {
			content, unread := os.ReadFile(file)
			err = errors.Join(err, unread)
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(file))
			fmt.Println(file)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func (r release) name() string { return fmt.Sprintf("sbx_%s_%s_%s", r.version, r.system, r.arch) }

func (r release) env() []string {
	return []string{"CGO_ENABLED=0", "GOOS=" + r.system, "GOARCH=" + r.arch}
}

// make returns the files that it has made.
func (r release) make(own string, reuse bool) (files []string, err error) {
	program := filepath.Join(r.work, "sbx")
	if r.system == "windows" {
		program += ".exe"
	}
	if reuse {
		err = copyFile(own, program, 0o755)
	} else {
		_, err = run(r.env(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, "./cmd/sbx")
	}
	if err := errors.Join(err, r.addManual(), r.addNotices(), r.addCompletions(own)); err != nil {
		return nil, err
	}
	archive, err := r.archive()
	if err != nil || r.system != "linux" {
		return []string{archive}, err
	}
	deb, err := r.deb()
	return []string{archive, deb}, err
}

func run(env []string, args ...string) (string, error) {
	command := exec.Command(args[0], args[1:]...)
	command.Env, command.Stderr = append(os.Environ(), env...), os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(args, " "), err)
	}
	return string(output), nil
}

func write(name string, content []byte, mode os.FileMode) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, mode))
}

func copyFile(from, to string, mode os.FileMode) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return write(to, content, mode)
}

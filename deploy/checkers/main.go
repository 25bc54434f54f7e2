// Command checkers reads a deployment file with the library that its real
// consumer uses. It is a module of its own to keep those out of sbx.
//
//	checkers (compose | dockerfile | kubernetes) FILE
package main

import (
	"fmt"
	"os"
)

var checkers = map[string]func(path string) error{
	"compose":    checkCompose,
	"dockerfile": checkDockerfile,
	"kubernetes": checkKubernetes,
}

func main() {
	if len(os.Args) != 3 || checkers[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: checkers (compose | dockerfile | kubernetes) FILE")
		os.Exit(2)
	}
	if err := checkers[os.Args[1]](os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Command sbx runs batches of untrusted jobs in sandboxes.
package main

import (
	"os"

	"sbx/cmd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

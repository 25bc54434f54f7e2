package tool

import "os/exec"

func killAsGroup(*exec.Cmd) {}

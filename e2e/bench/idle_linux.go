package main

import (
	"context"
	"io"
	"io/fs"
	"testing/fstest"

	"sbx/capability"
	"sbx/internal/tiers"
)

// idle is a tier, a sandbox and a process that do no work, which leaves the cost
// of the queue and the worker. It must never be part of sbx.
type idle struct{}

var ended = make(chan struct{})

func init() { close(ended) }

func (idle) Name() capability.Tier                                           { return capability.TierSeccomp }
func (idle) Create(context.Context, tiers.Spec) (tiers.Sandbox, error)       { return idle{}, nil }
func (idle) Info() tiers.Info                                                { return tiers.Info{} }
func (idle) Start(context.Context, tiers.Command) (tiers.Process, error)     { return idle{}, nil }
func (idle) WriteFile(context.Context, string, fs.FileMode, io.Reader) error { return nil }
func (idle) Files() (fs.FS, error)                                           { return fstest.MapFS{}, nil }
func (idle) Loopback() tiers.Loopback                                        { return nil }
func (idle) Usage() (tiers.Usage, error)                                     { return tiers.Usage{}, nil }
func (idle) Kill() error                                                     { return nil }
func (idle) Close() error                                                    { return nil }
func (idle) Exited() <-chan struct{}                                         { return ended }
func (idle) Wait() (tiers.Exit, error)                                       { return tiers.Exit{}, nil }
